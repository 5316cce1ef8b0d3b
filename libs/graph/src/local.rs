//! The vertices that one rank knows, numbered without gaps in their order.

use serde::{Deserialize, Serialize};

/// A bit for each of the graph's vertices, set if this rank knows the vertex.
pub(crate) struct Known(Vec<u64>);

impl Known {
    pub fn none(vertices: usize) -> Self {
        Known(vec![0; vertices / 64 + 1])
    }

    #[inline]
    pub fn insert(&mut self, id: u32) {
        self.0[id as usize / 64] |= 1 << (id % 64);
    }
}

/// Converts between a vertex's id and its local index, in constant time.
#[derive(Serialize, Deserialize)]
pub(crate) struct LocalIndices {
    bits: Vec<u64>,
    /// How many bits are set before each word.
    before: Vec<u32>,
    pub ids: Vec<u32>,
}

impl LocalIndices {
    pub fn new(Known(bits): Known) -> Self {
        let (mut before, mut ids) = (Vec::with_capacity(bits.len()), Vec::new());
        for (index, &word) in (0..).zip(&bits) {
            before.push(ids.len() as u32);
            let mut rest = word;
            while rest != 0 {
                ids.push(64 * index + rest.trailing_zeros());
                rest &= rest - 1;
            }
        }
        LocalIndices { bits, before, ids }
    }

    /// How many known vertices have a smaller id, which is the local index of a known one.
    #[inline]
    pub fn below(&self, id: u32) -> u32 {
        let word = id as usize / 64;
        self.before[word] + (self.bits[word] & ((1 << (id % 64)) - 1)).count_ones()
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<usize> {
        (self.bits.get(id as usize / 64)? >> (id % 64) & 1 == 1).then(|| self.below(id) as usize)
    }
}
