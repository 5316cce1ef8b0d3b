//! Decides whether an input file still holds the bytes with which its job began.

use crate::fingerprint::hash;
use crate::{Entry, Fingerprint, Location, Result, Stamp, Storage};

/// Files up to this size are sampled whole.
const MAX_WHOLE_SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLES: u64 = 16;
const SAMPLE_BYTES: u64 = 16 << 10;

/// What an input file was when its job began.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    /// The file's length, its stamp and, unless the input is large, its checksum.
    pub fingerprint: Fingerprint,
    /// What [`Storage::sample_crc32`] gave, if the file was sampled.
    pub sample: Option<u32>,
}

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

impl Baseline {
    /// Whether a file that was opened with another `stamp`, and is listed as `now`, still starts with the
    /// bytes that it had.
    pub(super) fn matches(&self, storage: &Storage, now: &Entry, stamp: Stamp) -> Result<bool> {
        let (was, location) = (self.fingerprint, &now.location);
        let is_same_file = stamp.id == was.stamp.id;
        // Samples cannot prove a file unchanged, so its metadata must agree too. On local disk, a file that
        // was appended to cannot be told from one that was rewritten, longer and with a small change.
        let seems_unwritten = match location.as_local() {
            // Some network and FUSE file systems change a file's inode number from time to time.
            Some(_) => {
                (now.length, now.modified_ms) == (was.length, was.modified_ms)
                    && (is_same_file || stamp.changed_ns == was.stamp.changed_ns)
            }
            // HDFS only appends, so a file with the same id starts with the same bytes.
            None => is_same_file,
        };
        Ok(match (was.crc32, self.sample) {
            (Some(crc32), _) => storage.crc32(location, was.length)? == crc32,
            (None, Some(sample)) if seems_unwritten => storage.sample_crc32(location, was.length)? == sample,
            (None, _) => seems_unwritten,
        })
    }
}
