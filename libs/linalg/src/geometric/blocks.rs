//! Cutting a cube into a block for each rank. A block's points are consecutive, with x fastest.

use std::ops::Range;

use newt::{Comm, Result};
use newt_parallel::partition::Partition;
use serde::{Deserialize, Serialize};

use crate::distributed::{Halo, Permutation};

/// What a point on a cut, and the start of a line, cost beside a point's own work.
const CUT_COST: usize = 4;
const LINE_COST: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Blocks {
    /// For x, y and z, where each layer of blocks starts, and then the cube's side.
    cuts: [Vec<usize>; 3],
    ranks: usize,
}

impl Blocks {
    /// The blocks with the least work for any rank. If the number of ranks has no good factors, a few get no block.
    pub fn new(side: usize, ranks: usize) -> Blocks {
        let along = |x| (1..=side.min(ranks / x)).map(move |y| [x, y, side.min(ranks / x / y)]);
        let cost = |counts: &[usize; 3]| {
            let lengths = counts.map(|count| side.div_ceil(count));
            let points: usize = lengths.iter().product();
            let cuts: usize = (0..3).map(|axis| (counts[axis] - 1).min(2) * points / lengths[axis]).sum();
            points + CUT_COST * cuts + LINE_COST * points / lengths[0]
        };
        let counts = (1..=side.min(ranks)).flat_map(along).min_by_key(cost).unwrap_or([1; 3]);
        Blocks { cuts: counts.map(|count| (0..=count).map(|layer| side * layer / count).collect()), ranks }
    }

    /// The blocks of the grid that has every second point, from the second on. Some may be empty.
    pub fn coarsened(&self) -> Blocks {
        Blocks {
            cuts: self.cuts.each_ref().map(|cuts| cuts.iter().map(|cut| cut / 2).collect()),
            ranks: self.ranks,
        }
    }

    pub fn side(&self) -> usize {
        self.cuts[0].last().copied().unwrap_or(0)
    }

    /// A rank's x, y and z.
    pub fn block(&self, rank: usize) -> [Range<usize>; 3] {
        let [across, along, up] = self.cuts.each_ref().map(|cuts| cuts.len() - 1);
        let layers = [rank % across, rank / across % along, rank / across / along];
        std::array::from_fn(|axis| match layers[2] < up {
            true => self.cuts[axis][layers[axis]]..self.cuts[axis][layers[axis] + 1],
            false => 0..0,
        })
    }

    pub fn owners(&self) -> Partition {
        Partition::from_lengths((0..self.ranks).map(|rank| self.block(rank).iter().map(Range::len).product()))
    }

    /// A point's global index, and how many points of its line its block has from there on.
    fn locate(&self, owners: &Partition, point: [usize; 3]) -> (usize, usize) {
        let (mut rank, mut index, mut rest) = (0, 0, 0);
        for (cuts, at) in self.cuts.iter().zip(point).rev() {
            let layer = cuts.partition_point(|&cut| cut <= at) - 1;
            rank = rank * (cuts.len() - 1) + layer;
            (index, rest) =
                (index * (cuts[layer + 1] - cuts[layer]) + at - cuts[layer], cuts[layer + 1] - at);
        }
        (owners.range(rank).start + index, rest)
    }

    /// The halo for these ghosts, each with its place. `own_place` gives that of the block's point with a local index.
    /// A ghost's coordinates count from one, and those outside the cube are left out.
    ///
    /// Cost: one all-to-all.
    pub fn halo(
        &self,
        comm: &mut Comm,
        ghosts: impl Iterator<Item = ([usize; 3], usize)>,
        own_place: impl Fn(usize) -> usize,
    ) -> Result<Halo> {
        let (owners, inside) = (self.owners(), 1..=self.side());
        let ghosts = ghosts.filter(|(point, _)| point.iter().all(|at| inside.contains(at)));
        let (indices, places): (Vec<u32>, Vec<usize>) = ghosts
            .map(|(point, place)| (self.locate(&owners, point.map(|at| at - 1)).0 as u32, place))
            .unzip();
        let own = owners.range(comm.rank()).len();
        let place =
            |local: usize| local.checked_sub(own).map_or_else(|| own_place(local), |ghost| places[ghost]);
        Ok(Halo::new(comm, &owners, &indices)?.moved(|local| place(local as usize) as u32))
    }

    /// The permutation from the cube's own order, of which this rank has the whole lines in `points`.
    ///
    /// Cost: one all-to-all.
    pub fn permutation(&self, comm: &mut Comm, mut points: Range<usize>) -> Result<Permutation> {
        let (owners, side) = (self.owners(), self.side());
        let runs = std::iter::from_fn(|| {
            let point = points.clone().next()?;
            let run = self.locate(&owners, [point % side, point / side % side, point / side / side]);
            points.start += run.1;
            Some(run)
        });
        Permutation::new(comm, &owners, runs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_ranks_get_compact_blocks_that_fill_the_cube() {
        for (side, ranks) in [(500, 1024), (500, 1021), (64, 64), (200, 2), (3, 40), (1, 5)] {
            let blocks = Blocks::new(side, ranks);
            assert_eq!(blocks.owners().rows(), side.pow(3));
            let [x, y, z] = blocks.block(0).map(|range| range.len());
            assert!(x.max(y).max(z) <= 8 * x.min(y).min(z), "{side} on {ranks}: {x} by {y} by {z}");
            assert!(side < 64 || x * y * z * ranks * 10 <= side.pow(3) * 11, "{side} on {ranks}");
        }
    }
}
