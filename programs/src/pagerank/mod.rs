//! `pagerank`: the power method, with one job for each iteration.

mod graph;
mod names;
mod read;
mod report;

use anyhow::ensure;
use newt::mapreduce::{Iterative, Jobs, Round};
use newt::{InputPath, Result};
use newt_formats::edges::EdgeOptions;
use newt_formats::output::OutputFormat;
use newt_parallel::partitioned::Partitioned;
use serde::{Deserialize, Serialize};

use self::graph::{Graph, Vertices};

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

#[derive(Clone, Serialize, Deserialize)]
pub struct Walk {
    ranks: Partitioned<Ranks>,
    iterations: u64,
    /// The rank of all vertices that no edge leaves.
    in_sinks: f64,
    /// The 1-norm of what the last iteration changed.
    change: Option<f64>,
    is_stalled: bool,
}

/// The ranks of one part's vertices, and its terms of the sums in [`Walk`].
#[derive(Clone, Serialize, Deserialize)]
struct Ranks {
    values: Vec<f64>,
    in_sinks: f64,
    change: f64,
}

impl Ranks {
    fn new(vertices: &Vertices, values: Vec<f64>, change: f64) -> Self {
        Ranks { in_sinks: vertices.sinks.iter().map(|&sink| values[sink as usize]).sum(), values, change }
    }
}

/// The sums of `in_sinks` and of `change`.
fn totals(jobs: &mut Jobs, ranks: &Partitioned<Ranks>) -> Result<(f64, f64)> {
    let terms = ranks.map_collect(jobs, "sum the ranks", |ranks| (ranks.in_sinks, ranks.change))?;
    Ok(terms.iter().fold((0.0, 0.0), |sums, terms| (sums.0 + terms.0, sums.1 + terms.1)))
}

impl PageRank {
    fn iterate(&self, graph: &Graph, walk: &Walk, jobs: &mut Jobs) -> Result<Partitioned<Ranks>> {
        let base = (1.0 - self.damping + self.damping * walk.in_sinks) / graph.vertex_count as f64;
        Partitioned::exchange(
            jobs,
            "follow the edges",
            |part, post| {
                let (edges, vertices) = (graph.edges.get(part)?, graph.vertices.get(part)?);
                let ranks = &walk.ranks.get(part)?.values[..];
                let fractions = vertices.fractions();
                let divisor = |degree| if fractions.is_some() { 1.0 } else { f64::from(degree) };
                let per_edge: Vec<f64> = (vertices.sources.iter().zip(&edges.degrees))
                    .map(|(&source, &degree)| self.damping * ranks[source as usize] / divisor(degree))
                    .collect();
                (0..).zip(&edges.bundles).try_for_each(|(to, bundle)| {
                    post(to, bundle.carry(&per_edge, fractions.map(|it| &it[to][..])))
                })
            },
            |part, arrivals: Vec<(usize, Vec<f64>)>| {
                let (vertices, old) = (graph.vertices.get(part)?, walk.ranks.get(part)?);
                let mut values = vec![base; vertices.ids.len()];
                for (sender, amounts) in arrivals {
                    for (&target, amount) in vertices.targets[sender].iter().zip(amounts) {
                        values[target as usize] += amount;
                    }
                }
                let change = values.iter().zip(&old.values).map(|(new, old)| (new - old).abs()).sum();
                Ok(Ranks::new(&vertices, values, change))
            },
        )
    }

    fn has_met_goal(&self, walk: &Walk) -> bool {
        match self.iterations {
            Some(iterations) => walk.iterations == iterations,
            None => walk.change.is_some_and(|change| change <= self.tolerance),
        }
    }
}

impl Iterative for PageRank {
    type Cached = Graph;
    type State = Walk;

    fn validate(&self) -> Result<()> {
        ensure!((0.0..1.0).contains(&self.damping), "--damping must be at least 0 and below 1");
        ensure!(self.tolerance > 0.0 && self.tolerance < 1.0, "--tolerance must be above 0 and below 1");
        Ok(())
    }

    fn start(&self, jobs: &mut Jobs) -> Result<(Graph, Walk)> {
        let graph = Graph::read(jobs, &self.input, self.vertices.as_ref(), &self.edges)?;
        let ranks = Partitioned::from_fn(jobs, "spread the rank", |part| {
            let vertices = graph.vertices.get(part)?;
            Ok(Ranks::new(&vertices, vec![1.0 / graph.vertex_count as f64; vertices.ids.len()], 0.0))
        })?;
        let (in_sinks, _) = totals(jobs, &ranks)?;
        Ok((graph, Walk { ranks, iterations: 0, in_sinks, change: None, is_stalled: false }))
    }

    fn round(&self, graph: &Graph, walk: &mut Walk, jobs: &mut Jobs) -> Result<Round> {
        if self.has_met_goal(walk) || walk.is_stalled {
            return Ok(Round::Finish);
        }
        let ranks = self.iterate(graph, walk, jobs)?;
        let (in_sinks, change) = totals(jobs, &ranks)?;
        // But for rounding, each change is at most the one before times the damping.
        let is_stalled = self.iterations.is_none() && walk.change.is_some_and(|before| change >= before);
        *walk = Walk { ranks, iterations: walk.iterations + 1, in_sinks, change: Some(change), is_stalled };
        let done = match self.iterations {
            Some(total) => walk.iterations as f64 / total as f64,
            None => libm::log(change) / libm::log(self.tolerance),
        };
        jobs.progress(done.clamp(0.0, 1.0), "change", change);
        Ok(Round::Again)
    }

    fn finish(&self, graph: &Graph, walk: &Walk, jobs: &mut Jobs) -> Result<()> {
        let Walk { iterations, change, .. } = *walk;
        let are_integers = report::give_result(jobs, graph, walk)?;
        ensure!(
            !walk.is_stalled,
            "did not converge: after {iterations} iterations the change stagnates at {:.3e}; \
             rounding errors put a tolerance of {:e} out of reach",
            change.unwrap_or_default(),
            self.tolerance
        );
        if !jobs.has_output() {
            return Ok(());
        }
        report::write(jobs, graph, walk, self.output_format, are_integers)
    }
}
