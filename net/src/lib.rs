//! Authenticated connections between NEWT's processes.
