//! Connected components: union-find within each rank, and then hooking and pointer jumping among the ranks' trees.
//!
//! Two rounds of hooking at least halve the number of trees that still have a link, however long the graph's paths are.

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::groups::Groups;
use crate::{Algorithm, Edges, Graph, Values, VertexId, VertexName};

/// Find the connected components of a graph, whatever the directions of its edges
///
/// The output is `vertex<TAB>component`. A component's label is its smallest vertex.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Wcc {}

#[derive(Clone, Serialize, Deserialize)]
pub struct Forest {
    /// For each owned vertex, the id of a vertex in its component that is no larger.
    parents: Vec<u32>,
    /// Pairs of vertices that are connected, and may still be in different trees.
    links: Vec<[VertexId; 2]>,
}

/// For each local index, the smallest one that this rank's edges connect it to.
fn local_roots(graph: &Graph) -> Vec<u32> {
    fn root(parents: &mut [u32], mut at: u32) -> u32 {
        while parents[at as usize] != at {
            parents[at as usize] = parents[parents[at as usize] as usize];
            at = parents[at as usize];
        }
        at
    }
    let mut parents = Vec::from_iter(0..graph.local_count() as u32);
    for from in graph.with_edges() {
        let mut own = root(&mut parents, from as u32);
        // Some rank holds the other direction of an undirected edge.
        let end = if graph.is_undirected() { from as u32 } else { u32::MAX };
        for &to in graph.neighbours(from).iter().take_while(|&&to| to < end) {
            if parents[to as usize] != own {
                let other = root(&mut parents, to);
                parents[own.max(other) as usize] = own.min(other);
                own = own.min(other);
            }
        }
    }
    (0..parents.len()).for_each(|at| parents[at] = parents[parents[at] as usize]);
    parents
}

impl Forest {
    /// Makes every vertex point at its tree's root.
    fn flatten(&mut self, graph: &Graph, comm: &mut Comm) -> Result<()> {
        loop {
            let parents = Vec::from_iter(self.parents.iter().copied().map(VertexId));
            let grandparents = graph.fetch(comm, &parents, &self.parents)?;
            let has_changed = grandparents != self.parents;
            self.parents = grandparents;
            if !comm.all_reduce(has_changed, |a, b| a | b)? {
                return Ok(());
            }
        }
    }

    /// Keeps each link between different vertices once, with the larger vertex first.
    fn set_links(&mut self, pairs: impl Iterator<Item = [u32; 2]>) {
        self.links = pairs.filter(|[a, b]| a != b).map(|[a, b]| [a.max(b), a.min(b)].map(VertexId)).collect();
        self.links.dedup();
        self.links.sort_unstable();
        self.links.dedup();
    }
}

#[derive(Serialize)]
struct Summary {
    components: u64,
    largest_size: u64,
    largest_label: VertexName,
}

impl Algorithm for Wcc {
    const EDGES: Edges = Edges::Outgoing;
    type Fixed = ();
    type State = Forest;

    fn start(&self, graph: &Graph, comm: &mut Comm) -> Result<((), Forest)> {
        let here = Vec::from_iter(local_roots(graph).into_iter().map(|root| graph.id(root as usize).0));
        let mut at_owners = here.clone();
        graph.update_ghosts(comm, &mut at_owners)?;
        let mut forest = Forest { parents: here[graph.owned()].to_vec(), links: Vec::new() };
        forest.set_links(here.into_iter().zip(at_owners).map(Into::into));
        Ok(((), forest))
    }

    fn step(&self, graph: &Graph, _: &(), forest: &mut Forest, comm: &mut Comm) -> Result<bool> {
        forest.flatten(graph, comm)?;
        let roots = graph.fetch(comm, forest.links.as_flattened(), &forest.parents)?;
        forest.set_links(roots.as_chunks::<2>().0.iter().copied());
        let hooks = forest.links.chunk_by(|one, other| one[0] == other[0]).map(|links| links[0].into());
        for (root, VertexId(smaller)) in graph.send_to_owners(comm, hooks)? {
            let parent = &mut forest.parents[root - graph.owned().start];
            *parent = smaller.min(*parent);
        }
        Ok(comm.all_reduce(!forest.links.is_empty(), |a, b| a | b)?)
    }

    fn values(&self, _: &Graph, forest: &Forest) -> Result<Values> {
        Ok(Values::Vertices(forest.parents.iter().copied().map(VertexId).collect()))
    }

    fn summary(&self, graph: &Graph, forest: &Forest, comm: &mut Comm) -> Result<impl Serialize> {
        let Groups { count, largest_size, largest_label } = Groups::of(graph, &forest.parents, comm)?;
        Ok(Summary { components: count, largest_size, largest_label })
    }
}
