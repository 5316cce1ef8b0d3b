//! The numbers of one rank's rows.

use serde::{Deserialize, Serialize};

/// One rank's data rows. They are numbered from 0 over the whole input, and a skipped row keeps its number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    pub(super) first: usize,
    pub(super) len: usize,
    pub(super) skipped: Vec<usize>,
    pub(super) total_skipped: usize,
}

impl Rows {
    /// The number of this rank's first row.
    pub fn first(&self) -> usize {
        self.first
    }

    /// How many rows this rank has, the skipped ones included.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether this rank has no row at all.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The numbers of this rank's skipped rows, ascending.
    pub fn skipped(&self) -> &[usize] {
        &self.skipped
    }

    /// How many rows all ranks skipped.
    pub fn total_skipped(&self) -> usize {
        self.total_skipped
    }

    /// The number within the whole input of this rank's good row `index`.
    pub fn number_of(&self, index: usize) -> usize {
        // Skipped row i has `skipped[i] - first - i` good rows before it.
        let (mut low, mut high) = (0, self.skipped.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.skipped[middle] - self.first - middle <= index {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        self.first + index + low
    }
}
