//! Blocks of shared memory that one rank fills and other ranks read in place.
//!
//! A block's first line counts the readers that have not yet dropped it. Only the heap's own rank allocates,
//! and it reuses a block only once that count is zero.
#![allow(unsafe_code)] // Payloads are copied and read as plain bytes, which atomics would make far slower.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::mapping::{LINE_BYTES, Mapping};

/// Bounds the time of an allocation, which looks at every live block.
const MAX_LIVE_BLOCKS: usize = 256;

/// A range of a mapping's lines that nothing else uses, and that one rank allocates from.
pub(crate) struct Heap {
    mapping: Arc<Mapping>,
    lines: Range<usize>,
    /// The blocks that may still have readers, ascending.
    live: Vec<Range<usize>>,
}

impl Heap {
    pub(super) fn new(mapping: Arc<Mapping>, lines: Range<usize>) -> Heap {
        Heap { mapping, lines, live: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.lines.len() * LINE_BYTES
    }

    /// Copies `pieces` into a new block for this many readers, and returns its first line, unless there is no
    /// room. It takes the lowest gap that fits, since that is the most likely to be resident and cached.
    pub fn store<'a>(
        &mut self,
        pieces: impl Iterator<Item = &'a [u8]> + Clone,
        readers: usize,
    ) -> Option<usize> {
        let length: usize = pieces.clone().map(<[u8]>::len).sum();
        let lines = 1 + length.div_ceil(LINE_BYTES);
        self.live.retain(|block| self.mapping.line(block.start)[0].load(Acquire) > 0);
        let (mut first, mut index) = (self.lines.start, 0);
        while let Some(block) = self.live.get(index).filter(|block| block.start < first + lines) {
            (first, index) = (block.end, index + 1);
        }
        if first + lines > self.lines.end || self.live.len() == MAX_LIVE_BLOCKS {
            return None;
        }
        // SAFETY: the bytes are within the mapping and in no live block, so nothing else reads or writes them.
        let mut room =
            unsafe { std::slice::from_raw_parts_mut(self.mapping.bytes_at(first + 1, length)?, length) };
        for piece in pieces {
            room.split_off_mut(..piece.len())?.copy_from_slice(piece);
        }
        self.mapping.line(first)[0].store(readers as u64, Relaxed);
        self.live.insert(index, first..first + lines);
        Some(first)
    }
}

/// One reader's hold on a block. The bytes start on an 8-byte boundary.
#[derive(Debug)]
pub(crate) struct Block {
    mapping: Arc<Mapping>,
    first_line: usize,
    length: usize,
}

impl Block {
    /// Takes a block that a queue's cell names, or returns `None` if it lies outside the mapping.
    pub(super) fn open(mapping: Arc<Mapping>, first_line: usize, length: usize) -> Option<Block> {
        mapping.bytes_at(first_line + 1, length)?;
        Some(Block { mapping, first_line, length })
    }
}

impl Deref for Block {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let Some(start) = self.mapping.bytes_at(self.first_line + 1, self.length) else { return &[] };
        // SAFETY: the bytes are within the mapping. Their writer is a rank of this job, which counted this
        // reader, and does not write to them again until the reader is dropped.
        unsafe { std::slice::from_raw_parts(start, self.length) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.mapping.line(self.first_line)[0].fetch_sub(1, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_reused_only_after_its_last_reader() {
        let mapping = Arc::new(Mapping::private(8).unwrap());
        let mut heap = Heap::new(mapping.clone(), 2..8);
        let mut store = |byte: u8, readers| heap.store([&[byte; 200][..]].into_iter(), readers);
        assert_eq!([store(1, 2), store(2, 1), store(3, 1)], [Some(2), Some(5), None]);
        let [first, second] = [(); 2].map(|()| Block::open(mapping.clone(), 2, 200).unwrap());
        drop(first);
        assert_eq!((store(3, 1), &second[..]), (None, &[1; 200][..]));
        drop(second);
        assert_eq!(store(3, 1), Some(2));
        assert!(Block::open(mapping, 6, 200).is_none());
    }
}
