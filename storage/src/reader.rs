//! Reads a file or a range of it, and prefetches more the longer the reading stays sequential.

use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use crate::error::FsError;
use crate::file_system::{FsResult, Source};
use crate::{Location, Result, Stamp};

/// How far a reader prefetches before it has seen that reading is sequential.
const FIRST_FETCH_BYTES: u64 = 64 << 10;
const FETCH_GROWTH: u64 = 4;

/// A file, or a range of one, open for reading. Wrap it in a `BufReader` for many small reads.
///
/// Its I/O errors wrap an [`Error`](crate::Error).
pub struct Reader {
    location: Location,
    source: Box<dyn Source>,
    stamp: Stamp,
    /// The range of the file that is visible. All offsets here count from the start of the file.
    window: Range<u64>,
    position: u64,
    /// The source may fetch up to here.
    fetch_end: u64,
    next_fetch_bytes: u64,
}

impl Reader {
    pub(crate) fn new(location: Location, source: Box<dyn Source>) -> FsResult<Reader> {
        let (window, stamp) = (0..source.length(), source.stamp()?);
        let next_fetch_bytes = FIRST_FETCH_BYTES;
        Ok(Reader { location, source, stamp, window, position: 0, fetch_end: 0, next_fetch_bytes })
    }

    /// Hides what lies outside `range` of a newly opened file, and expects all the rest to be read.
    pub(crate) fn narrow(mut self, range: Range<u64>) -> Reader {
        let end = range.end.min(self.window.end);
        self.window = range.start.min(end)..end;
        self.seek_for_range(0..self.length());
        self
    }

    /// Moves to the start of `range`, and fetches nothing past its end until that is read.
    pub(crate) fn seek_for_range(&mut self, range: Range<u64>) {
        self.position = self.window.start.saturating_add(range.start);
        self.fetch_end = self.window.start.saturating_add(range.end).min(self.window.end);
        self.next_fetch_bytes = FIRST_FETCH_BYTES;
    }

    /// The number of bytes in the file, or in the range, when it was opened.
    pub fn length(&self) -> u64 {
        self.window.end - self.window.start
    }

    /// The stamp that the file had when it was opened.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// The open file's current stamp. HDFS never changes bytes in place, and gives the stamp at opening.
    pub fn current_stamp(&self) -> Result<Stamp> {
        self.source.stamp().map_err(|error| error.during("look up", &self.location))
    }

    /// Reads until the buffer is full or the file ends.
    pub(crate) fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        loop {
            match self.read_some(&mut buffer[filled..])? {
                0 => return Ok(filled),
                count => filled += count,
            }
        }
    }

    fn read_some(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if buffer.is_empty() || self.position >= self.window.end {
            return Ok(0);
        }
        if self.position >= self.fetch_end {
            let ahead = self.next_fetch_bytes.max(buffer.len() as u64);
            self.fetch_end = self.position.saturating_add(ahead).min(self.window.end);
            self.next_fetch_bytes = ahead.saturating_mul(FETCH_GROWTH);
        }
        let max_bytes = (self.fetch_end - self.position).min(buffer.len() as u64) as usize;
        match self.source.read(self.position..self.fetch_end, &mut buffer[..max_bytes]) {
            Ok(0) => {
                Err(FsError::failed("it became shorter while it was read").during("read", &self.location))
            }
            Ok(count) => {
                self.position += count as u64;
                Ok(count)
            }
            Err(error) => Err(error.during("read", &self.location)),
        }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.read_some(buffer)?)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let current = self.position - self.window.start;
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(change) => self.length().checked_add_signed(change),
            SeekFrom::Current(change) => current.checked_add_signed(change),
        };
        let target = target.ok_or_else(|| {
            FsError::failed("the position is before its start").during("seek in", &self.location)
        })?;
        if target != current {
            self.seek_for_range(target..target);
        }
        Ok(target)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Reader({}, {:?})", self.location, self.window)
    }
}
