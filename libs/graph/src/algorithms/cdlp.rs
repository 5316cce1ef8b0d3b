//! Communities by synchronous label propagation.

use std::cmp::Reverse;

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::groups::Groups;
use crate::{Algorithm, Edges, Graph, Values, VertexId, VertexName};

/// Find communities by label propagation
///
/// In each iteration, a vertex takes the label that most of its neighbours have, or the smallest of several such
/// labels. The output is `vertex<TAB>label`.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Cdlp {
    /// Run this many iterations, or fewer if one changes no label
    #[arg(long, value_name = "N", default_value_t = 10)]
    iterations: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Propagation {
    /// The label of each local index.
    labels: Vec<u32>,
    iterations: u64,
    /// How many labels the last iteration changed.
    changed: u64,
}

impl Propagation {
    /// The labels around a vertex with their counts. A neighbour with edges in both directions counts twice.
    fn votes<'a>(
        &self,
        graph: &Graph,
        local: usize,
        votes: &'a mut Vec<u32>,
    ) -> impl Iterator<Item = (u32, u64)> + 'a {
        votes.clear();
        votes.extend(
            graph.mutual_neighbours(local).map(|(to, is_mutual)| self.labels[to] << 1 | u32::from(is_mutual)),
        );
        votes.sort_unstable();
        let count = |same: &[u32]| same.iter().map(|vote| u64::from(1 + (vote & 1))).sum();
        votes.chunk_by(|one, other| one >> 1 == other >> 1).map(move |same| (same[0] >> 1, count(same)))
    }

    fn next_labels(&self, graph: &Graph, comm: &mut Comm) -> Result<Vec<u32>> {
        let (mut scratch, mut next, mut for_hubs) = (Vec::new(), self.labels.clone(), Vec::new());
        for local in graph.with_edges() {
            let votes = self.votes(graph, local, &mut scratch);
            if graph.is_hub(local) {
                for_hubs.extend(votes.map(|vote| (graph.id(local), vote)));
            } else if let Some(label) = winner(votes) {
                next[local] = label;
            }
        }
        let mut votes = Vec::from_iter(graph.send_to_owners(comm, for_hubs)?);
        votes.sort_by_key(|&(hub, (label, _))| (hub, label));
        for of_hub in votes.chunk_by(|one, other| one.0 == other.0) {
            let of_labels = of_hub.chunk_by(|one, other| one.1.0 == other.1.0);
            let sums = of_labels.map(|same| (same[0].1.0, same.iter().map(|(_, (_, count))| count).sum()));
            next[of_hub[0].0] = winner(sums).unwrap_or_default();
        }
        Ok(next)
    }
}

fn winner(votes: impl Iterator<Item = (u32, u64)>) -> Option<u32> {
    votes.max_by_key(|&(label, count)| (count, Reverse(label))).map(|(label, _)| label)
}

#[derive(Serialize)]
struct Summary {
    communities: u64,
    largest_size: u64,
    largest_label: VertexName,
    iterations: u64,
    changed: u64,
}

impl Algorithm for Cdlp {
    const EDGES: Edges = Edges::BothWays;
    type Fixed = ();
    type State = Propagation;

    fn start(&self, graph: &Graph, _: &mut Comm) -> Result<((), Propagation)> {
        let labels = (0..graph.local_count()).map(|local| graph.id(local).0).collect();
        Ok(((), Propagation { labels, iterations: 0, changed: 0 }))
    }

    fn step(&self, graph: &Graph, _: &(), state: &mut Propagation, comm: &mut Comm) -> Result<bool> {
        if state.iterations == self.iterations {
            return Ok(false);
        }
        let mut labels = state.next_labels(graph, comm)?;
        graph.update_ghosts(comm, &mut labels)?;
        let changed = graph.owned().filter(|&local| labels[local] != state.labels[local]).count() as u64;
        let changed = comm.all_reduce(changed, newt::sum)?;
        *state = Propagation { labels, iterations: state.iterations + 1, changed };
        comm.progress(state.iterations as f64 / self.iterations as f64, "changed", changed as f64);
        Ok(changed > 0)
    }

    fn values(&self, graph: &Graph, state: &Propagation) -> Result<Values> {
        Ok(Values::Vertices(state.labels[graph.owned()].iter().copied().map(VertexId).collect()))
    }

    fn summary(&self, graph: &Graph, state: &Propagation, comm: &mut Comm) -> Result<impl Serialize> {
        let Groups { count, largest_size, largest_label } =
            Groups::of(graph, &state.labels[graph.owned()], comm)?;
        let Propagation { iterations, changed, .. } = *state;
        Ok(Summary { communities: count, largest_size, largest_label, iterations, changed })
    }
}
