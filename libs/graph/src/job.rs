//! Makes a whole program of an algorithm: its input options, its stages, its output and its result.

use std::time::Instant;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use newt::{Comm, Next, Output, Program, Result};
use newt_parallel::stage;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Edges, Graph, GraphInput, Timing, Values};

/// A stage has at most one step for this many that are done, so a checkpoint waits for a small part of the work.
const STEPS_DONE_PER_STEP: u64 = 32;

/// An algorithm on a whole [`Graph`]. Its fields are its options. [`GraphJob`] makes it a [`Program`].
pub trait Algorithm: Args + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Which edges the graph is to hold.
    const EDGES: Edges;
    /// Raise this number when a saved type changes, so that `resume` refuses older checkpoints.
    const STATE_VERSION: u32 = 1;

    /// A rank's data, besides the graph, that never changes after `start`.
    type Fixed: Serialize + DeserializeOwned + Send + Sync;
    /// A rank's data that the steps change.
    type State: Clone + Serialize + DeserializeOwned + Send + Sync;

    /// Checks the options before anything is started.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Prepares the first step.
    fn start(&self, graph: &Graph, comm: &mut Comm) -> Result<(Self::Fixed, Self::State)>;

    /// Runs one step, and returns whether another follows. All ranks must return the same.
    fn step(
        &self,
        graph: &Graph,
        fixed: &Self::Fixed,
        state: &mut Self::State,
        comm: &mut Comm,
    ) -> Result<bool>;

    /// The output of this rank's vertices.
    fn values(&self, graph: &Graph, state: &Self::State) -> Result<Values>;

    /// A struct with the algorithm's own fields of the job's result.
    fn summary(&self, graph: &Graph, state: &Self::State, comm: &mut Comm) -> Result<impl Serialize>;
}

/// The program that reads a graph, runs an [`Algorithm`] on it, and writes `vertex<TAB>value`.
#[derive(Serialize, Deserialize)]
pub struct GraphJob<A> {
    #[serde(flatten)]
    input: GraphInput,
    #[serde(flatten)]
    algorithm: A,
}

// The derived form would show this type's description as the program's, in place of the algorithm's.
impl<A: Args> Args for GraphJob<A> {
    fn augment_args(command: Command) -> Command {
        A::augment_args(GraphInput::augment_args(command).about(None).long_about(None))
    }

    fn augment_args_for_update(command: Command) -> Command {
        A::augment_args_for_update(GraphInput::augment_args_for_update(command))
    }
}

impl<A: FromArgMatches> FromArgMatches for GraphJob<A> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(GraphJob {
            input: GraphInput::from_arg_matches(matches)?,
            algorithm: A::from_arg_matches(matches)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.input.update_from_arg_matches(matches)?;
        self.algorithm.update_from_arg_matches(matches)
    }
}

#[derive(Serialize)]
struct Summary<S> {
    vertices: u64,
    edges: u64,
    #[serde(flatten)]
    own: S,
    #[serde(flatten)]
    timing: Timing,
}

impl<A: Algorithm> Program for GraphJob<A> {
    const STATE_VERSION: u32 = A::STATE_VERSION;
    type Fixed = (Graph, A::Fixed);
    type State = (Timing, A::State);
    /// The number of steps that are done.
    type Stage = u64;

    fn validate(&self) -> Result<()> {
        self.algorithm.validate()
    }

    fn start(&self, comm: &mut Comm) -> Result<(Self::Fixed, Self::State, u64)> {
        let start = Instant::now();
        let graph = Graph::read(comm, &self.input, A::EDGES)?;
        let timing = Timing::after_reading(start);
        let (fixed, state) = self.algorithm.start(&graph, comm)?;
        Ok(((graph, fixed), (timing.updated(), state), 0))
    }

    fn step(
        &self,
        done: u64,
        (graph, fixed): &Self::Fixed,
        (timing, state): &mut Self::State,
        comm: &mut Comm,
    ) -> Result<Next<u64>> {
        *timing = timing.updated();
        let steps = (done / STEPS_DONE_PER_STEP).clamp(1, stage::max_iterations(comm.ranks()));
        let mut goes_on = true;
        for _ in 0..steps {
            goes_on = goes_on && self.algorithm.step(graph, fixed, state, comm)?;
        }
        *timing = timing.updated();
        Ok(Next::stage_if(goes_on, done + steps))
    }

    fn finish(
        &self,
        (graph, _): &Self::Fixed,
        (timing, state): &Self::State,
        comm: &mut Comm,
        out: &mut Output,
    ) -> Result<()> {
        let timing = timing.updated();
        if comm.has_output() {
            graph.write(comm, out, self.input.output_format, &self.algorithm.values(graph, state)?)?;
        }
        let own = self.algorithm.summary(graph, state, comm)?;
        out.result(&Summary { vertices: graph.vertex_count(), edges: graph.edge_count(), own, timing })
    }
}
