//! Hadoop's block framing, in which it keeps Snappy and LZ4.
//!
//! A block is its uncompressed length and then chunks, until these have given that many bytes. A chunk is its
//! stored length and that many compressed bytes. Lengths are 32 bits, big-endian. There is no checksum.

use std::io::{self, BufRead, Read, Write};

use lz4_flex::block::DecompressError;

use crate::error::damaged;

/// Hadoop's default buffer, which bounds its chunks both before and after compression.
const USUAL_CHUNK_BYTES: usize = 256 << 10;
/// Small enough to fit Hadoop's buffer even if compression makes it grow.
const WRITTEN_CHUNK_BYTES: usize = 128 << 10;
const MAX_CHUNK_BYTES: usize = 64 << 20;
/// Neither algorithm expands one stored byte to more than this many.
const MAX_EXPANSION: usize = 255;
/// Hadoop writes an empty file as one empty block, and files may be joined. More zeros in a row are damage.
const MAX_EMPTY_BLOCKS: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    Snappy,
    Lz4,
}

impl Algorithm {
    /// Decompresses to the start of `plain`, which grows as needed up to `limit`. Gives the number of bytes.
    fn decompress(self, chunk: &[u8], plain: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
        let mut room = match self {
            Algorithm::Snappy => snap::raw::decompress_len(chunk).map_err(damaged)?,
            // An LZ4 chunk does not state its length.
            Algorithm::Lz4 => plain.len().max(USUAL_CHUNK_BYTES).min(limit),
        };
        while room <= limit {
            plain.resize(plain.len().max(room), 0);
            let plain = &mut plain[..room];
            match self {
                Algorithm::Snappy => {
                    return snap::raw::Decoder::new().decompress(chunk, plain).map_err(damaged);
                }
                Algorithm::Lz4 => match lz4_flex::block::decompress_into(chunk, plain) {
                    Err(DecompressError::OutputTooSmall { .. }) if room < limit => room = limit.min(2 * room),
                    outcome => return outcome.map_err(damaged),
                },
            }
        }
        Err(damaged(format!("a chunk claims to hold {room} bytes, and may hold {limit}")))
    }

    fn compress(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Algorithm::Snappy => Ok(snap::raw::Encoder::new().compress_vec(plain)?),
            Algorithm::Lz4 => Ok(lz4_flex::block::compress(plain)),
        }
    }
}

/// Decompresses block framing. Only one chunk is in memory at a time, however long a block is.
pub(super) struct BlockReader<R> {
    algorithm: Algorithm,
    stored: R,
    /// The uncompressed bytes that the block's further chunks must give.
    rest_of_block: usize,
    chunk: Vec<u8>,
    plain: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl<R: BufRead> BlockReader<R> {
    pub fn new(algorithm: Algorithm, stored: R) -> Self {
        let (chunk, plain) = (Vec::new(), Vec::new());
        BlockReader { algorithm, stored, rest_of_block: 0, chunk, plain, unread: 0..0 }
    }

    /// Moves to the next block that is not empty, and returns whether there is one.
    fn start_block(&mut self) -> io::Result<bool> {
        for _ in 0..=MAX_EMPTY_BLOCKS {
            if self.stored.fill_buf()?.is_empty() {
                return Ok(false);
            }
            self.rest_of_block = self.read_length()?;
            if self.rest_of_block > 0 {
                return Ok(true);
            }
        }
        Err(damaged("it has a long run of zeros"))
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        let length = self.read_length()?;
        if length > MAX_CHUNK_BYTES {
            return Err(damaged(format!(
                "a chunk claims {length} bytes, and the limit is {MAX_CHUNK_BYTES}"
            )));
        }
        self.read_stored(length)?;
        let limit = self.rest_of_block.min(MAX_CHUNK_BYTES).min(length.saturating_mul(MAX_EXPANSION));
        self.unread = 0..self.algorithm.decompress(&self.chunk, &mut self.plain, limit)?;
        self.rest_of_block -= self.unread.len();
        Ok(())
    }

    fn read_length(&mut self) -> io::Result<usize> {
        self.read_stored(size_of::<u32>())?;
        Ok(self.chunk.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)))
    }

    /// Reads into `chunk`, which grows with the bytes that are there and not with the length that is claimed.
    fn read_stored(&mut self, length: usize) -> io::Result<()> {
        self.chunk.clear();
        if self.stored.by_ref().take(length as u64).read_to_end(&mut self.chunk)? < length {
            return Err(damaged("the file ends inside a block"));
        }
        Ok(())
    }
}

impl<R: BufRead> Read for BlockReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            if self.rest_of_block == 0 && !self.start_block()? {
                return Ok(0);
            }
            self.read_chunk()?;
        }
        let count = (&self.plain[self.unread.clone()]).read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }
}

/// Writes blocks of one chunk each.
pub(super) struct BlockWriter<W> {
    algorithm: Algorithm,
    stored: W,
    plain: Vec<u8>,
}

impl<W: Write> BlockWriter<W> {
    pub fn new(algorithm: Algorithm, stored: W) -> Self {
        BlockWriter { algorithm, stored, plain: Vec::new() }
    }

    /// Writes the last block, which is empty only in an empty file.
    pub fn finish(mut self) -> io::Result<W> {
        self.write_block()?;
        Ok(self.stored)
    }

    fn write_block(&mut self) -> io::Result<()> {
        self.stored.write_all(&(self.plain.len() as u32).to_be_bytes())?;
        if !self.plain.is_empty() {
            let chunk = self.algorithm.compress(&self.plain)?;
            self.stored.write_all(&(chunk.len() as u32).to_be_bytes())?;
            self.stored.write_all(&chunk)?;
            self.plain.clear();
        }
        Ok(())
    }
}

impl<W: Write> Write for BlockWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.plain.len() == WRITTEN_CHUNK_BYTES && !bytes.is_empty() {
            self.write_block()?;
        }
        let count = bytes.len().min(WRITTEN_CHUNK_BYTES - self.plain.len());
        self.plain.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stored.flush()
    }
}
