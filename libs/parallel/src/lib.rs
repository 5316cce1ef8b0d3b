//! Building blocks that libraries need on ranks and in MapReduce jobs.

pub mod engine;
pub mod exact_sum;
pub mod fold;
pub mod memory;
pub mod partition;
pub mod partitioned;
pub mod random;
pub mod ranks;
pub mod route;
pub mod stage;
