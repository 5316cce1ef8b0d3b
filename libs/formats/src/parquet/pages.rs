//! The pages of a chunk, with a check of each size that the `parquet` crate allocates on trust.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunk::{Chunk, Cursor};

/// The first byte of a page's header and of a footer. No text has this control character after `PAR1`.
pub(super) const FIRST_THRIFT_BYTE: u8 = 0x15;
/// A page may be this large whatever the footer says of its chunk, because writers add up a chunk's size differently.
const MAX_UNCHECKED_PAGE_BYTES: u64 = 16 << 20;
/// A page's header starts with two fields, its type and its size once decompressed, each a tag and a varint.
const MAX_HEADER_START_BYTES: u64 = 12;

/// The pages of a chunk of a column that is not nested.
pub(super) struct Pages {
    pages: SerializedPageReader<Source>,
    rows: u64,
    is_nullable: bool,
}

impl Pages {
    pub fn new(chunk: Chunk, metadata: &ColumnChunkMetaData) -> Result<Pages> {
        let max_page_bytes = MAX_UNCHECKED_PAGE_BYTES.max(metadata.uncompressed_size().try_into()?);
        let source = Source { chunk, length: metadata.compressed_size().try_into()?, max_page_bytes };
        let from_start =
            metadata.clone().into_builder().set_dictionary_page_offset(None).set_data_page_offset(0);
        let rows = metadata.num_values().try_into()?;
        let pages = SerializedPageReader::new(Arc::new(source), &from_start.build()?, rows, None)?;
        Ok(Pages { pages, rows: rows as u64, is_nullable: metadata.column_descr().max_def_level() > 0 })
    }

    /// Whether the page can hold as many values as it declares.
    fn is_plausible(&self, page: &Page) -> bool {
        let count = u64::from(page.num_values());
        if page.is_dictionary_page() {
            return count <= page.buffer().len() as u64;
        }
        let lists_of_lengths = match page.encoding() {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => return count <= self.rows,
        };
        let skip_lengths =
            |values| (0..lists_of_lengths).try_fold(values, |rest, _| skip_deltas(rest, count));
        count <= self.rows && self.values_of(page).and_then(skip_lengths).is_some()
    }

    /// What follows the levels in a data page.
    fn values_of<'a>(&self, page: &'a Page) -> Option<&'a [u8]> {
        let level_bytes = match page {
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                *def_levels_byte_len as usize + *rep_levels_byte_len as usize
            }
            _ if self.is_nullable => {
                size_of::<u32>() + u32::from_le_bytes(*page.buffer().first_chunk()?) as usize
            }
            _ => 0,
        };
        page.buffer().get(level_bytes..)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        loop {
            return match self.pages.get_next_page()? {
                // The `parquet` crate would take an empty page for the chunk's end.
                Some(page) if page.is_data_page() && page.num_values() == 0 => continue,
                Some(page) if !self.is_plausible(&page) => {
                    Err(ParquetError::General("a page declares more values than it can hold".into()))
                }
                page => Ok(page),
            };
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}

/// A chunk as the `parquet` crate reads it: headers as a stream, and each page's data at once.
struct Source {
    chunk: Chunk,
    length: u64,
    max_page_bytes: u64,
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Source {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header> {
        let unchecked = Some((self.chunk.at(start), self.max_page_bytes));
        Ok(Header { bytes: self.chunk.at(start), unchecked })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        // The `parquet` crate has checked that the page lies within the chunk.
        let mut bytes = vec![0; length];
        self.chunk.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// Reads a page's header. The size is checked at the first read, since the `parquet` crate opens readers it never uses.
struct Header {
    bytes: Cursor,
    /// Until the check, a second cursor on the header, and the largest size that the header may declare.
    unchecked: Option<(Cursor, u64)>,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some((bytes, max_page_bytes)) = self.unchecked.take() {
            let mut start = Vec::new();
            bytes.take(MAX_HEADER_START_BYTES).read_to_end(&mut start)?;
            if declared_size(&start).is_none_or(|size| size > max_page_bytes) {
                return Err(io::Error::other("a page's header gives no size that fits its column"));
            }
        }
        self.bytes.read(buffer)
    }
}

fn declared_size(mut header: &[u8]) -> Option<u64> {
    let mut field = || {
        header = header.strip_prefix(&[FIRST_THRIFT_BYTE])?;
        // The lowest bit is the sign, which the `parquet` crate checks.
        take_varint(&mut header).map(|zigzag| zigzag >> 1)
    };
    field().and_then(|_page_type| field())
}

/// The bytes after a `DELTA_BINARY_PACKED` list, if the list is complete and has at most `max_count` integers.
fn skip_deltas(mut bytes: &[u8], max_count: u64) -> Option<&[u8]> {
    let [block_size, miniblocks, count, _first] = [(); 4].map(|()| take_varint(&mut bytes));
    let miniblock_size = block_size?.checked_div(miniblocks?).filter(|&size| size > 0)?;
    let mut left = count.filter(|&count| count <= max_count)?.saturating_sub(1);
    while left > 0 {
        let _min_delta = take_varint(&mut bytes)?;
        for &bit_width in bytes.split_off(..miniblocks? as usize)? {
            if left > 0 {
                bytes.split_off(..(miniblock_size.checked_mul(bit_width.into())? / 8) as usize)?;
                left = left.saturating_sub(miniblock_size);
            }
        }
    }
    Some(bytes)
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let digits = bytes.split_off(..=bytes.iter().position(|&byte| byte < 0x80)?)?;
    let append = |number: u64, byte: &u8| Some(number.checked_mul(0x80)? | u64::from(byte & 0x7f));
    digits.iter().rev().try_fold(0, append)
}
