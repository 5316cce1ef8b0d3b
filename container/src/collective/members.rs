//! The ranks that take part in a collective, and how they lie on hosts, as one of them sees it.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::doubling::{self, Action};
use super::halving;
use super::pipeline::Plan;
use crate::transport::Host;

struct Subgroup {
    /// The rank at each index.
    ranks: Arc<[u32]>,
    /// The pairs of rank and index, in ascending order.
    indices: Vec<(u32, u32)>,
}

/// A group's ranks. An *index* is a position in the group, and a *rank* here is a number within the whole job.
pub(crate) struct Members {
    /// The group's id, which is 0 for the whole job.
    pub id: u64,
    pub own_index: usize,
    pub size: usize,
    /// `None` for the whole job, whose indices are its ranks.
    subgroup: Option<Subgroup>,
    /// The group's first rank on each host.
    pub leaders: Vec<u32>,
    /// The group's other ranks on this host.
    pub others_on_this_host: Vec<u32>,
    doubling: Vec<Action>,
    halving: OnceLock<Plan>,
}

impl Members {
    pub fn of_job(host: &Host, rank: usize, ranks: usize) -> Members {
        Members::new(host, 0, rank, ranks, None)
    }

    /// A group of distinct ranks of the job. Returns `None` if `rank` is not one of them.
    pub fn of_subgroup(host: &Host, rank: usize, id: u64, ranks: &Arc<[u32]>) -> Option<Members> {
        let own_index = ranks.iter().position(|&member| member as usize == rank)?;
        let mut indices: Vec<(u32, u32)> = ranks.iter().copied().zip(0..).collect();
        indices.sort_unstable();
        Some(Members::new(host, id, own_index, ranks.len(), Some(Subgroup { ranks: ranks.clone(), indices })))
    }

    fn new(host: &Host, id: u64, own_index: usize, size: usize, subgroup: Option<Subgroup>) -> Members {
        let (leaders, others_on_this_host, doubling, halving) = Default::default();
        let mut members =
            Members { id, own_index, size, subgroup, leaders, others_on_this_host, doubling, halving };
        let (mut hosts, mut previous, mut on_this_host) = (HashSet::new(), None, Vec::new());
        for index in 0..size {
            let rank = members.rank_at(index);
            let id = host.id_of(rank as usize);
            if previous.replace(id) != Some(id) && hosts.insert(id) {
                members.leaders.push(rank);
            }
            on_this_host.extend(host.index_of(rank as usize).map(|_| rank));
        }
        members.doubling = doubling::plan(members.rank_at(own_index), &members.leaders, &on_this_host);
        on_this_host.retain(|&rank| rank != members.rank_at(own_index));
        Members { others_on_this_host: on_this_host, ..members }
    }

    #[inline]
    pub fn rank_at(&self, index: usize) -> u32 {
        self.subgroup.as_ref().map_or(index as u32, |subgroup| subgroup.ranks[index])
    }

    /// The index of one of the group's ranks.
    #[inline]
    pub fn index_of(&self, rank: u32) -> usize {
        let Some(Subgroup { indices, .. }) = &self.subgroup else { return rank as usize };
        indices[indices.partition_point(|&(other, _)| other < rank).min(self.size - 1)].1 as usize
    }

    #[inline]
    pub fn has_one_host(&self) -> bool {
        self.leaders.len() == 1
    }

    /// Whether an array is long enough for halving to beat doubling, which sends more bytes in fewer frames.
    #[inline]
    pub fn is_large(&self, bytes: usize) -> bool {
        let min_bytes = match self.size {
            // Two ranks swap the array either way, and a plan copies it less often.
            ..=2 => 0,
            _ if self.has_one_host() => 4 << 10,
            _ => 32 << 10,
        };
        bytes >= min_bytes.max(256 * self.size)
    }

    /// This rank's part in a small all-reduce, and the group's size.
    #[inline]
    pub fn doubling(&self) -> (&[Action], usize) {
        (&self.doubling, self.size)
    }

    /// This rank's part in a large all-reduce.
    pub fn halving(&self, host: &Host) -> &Plan {
        self.halving.get_or_init(|| {
            let ranks = Vec::from_iter((0..self.size).map(|index| self.rank_at(index)));
            let mut plan =
                halving::all_reduce(&ranks, self.rank_at(self.own_index), |rank| host.id_of(rank as usize));
            plan.chunk_bytes = self.chunk_bytes(self.size);
            plan
        })
    }

    /// How much of an array goes through a plan at a time, if it is cut into about `shares` frames. Within a host,
    /// a chunk should stay in the cache. Between hosts, it should also outlast the network's latency.
    pub(super) fn chunk_bytes(&self, shares: usize) -> usize {
        let (min_bytes, share_bytes) =
            if self.has_one_host() { (128 << 10, 16 << 10) } else { (512 << 10, 128 << 10) };
        (share_bytes * shares).clamp(min_bytes, 32 << 20)
    }
}
