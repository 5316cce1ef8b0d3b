//! What earlier coordinators have left in the job directory.

use crate::{Manifest, Summary, TaskEntry};

/// What a coordinator finds in the job directory when it takes charge.
#[derive(Clone, Debug, Default)]
pub struct RecoveredState {
    /// The new coordinator's generation.
    pub generation: u32,
    /// The seconds since the user's command.
    pub elapsed: f64,
    /// The readable checkpoints, oldest first.
    pub checkpoints: Vec<Manifest>,
    /// The highest number that a checkpoint in storage has, readable or not.
    pub last_number: u64,
    /// The journal of a batch job.
    pub tasks: Vec<TaskEntry>,
    /// The last summary of the coordinator before.
    pub previous: Option<Summary>,
}
