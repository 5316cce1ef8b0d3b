//! [`Batch`] and [`Iterative`], the traits that a user implements to write a MapReduce program.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Jobs;

/// A program that runs a chain of MapReduce jobs. The implementing struct holds the program's command-line
/// options, and its doc comment is the help text.
///
/// Every container calls [`run`](Self::run), and gets a share of each job's tasks. Tasks can therefore borrow
/// whatever `run` has read or computed, of which each container has one copy. A container that joins late, or
/// a resumed job, calls `run` from the start, and the finished jobs return their stored results at once.
///
/// `run` and its tasks must therefore be deterministic: they may not depend on a clock, a `HashMap`'s order,
/// or a global variable.
pub trait Batch: clap::Args + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Raise this number when a job or one of its types changes, so that `resume` refuses older results.
    const STATE_VERSION: u32 = 1;

    /// Checks the options before anything is started. An error is reported as bad usage.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// To make `--output` required, return the name of the program or the option that needs it.
    fn needs_output(&self) -> Option<&str> {
        None
    }

    /// Runs the jobs, one after the other.
    fn run(&self, jobs: &mut Jobs) -> Result<()>;
}

/// A program that repeats MapReduce jobs in *rounds*. The implementing struct holds the program's
/// command-line options, and its doc comment is the help text.
///
/// On the iterative engine this is a BSP program: every rank calls these functions and runs its share of the
/// tasks, datasets stay in memory, and checkpoints are taken between rounds. The batch engine can run the
/// same program with the same result, and keeps the datasets in the job directory.
pub trait Iterative: clap::Args + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Raise this number when a saved type changes, so that `resume` refuses older checkpoints.
    const STATE_VERSION: u32 = 1;

    /// The data that never changes after `start`, and is saved once: usually [`Dataset`](crate::Dataset)s.
    type Cached: Serialize + DeserializeOwned + Send + Sync;
    /// The data that the rounds change, and that their tasks borrow. It may hold datasets too.
    type State: Clone + Serialize + DeserializeOwned + Send + Sync;

    /// Checks the options before anything is started. An error is reported as bad usage.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// To make `--output` required, return the name of the program or the option that needs it.
    fn needs_output(&self) -> Option<&str> {
        None
    }

    /// Reads the input, and makes the first state.
    fn start(&self, jobs: &mut Jobs) -> Result<(Self::Cached, Self::State)>;

    /// Runs one round's jobs, and says whether to go on.
    fn round(&self, cached: &Self::Cached, state: &mut Self::State, jobs: &mut Jobs) -> Result<Round>;

    /// Sets the result and writes the output. `start` and `round` may do neither.
    fn finish(&self, cached: &Self::Cached, state: &Self::State, jobs: &mut Jobs) -> Result<()>;
}

/// What follows a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// Run another round.
    Again,
    /// Call [`Iterative::finish`], and end the job.
    Finish,
}
