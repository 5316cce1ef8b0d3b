//! Adapting programs to the engines: as a chain of jobs for the batch engine, or as a BSP program.

use std::sync::Arc;

use anyhow::Result;
use newt_container::{Comm, Engine, Next, Output, Program, runtime};
use serde::{Deserialize, Serialize};

use crate::in_memory::RankTasks;
use crate::jobs::Backend;
use crate::{Batch, Iterative, Jobs, Round};

type Run = dyn Fn(&mut Jobs) -> Result<()> + Send + Sync;

/// A program for the batch engine with its options, with its types erased.
#[derive(Clone)]
pub struct BatchEngine(pub(crate) Arc<Run>);

impl BatchEngine {
    /// Runs a chain of jobs.
    pub fn new<P: Batch>(program: P) -> BatchEngine {
        BatchEngine(Arc::new(move |jobs| program.run(jobs)))
    }

    /// Runs the jobs of all rounds as one chain.
    pub fn of_rounds<P: Iterative>(program: P) -> BatchEngine {
        BatchEngine(Arc::new(move |jobs| {
            let (cached, mut state) = program.start(jobs)?;
            while program.round(&cached, &mut state, jobs)? == Round::Again {}
            program.finish(&cached, &state, jobs)
        }))
    }
}

/// Wraps `program` as a BSP program whose every stage is one round.
pub fn in_memory<P: Iterative>(program: P) -> Engine {
    Engine::bsp(InMemory { program })
}

#[derive(clap::Args, Serialize, Deserialize)]
struct InMemory<P: clap::Args> {
    #[command(flatten)]
    program: P,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Label {
    Round,
}

impl<P: Iterative> Program for InMemory<P> {
    type Fixed = P::Cached;
    /// The program's state, and the number of task sets so far.
    type State = (P::State, u64);
    type Stage = Label;

    fn start(&self, comm: &mut Comm) -> Result<(P::Cached, Self::State, Label)> {
        let mut jobs = jobs(comm, None, 0);
        let (cached, state) = self.program.start(&mut jobs)?;
        Ok((cached, (state, jobs.task_sets), Label::Round))
    }

    fn step(
        &self,
        _: Label,
        cached: &P::Cached,
        (state, task_sets): &mut Self::State,
        comm: &mut Comm,
    ) -> Result<Next<Label>> {
        let mut jobs = jobs(comm, None, *task_sets);
        let round = self.program.round(cached, state, &mut jobs)?;
        *task_sets = jobs.task_sets;
        Ok(Next::stage_if(round == Round::Again, Label::Round))
    }

    fn finish(
        &self,
        cached: &P::Cached,
        (state, task_sets): &Self::State,
        comm: &mut Comm,
        out: &mut Output,
    ) -> Result<()> {
        self.program.finish(cached, state, &mut jobs(comm, Some(out), *task_sets))
    }
}

fn jobs<'a>(comm: &'a mut Comm, output: Option<&'a mut Output>, task_sets: u64) -> Jobs<'a> {
    Jobs::new(runtime::job_of(comm).clone(), Backend::InMemory(RankTasks::new(comm, output)), task_sets)
}
