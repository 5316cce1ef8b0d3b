//! The failure of a program, for which the job ends instead of recovering.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A program's error or panic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// The rank that failed.
    pub rank: u32,
    /// The name of the stage in which it failed.
    pub stage: String,
    /// The number of supersteps before the failure.
    pub superstep: u64,
    /// The program's error message.
    pub message: String,
    /// The JSON of the result that the rank had given by then.
    pub result: Option<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} failed in stage {}: {}", self.rank, self.stage, self.message)
    }
}
