//! The job directory: its layout, fencing and commits.
