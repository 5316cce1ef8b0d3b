//! A program together with the engine that is to run it.

use anyhow::Result;
use newt_container::Program;
use newt_mapreduce::{Batch, BatchEngine, Iterative, in_memory};
use newt_protocol::Execution;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A command whose options choose what runs, such as one algorithm on any of the engines.
pub trait Choice: clap::Args + Serialize + DeserializeOwned + 'static {
    /// The version of the programs' saved types. Raise it when one of those types changes.
    const STATE_VERSION: u32 = 1;

    /// Chooses the program and its engine from the options. An error is reported as bad usage.
    fn engine(self) -> Result<Engine>;
}

/// A program together with the engine that runs it. Each constructor fails if the program's `validate` fails.
pub struct Engine {
    pub(crate) runtime: Runtime,
    pub(crate) needs_output: Option<String>,
}

pub(crate) enum Runtime {
    Bsp(newt_container::Engine),
    Batch(BatchEngine),
}

impl Engine {
    /// Runs `program` as BSP.
    pub fn bsp<P: Program>(program: P) -> Result<Engine> {
        program.validate()?;
        let needs_output = program.needs_output().map(Into::into);
        Ok(Engine { needs_output, runtime: Runtime::Bsp(newt_container::Engine::bsp(program)) })
    }

    /// Runs `program` on the batch engine.
    pub fn batch<P: Batch>(program: P) -> Result<Engine> {
        program.validate()?;
        let needs_output = program.needs_output().map(Into::into);
        Ok(Engine { needs_output, runtime: Runtime::Batch(BatchEngine::new(program)) })
    }

    /// Runs `program` on the iterative engine, with its datasets in memory.
    pub fn iterative<P: Iterative>(program: P) -> Result<Engine> {
        program.validate()?;
        let needs_output = program.needs_output().map(Into::into);
        Ok(Engine { needs_output, runtime: Runtime::Bsp(in_memory(program)) })
    }

    /// Runs `program` on the batch engine, with its datasets in the job directory.
    pub fn iterative_as_batch<P: Iterative>(program: P) -> Result<Engine> {
        program.validate()?;
        let needs_output = program.needs_output().map(Into::into);
        Ok(Engine { needs_output, runtime: Runtime::Batch(BatchEngine::of_rounds(program)) })
    }

    pub(crate) fn execution(&self) -> Execution {
        match self.runtime {
            Runtime::Bsp(_) => Execution::Bsp,
            Runtime::Batch(_) => Execution::Batch,
        }
    }
}
