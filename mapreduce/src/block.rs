//! Checksummed blocks of records: the format of all data that one task leaves for another.
//!
//! A block is a [`Header`] and then whole records.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Error, Result, ensure};
use newt_storage::block::{HEADER_BYTES, Header};

const FULL_BLOCK_BYTES: usize = 64 << 10;
const MAX_RECORD_BYTES: usize = 2 << 30;

pub(crate) struct BlockWriter<W> {
    out: W,
    /// The open block, which starts with room for its header.
    block: Vec<u8>,
    written: u64,
}

impl<W: Write> BlockWriter<W> {
    pub fn new(out: W) -> Self {
        BlockWriter { out, block: vec![0; HEADER_BYTES], written: 0 }
    }

    /// Calls `write` to append one record, and writes the block out if it is then full.
    #[inline]
    pub fn record(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let before = self.block.len();
        write(&mut self.block).inspect_err(|_| self.block.truncate(before))?;
        if self.block.len() >= FULL_BLOCK_BYTES {
            self.end_block()?;
        }
        Ok(())
    }

    /// Writes the open block, and returns the number of bytes written so far.
    pub fn end_block(&mut self) -> Result<u64> {
        let (header, payload) = self.block.split_at_mut(HEADER_BYTES);
        if !payload.is_empty() {
            ensure!(
                payload.len() <= MAX_RECORD_BYTES + FULL_BLOCK_BYTES,
                "a record has more than 2 GiB; emit it in pieces"
            );
            header.copy_from_slice(&Header::of(payload).to_bytes());
            self.out.write_all(&self.block)?;
            self.written += self.block.len() as u64;
            self.block.truncate(HEADER_BYTES);
        }
        Ok(self.written)
    }

    pub fn finish(mut self) -> Result<W> {
        self.end_block()?;
        Ok(self.out)
    }
}

/// Bytes that hold blocks: in memory, in a temporary file, or in the job directory.
pub(crate) trait BlockSource: Send + Sync {
    /// Appends exactly the bytes in `range` to `into`.
    fn read(&self, range: Range<u64>, into: &mut Vec<u8>) -> Result<()>;

    /// The error for bytes that are not what was written.
    fn damaged(&self, detail: &str) -> Error {
        anyhow::anyhow!("intermediate data is damaged: {detail}")
    }
}

/// A byte range that consists of whole blocks.
#[derive(Clone)]
pub(crate) struct Segment {
    pub source: Arc<dyn BlockSource>,
    pub range: Range<u64>,
}

/// Reads a segment a chunk at a time, and holds no file open in between.
pub(crate) struct BlockReader {
    unread: Segment,
    start: u64,
    chunk: usize,
    buffer: Vec<u8>,
    /// Where the next block starts in the buffer.
    next: usize,
}

impl BlockReader {
    pub fn new(segment: Segment, chunk: usize) -> BlockReader {
        BlockReader { start: segment.range.start, unread: segment, chunk, buffer: Vec::new(), next: 0 }
    }

    pub fn rewound(self) -> BlockReader {
        BlockReader::new(Segment { range: self.start..self.unread.range.end, ..self.unread }, self.chunk)
    }

    /// The buffer that the ranges from [`Self::next_block`] point into.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    pub fn damaged(&self, detail: &str) -> Error {
        self.unread.source.damaged(detail)
    }

    /// Verifies the next block, and returns the range of its payload.
    pub fn next_block(&mut self) -> Result<Option<Range<usize>>> {
        if self.next == self.buffer.len() && self.unread.range.is_empty() {
            (self.buffer, self.next) = (Vec::new(), 0);
            return Ok(None);
        }
        self.fill(HEADER_BYTES)?;
        let header = Header::from_bytes(self.buffer[self.next..].as_chunks().0[0]);
        self.fill(HEADER_BYTES + header.length)?;
        let payload = self.next + HEADER_BYTES..self.next + HEADER_BYTES + header.length;
        if !header.describes(&self.buffer[payload.clone()]) {
            return Err(self.damaged("a block does not match its checksum"));
        }
        self.next = payload.end;
        Ok(Some(payload))
    }

    fn fill(&mut self, needed: usize) -> Result<()> {
        let Some(missing @ 1..) = needed.checked_sub(self.buffer.len() - self.next) else { return Ok(()) };
        let Range { start, end } = self.unread.range;
        if missing as u64 > end - start {
            return Err(self.damaged("a block runs past its end"));
        }
        self.buffer.drain(..std::mem::take(&mut self.next));
        let stop = end.min(start + missing.max(self.chunk) as u64);
        self.buffer.reserve_exact((stop - start) as usize);
        self.unread.source.read(start..stop, &mut self.buffer)?;
        self.unread.range.start = stop;
        Ok(())
    }
}

/// Blocks in memory.
pub(crate) struct Resident<B>(pub B);

impl<B: AsRef<[u8]> + Send + Sync> BlockSource for Resident<B> {
    fn read(&self, range: Range<u64>, into: &mut Vec<u8>) -> Result<()> {
        let bytes = self.0.as_ref().get(range.start as usize..range.end as usize);
        into.extend_from_slice(bytes.ok_or_else(|| self.damaged("it is too short"))?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: Vec<u8>, chunk: usize) -> Result<Vec<u8>> {
        let range = 0..bytes.len() as u64;
        let mut reader = BlockReader::new(Segment { source: Arc::new(Resident(bytes)), range }, chunk);
        let mut all = Vec::new();
        while let Some(payload) = reader.next_block()? {
            all.extend(&reader.bytes()[payload]);
        }
        Ok(all)
    }

    #[test]
    fn blocks_read_back_in_any_chunks_and_any_damage_is_found() {
        let content: Vec<u8> = (0..200_000u32).map(|n| (n * 7 / 3) as u8).collect();
        let mut writer = BlockWriter::new(Vec::new());
        for piece in content.chunks(999) {
            writer.record(|block| Ok(block.write_all(piece)?)).unwrap();
        }
        let stored = writer.finish().unwrap();
        for chunk in [1, 70_000, 1 << 20] {
            assert!(read(stored.clone(), chunk).unwrap() == content);
        }
        for place in [0, 3, 4, 100_000, stored.len() - 1] {
            let mut damaged = stored.clone();
            damaged[place] ^= 0x40;
            assert!(read(damaged, 4096).unwrap_err().to_string().contains("damaged"), "byte {place}");
        }
        assert!(read(stored[..stored.len() - 1].to_vec(), 4096).is_err());
        assert!(read(vec![0; 64], 4096).is_err());
    }
}
