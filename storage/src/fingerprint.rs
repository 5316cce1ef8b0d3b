//! Fingerprints, by which a job tells later whether a file has changed.

use std::fmt;
use std::str::FromStr;

use crate::error::FsError;
use crate::{Entry, Error, Location, Reader, Result, Stamp, Storage};

const BUFFER_BYTES: u64 = 1 << 20;

/// A record of a file's state. Its text, which jobs store, is its numbers with colons between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// The file's size in bytes.
    pub length: u64,
    /// A file that still has this stamp is unchanged, and need not be read.
    pub stamp: Stamp,
    /// The modification time in milliseconds since 1970. Unlike the stamp, it is not changed by `chmod`.
    pub modified_ms: u64,
    /// The CRC-32 of the whole file, if that is known.
    pub crc32: Option<u32>,
}

impl Fingerprint {
    /// The fingerprint of a file as it was listed.
    pub fn of(file: &Entry, crc32: Option<u32>) -> Fingerprint {
        Fingerprint { length: file.length, stamp: file.stamp, modified_ms: file.modified_ms, crc32 }
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}:{}", self.length, self.stamp.id, self.stamp.changed_ns, self.modified_ms)?;
        self.crc32.map_or(Ok(()), |crc32| write!(out, ":{crc32}"))
    }
}

impl FromStr for Fingerprint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Fingerprint> {
        let numbers = text.split(':').map(str::parse).collect::<Result<Vec<u64>, _>>().unwrap_or_default();
        let malformed =
            || FsError::failed("expected four or five numbers").during("read the fingerprint", text);
        let (&[length, id, changed_ns, modified_ms], rest) =
            numbers.split_first_chunk().ok_or_else(malformed)?;
        let crc32 = match *rest {
            [] => None,
            [crc32] if let Ok(crc32) = crc32.try_into() => Some(crc32),
            _ => return Err(malformed()),
        };
        Ok(Fingerprint { length, stamp: Stamp { id, changed_ns }, modified_ms, crc32 })
    }
}

impl Storage {
    /// The fingerprint of a file that has just been written with this checksum.
    pub fn fingerprint(&self, at: &Location, crc32: u32) -> Result<Fingerprint> {
        let file = self.stat(at)?.ok_or_else(|| FsError::NotFound.during("look up", at))?;
        Ok(Fingerprint::of(&file, Some(crc32)))
    }

    /// How a file differs from its fingerprint, if it does. The file is read only if its stamp has changed.
    pub fn describe_change(&self, file: &Entry, was: &Fingerprint) -> Result<Option<String>> {
        if file.length != was.length {
            return Ok(Some(format!("it has {} bytes, and had {}", file.length, was.length)));
        } else if file.stamp == was.stamp {
            return Ok(None);
        } else if was.crc32.is_none() {
            return Ok(Some("it has been written or replaced".into()));
        }
        match self.crc32(&file.location, was.length) {
            Ok(crc32) => Ok((was.crc32 != Some(crc32)).then(|| "its contents have changed".into())),
            Err(error) if error.is_lost() => Ok(Some(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// The CRC-32 of a file's first `length` bytes.
    pub fn crc32(&self, at: &Location, length: u64) -> Result<u32> {
        let mut hasher = crc32fast::Hasher::new();
        hash(self.open_range(at, 0..length)?, &mut hasher)?;
        Ok(hasher.finalize())
    }
}

/// Adds the rest of a reader's bytes to a checksum.
pub(crate) fn hash(mut reader: Reader, hasher: &mut crc32fast::Hasher) -> Result<()> {
    let mut buffer = vec![0; reader.length().min(BUFFER_BYTES) as usize];
    while let count @ 1.. = reader.fill(&mut buffer)? {
        hasher.update(&buffer[..count]);
    }
    Ok(())
}
