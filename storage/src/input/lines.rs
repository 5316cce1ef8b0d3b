//! Splits input files into lines.

use std::ops::Range;

use memchr::memchr2;

use super::content::{Content, Stored};
use super::files::{FileSet, Position};
use crate::{Error, Result};

const MAX_LINE_BYTES: usize = 64 << 20;
const FIRST_READ_BYTES: usize = 16 << 10;
/// Large enough to make reads rare, and small enough to stay in a core's cache.
const FULL_READ_BYTES: usize = 256 << 10;
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// One line of an [`Input`](crate::Input).
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// The line's bytes, without the line end.
    pub bytes: &'a [u8],
    /// Where those bytes start.
    pub at: Position,
}

/// The part of one file whose lines a reader owns.
pub(super) struct Span {
    pub file: usize,
    /// The reader owns the lines that start at these offsets, if the file is not compressed.
    pub starts: Range<u64>,
    /// A compressed file cannot be split, so the reader owns either all of its lines or none.
    pub takes_compressed: bool,
}

impl Span {
    pub fn whole(file: usize) -> Span {
        Span { file, starts: 0..u64::MAX, takes_compressed: true }
    }
}

/// Reads lines without copying them.
///
/// A line ends with LF, CRLF, a lone CR or the end of its file, and may hold 64 MiB. A UTF-8 byte-order
/// mark at the start of a file is dropped, and UTF-16 text is an error, as is a binary format that is known.
pub struct Lines {
    set: FileSet,
    spans: std::vec::IntoIter<Span>,
    content: Option<Content>,
    file: usize,
    buffer: Vec<u8>,
    /// The bytes of `buffer` that have been read and not yet handed out.
    unread: Range<usize>,
    /// The file offset of `buffer[0]`.
    base: u64,
    /// Lines that start at or after this offset belong to another reader.
    stop: u64,
    at_end_of_file: bool,
    read_bytes: usize,
    failure: Option<Error>,
}

impl Lines {
    pub(super) fn new(set: FileSet, spans: Vec<Span>) -> Lines {
        Lines {
            set,
            spans: spans.into_iter(),
            content: None,
            file: 0,
            buffer: Vec::new(),
            unread: 0..0,
            base: 0,
            stop: 0,
            at_end_of_file: true,
            read_bytes: FIRST_READ_BYTES,
            failure: None,
        }
    }

    /// The next line, or `None` after the last. After an error it returns that error again.
    #[inline(always)]
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        let found = match self.buffered_line() {
            Some(line) => Some(line),
            None => self.line_after_reading()?,
        };
        Ok(found.map(|line| Line {
            at: Position { file: self.file, offset: self.base + line.start as u64 },
            bytes: &self.buffer[line],
        }))
    }

    /// Takes the next line if it belongs to this reader and its whole line end is in the buffer.
    #[inline(always)]
    fn buffered_line(&mut self) -> Option<Range<usize>> {
        if self.is_past_stop() {
            return None;
        }
        let start = self.unread.start;
        let unread = &self.buffer[self.unread.clone()];
        let length = memchr2(b'\n', b'\r', unread)?;
        let is_crlf = unread[length] == b'\r' && *unread.get(length + 1)? == b'\n';
        self.unread.start += length + 1 + usize::from(is_crlf);
        Some(start..start + length)
    }

    #[inline]
    fn is_past_stop(&self) -> bool {
        self.base + self.unread.start as u64 >= self.stop
    }

    #[cold]
    fn line_after_reading(&mut self) -> Result<Option<Range<usize>>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.advance().inspect_err(|error| {
            self.stop = 0;
            self.failure = Some(error.clone());
        })
    }

    fn advance(&mut self) -> Result<Option<Range<usize>>> {
        loop {
            if self.is_past_stop() || self.at_end_of_file && self.unread.is_empty() {
                self.content = None;
                let Some(span) = self.spans.next() else { return Ok(None) };
                self.open(span)?;
            } else if let Some(line) = self.buffered_line().or_else(|| self.last_line()) {
                self.check_length(line.clone())?;
                return Ok(Some(line));
            } else {
                // The last byte may be a CR.
                self.check_length(self.unread.start..self.unread.end.saturating_sub(1))?;
                self.read_more()?;
            }
        }
    }

    /// Takes what is left at the end of a file, which lacks a line end or has a CR for one.
    fn last_line(&mut self) -> Option<Range<usize>> {
        self.at_end_of_file.then(|| {
            let Range { start, end } = self.unread;
            self.unread.start = end;
            start..end - usize::from(self.buffer[end - 1] == b'\r')
        })
    }

    fn check_length(&self, line: Range<usize>) -> Result<()> {
        match &self.content {
            Some(content) if line.len() > MAX_LINE_BYTES => Err(content.error(format!(
                "the line at byte {} is longer than {} MiB",
                self.base + line.start as u64,
                MAX_LINE_BYTES >> 20
            ))),
            _ => Ok(()),
        }
    }

    fn open(&mut self, span: Span) -> Result<()> {
        let stored = Stored::open(&self.set, span.file)?;
        let starts = match stored.is_compressed() {
            true if span.takes_compressed => 0..u64::MAX,
            true => return Ok(()),
            false => span.starts,
        };
        // The byte before the span tells whether a line starts right at it.
        let first = starts.start.saturating_sub(1);
        let content = stored.content(first..starts.end)?;
        content.require_text()?;
        (self.base, self.stop) = (first, starts.end);
        (self.file, self.content, self.unread, self.at_end_of_file) = (span.file, Some(content), 0..0, false);
        if starts.start > 0 { self.skip_partial_line() } else { self.skip_byte_order_mark() }
    }

    fn skip_partial_line(&mut self) -> Result<()> {
        while !self.is_past_stop() && self.buffered_line().is_none() {
            let ends_in_cr = self.buffer[self.unread.clone()].ends_with(b"\r") && !self.at_end_of_file;
            self.unread.start = self.unread.end - usize::from(ends_in_cr);
            if self.at_end_of_file || self.is_past_stop() {
                break;
            }
            self.read_more()?;
        }
        Ok(())
    }

    fn skip_byte_order_mark(&mut self) -> Result<()> {
        self.read_more()?;
        if self.buffer[self.unread.clone()].starts_with(UTF8_MARK) {
            // The first line belongs to whoever has the file's first byte.
            self.unread.start = UTF8_MARK.len();
            self.stop = self.stop.max(UTF8_MARK.len() as u64 + 1);
        }
        Ok(())
    }

    /// Moves the unread bytes to the front of the buffer and reads more behind them.
    fn read_more(&mut self) -> Result<()> {
        let kept = self.unread.len();
        self.buffer.copy_within(self.unread.clone(), 0);
        self.base += self.unread.start as u64;

        // Past the stop only the rest of one line is needed. Reading at least as much as is kept
        // makes the time for a long line linear.
        let before_stop = self.stop.saturating_sub(self.base + kept as u64);
        let wanted = before_stop.clamp(1024, self.read_bytes as u64).max(kept as u64) as usize;
        let end = (kept + wanted).min(MAX_LINE_BYTES + 2);
        self.read_bytes = (self.read_bytes * 2).min(FULL_READ_BYTES);
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        self.unread = 0..kept;
        if let Some(content) = &mut self.content {
            self.unread.end += content.fill(&mut self.buffer[kept..end])?;
        }
        self.at_end_of_file = self.unread.end < end;
        Ok(())
    }
}
