//! Breadth-first search, which on an undirected graph lets the unvisited vertices look for the frontier if that is large.

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use crate::{Algorithm, Edges, Graph, Values};

const UNREACHED: u32 = u32::MAX;
/// Searching from the unvisited vertices pays once the frontier has this part of their edges (Beamer and others, 2012).
const BOTTOM_UP_DIVISOR: u64 = 14;
/// A rank that has the whole frontier goes on alone until it has followed about this many edges.
const MAX_EDGES_ALONE: u64 = 1 << 16;

/// Count the edges on the shortest way from one vertex to each other
///
/// The output is `vertex<TAB>depth`, with `inf` for a vertex that cannot be reached.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Bfs {
    /// The vertex to start from
    #[arg(long, value_name = "VERTEX", allow_negative_numbers = true)]
    source: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Search {
    /// Each owned vertex's depth.
    depths: Vec<u32>,
    /// For each local index, 1 if the vertex is known to have been reached.
    visited: Vec<u8>,
    /// The owned vertices that were reached last, at `depth`.
    frontier: Vec<u32>,
    depth: u32,
    /// The edges of the vertices that have not been in a frontier, on all ranks.
    unexplored: u64,
}

impl Search {
    /// Reaches a vertex at the present depth. A ghost is put aside for its owner.
    #[inline]
    fn visit(&mut self, graph: &Graph, local: usize, ghosts: &mut Vec<usize>) {
        if self.visited[local] == 0 {
            self.visited[local] = 1;
            if graph.owned().contains(&local) {
                self.depths[local - graph.owned().start] = self.depth;
                self.frontier.push(local as u32);
            } else {
                ghosts.push(local);
            }
        }
    }

    fn frontier_edges(&self, graph: &Graph) -> u64 {
        self.frontier.iter().map(|&local| graph.degree(local as usize)).sum()
    }

    fn hubs(&self, graph: &Graph) -> impl Iterator<Item = usize> {
        self.frontier.iter().map(|&local| local as usize).filter(|&local| graph.is_hub(local))
    }

    fn top_down(&mut self, graph: &Graph, ghosts: &mut Vec<usize>) {
        self.depth += 1;
        for from in std::mem::take(&mut self.frontier) {
            graph.neighbours(from as usize).iter().for_each(|&to| self.visit(graph, to as usize, ghosts));
        }
    }

    /// A visited neighbour of an unvisited vertex can only be in the frontier.
    fn bottom_up(&mut self, graph: &Graph, ghosts: &mut Vec<usize>) {
        let is_visited = |local: usize| self.visited[local] == 1;
        let is_next = |&local: &usize| {
            !is_visited(local) && graph.neighbours(local).iter().any(|&other| is_visited(other as usize))
        };
        let next = Vec::from_iter(graph.with_edges().filter(is_next));
        self.depth += 1;
        self.frontier.clear();
        next.into_iter().for_each(|local| self.visit(graph, local, ghosts));
    }
}

#[derive(Serialize)]
struct Summary {
    reached: u64,
    max_depth: u32,
}

impl Algorithm for Bfs {
    const EDGES: Edges = Edges::Outgoing;
    type Fixed = ();
    type State = Search;

    fn start(&self, graph: &Graph, comm: &mut Comm) -> Result<((), Search)> {
        let source = graph.local(graph.source(comm, &self.source)?);
        let (depths, visited) = (vec![UNREACHED; graph.owned().len()], vec![0; graph.local_count()]);
        let mut search =
            Search { depths, visited, frontier: Vec::new(), depth: 0, unexplored: graph.edge_count() };
        source.into_iter().for_each(|source| search.visit(graph, source, &mut Vec::new()));
        Ok(((), search))
    }

    fn step(&self, graph: &Graph, _: &(), search: &mut Search, comm: &mut Comm) -> Result<bool> {
        let mut sums =
            [search.frontier_edges(graph), search.frontier.len() as u64, search.hubs(graph).count() as u64];
        comm.all_reduce_slice(&mut sums, newt::sum)?;
        let [edges, vertices, hubs] = sums;
        if vertices == 0 {
            return Ok(false);
        }
        search.unexplored -= edges;
        let (mut ghosts, mut explored_alone) = (Vec::new(), 0);
        if graph.is_undirected() && edges * BOTTOM_UP_DIVISOR > search.unexplored + graph.vertex_count() {
            graph.update_ghosts(comm, &mut search.visited)?;
            search.bottom_up(graph, &mut ghosts);
        } else {
            let is_alone = hubs == 0 && search.frontier.len() as u64 == vertices;
            if hubs > 0 {
                let shared = graph.share_for_hubs(comm, search.hubs(graph).map(|hub| (hub, ())))?;
                let others = shared.iter().map(|&(hub, ())| hub).filter(|hub| !graph.owned().contains(hub));
                search.frontier.extend(others.map(|hub| hub as u32));
            }
            search.top_down(graph, &mut ghosts);
            // Along a road or a chain, this saves the collectives of all levels that stay within one rank.
            while is_alone && ghosts.is_empty() && search.hubs(graph).next().is_none() {
                let edges = search.frontier_edges(graph);
                if edges == 0 || explored_alone + edges > MAX_EDGES_ALONE {
                    break;
                }
                explored_alone += edges;
                search.top_down(graph, &mut ghosts);
            }
        }
        let mut furthest = [search.depth.into(), explored_alone];
        comm.all_reduce_slice(&mut furthest, u64::max)?;
        search.depth = furthest[0] as u32;
        search.unexplored -= furthest[1];
        let reached = graph.send_to_owners(comm, ghosts.into_iter().map(|ghost| (graph.id(ghost), ())))?;
        reached.for_each(|(local, ())| search.visit(graph, local, &mut Vec::new()));
        Ok(true)
    }

    fn values(&self, _: &Graph, search: &Search) -> Result<Values> {
        let shown = |&depth: &u32| if depth == UNREACHED { f64::INFINITY } else { depth.into() };
        Ok(Values::Wholes(search.depths.iter().map(shown).collect()))
    }

    fn summary(&self, _: &Graph, search: &Search, comm: &mut Comm) -> Result<impl Serialize> {
        let depths = search.depths.iter().copied().filter(|&depth| depth != UNREACHED);
        let reached = comm.all_reduce(depths.clone().count() as u64, newt::sum)?;
        Ok(Summary { reached, max_depth: comm.all_reduce(depths.max().unwrap_or(0), u32::max)? })
    }
}
