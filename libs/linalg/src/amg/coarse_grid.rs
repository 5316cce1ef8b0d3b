//! The numbering of a coarse level's nodes, and its move to fewer ranks.

use newt::{Comm, Result};
use newt_parallel::partition::Partition;

/// A rank with fewer rows would spend its time on exchanges, so it takes over those of the next ranks.
const MIN_RANK_ROWS: usize = 2000;

/// The nodes of a coarse level.
pub struct CoarseGrid {
    /// The global index of the first node that this rank has chosen.
    pub first: u32,
    /// Which rank gets which nodes. That may be another rank than the one that has chosen them.
    pub owners: Partition,
}

impl CoarseGrid {
    /// Numbers the nodes of `node_rows` rows, of which this rank has chosen `count`.
    ///
    /// Cost: one all-gather.
    pub fn new(comm: &mut Comm, count: usize, node_rows: usize) -> Result<CoarseGrid> {
        let counts = comm.all_gather(&count)?;
        let (mut lengths, mut owner) = (vec![0; counts.len()], 0);
        for (rank, count) in counts.iter().enumerate() {
            if lengths[owner] * node_rows >= MIN_RANK_ROWS {
                owner = rank;
            }
            lengths[owner] += count;
        }
        let first = counts[..comm.rank()].iter().sum::<usize>() as u32;
        Ok(CoarseGrid { first, owners: Partition::from_lengths(lengths) })
    }
}
