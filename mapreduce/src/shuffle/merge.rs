//! A k-way merge of sorted segments within a memory budget.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{locate_pair, prefix};
use crate::block::{BlockReader, BlockSource, BlockWriter, FULL_BLOCK_BYTES, Segment};
use crate::task::AttemptControl;

/// The least memory for reading a segment in chunks: a block, and two chunks of the same size.
const MIN_BYTES_PER_SEGMENT: usize = 192 << 10;
/// The memory for a segment besides its bytes.
const CURSOR_BYTES: usize = 512;
const MIN_CHUNK_BYTES: usize = (MIN_BYTES_PER_SEGMENT - FULL_BLOCK_BYTES) / 2;
const MAX_CHUNK_BYTES: usize = 4 << 20;

/// The position of the next pair in one segment.
struct Cursor {
    reader: BlockReader,
    block_end: usize,
    pair: Range<usize>,
    key: Range<usize>,
}

impl Cursor {
    #[inline]
    fn key(&self) -> &[u8] {
        &self.reader.bytes()[self.key.clone()]
    }

    /// Moves to the next pair, if there is one.
    #[inline]
    fn advance(&mut self, control: &AttemptControl) -> Result<bool> {
        let mut start = self.pair.end;
        if start == self.block_end {
            control.check()?;
            let Some(block) = self.reader.next_block()? else { return Ok(false) };
            (start, self.block_end) = (block.start, block.end);
        }
        let Some((key, end)) = locate_pair(&self.reader.bytes()[..self.block_end], start) else {
            return Err(self.reader.damaged("a pair runs past its block"));
        };
        (self.pair, self.key) = (start..end, key);
        Ok(true)
    }
}

/// Yields the pairs of several segments by key, and those with equal keys in the order of the segments.
pub(super) struct Merger {
    cursors: Vec<Cursor>,
    /// A binary min-heap of the cursors that have a pair, each as its key's prefix and its index.
    heap: Vec<(u64, usize)>,
    pub control: Arc<AttemptControl>,
}

impl Merger {
    /// If the segments are too many for `memory`, some are first merged into a file in `scratch`.
    pub fn new(
        mut segments: Vec<Segment>,
        memory: usize,
        scratch: &Path,
        control: &Arc<AttemptControl>,
    ) -> Result<Merger> {
        let mut needed: usize = segments.iter().map(min_memory).sum();
        while needed > memory && segments.len() > 2 {
            let file = tempfile::tempfile_in(scratch).map(Scratch).map(Arc::new);
            let file = file.with_context(|| format!("cannot make a file in {}", scratch.display()))?;
            let (mut out, mut merged, mut rest) = (BlockWriter::new(&file.0), Vec::new(), &segments[..]);
            while needed > memory && rest.len() > 1 && merged.len() + rest.len() > 2 {
                // A group has as many segments as fit, but no more than it takes for all that is left to fit.
                let mut size = min_memory(&rest[0]) + min_memory(&rest[1]);
                let mut count = 2;
                while let Some(next) = rest.get(count).map(min_memory)
                    && size + next <= memory
                    && needed - size + MIN_BYTES_PER_SEGMENT > memory
                {
                    (size, count) = (size + next, count + 1);
                }
                let (group, later) = rest.split_at(count);
                let range = Merger::open(group, memory, control)?.write_all(&mut out);
                let range = range.with_context(|| format!("cannot merge in {}", scratch.display()))?;
                let segment = Segment { source: file.clone(), range };
                (needed, rest) = (needed - size + min_memory(&segment), later);
                merged.push(segment);
            }
            segments = [&merged, rest].concat();
        }
        Merger::open(&segments, memory, control)
    }

