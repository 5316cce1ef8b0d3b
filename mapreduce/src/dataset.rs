//! Records that one job leaves for later ones.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::batch::StoredTaskSet;
use crate::block::BlockReader;
use crate::{Source, codec};

const READ_CHUNK_BYTES: usize = 2 << 20;

/// The records that a job's tasks wrote, in one part per task. A dataset is a [`Source`] for later jobs, and
/// [`Jobs::collect`](crate::Jobs::collect) returns all its records. Clones are cheap, and dropping the last
/// clone frees the memory or the files.
#[derive(Serialize, Deserialize)]
pub struct Dataset<T>(pub(crate) Parts<T>);

#[derive(Serialize, Deserialize)]
pub(crate) enum Parts<T> {
    /// On the iterative engine: this rank's `own` parts, numbered from `first`, of `count` parts in all.
    Resident { count: usize, first: usize, own: Vec<Arc<Vec<T>>> },
    #[serde(skip)]
    Stored(Arc<StoredTaskSet>),
}

impl<T> Dataset<T> {
    /// The number of parts.
    pub fn parts(&self) -> usize {
        match &self.0 {
            Parts::Resident { count, .. } => *count,
            Parts::Stored(task_set) => task_set.tasks(),
        }
    }
}

impl<T> Clone for Dataset<T> {
    fn clone(&self) -> Self {
        Dataset(match &self.0 {
            &Parts::Resident { count, first, ref own } => Parts::Resident { count, first, own: own.clone() },
            Parts::Stored(task_set) => Parts::Stored(task_set.clone()),
        })
    }
}

impl<T: DeserializeOwned + Send + Sync> Source for Dataset<T> {
    type Split = Part<T>;

    fn splits(&self) -> Result<usize> {
        Ok(self.parts())
    }

    fn open(&self, split: usize) -> Result<Part<T>> {
        Ok(Part(match &self.0 {
            Parts::Resident { first, own, .. } => {
                let part = split.checked_sub(*first).and_then(|place| own.get(place));
                let part = part.with_context(|| format!("part {split} is on another rank"))?;
                Reading::Resident(part.clone(), 0)
            }
            Parts::Stored(task_set) => {
                let reader = BlockReader::new(task_set.whole(split)?, READ_CHUNK_BYTES);
                Reading::Stored(Decoder { reader, unread: 0..0 }, None)
            }
        }))
    }
}

/// One part of a [`Dataset`], as a map task gets it.
pub struct Part<T>(Reading<T>);

enum Reading<T> {
    /// The records, and how many of them have been read.
    Resident(Arc<Vec<T>>, usize),
    /// The decoder, and the record that was read last.
    Stored(Decoder, Option<T>),
}

impl<T: DeserializeOwned> Part<T> {
    /// Returns the next record. Read this way, a part on the batch engine may be larger than memory.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<&T>> {
        match &mut self.0 {
            Reading::Resident(records, read) => Ok(records.get(*read).inspect(|_| *read += 1)),
            Reading::Stored(decoder, last) => {
                *last = decoder.next()?;
                Ok(last.as_ref())
            }
        }
    }

    /// Returns all of the part's records, even those already read. The iterative engine copies nothing.
    pub fn load(self) -> Result<Arc<Vec<T>>> {
        match self.0 {
            Reading::Resident(records, _) => Ok(records),
            Reading::Stored(decoder, _) => {
                let mut decoder = Decoder { reader: decoder.reader.rewound(), unread: 0..0 };
                std::iter::from_fn(|| decoder.next().transpose()).collect::<Result<_>>().map(Arc::new)
            }
        }
    }
}

/// Appends a record after a zero byte, so that records of an empty type such as `()` can still be counted.
pub(crate) fn put_record<T: Serialize>(record: &T, block: &mut Vec<u8>) -> Result<()> {
    codec::put(&(0u8, record), block)
}

struct Decoder {
    reader: BlockReader,
    unread: Range<usize>,
}

impl Decoder {
    #[inline]
    fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        if self.unread.is_empty() {
            let Some(block) = self.reader.next_block()? else { return Ok(None) };
            self.unread = block;
        }
        let ((_, record), length) = codec::take::<(u8, T)>(&self.reader.bytes()[self.unread.clone()])?;
        self.unread.start += length;
        Ok(Some(record))
    }
}
