//! How an array is cut into chunks, each of which becomes a file, and which rank writes each chunk.

use std::ops::Range;

use super::region::Region;

/// Chunks have at most this size, unless the array would then have more than about [`PREFERRED_CHUNKS`].
const SMALL_CHUNK_BYTES: usize = 4 << 20;
/// Each file takes memory in the NameNode, and calls to it.
const PREFERRED_CHUNKS: usize = 4096;
const MAX_CHUNK_BYTES: usize = 64 << 20;

/// A regular grid of chunks, each of which holds consecutive elements. It does not depend on the ranks.
pub(super) struct Chunks {
    shape: Vec<usize>,
    /// A chunk has one index along each axis before this one, and all indices along each axis after it.
    axis: usize,
    /// The number of indices that a chunk has along `axis`.
    thickness: usize,
    /// The numbers of the chunks along the axes up to `axis`.
    grid: Region,
}

impl Chunks {
    /// The chunks of an array with at least one axis, whose size in bytes does not overflow.
    pub fn new(shape: &[usize], element_bytes: usize) -> Chunks {
        let bytes = Region::whole(shape).len() * element_bytes;
        let chunk_bytes = (bytes / PREFERRED_CHUNKS).clamp(SMALL_CHUNK_BYTES, MAX_CHUNK_BYTES);
        Chunks::of_at_most(shape, chunk_bytes / element_bytes)
    }

    pub fn of_at_most(shape: &[usize], mut elements: usize) -> Chunks {
        let mut axis = shape.len() - 1;
        while axis > 0 && (1..=elements).contains(&shape[axis]) {
            elements /= shape[axis];
            axis -= 1;
        }
        // The last chunk is stored at full size, so the chunks are made even to keep its padding small.
        let count = shape[axis].div_ceil(elements);
        let thickness = shape[axis].div_ceil(count.max(1)).max(1);
        let grid = Region::whole(&[&shape[..axis], &[shape[axis].div_ceil(thickness)]].concat());
        Chunks { shape: shape.to_vec(), axis, thickness, grid }
    }

    pub fn count(&self) -> usize {
        self.grid.len()
    }

    pub fn axes(&self) -> usize {
        self.shape.len()
    }

    /// The shape in which every chunk is stored.
    pub fn stored_shape(&self) -> Vec<usize> {
        [&vec![1; self.axis], &[self.thickness][..], &self.shape[self.axis + 1..]].concat()
    }

    /// A chunk's position in the grid, along every axis.
    pub fn position(&self, chunk: usize) -> Vec<usize> {
        let mut position = self.grid.index_of(chunk);
        position.resize(self.axes(), 0);
        position
    }

    /// A chunk's elements, without its padding.
    pub fn region(&self, chunk: usize) -> Region {
        let position = self.grid.index_of(chunk);
        let start = position[self.axis] * self.thickness;
        let end = self.shape[self.axis].min(start + self.thickness);
        Region::slab(&self.shape, &position[..self.axis], start..end)
    }

    /// The chunks that hold elements of a region that is not empty.
    pub fn touching(&self, region: &Region) -> Vec<usize> {
        let mut positions = Region(region.0[..=self.axis].to_vec());
        let Range { start, end } = region.0[self.axis];
        positions.0[self.axis] = start / self.thickness..end.div_ceil(self.thickness);
        positions.runs_in(&self.grid).flatten().collect()
    }

    /// The chunks that a rank writes. Where ranks hold even slabs of the array, these are mostly its own elements.
    pub fn of_rank(&self, rank: usize, ranks: usize) -> Range<usize> {
        let first = |rank: usize| (rank as u128 * self.count() as u128).div_ceil(ranks as u128) as usize;
        first(rank)..first(rank + 1)
    }

    /// The rank that writes a chunk.
    pub fn writer(&self, chunk: usize, ranks: usize) -> usize {
        (chunk as u128 * ranks as u128 / self.count() as u128) as usize
    }
}
