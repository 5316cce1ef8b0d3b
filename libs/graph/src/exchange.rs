//! The collectives that move values between a vertex's owner and other ranks.

use bincode::config::legacy;
use bincode::serde::{decode_from_slice, encode_to_vec};
use newt::{Comm, Number, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Graph, VertexId};

/// An all-to-all of lists. An empty list costs no frame, which matters since most supersteps of a search are small.
pub(crate) fn lists<T: Serialize + DeserializeOwned>(
    comm: &mut Comm,
    lists: Vec<Vec<T>>,
) -> Result<Vec<Vec<T>>> {
    let (mut own, mut encoded) = (Vec::new(), vec![Vec::new(); lists.len()]);
    for (to, list) in lists.into_iter().enumerate() {
        if to == comm.rank() {
            own = list;
        } else if !list.is_empty() {
            encoded[to] = encode_to_vec(&list, legacy())?;
        }
    }
    let received = comm.all_to_all_slices::<u8>(&encoded)?;
    drop(encoded);
    let decode = |bytes: &[u8]| match bytes {
        [] => Ok(Vec::new()),
        _ => Ok(decode_from_slice(bytes, legacy())?.0),
    };
    let mut lists = received.into_iter().map(|bytes| decode(&bytes)).collect::<Result<Vec<_>>>()?;
    lists[comm.rank()] = own;
    Ok(lists)
}

impl Graph {
    /// Sends each item to the owner of its vertex. Returns the items for this rank's vertices, with their local
    /// indices, in the order of the senders. Every id must be below the number of vertices.
    ///
    /// Cost: one all-to-all.
    pub fn send_to_owners<T: Serialize + DeserializeOwned + 'static>(
        &self,
        comm: &mut Comm,
        items: impl IntoIterator<Item = (VertexId, T)>,
    ) -> Result<impl Iterator<Item = (usize, T)> + '_> {
        let mut outboxes = Vec::from_iter((0..comm.ranks()).map(|_| Vec::new()));
        items.into_iter().for_each(|(id, item)| outboxes[self.owner(id)].push((id.0, item)));
        Ok(lists(comm, outboxes)?
            .into_iter()
            .flatten()
            .map(|(id, item)| (self.indices.below(id) as usize, item)))
    }

    /// Gives every rank the items that the ranks have for hubs, by the hubs' local indices.
    ///
    /// Cost: one all-gather, or nothing if the graph has no hubs.
    pub fn share_for_hubs<T: Serialize + DeserializeOwned>(
        &self,
        comm: &mut Comm,
        items: impl IntoIterator<Item = (usize, T)>,
    ) -> Result<Vec<(usize, T)>> {
        if self.hubs.is_empty() {
            return Ok(Vec::new());
        }
        let all =
            comm.all_gather(&Vec::from_iter(items.into_iter().map(|(hub, item)| (self.id(hub).0, item))))?;
        Ok(all.into_iter().flatten().map(|(id, item)| (self.indices.below(id) as usize, item)).collect())
    }

    /// Sets each ghost's value to the one that its owner has. `values` has a value for each local index.
    ///
    /// Cost: one all-to-all, with a value for each ghost.
    pub fn update_ghosts<N: Number>(&self, comm: &mut Comm, values: &mut [N]) -> Result<()> {
        let of = |mirrors: &Vec<u32>| Vec::from_iter(mirrors.iter().map(|&local| values[local as usize]));
        let received = comm.all_to_all_slices(&Vec::from_iter(self.mirrors.iter().map(of)))?;
        for (owner, sent) in received.iter().enumerate().filter(|&(owner, _)| owner != self.rank) {
            values[self.local_owners.range(owner)].copy_from_slice(sent);
        }
        Ok(())
    }

    /// Adds each ghost's count to the one that its owner has. `counts` has a count for each local index.
    ///
    /// Cost: one all-to-all, with a count for each ghost.
    pub fn add_to_owners(&self, comm: &mut Comm, counts: &mut [u64]) -> Result<()> {
        let of = |owner| if owner == self.rank { &[] } else { &counts[self.local_owners.range(owner)] };
        let received = comm.all_to_all_slices(&Vec::from_iter((0..comm.ranks()).map(of)))?;
        for (mirrors, sent) in self.mirrors.iter().zip(&received) {
            mirrors.iter().zip(sent.iter()).for_each(|(&local, count)| counts[local as usize] += count);
        }
        Ok(())
    }

    /// For each of any vertices, the value that its owner has. `owned` has a value for each owned vertex.
    ///
    /// Cost: two all-to-alls, with a number for each distinct vertex of another rank.
    pub fn fetch<N: Number>(&self, comm: &mut Comm, ids: &[VertexId], owned: &[N]) -> Result<Vec<N>> {
        let own = self.owners.range(self.rank);
        let wanted = distinct(ids.iter().filter(|id| !own.contains(&(id.0 as usize))));
        let answer = |id: &u32| owned[*id as usize - own.start];
        let asked = comm.all_to_all_slices(&self.by_owner(&wanted))?;
        let answers = Vec::from_iter(asked.iter().map(|ids| Vec::from_iter(ids.iter().map(answer))));
        let answers =
            Vec::from_iter(comm.all_to_all_slices(&answers)?.iter().flat_map(|it| it.iter().copied()));
        let value = |VertexId(id): &VertexId| match own.contains(&(*id as usize)) {
            true => answer(id),
            false => answers[wanted.partition_point(|other| other < id)],
        };
        Ok(ids.iter().map(value).collect())
    }

    /// Cuts ascending ids into a slice for each owner.
    pub(crate) fn by_owner<'a>(&self, ids: &'a [u32]) -> Vec<&'a [u32]> {
        let before = |bound| ids.partition_point(|&id| (id as usize) < bound);
        let ranges = (0..self.owners.ranks()).map(|owner| self.owners.range(owner));
        ranges.map(|range| &ids[before(range.start)..before(range.end)]).collect()
    }
}

/// The distinct ids, in ascending order.
pub(crate) fn distinct<'a>(ids: impl Iterator<Item = &'a VertexId>) -> Vec<u32> {
    let mut ids = Vec::from_iter(ids.map(|id| id.0));
    // Most vertices of a large component ask for the same id, so this first pass leaves little to sort.
    ids.dedup();
    ids.sort_unstable();
    ids.dedup();
    ids
}
