//! `pagerank`: the power method, with one MapReduce job for each iteration. The code calls a vertex's
//! PageRank its *score*, because a rank is a BSP participant. Users see the word rank.

mod graph;
mod names;
mod read;
mod report;
mod scores;
mod status;

use std::time::Instant;

use anyhow::ensure;
use newt::Result;
use newt::mapreduce::{Iterative, Jobs, Round};
use newt_graph::{GraphInput, Timing};
use serde::{Deserialize, Serialize};

use self::graph::Graph;
use self::scores::PowerIteration;

/// Rank the vertices of a graph by PageRank
///
/// The output is `vertex<TAB>rank`. The ranks sum to 1.
#[derive(clap::Args, Clone, Debug, Serialize, Deserialize)]
pub struct PageRank {
    #[command(flatten)]
    #[serde(flatten)]
    input: GraphInput,

    /// The chance of following an edge instead of jumping to any vertex
    #[arg(long, value_name = "D", default_value = "0.85")]
    damping: f64,

    /// Run exactly this many iterations
    #[arg(long, value_name = "N", conflicts_with = "tolerance")]
    iterations: Option<u64>,

    /// Stop when an iteration changes the ranks by at most this much in all
    #[arg(long, value_name = "T", default_value = "1e-9")]
    tolerance: f64,
}

impl Iterative for PageRank {
    type Cached = Graph;
    type State = PowerIteration;

    fn validate(&self) -> Result<()> {
        ensure!((0.0..1.0).contains(&self.damping), "--damping must be at least 0 and below 1");
        ensure!(self.tolerance > 0.0 && self.tolerance < 1.0, "--tolerance must be above 0 and below 1");
        Ok(())
    }

    fn start(&self, jobs: &mut Jobs) -> Result<(Graph, PowerIteration)> {
        let start = Instant::now();
        let graph = Graph::read(jobs, &self.input)?;
        PowerIteration::uniform(jobs, &graph, Timing::after_reading(start)).map(|state| (graph, state))
    }

    fn round(&self, graph: &Graph, state: &mut PowerIteration, jobs: &mut Jobs) -> Result<Round> {
        state.status.timing = state.status.timing.updated();
        let is_done = match self.iterations {
            Some(iterations) => state.iterations == iterations,
            None => state.change.is_some_and(|change| change <= self.tolerance),
        };
        if is_done || state.status.is_stalled {
            return Ok(Round::Finish);
        }
        let before = state.change;
        let change = state.iterate(jobs, graph, self.damping)?;
        // In exact arithmetic, each change is at most the previous change times the damping.
        state.status.is_stalled = self.iterations.is_none() && before.is_some_and(|before| change >= before);
        state.status.timing = state.status.timing.updated();
        let done = match self.iterations {
            Some(total) => state.iterations as f64 / total as f64,
            None => libm::log(change) / libm::log(self.tolerance),
        };
        jobs.progress(done.clamp(0.0, 1.0), "change", change);
        Ok(Round::Again)
    }

    fn finish(&self, graph: &Graph, state: &PowerIteration, jobs: &mut Jobs) -> Result<()> {
        let PowerIteration { iterations, change, .. } = *state;
        let are_integers = report::set_result(jobs, graph, state)?;
        ensure!(
            !state.status.is_stalled,
            "did not converge: after {iterations} iterations the change stagnates at {:.3e}; \
             rounding errors put a tolerance of {:e} out of reach",
            change.unwrap_or_default(),
            self.tolerance
        );
        if !jobs.has_output() {
            return Ok(());
        }
        report::write(jobs, graph, state, self.input.output_format, are_integers)
    }
}
