//! What a sweep measures and a report summarises: engines, cases and runs.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EngineName {
    Sequential,
    Bsp,
    Iterative,
    Mapreduce,
    Mpi,
    Spark,
    Hadoop,
}

/// One combination of an engine, a number of processes and a data size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Case {
    pub engine: EngineName,
    pub processes: usize,
    pub scale: f64,
}

/// One run of a case, and a line of `runs.jsonl`. A run has either `seconds` and a checksum, or an error.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    #[serde(flatten)]
    pub case: Case,
    /// The run's number within its case, from 1.
    pub repeat: u32,
    /// The time of the whole command, including start-up.
    pub seconds: Option<f64>,
    pub checksum: Option<String>,
    pub printed: Vec<String>,
    /// The time limit in seconds, if the run reached it.
    pub stopped_after: Option<f64>,
    pub error: Option<String>,
    /// The lines that the engine printed after `note: `.
    pub notes: Vec<String>,
}

/// An engine that is not installed.
#[derive(Debug, Serialize)]
pub(crate) struct Skipped {
    pub engine: EngineName,
    pub reason: String,
}

impl Run {
    /// Makes a run that has no result yet.
    pub fn new(case: Case, repeat: u32) -> Run {
        let (seconds, checksum, printed, stopped_after, error, notes) = Default::default();
        Run { case, repeat, seconds, checksum, printed, stopped_after, error, notes }
    }
}

impl EngineName {
    /// Describes how the engine recovers from the loss of a process, if it can.
    pub fn recovery(self) -> Option<&'static str> {
        match self {
            Self::Sequential | Self::Mpi => None,
            Self::Bsp | Self::Iterative => Some("goes back to a checkpoint"),
            Self::Mapreduce | Self::Hadoop => Some("runs lost tasks again"),
            Self::Spark => Some("computes lost partitions again, unless its driver is lost"),
        }
    }

    pub fn keeps_data_in_memory(self) -> bool {
        matches!(self, Self::Sequential | Self::Bsp | Self::Iterative | Self::Mpi)
    }

    pub fn runs_on_yarn(self) -> bool {
        !matches!(self, Self::Sequential | Self::Mpi)
    }
}

impl fmt::Display for EngineName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
