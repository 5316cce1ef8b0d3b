//! Batch jobs under faults. Each must end with the bytes and the counters of a run that had none.

mod cluster;
mod failures;
mod files;
mod input;
mod kills;
mod resume;
mod shuffle;
pub mod trial;
