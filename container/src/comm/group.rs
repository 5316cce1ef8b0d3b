//! Groups of ranks, and the sub-communicators through which a rank talks within one.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::call::{Call, mix};
use super::handle::{Comm, Scope};
use crate::CommError;
use crate::collective::Members;

/// Some of a job's ranks, in an order, that can communicate among themselves through [`Comm::within`].
///
/// A group is plain data. Keep it in a program's `Fixed` or `State`, and it is still valid after a recovery.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// Keeps this group's frames apart from those of any other, even one with the same ranks.
    id: u64,
    ranks: Arc<[u32]>,
}

impl Group {
    /// A group of distinct ranks of the job, with an id above 0 that no other group of those ranks has.
    #[doc(hidden)]
    pub fn with_id(id: u64, ranks: Vec<u32>) -> Group {
        Group { id, ranks: ranks.into() }
    }

    /// The number of ranks in the group.
    pub fn ranks(&self) -> usize {
        self.ranks.len()
    }

    /// The numbers that the group's ranks have in the whole job, in the group's order.
    pub fn job_ranks(&self) -> impl ExactSizeIterator<Item = usize> {
        self.ranks.iter().map(|&rank| rank as usize)
    }
}

/// A sub-communicator: a [`Comm`] whose ranks are those of a [`Group`]. See [`Comm::within`].
pub struct SubComm<'a> {
    comm: &'a mut Comm,
    /// The id of the group that calls apply to again when this is dropped.
    outer: u64,
}

impl Deref for SubComm<'_> {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        self.comm
    }
}

impl DerefMut for SubComm<'_> {
    fn deref_mut(&mut self) -> &mut Comm {
        self.comm
    }
}

impl Drop for SubComm<'_> {
    fn drop(&mut self) {
        self.comm.switch_to(self.outer);
    }
}

impl Comm {
    /// Divides the ranks into one group for each `color`, and returns this rank's group. A group's ranks are in
    /// the order of their `key`, and then of their present numbers. Every rank must call this.
    ///
    /// Cost: that of [`all_gather`](Self::all_gather) on 16 bytes.
    pub fn split(&mut self, color: usize, key: usize) -> Result<Group, CommError> {
        let all = self.all_gather_values(&Call::named("split"), &(color, key))?;
        let mut chosen = Vec::from_iter((0..all.len()).filter(|&rank| all[rank].0 == color));
        chosen.sort_by_key(|&rank| all[rank].1);
        // A subgroup's sequence starts again in each stage, so only the two together name this call.
        Ok(self.group_of(&[self.stage_start, self.scope.sequence, color as u64], chosen.into_iter()))
    }

    /// The group of these ranks. Each of them must give the same `name`, which no other group has.
    pub(crate) fn group_of(&self, name: &[u64], ranks: impl Iterator<Item = usize>) -> Group {
        let members = &self.scope.members;
        let id = name.iter().fold(mix(members.id, 1), |id, &word| mix(mix(id, word), 1));
        Group { id: id.max(1), ranks: ranks.map(|rank| members.rank_at(rank)).collect() }
    }

    /// Frees what this stage keeps for a group that it will not use again.
    #[doc(hidden)]
    pub fn forget(&mut self, group: &Group) {
        self.other_scopes.remove(&group.id);
    }

    /// Returns a communicator for a group that this rank belongs to: `comm.within(&row)?.barrier()?`.
    ///
    /// It has every method of `Comm`, and can be passed wherever one is expected. Ranks are numbered from 0
    /// within the group, only the group's ranks take part in its collectives, and its messages are apart from
    /// all others. Its collectives are not counted as supersteps. Messages from [`send`](Self::send) need a
    /// barrier within the group, and the group's inbox is emptied at the end of the stage.
    ///
    /// Cost: no communication. A stage's first use of a group takes time in proportion to the group's size.
    pub fn within(&mut self, group: &Group) -> Result<SubComm<'_>, CommError> {
        let outer = self.scope.members.id;
        if outer != group.id && !self.other_scopes.contains_key(&group.id) {
            let (rank, ranks) = (self.job_rank, self.context.transport.local.ranks());
            if let Some(rank) = group.job_ranks().find(|&member| member >= ranks) {
                return Err(CommError::NoSuchRank { rank, ranks });
            }
            let members = Members::of_subgroup(&self.host, rank, group.id, &group.ranks)
                .ok_or_else(|| CommError::Misuse(format!("rank {rank} does not belong to this group")))?;
            self.other_scopes.insert(group.id, Scope::new(members));
        }
        self.switch_to(group.id);
        Ok(SubComm { comm: self, outer })
    }
}
