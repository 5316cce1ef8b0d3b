//! Opens one input file: detects its format and compression from its first bytes, and decompresses it.

use std::io::{self, Read};
use std::ops::Range;

use super::codec::Compression;
use super::files::{CheckedReader, FileSet};
use super::unsupported::Unsupported;
use crate::error::FsError;
use crate::{Error, Result};

/// How much of a file's start is examined to detect its format.
const HEAD_BYTES: usize = 4096;
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];
const UTF16_SAMPLE_BYTES: usize = 1024;

/// An open file of which nothing has been decompressed yet.
pub(super) struct Stored {
    name: String,
    reader: CheckedReader,
    head: Vec<u8>,
    compression: Option<Compression>,
}

impl Stored {
    /// Fails if the stored bytes have a format that is refused.
    pub fn open(set: &FileSet, index: usize) -> Result<Stored> {
        let (mut reader, file) = (CheckedReader::open(set, index, 0..u64::MAX)?, set.get(index)?);
        let mut head = vec![0; HEAD_BYTES];
        reader.seek_for_range(0..HEAD_BYTES as u64);
        let length = reader.fill(&mut head)?;
        head.truncate(length);
        // The format is checked first, since `a.parquet.gzip` names compression inside the format.
        if let Some(format) = Unsupported::of(&file.name, &head) {
            return Err(unreadable(&file.name, format));
        }
        let compression = Compression::of_file(file.location.name(), &head);
        Ok(Stored { name: file.name.clone(), reader, head, compression })
    }

    pub fn is_compressed(&self) -> bool {
        self.compression.is_some()
    }

    /// Reads the uncompressed content from `expected.start` on. The caller will read the whole range, so it is
    /// prefetched. An end of `u64::MAX` means that the caller does not know how far it will read, and turns that off.
    pub fn content(self, expected: Range<u64>) -> Result<Content> {
        let Stored { name, mut reader, head, compression } = self;
        let Some(compression) = compression else {
            reader.seek_for_range(if expected.end == u64::MAX {
                expected.start..expected.start
            } else {
                expected
            });
            return Ok(Content { name, head, bytes: Bytes::Plain(reader) });
        };
        let failure = |error| decoding_error(&name, compression, &error);
        let mut decoder = compression.decoder(io::Cursor::new(head).chain(reader)).map_err(failure)?;
        let mut head = Vec::new();
        decoder.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(failure)?;
        if let Some(inner) = Compression::of_head(&head) {
            let cause =
                format!("it is compressed twice, with {inner} and then {compression}; decompress it once");
            return Err(unreadable(&name, cause));
        } else if let Some(format) = Unsupported::of("", &head) {
            return Err(unreadable(&name, format!("under its {compression} compression, {format}")));
        }
        let mut decoder = io::Cursor::new(head.clone()).chain(decoder);
        io::copy(&mut decoder.by_ref().take(expected.start), &mut io::sink()).map_err(failure)?;
        Ok(Content { name, head, bytes: Bytes::Decoded(compression, Box::new(decoder)) })
    }
}

/// The uncompressed bytes of an open file.
pub(super) struct Content {
    name: String,
    /// The first of the uncompressed bytes, wherever reading starts.
    head: Vec<u8>,
    bytes: Bytes,
}

enum Bytes {
    Plain(CheckedReader),
    Decoded(Compression, Box<dyn Read + Send>),
}

impl Content {
    /// Fails if the content is not text that can be split into lines.
    pub fn require_text(&self) -> Result<()> {
        match Unsupported::of_binary_head(&self.head) {
            Some(format) => Err(self.error(format)),
            None if starts_utf16(&self.head) => Err(self.error("it is UTF-16 text; save it as UTF-8")),
            None => Ok(()),
        }
    }

    /// Reads until the buffer is full or the file ends.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let (compression, decoder) = match &mut self.bytes {
            Bytes::Plain(reader) => return reader.fill(buffer),
            Bytes::Decoded(compression, decoder) => (*compression, decoder),
        };
        let mut filled = 0;
        while filled < buffer.len() {
            match decoder.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) => return Err(decoding_error(&self.name, compression, &error)),
            }
        }
        Ok(filled)
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        unreadable(&self.name, cause)
    }
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.fill(buffer)?)
    }
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Error {
    FsError::failed(cause).during("read", name)
}

fn decoding_error(name: &str, compression: Compression, error: &io::Error) -> Error {
    match Error::find(error) {
        Some(from_storage) => from_storage.clone(),
        None => unreadable(name, format!("its {compression} data is truncated or corrupt ({error})")),
    }
}

/// Whether the text is UTF-16. A byte-order mark alone is no proof, since Latin-1 `ÿþ` has the same bytes, so the
/// text must also have a zero byte or lack whitespace.
fn starts_utf16(head: &[u8]) -> bool {
    let sample = &head[..head.len().min(UTF16_SAMPLE_BYTES)];
    UTF16_MARKS.iter().any(|mark| sample.starts_with(mark))
        && (sample.contains(&0) || !sample.iter().any(u8::is_ascii_whitespace))
}
