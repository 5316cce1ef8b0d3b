//! Sorting a map task's pairs in memory.

use std::io::Write;

use anyhow::Result;

use super::{locate_pair, prefix, put_pair};
use crate::block::BlockWriter;

/// How many bytes of a key fit into a sort entry.
const ENTRY_KEY_BYTES: usize = 10;
const REDUCER_SHIFT: u32 = 112;
const OFFSET_BITS: u32 = 32;
/// Keys with a longer common prefix than this are compared whole.
const MAX_DEPTH_BYTES: usize = 8 * ENTRY_KEY_BYTES;
/// Up to this many tied pairs are compared whole, instead of getting new entries from their next bytes.
const MAX_DIRECT_TIES: usize = 4;

/// Holds pairs in the order of their arrival, and for each a 128-bit *sort entry*: its reducer, ten bytes of
/// its key, and its offset. Sorting the entries orders most pairs without reading them, and is stable.
#[derive(Default)]
pub(super) struct Sorter {
    pairs: Vec<u8>,
    entries: Vec<u128>,
}

impl Sorter {
    pub const MAX_REDUCERS: usize = 1 << (128 - REDUCER_SHIFT);

    /// The memory in use. It must stay below 4 GiB before each `push`.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.pairs.len() + size_of_val(&self.entries[..])
    }

    #[inline]
    pub fn push(&mut self, reducer: usize, key: &[u8], value: &[u8]) {
        self.entries.push(entry(reducer, key, self.pairs.len()));
        put_pair(key, value, &mut self.pairs);
    }

    /// Writes the pairs as a run, and clears. Appends the end of each reducer's segment to `ends`.
    pub fn spill(
        &mut self,
        reducers: usize,
        out: &mut BlockWriter<impl Write>,
        ends: &mut Vec<u64>,
    ) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        sort(&mut self.entries, &self.pairs, 0);
        let mut rest = &self.entries[..];
        for reducer in 0..reducers {
            let own = rest.split_off(..rest.partition_point(|&entry| reducer_of(entry) == reducer));
            for batch in own.unwrap_or_default().chunks(64) {
                // Reading the lengths first lets many cache misses overlap.
                let mut ends = [0; 64];
                for (end, &entry) in ends.iter_mut().zip(batch) {
                    *end = locate_pair(&self.pairs, offset_of(entry)).map_or(0, |(_, end)| end);
                }
                // So does reading the last bytes, which are mostly in another cache line.
                std::hint::black_box(
                    ends[..batch.len()].iter().fold(0, |all, end| all ^ self.pairs[end - 1]),
                );
                for (end, &entry) in ends.into_iter().zip(batch) {
                    out.record(|block| Ok(block.write_all(&self.pairs[offset_of(entry)..end])?))?;
                }
            }
            ends.push(out.end_block()?);
        }
        self.pairs.clear();
        self.entries.clear();
        Ok(())
    }
}

#[inline]
fn entry(reducer: usize, key: &[u8], offset: usize) -> u128 {
    let key_bytes = prefix(key) >> (128 - 8 * ENTRY_KEY_BYTES);
    (reducer as u128) << REDUCER_SHIFT | key_bytes << OFFSET_BITS | offset as u128
}

fn reducer_of(entry: u128) -> usize {
    (entry >> REDUCER_SHIFT) as usize
}

fn offset_of(entry: u128) -> usize {
    entry as u32 as usize
}

/// Sorts entries that hold their keys' bytes from offset `depth`, and breaks ties by the following bytes.
fn sort(entries: &mut [u128], pairs: &[u8], depth: usize) {
    let key_of = |entry| locate_pair(pairs, offset_of(entry)).map_or(&[][..], |(key, _)| &pairs[key]);
    entries.sort_unstable();
    for tied in entries.chunk_by_mut(|a, b| (a ^ b) >> OFFSET_BITS == 0).filter(|tied| tied.len() > 1) {
        let depth = depth + ENTRY_KEY_BYTES;
        if tied.len() <= MAX_DIRECT_TIES
            || depth >= MAX_DEPTH_BYTES
            || tied.iter().all(|&entry| key_of(entry).len() <= depth)
        {
            tied.sort_unstable_by_key(|&entry| (key_of(entry), offset_of(entry)));
        } else {
            for tie in tied.iter_mut() {
                *tie =
                    entry(reducer_of(*tie), key_of(*tie).get(depth..).unwrap_or_default(), offset_of(*tie));
            }
            sort(tied, pairs, depth);
        }
    }
}
