//! `pagerank`: the power method, with one MapReduce job for each iteration. The code calls a vertex's
//! PageRank its *score*, because a rank is a BSP participant. Users see the word rank.

mod graph;
mod names;
mod read;
mod report;
mod scores;

use anyhow::ensure;
use newt::mapreduce::{Iterative, Jobs, Round};
use newt::{InputPath, Result};
use newt_formats::edges::EdgeOptions;
use newt_formats::output::OutputFormat;
use serde::{Deserialize, Serialize};

use self::graph::Graph;
use self::scores::PowerIteration;

/// Rank the vertices of a graph by PageRank
///
/// The output is `vertex<TAB>rank`. The ranks sum to 1.
#[derive(clap::Args, Clone, Debug, Serialize, Deserialize)]
pub struct PageRank {
    /// The edges, as a table with a source and a target in each row or as a Matrix Market file: a file, a directory or a glob
    #[arg(long, value_name = "EDGES")]
    input: InputPath,

    /// All vertices, one a line [default: those that the edges have]
    #[arg(long, value_name = "FILE")]
    vertices: Option<InputPath>,

    #[command(flatten)]
    #[serde(flatten)]
    edges: EdgeOptions,

    /// The chance of following an edge instead of jumping to any vertex
    #[arg(long, value_name = "D", default_value = "0.85")]
    damping: f64,

    /// Run exactly this many iterations
    #[arg(long, value_name = "N", conflicts_with = "tolerance")]
    iterations: Option<u64>,

    /// Stop when an iteration changes the ranks by at most this much in all
    #[arg(long, value_name = "T", default_value = "1e-9")]
    tolerance: f64,

    /// How to write the output
    #[arg(long, value_enum, default_value = "text")]
    #[serde(default)]
    output_format: OutputFormat,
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
        let graph = Graph::read(jobs, &self.input, self.vertices.as_ref(), &self.edges)?;
        PowerIteration::uniform(jobs, &graph).map(|state| (graph, state))
    }

    fn round(&self, graph: &Graph, state: &mut PowerIteration, jobs: &mut Jobs) -> Result<Round> {
        let is_done = match self.iterations {
            Some(iterations) => state.iterations == iterations,
            None => state.change.is_some_and(|change| change <= self.tolerance),
        };
        if is_done || state.is_stalled {
            return Ok(Round::Finish);
        }
        let before = state.change;
        let change = state.iterate(jobs, graph, self.damping)?;
        // In exact arithmetic, each change is at most the previous change times the damping.
        state.is_stalled = self.iterations.is_none() && before.is_some_and(|before| change >= before);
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
            !state.is_stalled,
            "did not converge: after {iterations} iterations the change stagnates at {:.3e}; \
             rounding errors put a tolerance of {:e} out of reach",
            change.unwrap_or_default(),
            self.tolerance
        );
        if !jobs.has_output() {
            return Ok(());
        }
        report::write(jobs, graph, state, self.output_format, are_integers)
    }
}
