//! [`Program`], the trait that a user implements to write a BSP program.

use std::fmt::Debug;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Comm, Output};

/// A bulk-synchronous parallel (BSP) program: one in which all *ranks* run the same code on their own data,
/// and communicate through [`Comm`]. The implementing struct holds the program's command-line options, and
/// its doc comment is the help text.
///
/// Every rank calls [`start`](Self::start), then [`step`](Self::step) until that returns [`Next::Finish`],
/// and then [`finish`](Self::finish). One call of `step` is a *stage*. Each call ends in a barrier that
/// delivers messages. Checkpoints are taken between stages, so write a long loop as one stage that repeats.
///
/// After a failure, the stages run again from the last checkpoint. To give the same result, they must be
/// deterministic: they may not depend on a clock, a `HashMap`'s order, or a global variable.
pub trait Program: clap::Args + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Raise this number when a saved type changes, so that `resume` refuses older checkpoints.
    const STATE_VERSION: u32 = 1;

    /// A rank's data that never changes after `start`, such as a matrix. It is saved once, and never cloned.
    type Fixed: Serialize + DeserializeOwned + Send + Sync;
    /// A rank's data that the stages change. It is cloned and saved at each checkpoint.
    type State: Clone + Serialize + DeserializeOwned + Send + Sync;
    /// Says which stage to run, and is usually an enum. All ranks must choose the same stage.
    type Stage: Clone + Debug + Serialize + DeserializeOwned + Send + Sync;

    /// Checks the options before anything is started. An error is reported as bad usage.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// To make `--output` required, return the name of the program or the option that needs it.
    fn needs_output(&self) -> Option<&str> {
        None
    }

    /// Reads or generates this rank's data, and chooses the first stage.
    fn start(&self, comm: &mut Comm) -> Result<(Self::Fixed, Self::State, Self::Stage)>;

    /// Runs one stage, and says what comes next.
    fn step(
        &self,
        stage: Self::Stage,
        fixed: &Self::Fixed,
        state: &mut Self::State,
        comm: &mut Comm,
    ) -> Result<Next<Self::Stage>>;

    /// Writes this rank's output and sets the result, by default neither. It may rerun after a failure.
    #[allow(unused_variables)]
    fn finish(
        &self,
        fixed: &Self::Fixed,
        state: &Self::State,
        comm: &mut Comm,
        out: &mut Output,
    ) -> Result<()> {
        Ok(())
    }
}

/// What follows a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Next<S> {
    /// Run this stage next.
    Stage(S),
    /// Call [`Program::finish`], and end the job.
    Finish,
}

impl<S> Next<S> {
    /// Returns `Next::Stage(stage)` if `goes_on` is true, and otherwise [`Next::Finish`].
    pub fn stage_if(goes_on: bool, stage: S) -> Next<S> {
        if goes_on { Next::Stage(stage) } else { Next::Finish }
    }
}
