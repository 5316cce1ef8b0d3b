//! Moves rows between ranks until each has about the same work.

use anyhow::anyhow;
use newt::{Comm, Result};
use newt_parallel::partition::Partition;
use newt_parallel::route;

use super::rows::SparseRows;

/// What a row's own vector entries cost, counted in matrix entries.
const ROW_COST: u64 = 4;

impl SparseRows {
    /// Spreads the rows by their numbers of entries, unless no rank has over a tenth more than its share.
    ///
    /// Cost: one all-gather. If rows move, also one all-reduce, and each entry travels once.
    pub fn balanced(self, comm: &mut Comm) -> Result<Self> {
        let cost = |row| self.row(row).0.len() as u64 + ROW_COST;
        let loads = comm.all_gather(&self.own().map(cost).sum::<u64>())?;
        let share = loads.iter().sum::<u64>().div_ceil(comm.ranks() as u64);
        if loads.iter().all(|&load| load <= share + share / 10) {
            return Ok(self);
        }

        let mut before: u64 = loads[..comm.rank()].iter().sum();
        let mut lengths = vec![0usize; comm.ranks()];
        for cost in self.own().map(cost) {
            lengths[((before + cost / 2) / share) as usize] += 1;
            before += cost;
        }
        comm.all_reduce_slice(&mut lengths, newt::sum)?;
        let partition = Partition::from_lengths(lengths);
        let lists = route::collect(comm, &partition, route::from_iter(self.entries()))?;
        drop(self);
        Self::assemble(partition, comm.rank(), lists, None)
            .map_err(|flaw| anyhow!("moving rows gave {flaw:?}"))
    }
}
