//! Divides the rows of a matrix or vector among the ranks.

use std::ops::Range;

use newt::Blocks;
use serde::{Deserialize, Serialize};

/// Consecutive ranges of rows, one per rank. A range may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// Each rank's first row, and then the number of rows.
    starts: Vec<usize>,
}

impl Partition {
    /// Gives every rank nearly the same number of rows.
    pub fn even(rows: usize, ranks: usize) -> Self {
        Self::in_groups(rows, 1, ranks)
    }

    /// Gives every rank nearly the same number of whole groups of `size` rows.
    #[doc(hidden)]
    pub fn in_groups(groups: usize, size: usize, ranks: usize) -> Self {
        let blocks = Blocks::new(groups, ranks);
        Self::from_lengths((0..ranks).map(|rank| blocks.range(rank).len() * size))
    }

    /// Gives each rank, in order, the given number of rows.
    #[doc(hidden)]
    pub fn from_lengths(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut starts = vec![0];
        for length in lengths {
            starts.push(starts[starts.len() - 1] + length);
        }
        Self { starts }
    }

    /// The number of rows on all ranks together.
    pub fn rows(&self) -> usize {
        self.starts[self.ranks()]
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.starts.len() - 1
    }

    /// The rows of `rank`.
    pub fn range(&self, rank: usize) -> Range<usize> {
        self.starts[rank]..self.starts[rank + 1]
    }

    /// The rank that owns `row`.
    #[inline]
    pub fn owner(&self, row: usize) -> usize {
        self.starts[1..].partition_point(|&end| end <= row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_ranks_own_nothing() {
        let partition = Partition::from_lengths([0, 2, 0, 0, 1, 0]);
        assert_eq!([0, 1, 2].map(|row| partition.owner(row)), [1, 1, 4]);
        assert_eq!((partition.rows(), partition.ranks()), (3, 6));
    }
}
