//! A vector that starts at a chosen place within a memory page.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const PAGE: usize = 4096;
/// An odd number of cache lines, and about a quarter of a page.
const SLOT_BYTES: usize = 17 * 64;

/// The allocator starts every large block 16 bytes into a page. Half of all wide loads then span two cache lines,
/// and vectors that are swept together compete for the same cache sets. Each `SLOT` starts on a line of its own.
#[derive(Default)]
pub struct Column<const SLOT: usize> {
    buffer: Vec<f64>,
    start: usize,
}

impl<const SLOT: usize> Column<SLOT> {
    pub fn zero(length: usize) -> Self {
        let mut column = Self::with_room(length);
        column.buffer.resize(column.start + length, 0.0);
        column
    }

    fn with_room(length: usize) -> Self {
        let mut buffer = Vec::<f64>::with_capacity(length + PAGE / size_of::<f64>());
        let start = (SLOT * SLOT_BYTES).wrapping_sub(buffer.as_ptr().addr()) % PAGE / size_of::<f64>();
        buffer.resize(start, 0.0);
        Self { buffer, start }
    }
}

impl<const SLOT: usize> Clone for Column<SLOT> {
    fn clone(&self) -> Self {
        let mut column = Self::with_room(self.len());
        column.buffer.extend_from_slice(self);
        column
    }
}

impl<const SLOT: usize> Deref for Column<SLOT> {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.buffer[self.start..]
    }
}

impl<const SLOT: usize> DerefMut for Column<SLOT> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.buffer[self.start..]
    }
}

impl<const SLOT: usize> Serialize for Column<SLOT> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self[..].serialize(serializer)
    }
}

/// It lies where the allocator puts it. A rank computes on a clone of what it restores.
impl<'de, const SLOT: usize> Deserialize<'de> for Column<SLOT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { buffer: Vec::deserialize(deserializer)?, start: 0 })
    }
}
