//! The number that orders the attempts to run a job.

use serde::{Deserialize, Serialize};

/// A span of time in which a job has one coordinator and one set of containers. Each recovery starts a new epoch, and
/// later epochs compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch {
    /// Which of the job's coordinators is in charge, counting from 1.
    pub generation: u32,
    /// Which of that coordinator's epochs this is, counting from 1.
    pub number: u32,
}
