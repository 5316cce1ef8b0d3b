//! The graph with each edge pointing at its end of higher degree, in which no vertex has more than about sqrt(2 m) edges.

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use crate::{Graph, VertexId};

/// A vertex's *position* is its place among the local vertices by degree and id, with the hubs last. An *entry* of a
/// list is twice a position, plus 1 if edges lead both ways.
#[derive(Serialize, Deserialize)]
pub struct Oriented {
    /// The position of each local index.
    pub positions: Vec<u32>,
    /// The local index at each position.
    pub locals: Vec<u32>,
    /// For each owned vertex, its later neighbours in ascending order, between two of the `starts`.
    pub entries: Vec<u32>,
    pub starts: Vec<u32>,
    /// For each position, the owned vertices that point at it, each with the index of that entry, between two of the
    /// `earlier_starts`.
    earlier: Vec<[u32; 2]>,
    earlier_starts: Vec<u32>,
}

impl Oriented {
    /// `degrees` has the degree of every local index.
    pub fn new(graph: &Graph, degrees: &[u64], comm: &mut Comm) -> Result<Self> {
        let mut locals = Vec::from_iter(0..graph.local_count() as u32);
        locals.sort_by_cached_key(|&local| (graph.is_hub(local as usize), degrees[local as usize] as u32));
        let mut positions = vec![0; locals.len()];
        (0..).zip(&locals).for_each(|(position, &local)| positions[local as usize] = position);
        let later = |from: usize| {
            let (positions, own) = (&positions, positions[from]);
            graph.mutual_neighbours(from).filter(move |&(to, _)| positions[to] > own)
        };
        let entry = |(to, is_mutual): (usize, bool)| positions[to] << 1 | u32::from(is_mutual);

        // A hub only points at hubs, which have a local index on every rank.
        let of_hub = |hub| later(hub).map(move |(to, is_mutual)| (graph.id(hub), (graph.id(to), is_mutual)));
        let mut of_hubs: Vec<(usize, (VertexId, bool))> =
            graph.send_to_owners(comm, graph.hubs().flat_map(of_hub))?.collect();
        of_hubs.sort_unstable();
        let (mut entries, mut starts, mut of_hubs) = (Vec::new(), vec![0], of_hubs.into_iter().peekable());
        for from in graph.owned() {
            let start = entries.len();
            entries.extend(later(from).filter(|_| !graph.is_hub(from)).map(entry));
            while let Some((_, (to, is_mutual))) = of_hubs.next_if(|(hub, _)| *hub == from) {
                entries.extend(graph.local(to).map(|to| entry((to, is_mutual))));
            }
            entries[start..].sort_unstable();
            starts.push(entries.len() as u32);
        }

        // The last entry of a list closes no triangle with a later one.
        let with_successors = |owned: usize| starts[owned]..starts[owned + 1].saturating_sub(1);
        let pointers =
            || (0..graph.owned().len()).flat_map(|owned| with_successors(owned).map(move |at| (owned, at)));
        let mut earlier_starts = vec![0; locals.len() + 1];
        pointers().for_each(|(_, at)| earlier_starts[entries[at as usize] as usize >> 1] += 1);
        (1..earlier_starts.len()).for_each(|at| earlier_starts[at] += earlier_starts[at - 1]);
        let mut earlier = vec![[0; 2]; earlier_starts[locals.len()] as usize];
        pointers().for_each(|(owned, at)| {
            let start = &mut earlier_starts[entries[at as usize] as usize >> 1];
            *start -= 1;
            earlier[*start as usize] = [owned as u32, at];
        });
        Ok(Oriented { positions, locals, entries, starts, earlier, earlier_starts })
    }

    /// The entries of the owned vertex with this number.
    pub fn later(&self, owned: usize) -> &[u32] {
        &self.entries[self.starts[owned] as usize..self.starts[owned + 1] as usize]
    }

    pub fn earlier(&self, local: usize) -> &[[u32; 2]] {
        let position = self.positions[local] as usize;
        &self.earlier[self.earlier_starts[position] as usize..self.earlier_starts[position + 1] as usize]
    }
}
