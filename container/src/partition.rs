//! The block distribution of a range of indices among ranks.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Cuts `0..total` into consecutive blocks whose sizes differ by at most one. The longer ones come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocks {
    total: usize,
    parts: usize,
}

impl Blocks {
    /// Cuts `total` indices into `parts` blocks, or into one block if `parts` is zero. Blocks may be empty.
    pub fn new(total: usize, parts: usize) -> Blocks {
        Blocks { total, parts: parts.max(1) }
    }

    /// The indices of one block. Past the last block, the range is empty.
    pub fn range(&self, part: usize) -> Range<usize> {
        self.start(part)..self.start(part.saturating_add(1))
    }

    /// The block that holds `index`. Past the last index, that is the last block.
    pub fn owner(&self, index: usize) -> usize {
        let (size, longer) = (self.total / self.parts, self.total % self.parts);
        match index.checked_sub(longer * (size + 1)) {
            None => index / (size + 1),
            Some(beyond) => (longer + beyond / size.max(1)).min(self.parts - 1),
        }
    }

    fn start(&self, part: usize) -> usize {
        let part = part.min(self.parts);
        part * (self.total / self.parts) + part.min(self.total % self.parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_cover_every_index_once_and_know_their_owner() {
        for (total, parts) in (0..30).flat_map(|total| (1..12).map(move |parts| (total, parts))) {
            let blocks = Blocks::new(total, parts);
            let owned: Vec<_> =
                (0..parts).flat_map(|part| blocks.range(part).map(move |i| (i, part))).collect();
            assert_eq!(owned, (0..total).map(|i| (i, blocks.owner(i))).collect::<Vec<_>>());
            assert!(blocks.range(0).len() - blocks.range(parts - 1).len() <= 1);
        }
    }
}
