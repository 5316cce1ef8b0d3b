//! Making sure that an input file is still the one with which its job began.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::Input;
use crate::error::Fault;
use crate::fingerprint::hash;
use crate::{Error, Fingerprint, Location, Reader, Result, Stamp, Storage};

/// Files up to this size are sampled whole.
const MAX_WHOLE_SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLES: u64 = 16;
const SAMPLE_BYTES: u64 = 16 << 10;

/// What an input file was when its job began.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    /// Its length, stamp and, unless the input is large, checksum.
    pub fingerprint: Fingerprint,
    /// What [`Storage::sample_crc32`] gave, if the file was sampled.
    pub sample: Option<u32>,
}

/// The stamp with which each file last passed its check, if that is not its baseline's.
pub(super) type Accepted = Mutex<HashMap<usize, Stamp>>;

impl Storage {
    /// A checksum of samples from all over a file's first `length` bytes.
    pub fn sample_crc32(&self, at: &Location, length: u64) -> Result<u32> {
        let (samples, bytes) =
            if length <= MAX_WHOLE_SAMPLE_BYTES { (1, length) } else { (SAMPLES, SAMPLE_BYTES) };
        let mut hasher = crc32fast::Hasher::new();
        for index in 0..samples {
            let start = (length - bytes) * index / (SAMPLES - 1);
            hash(self.open_range(at, start..start + bytes)?, &mut hasher)?;
        }
        Ok(hasher.finalize())
    }
}

/// Reads an input file, and fails rather than give bytes that it did not have when the job began.
pub(super) struct CheckedReader {
    reader: Reader,
    input: Input,
    file: usize,
    /// The stamp that is known to be good, if the file has a baseline.
    good: Option<Stamp>,
}

impl CheckedReader {
    pub fn open(input: &Input, file: usize, range: Range<u64>) -> Result<CheckedReader> {
        let known = input.file(file)?;
        let whole = input.storage.open(&known.location)?;
        if whole.length() < known.length {
            let (then, now) = (known.length, whole.length());
            return Err(
                input.changed(file, &format!("it had {then} bytes when the job began, and now has {now}"))
            );
        }
        let (stamp, reader) = (whole.stamp(), whole.narrow(range.start..range.end.min(known.length)));
        let good = input.baseline(file).map(|baseline| baseline.fingerprint.stamp);
        let mut checked = CheckedReader { reader, input: input.clone(), file, good };
        checked.check(stamp)?;
        Ok(checked)
    }

    pub fn plan(&mut self, range: Range<u64>) {
        self.reader.plan(range);
    }

    /// Reads until the buffer is full or the range ends.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let count = self.reader.fill(buffer);
        // A local file can be rewritten under its reader. Its stamp changes before its bytes do.
        if self.good.is_some() {
            self.check(self.reader.current_stamp()?)?;
        }
        count
    }

    fn check(&mut self, stamp: Stamp) -> Result<()> {
        if self.good.is_some_and(|good| good != stamp) {
            self.input.accept(self.file, stamp)?;
            self.good = Some(stamp);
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

impl Input {
    fn baseline(&self, file: usize) -> Option<Baseline> {
        *self.baselines.get(file)?
    }

    /// Passes a file whose stamp has changed, if there is evidence that its first bytes are what they were.
    fn accept(&self, file: usize, stamp: Stamp) -> Result<()> {
        let Some(Baseline { fingerprint: was, sample }) = self.baseline(file) else { return Ok(()) };
        // The lock is held throughout, so that one reader does the check for all.
        let mut accepted = self.accepted.lock().unwrap_or_else(PoisonError::into_inner);
        if accepted.get(&file) == Some(&stamp) {
            return Ok(());
        }
        let location = &self.file(file)?.location;
        let now =
            self.storage.stat(location)?.filter(|now| now.stamp.id == stamp.id && now.length >= was.length);
        let Some(now) = now else {
            return Err(self.changed(file, "it was replaced or cut while it was read"));
        };
        let is_same_file = stamp.id == was.stamp.id;
        // Samples can only refute this. On local disk, a file that was added to cannot be told from one that was
        // written anew, longer and with a small change.
        let seems_unwritten = match location.as_local() {
            // Some network and FUSE file systems number a file anew from time to time.
            Some(_) => {
                (now.length, now.modified_ms) == (was.length, was.modified_ms)
                    && (is_same_file || stamp.changed_ns == was.stamp.changed_ns)
            }
            // HDFS cannot write into a file.
            None => is_same_file,
        };
        let is_unchanged = match (was.crc32, sample) {
            (Some(crc32), _) => self.storage.crc32(location, was.length)? == crc32,
            (None, Some(sample)) if seems_unwritten => {
                self.storage.sample_crc32(location, was.length)? == sample
            }
            (None, _) => seems_unwritten,
        };
        if !is_unchanged {
            return Err(self.changed(file, "it has been replaced or changed since the job began"));
        }
        accepted.insert(file, stamp);
        Ok(())
    }

    fn changed(&self, file: usize, how: &str) -> Error {
        Fault::failed(how).during("read", &self.files[file].name)
    }
}
