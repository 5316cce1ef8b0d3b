//! The scores of the vertices, and the iteration of the power method that updates them.

use newt::Result;
use newt::mapreduce::Jobs;
use newt_graph::Timing;
use newt_parallel::partitioned::Partitioned;
use serde::{Deserialize, Serialize};

use super::graph::{Graph, Vertices};
use super::status::Status;

#[derive(Clone, Serialize, Deserialize)]
pub struct PowerIteration {
    pub scores: Partitioned<Scores>,
    pub iterations: u64,
    /// The total score of the sinks, which the next iteration spreads evenly over all vertices.
    sink_score: f64,
    /// The 1-norm of the last iteration's change of the scores.
    pub change: Option<f64>,
    pub status: Status,
}

/// The scores of one part's vertices, and that part's terms of the sums in [`PowerIteration`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Scores {
    pub values: Vec<f64>,
    sink_score: f64,
    change: f64,
}

impl Scores {
    fn new(vertices: &Vertices, values: Vec<f64>, change: f64) -> Self {
        Scores { sink_score: vertices.sinks.iter().map(|&sink| values[sink as usize]).sum(), values, change }
    }
}

/// The sums of `sink_score` and of `change` over all parts.
fn totals(jobs: &mut Jobs, scores: &Partitioned<Scores>) -> Result<(f64, f64)> {
    let terms = scores.map_collect(jobs, "sum the ranks", |scores| (scores.sink_score, scores.change))?;
    Ok(terms.iter().fold((0.0, 0.0), |sums, terms| (sums.0 + terms.0, sums.1 + terms.1)))
}

impl PowerIteration {
    pub fn uniform(jobs: &mut Jobs, graph: &Graph, timing: Timing) -> Result<Self> {
        let scores = Partitioned::from_fn(jobs, "spread the rank", |part| {
            let vertices = graph.vertices.get(part)?;
            Ok(Scores::new(&vertices, vec![1.0 / graph.vertex_count as f64; vertices.ids.len()], 0.0))
        })?;
        let (sink_score, _) = totals(jobs, &scores)?;
        Ok(PowerIteration {
            scores,
            iterations: 0,
            sink_score,
            change: None,
            status: Status { is_stalled: false, timing: timing.updated() },
        })
    }

    /// Runs one iteration, and returns its change.
    pub fn iterate(&mut self, jobs: &mut Jobs, graph: &Graph, damping: f64) -> Result<f64> {
        let base = (1.0 - damping + damping * self.sink_score) / graph.vertex_count as f64;
        let scores = Partitioned::exchange(
            jobs,
            "follow the edges",
            |part, send| {
                let (edges, vertices) = (graph.edges.get(part)?, graph.vertices.get(part)?);
                let scores = &self.scores.get(part)?.values[..];
                let fractions = vertices.fractions();
                let divisor = |degree| if fractions.is_some() { 1.0 } else { f64::from(degree) };
                let per_edge: Vec<f64> = (vertices.sources.iter().zip(&edges.degrees))
                    .map(|(&source, &degree)| damping * scores[source as usize] / divisor(degree))
                    .collect();
                (0..).zip(&edges.blocks).try_for_each(|(to, block)| {
                    send(to, block.propagate(&per_edge, fractions.map(|it| &it[to][..])))
                })
            },
            |part, received: Vec<(usize, Vec<f64>)>| {
                let (vertices, old) = (graph.vertices.get(part)?, self.scores.get(part)?);
                let mut values = vec![base; vertices.ids.len()];
                for (sender, amounts) in received {
                    for (&target, amount) in vertices.targets[sender].iter().zip(amounts) {
                        values[target as usize] += amount;
                    }
                }
                let change = values.iter().zip(&old.values).map(|(new, old)| (new - old).abs()).sum();
                Ok(Scores::new(&vertices, values, change))
            },
        )?;
        let (sink_score, change) = totals(jobs, &scores)?;
        *self = PowerIteration {
            scores,
            iterations: self.iterations + 1,
            sink_score,
            change: Some(change),
            ..*self
        };
        Ok(change)
    }
}
