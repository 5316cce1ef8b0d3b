//! The files of an input, and a reader that fails if one of them has changed since its job began.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::{Baseline, Codec};
use crate::error::FsError;
use crate::{Entry, Error, Location, Reader, Result, Stamp, Storage};

/// One file of an [`Input`](crate::Input).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFile {
    /// The file's name as the user knows it, for messages.
    pub name: String,
    /// Where the file is read from.
    pub location: Location,
    /// The file's stored size in bytes when the job began. Bytes appended since then are not read.
    pub length: u64,
}

/// A place in an [`Input`](crate::Input).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    /// An index into [`Input::files`](crate::Input::files).
    pub file: usize,
    /// The offset in that file's uncompressed bytes.
    pub offset: u64,
}

impl InputFile {
    /// Whether the file's name says that it is compressed. A file with another name may be compressed too.
    #[doc(hidden)]
    pub fn has_codec_suffix(&self) -> bool {
        Codec::of_name(self.location.name()).is_some()
    }

    /// The error that this file cannot be read.
    fn error(&self, cause: &str) -> Error {
        FsError::failed(cause).during("read", &self.name)
    }
}

/// What all readers of one input share.
#[derive(Clone, Debug)]
pub(super) struct FileSet {
    storage: Storage,
    pub files: Arc<[InputFile]>,
    pub baselines: Arc<[Option<Baseline>]>,
    /// By file index, a stamp that differs from the baseline's but has been verified.
    verified: Arc<Mutex<HashMap<usize, Stamp>>>,
}

impl FileSet {
    pub fn new(storage: Storage, files: Vec<InputFile>) -> FileSet {
        FileSet { storage, files: files.into(), baselines: Arc::default(), verified: Arc::default() }
    }

    pub fn get(&self, index: usize) -> Result<&InputFile> {
        self.files.get(index).ok_or_else(|| FsError::NotFound.during("open input file number", index))
    }

    fn baseline(&self, index: usize) -> Option<Baseline> {
        *self.baselines.get(index)?
    }

    /// Accepts a file whose stamp has changed, if it still matches its baseline.
    fn verify(&self, index: usize, stamp: Stamp) -> Result<()> {
        let Some(baseline) = self.baseline(index) else { return Ok(()) };
        // The lock is held throughout, so that one reader does the check for all.
        let mut verified = self.verified.lock().unwrap_or_else(PoisonError::into_inner);
        if verified.get(&index) == Some(&stamp) {
            return Ok(());
        }
        let file = self.get(index)?;
        let is_intact = |now: &Entry| now.stamp.id == stamp.id && now.length >= baseline.fingerprint.length;
        let now = self.storage.stat(&file.location)?.filter(is_intact);
        let now = now.ok_or_else(|| file.error("it was replaced or cut while it was read"))?;
        if !baseline.matches(&self.storage, &now, stamp)? {
            return Err(file.error("it has been replaced or changed since the job began"));
        }
        verified.insert(index, stamp);
        Ok(())
    }
}

/// Reads an input file, and fails rather than return bytes that the file did not have when the job began.
pub(super) struct CheckedReader {
    reader: Reader,
    set: FileSet,
    file: usize,
    /// The stamp under which the file is known to match its baseline, if it has a baseline.
    trusted: Option<Stamp>,
}

impl CheckedReader {
    pub fn open(set: &FileSet, file: usize, range: Range<u64>) -> Result<CheckedReader> {
        let known = set.get(file)?;
        let whole = set.storage.open(&known.location)?;
        if whole.length() < known.length {
            let (then, now) = (known.length, whole.length());
            let how = format!("it had {then} bytes when the job began, and now has {now}");
            return Err(known.error(&how));
        }
        let (stamp, reader) = (whole.stamp(), whole.narrow(range.start..range.end.min(known.length)));
        let trusted = set.baseline(file).map(|baseline| baseline.fingerprint.stamp);
        let mut checked = CheckedReader { reader, set: set.clone(), file, trusted };
        checked.check(stamp)?;
        Ok(checked)
    }

    pub fn seek_for_range(&mut self, range: Range<u64>) {
        self.reader.seek_for_range(range);
    }

    /// Reads until the buffer is full or the range ends.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let count = self.reader.fill(buffer);
        // A local file can be rewritten under its reader. Its stamp changes before its bytes do.
        if self.trusted.is_some() {
            self.check(self.reader.current_stamp()?)?;
        }
        count
    }

    fn check(&mut self, stamp: Stamp) -> Result<()> {
        if self.trusted.is_some_and(|trusted| trusted != stamp) {
            self.set.verify(self.file, stamp)?;
            self.trusted = Some(stamp);
        }
        Ok(())
    }
}

impl Read for CheckedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.fill(buffer)?)
    }
}

impl Seek for CheckedReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}
