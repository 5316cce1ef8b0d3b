//! `pagerank`: the power method, with one job for each iteration.

mod graph;
mod list;

use std::io::Write;

use anyhow::ensure;
use newt::mapreduce::{Iterative, Jobs, Round, Text};
use newt::{InputPath, Result};
use newt_parallel::shares::Shares;
use serde::{Deserialize, Serialize};

use self::graph::{Graph, Vertices};

/// How many of the highest ranks the result shows.
const TOP: usize = 10;

/// Rank the vertices of a graph by PageRank
///
/// The output is `vertex<TAB>rank`. The ranks sum to 1.
#[derive(clap::Args, Clone, Debug, Serialize, Deserialize)]
pub struct PageRank {
    /// The edges, as two vertex numbers a line: a file, a directory or a glob
    #[arg(long, value_name = "EDGES")]
    input: InputPath,

    /// All vertices, one a line [default: those that the edges have]
    #[arg(long, value_name = "FILE")]
    vertices: Option<InputPath>,

    /// Each edge leads both ways
    #[arg(long)]
    undirected: bool,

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

#[derive(Clone, Serialize, Deserialize)]
pub struct Walk {
    ranks: Shares<Ranks>,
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

#[derive(Serialize)]
struct Summary {
    vertices: u64,
    edges: u64,
    iterations: u64,
    change: Option<f64>,
    top: Vec<Ranked>,
}

#[derive(Serialize, Deserialize)]
struct Ranked {
    vertex: u64,
    rank: f64,
}

impl Ranks {
    fn new(vertices: &Vertices, values: Vec<f64>, change: f64) -> Self {
        Ranks { in_sinks: vertices.sinks.iter().map(|&sink| values[sink as usize]).sum(), values, change }
    }
}

/// The sums of `in_sinks` and of `change`.
fn totals(jobs: &mut Jobs, ranks: &Shares<Ranks>) -> Result<(f64, f64)> {
    let terms = ranks.glean(jobs, "sum the ranks", |ranks| (ranks.in_sinks, ranks.change))?;
    Ok(terms.iter().fold((0.0, 0.0), |sums, terms| (sums.0 + terms.0, sums.1 + terms.1)))
}

/// Of equal ranks, the earlier comes first.
fn highest(candidates: impl Iterator<Item = Ranked>) -> Vec<Ranked> {
    let mut top = Vec::<Ranked>::new();
    for candidate in candidates {
        if top.get(TOP - 1).is_none_or(|last| candidate.rank > last.rank) {
            top.insert(top.partition_point(|other| other.rank >= candidate.rank), candidate);
            top.truncate(TOP);
        }
    }
    top
}

impl PageRank {
    fn iterate(&self, graph: &Graph, walk: &Walk, jobs: &mut Jobs) -> Result<Shares<Ranks>> {
        let base = (1.0 - self.damping + self.damping * walk.in_sinks) / graph.vertex_count as f64;
        Shares::exchange(
            jobs,
            "follow the edges",
            |part, post| {
                let (edges, vertices) = (graph.edges.get(part)?, graph.vertices.get(part)?);
                let ranks = &walk.ranks.get(part)?.values[..];
                let per_edge: Vec<f64> = (vertices.sources.iter().zip(&edges.degrees))
                    .map(|(&source, &degree)| self.damping * ranks[source as usize] / f64::from(degree))
                    .collect();
                (0..).zip(&edges.bundles).try_for_each(|(to, bundle)| post(to, bundle.carry(&per_edge)))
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
        let graph = Graph::read(jobs, &self.input, self.vertices.as_ref(), self.undirected)?;
        let ranks = Shares::make(jobs, "spread the rank", |part| {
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
        let tops = Shares::make(jobs, "find the highest ranks", |part| {
            let (vertices, ranks) = (graph.vertices.get(part)?, walk.ranks.get(part)?);
            Ok(highest(
                vertices.ids.iter().zip(&ranks.values).map(|(&vertex, &rank)| Ranked { vertex, rank }),
            ))
        })?;
        let mut candidates: Vec<_> = tops.collect(jobs)?.into_iter().flatten().collect();
        candidates.sort_by_key(|candidate| candidate.vertex);
        let Walk { iterations, change, .. } = *walk;
        let top = highest(candidates.into_iter());
        jobs.result(&Summary {
            vertices: graph.vertex_count,
            edges: graph.edge_count,
            iterations,
            change,
            top,
        })?;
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
        jobs.map_only("write the ranks", 0..walk.ranks.parts(), |_, part, out: &mut Text| {
            let (vertices, ranks) = (graph.vertices.get(part)?, walk.ranks.get(part)?);
            let (mut whole, mut real) = (itoa::Buffer::new(), zmij::Buffer::new());
            for (&vertex, &rank) in vertices.ids.iter().zip(&ranks.values) {
                for text in [whole.format(vertex), "\t", real.format(rank), "\n"] {
                    out.write_all(text.as_bytes())?;
                }
            }
            Ok(())
        })
    }
}
