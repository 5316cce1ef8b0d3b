//! The option `--engine`, which runs one algorithm as BSP or as MapReduce.

use newt::mapreduce::{Iterative, Jobs};
use newt::{Engine, Program, Result};
use serde::{Deserialize, Serialize};

/// The value of `--engine`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum EngineName {
    /// Ranks that keep their data in memory and exchange messages
    #[default]
    Bsp,
    /// MapReduce jobs, with their data in the job directory
    Mapreduce,
    /// The same jobs, with their data in memory
    Iterative,
}

impl EngineName {
    /// The form of `program` that this engine runs.
    pub fn select<P: Program + Iterative>(self, program: P) -> Result<Engine> {
        match self {
            Self::Bsp => Engine::bsp(program),
            Self::Mapreduce => Engine::iterative_as_batch(program),
            Self::Iterative => Engine::iterative(program),
        }
    }

    /// Into how many portions this engine cuts an input of `splits` splits. A rank or task holds one in memory.
    pub fn shares(self, jobs: &Jobs, splits: usize) -> usize {
        if self == Self::Mapreduce { splits } else { splits.min(jobs.ranks()) }
    }
}
