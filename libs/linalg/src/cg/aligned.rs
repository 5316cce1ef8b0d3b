//! A vector that starts at a chosen offset within a memory page.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const PAGE_BYTES: usize = 4096;
/// An odd number of cache lines, and about a quarter of a page.
const SLOT_BYTES: usize = 17 * 64;

/// A vector that is aligned to a cache line.
///
/// The allocator starts every large block 16 bytes into a page. Half of all wide loads then span two cache lines,
/// and vectors that are swept together compete for the same cache sets. Each `SLOT` therefore has its own offset.
#[derive(Default)]
pub struct AlignedVec<const SLOT: usize> {
    buffer: Vec<f64>,
    start: usize,
}

impl<const SLOT: usize> AlignedVec<SLOT> {
    /// A vector of `length` zeros.
    pub fn zero(length: usize) -> Self {
        let mut vector = Self::with_capacity(length);
        vector.buffer.resize(vector.start + length, 0.0);
        vector
    }

    fn with_capacity(length: usize) -> Self {
        let mut buffer = Vec::<f64>::with_capacity(length + PAGE_BYTES / size_of::<f64>());
        let start = (SLOT * SLOT_BYTES).wrapping_sub(buffer.as_ptr().addr()) % PAGE_BYTES / size_of::<f64>();
        buffer.resize(start, 0.0);
        Self { buffer, start }
    }
}

impl<const SLOT: usize> Clone for AlignedVec<SLOT> {
    fn clone(&self) -> Self {
        let mut vector = Self::with_capacity(self.len());
        vector.buffer.extend_from_slice(self);
        vector
    }
}

impl<const SLOT: usize> Deref for AlignedVec<SLOT> {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.buffer[self.start..]
    }
}

impl<const SLOT: usize> DerefMut for AlignedVec<SLOT> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.buffer[self.start..]
    }
}

impl<const SLOT: usize> Serialize for AlignedVec<SLOT> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self[..].serialize(serializer)
    }
}

/// A decoded vector is not aligned. That costs nothing, because a rank computes on a clone of what it restores.
impl<'de, const SLOT: usize> Deserialize<'de> for AlignedVec<SLOT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { buffer: Vec::deserialize(deserializer)?, start: 0 })
    }
}
