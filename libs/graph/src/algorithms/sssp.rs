//! Shortest paths: each rank runs Dijkstra's algorithm for a bounded step, and then the ranks correct each other.
//!
//! A distance is the least sum of a path's weights, added from the source on. Rounding keeps the order of two sums
//! when the same weight is added to both, so that least sum does not depend on the order of the work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use crate::{Algorithm, Edges, Graph, Values};

/// The bounds on the edges that a rank follows in one step.
const MIN_BUDGET: usize = 1 << 8;
const MAX_BUDGET: usize = 1 << 17;

/// Find the length of the shortest path from one vertex to each other
///
/// The weights are in the column that is named as a weight, or else in the third. The output is
/// `vertex<TAB>distance`, with `inf` for a vertex that cannot be reached.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Sssp {
    /// The vertex to start from
    #[arg(long, value_name = "VERTEX", allow_negative_numbers = true)]
    source: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Search {
    /// The least known distance of each local index.
    distances: Vec<f64>,
    /// The vertices whose edges are to be followed, by their distances' bits, which sort as the distances do.
    queue: BinaryHeap<Reverse<(u64, u32)>>,
    was_expanded: Vec<bool>,
    /// How many edges to follow in the next step. It shrinks when the rank has run ahead and must redo work.
    budget: usize,
    /// By how many edges earlier steps have exceeded their budgets, as at a hub whose distance keeps shrinking.
    debt: usize,
    /// The bits of the least distance in any rank's queue. Vertices at that distance are final, and need no budget.
    least: u64,
}

impl Search {
    fn enqueue(&mut self, local: usize, distance: f64) {
        self.distances[local] = distance;
        self.queue.push(Reverse((distance.to_bits(), local as u32)));
    }

    /// Follows edges within the budget. Returns the ghosts that have come nearer, and the owned hubs that were expanded.
    fn expand(&mut self, graph: &Graph) -> (Vec<usize>, Vec<usize>) {
        let (mut ghosts, mut hubs, owned) = (Vec::new(), Vec::new(), graph.owned());
        let (mut followed, mut redone) = (0, 0);
        while let Some(&Reverse((bits, from))) = self.queue.peek()
            && (self.debt < self.budget || bits <= self.least)
        {
            self.queue.pop();
            let (from, distance) = (from as usize, f64::from_bits(bits));
            if distance > self.distances[from] {
                continue;
            }
            let edges = graph.neighbours(from).len() + 1;
            followed += edges;
            self.debt += if bits > self.least { edges } else { 0 };
            redone += if std::mem::replace(&mut self.was_expanded[from], true) { edges } else { 0 };
            hubs.extend(Some(from).filter(|from| graph.is_hub(*from) && owned.contains(from)));
            for (to, weight) in graph.weighted_neighbours(from) {
                let through = distance + weight;
                if through >= self.distances[to] {
                } else if owned.contains(&to) {
                    self.enqueue(to, through);
                } else {
                    self.distances[to] = through;
                    ghosts.push(to);
                }
            }
        }
        self.debt = self.debt.saturating_sub(self.budget);
        let budget = if 2 * redone > followed { self.budget / 2 } else { self.budget + followed / 4 };
        self.budget = budget.clamp(MIN_BUDGET, MAX_BUDGET);
        ghosts.sort_unstable();
        ghosts.dedup();
        (ghosts, hubs)
    }
}

#[derive(Serialize)]
struct Summary {
    reached: u64,
    max_distance: f64,
}

impl Algorithm for Sssp {
    const EDGES: Edges = Edges::Weighted;
    type Fixed = ();
    type State = Search;

    fn start(&self, graph: &Graph, comm: &mut Comm) -> Result<((), Search)> {
        let source = graph.local(graph.source(comm, &self.source)?).filter(|it| graph.owned().contains(it));
        let (distances, was_expanded) =
            (vec![f64::INFINITY; graph.local_count()], vec![false; graph.local_count()]);
        let mut search = Search {
            distances,
            queue: BinaryHeap::new(),
            was_expanded,
            budget: MIN_BUDGET,
            debt: 0,
            least: 0,
        };
        source.into_iter().for_each(|source| search.enqueue(source, 0.0));
        Ok(((), search))
    }

    fn step(&self, graph: &Graph, _: &(), search: &mut Search, comm: &mut Comm) -> Result<bool> {
        let (ghosts, hubs) = search.expand(graph);
        let hubs = graph.share_for_hubs(comm, hubs.into_iter().map(|hub| (hub, search.distances[hub])))?;
        let nearer = ghosts.into_iter().map(|ghost| (graph.id(ghost), search.distances[ghost]));
        for (local, distance) in graph.send_to_owners(comm, Vec::from_iter(nearer))? {
            if distance < search.distances[local] {
                search.enqueue(local, distance);
            }
        }
        for (hub, distance) in hubs.into_iter().filter(|(hub, _)| !graph.owned().contains(hub)) {
            // If this rank knows a shorter way, it has told the owner, who will expand the hub again.
            if distance <= search.distances[hub] {
                search.enqueue(hub, distance);
            }
        }
        let mut least = [search.queue.peek().map_or(u64::MAX, |Reverse((bits, _))| *bits)];
        comm.all_reduce_slice(&mut least, u64::min)?;
        search.least = least[0];
        Ok(search.least != u64::MAX)
    }

    fn values(&self, graph: &Graph, search: &Search) -> Result<Values> {
        Ok(Values::Reals(search.distances[graph.owned()].to_vec()))
    }

    fn summary(&self, graph: &Graph, search: &Search, comm: &mut Comm) -> Result<impl Serialize> {
        let distances = search.distances[graph.owned()].iter().copied().filter(|it| it.is_finite());
        let reached = comm.all_reduce(distances.clone().count() as u64, newt::sum)?;
        Ok(Summary { reached, max_distance: comm.all_reduce(distances.fold(0.0, f64::max), f64::max)? })
    }
}