    fn open(segments: &[Segment], memory: usize, control: &Arc<AttemptControl>) -> Result<Merger> {
        let (short, long): (Vec<_>, Vec<_>) =
            segments.iter().map(min_memory).partition(|&bytes| bytes < MIN_BYTES_PER_SEGMENT);
        let share = memory.saturating_sub(short.iter().sum()) / long.len().max(1);
        let chunk = (share.saturating_sub(FULL_BLOCK_BYTES) / 2).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        // All readers are made before any is waited for, so that their first reads overlap.
        let cursor = |segment: &Segment| {
            let chunk =
                if min_memory(segment) < MIN_BYTES_PER_SEGMENT { MIN_BYTES_PER_SEGMENT } else { chunk };
            Cursor {
                reader: BlockReader::started(segment.clone(), chunk),
                block_end: 0,
                pair: 0..0,
                key: 0..0,
            }
        };
        let cursors = segments.iter().map(cursor).collect();
        let mut merger = Merger { cursors, heap: Vec::new(), control: control.clone() };
        for (number, cursor) in merger.cursors.iter_mut().enumerate() {
            if cursor.advance(control)? {
                merger.heap.push((short_prefix(cursor.key()), number));
            }
        }
        (0..merger.heap.len() / 2).rev().for_each(|place| merger.sift_down(place));
        Ok(merger)
    }

    /// The key and value of the smallest pair.
    #[inline]
    pub fn peek(&self) -> Option<(&[u8], &[u8])> {
        let cursor = &self.cursors[self.heap.first()?.1];
        Some((cursor.key(), &cursor.reader.bytes()[cursor.key.end..cursor.pair.end]))
    }

    /// Drops the smallest pair. After an error, no pairs are left.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let Some((top_prefix, top)) = self.heap.first_mut() else { return Ok(()) };
        let cursor = &mut self.cursors[*top];
        match cursor.advance(&self.control) {
            Ok(true) => *top_prefix = short_prefix(cursor.key()),
            Ok(false) => _ = self.heap.swap_remove(0),
            Err(error) => {
                self.heap.clear();
                return Err(error);
            }
        }
        self.sift_down(0);
        Ok(())
    }

    #[inline]
    fn sift_down(&mut self, mut place: usize) {
        let (heap, cursors) = (&mut self.heap, &self.cursors);
        let is_less = |(a_prefix, a): (u64, usize), (b_prefix, b): (u64, usize)| {
            if a_prefix == b_prefix {
                (cursors[a].key(), a) < (cursors[b].key(), b)
            } else {
                a_prefix < b_prefix
            }
        };
        while let Some(&left) = heap.get(2 * place + 1) {
            let is_right_less = heap.get(2 * place + 2).is_some_and(|&right| is_less(right, left));
            let child = 2 * place + 1 + usize::from(is_right_less);
            if !is_less(heap[child], heap[place]) {
                break;
            }
            heap.swap(place, child);
            place = child;
        }
    }

    fn write_all(mut self, out: &mut BlockWriter<impl Write>) -> Result<Range<u64>> {
        let start = out.end_block()?;
        while let Some(&(_, top)) = self.heap.first() {
            let cursor = &self.cursors[top];
            out.record(|block| Ok(block.write_all(&cursor.reader.bytes()[cursor.pair.clone()])?))?;
            self.advance()?;
        }
        Ok(start..out.end_block()?)
    }
}

/// The least memory with which a segment can be merged. A short one is read whole.
fn min_memory(Segment { range, .. }: &Segment) -> usize {
    ((range.end - range.start) as usize + CURSOR_BYTES).min(MIN_BYTES_PER_SEGMENT)
}

#[inline]
fn short_prefix(key: &[u8]) -> u64 {
    (prefix(key) >> 64) as u64
}

/// An unnamed temporary file, which disappears with its last segment or with the process.
struct Scratch(File);

impl BlockSource for Scratch {
    fn read(&self, range: Range<u64>, into: &mut Vec<u8>) -> Result<()> {
        let kept = into.len();
        into.resize(kept + (range.end - range.start) as usize, 0);
        Ok(self.0.read_exact_at(&mut into[kept..], range.start)?)
    }
}
