//! Runs a model once, on one engine.
//!
//! A model runs either on ranks that keep their slices in memory (`ranks`, for sequential, BSP and MPI), or
//! as a chain of MapReduce jobs (`chain` and `tasks`, for NEWT's MapReduce engines, Spark and Hadoop).

mod bsp;
mod chain;
mod jobs;
mod mpi;
mod pipe;
mod ranks;
mod sequential;
mod tasks;

use std::path::PathBuf;

use newt::{Choice, Engine, Result};
use serde::{Deserialize, Serialize};

use crate::model::ModelOptions;
use crate::work::Outcome;

/// Run a DAMA model once, on one of NEWT's engines. To compare engines and sizes, use `dama compare`
#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct ModelProgram {
    #[command(flatten)]
    options: ModelOptions,
    /// The engine that runs the model: BSP, in-memory iterative MapReduce, or MapReduce through files
    #[arg(long, value_enum, default_value = "bsp")]
    engine: OwnEngine,
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
enum OwnEngine {
    Bsp,
    Iterative,
    Mapreduce,
}

impl Choice for ModelProgram {
    fn engine(self) -> Result<Engine> {
        let model = self.options.model()?;
        match self.engine {
            OwnEngine::Bsp => Engine::bsp(bsp::BspProgram { model }),
            OwnEngine::Iterative => Engine::iterative(jobs::JobsProgram { model }),
            OwnEngine::Mapreduce => Engine::iterative_as_batch(jobs::JobsProgram { model }),
        }
    }
}

/// The hidden subcommands that a sweep, `mpirun` or a Java engine starts.
#[derive(clap::Subcommand)]
pub(crate) enum Process {
    Sequential(RankOptions),
    Mpi {
        #[command(flatten)]
        rank: RankOptions,
        #[arg(long)]
        library: PathBuf,
    },
    Drive(ModelOptions),
    Task,
}

#[derive(clap::Args)]
pub(crate) struct RankOptions {
    #[command(flatten)]
    options: ModelOptions,
    /// The directory for the data that the model stores.
    #[arg(long)]
    directory: PathBuf,
}

impl Process {
    /// Returns the model's outcome if this process is the one that has to print it.
    pub fn run(self) -> Result<Option<Outcome>> {
        match self {
            Process::Sequential(RankOptions { options, directory }) => {
                ranks::run_model(&options.model()?, &mut sequential::SingleRank, &directory)
            }
            Process::Mpi { rank: RankOptions { options, directory }, library } => {
                let mut world = mpi::World::init(&library)?;
                let outcome = ranks::run_model(&options.model()?, &mut world, &directory)?;
                world.finalize().map(|()| outcome)
            }
            Process::Drive(options) => pipe::drive(&options.model()?).map(|()| None),
            Process::Task => pipe::serve_task().map(|()| None),
        }
    }
}

#[cfg(test)]
mod tests;
