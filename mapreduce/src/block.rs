//! Checksummed blocks of records: the format of all data that one task leaves for another.
//!
//! A block is a [`Header`] and then whole records.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Error, Result, ensure};
use newt_storage::block::{HEADER_BYTES, Header};

use crate::read_ahead::{Pending, ReadAhead};

pub(crate) const FULL_BLOCK_BYTES: usize = 64 << 10;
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

    /// The threads for reading ahead, if a read has to wait for storage.
    fn read_ahead(&self) -> Option<&ReadAhead> {
        None
    }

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

/// Reads a segment a chunk at a time, and holds no file open in between. From storage it reads one chunk ahead, so
/// it holds up to two chunks and a block.
pub(crate) struct BlockReader {
    /// What is not in the buffer yet.
    unread: Segment,
    /// The first bytes of `unread`, if they have been asked for.
    ahead: Option<Pending<Result<Vec<u8>>>>,
    start: u64,
    chunk: usize,
    buffer: Vec<u8>,
    /// Where the next block starts in the buffer.
    next: usize,
}

impl BlockReader {
    pub fn new(segment: Segment, chunk: usize) -> BlockReader {
        let start = segment.range.start;
        BlockReader { unread: segment, ahead: None, start, chunk, buffer: Vec::new(), next: 0 }
    }

    /// A reader that does not wait with its first read until a block is asked for.
    pub fn started(segment: Segment, chunk: usize) -> BlockReader {
        let mut reader = BlockReader::new(segment, chunk);
        reader.read_ahead(Vec::new());
        reader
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
        let mut spare = self.ahead.take().map(Pending::wait).transpose()?.unwrap_or_default();
        self.unread.range.start += spare.len() as u64;
        if self.buffer.is_empty() && !spare.is_empty() {
            std::mem::swap(&mut self.buffer, &mut spare);
        } else {
            self.buffer.reserve_exact(spare.len());
            self.buffer.append(&mut spare);
        }
        if let Some(missing @ 1..) = needed.checked_sub(self.buffer.len()) {
            let range = self.next_chunk(missing);
            self.buffer.reserve_exact((range.end - range.start) as usize);
            self.unread.source.read(range.clone(), &mut self.buffer)?;
            self.unread.range.start = range.end;
        }
        self.read_ahead(spare);
        Ok(())
    }

    fn next_chunk(&self, min_bytes: usize) -> Range<u64> {
        let Range { start, end } = self.unread.range;
        start..end.min(start + min_bytes.max(self.chunk) as u64)
    }

    /// Starts to read the next chunk into the empty `spare`.
    fn read_ahead(&mut self, mut spare: Vec<u8>) {
        let range = self.next_chunk(1);
        let Some(pool) = self.unread.source.read_ahead().filter(|_| !range.is_empty()) else { return };
        let source = self.unread.source.clone();
        self.ahead = Some(pool.start(move || {
            spare.reserve_exact((range.end - range.start) as usize);
            source.read(range, &mut spare).map(|()| spare)
        }));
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

    struct Stored(Resident<Vec<u8>>, Option<ReadAhead>);

    impl BlockSource for Stored {
        fn read(&self, range: Range<u64>, into: &mut Vec<u8>) -> Result<()> {
            self.0.read(range, into)
        }

        fn read_ahead(&self) -> Option<&ReadAhead> {
            self.1.as_ref()
        }
    }

    fn read(bytes: Vec<u8>, chunk: usize) -> Result<Vec<u8>> {
        let [plain, ahead] =
            [None, Some(ReadAhead::default())].map(|pool| read_with(bytes.clone(), chunk, pool));
        assert!(plain.as_ref().ok() == ahead.as_ref().ok());
        ahead
    }

    fn read_with(bytes: Vec<u8>, chunk: usize, pool: Option<ReadAhead>) -> Result<Vec<u8>> {
        let range = 0..bytes.len() as u64;
        let source = Arc::new(Stored(Resident(bytes), pool));
        let mut reader = BlockReader::started(Segment { source, range }, chunk);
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
