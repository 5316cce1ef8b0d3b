//! Which ranks share memory. A *host* is a set of containers that do, or a container on its own.

use std::io;

use crate::shared::{Layout, Mapping, Segment};

/// This container's host during one epoch.
pub(crate) struct Host {
    pub segment: Segment,
    /// For each rank of the job, its host's lowest member.
    host_of: Vec<u32>,
    /// For each rank of this host, its index in the segment.
    indices: Vec<Option<u32>>,
}

impl Host {
    /// `leaders` has the lowest member of each member's host. `shared` is the memory of `member`'s host, with
    /// the ranks that it was laid out for. Those may include ranks whose containers could not map it.
    pub(super) fn new(
        placement: &[u32],
        member: u32,
        leaders: &[u32],
        shared: Option<(Segment, Vec<u32>)>,
    ) -> io::Result<Host> {
        let host_of: Vec<u32> = placement.iter().map(|&member| leaders[member as usize]).collect();
        let own = leaders[member as usize];
        let is_alone = leaders.iter().filter(|&&leader| leader == own).count() == 1;
        let (segment, ranks) = match shared.filter(|_| !is_alone) {
            Some(shared) => shared,
            None => {
                let ranks: Vec<u32> =
                    (0..).zip(placement).filter(|(_, m)| **m == member).map(|(r, _)| r).collect();
                let layout = Layout::private(ranks.len());
                (Segment::new(Mapping::private(layout.lines())?, layout), ranks)
            }
        };
        let mut indices = vec![None; placement.len()];
        for (index, &rank) in (0..).zip(&ranks).filter(|&(_, &rank)| host_of[rank as usize] == own) {
            indices[rank as usize] = Some(index);
        }
        let is_whole_job = host_of.iter().all(|&host| host == own);
        Ok(Host { segment, host_of: if is_whole_job { Vec::new() } else { host_of }, indices })
    }

    /// Whether all of the job's ranks are on this host. A rank's index in the segment is then its number.
    #[inline]
    pub fn has_all_ranks(&self) -> bool {
        self.host_of.is_empty()
    }

    /// A number that is equal for two ranks if they share memory.
    #[inline]
    pub fn id_of(&self, rank: usize) -> u32 {
        self.host_of.get(rank).copied().unwrap_or(0)
    }

    /// A rank's index in the segment, if it is on this host.
    #[inline]
    pub fn index_of(&self, rank: usize) -> Option<usize> {
        Some((*self.indices.get(rank)?)? as usize)
    }

    /// Wakes a rank of this host, if it sleeps.
    #[inline]
    pub fn wake(&self, rank: usize) {
        if let Some(index) = self.index_of(rank) {
            self.segment.wake(index);
        }
    }
}
