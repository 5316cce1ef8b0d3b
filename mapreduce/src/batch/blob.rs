//! What one task leaves for later ones: a file in the job directory, and a receipt that the coordinator keeps.
//!
//! The last bytes stay in the receipt if they are few. So a small result needs no file, and a reducer usually finds
//! a map's index without reading one.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Error, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use newt_container::runtime::Job;
use newt_jobdir::layout;
use newt_protocol::TaskId;
use newt_storage::Writer;
use serde::{Deserialize, Serialize};

use super::Product;
use crate::block::{BlockReader, BlockWriter, Origin, Segment};
use crate::codec;
use crate::shuffle::RunIndex;

const LONGEST_TAIL: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
struct Receipt {
    /// The file's name within its stage's directory.
    file: String,
    in_file: u64,
    tail: Vec<u8>,
    /// Where the records end, and a map's index starts.
    records: u64,
}

impl Receipt {
    fn length(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }
}

/// A finished task's data cannot be had.
#[derive(Debug, thiserror::Error)]
#[error("the data of task {} of {task_set} cannot be read: {detail}", task.task)]
pub(super) struct Unreadable {
    pub task: TaskId,
    pub is_outage: bool,
    task_set: String,
    detail: String,
}

pub(crate) struct BlobWriter {
    job: Arc<Job>,
    task_set: u64,
    file: Option<Writer>,
    descriptor: Receipt,
}

impl BlobWriter {
    pub(super) fn new(job: Arc<Job>, task_set: u64, file: String) -> BlobWriter {
        BlobWriter { job, task_set, file: None, descriptor: Receipt { file, ..Receipt::default() } }
    }

    pub fn finish(mut self) -> Result<Product> {
        self.descriptor.records = self.descriptor.length();
        self.close()
    }

    pub fn finish_with(mut self, index: &RunIndex) -> Result<Product> {
        self.descriptor.records = self.descriptor.length();
        let mut blocks = BlockWriter::new(&mut self);
        blocks.record(|block| codec::put(index, block))?;
        blocks.finish()?;
        self.close()
    }

    fn close(self) -> Result<Product> {
        let has_file = self.file.is_some();
        // If a crash of the machine tears the file, its checksums show that, and the task runs again.
        self.file.map(Writer::finish_unsynced).transpose()?;
        let mut descriptor = Vec::new();
        codec::put(&self.descriptor, &mut descriptor)?;
        Ok(Product { descriptor: BASE64_STANDARD.encode(descriptor), has_file, staged_file: None })
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let directory = self.job.directory.join(layout::task_set(self.task_set));
                self.job.storage.create_dir(&directory)?;
                let (file, options) = (directory.join(&self.descriptor.file), self.job.spec.map_reduce);
                none.insert(self.job.storage.create_replicated(&file, options.intermediate_replication)?)
            }
        };
        self.descriptor.in_file += bytes.len() as u64;
        file.write_all(bytes)
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.descriptor.tail.len() + bytes.len() > LONGEST_TAIL {
            let tail = std::mem::take(&mut self.descriptor.tail);
            self.store(&tail)?;
        }
        if bytes.len() > LONGEST_TAIL {
            self.store(bytes)?;
        } else {
            self.descriptor.tail.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What the tasks of a finished stage have left.
pub(crate) struct StoredStage {
    job: Arc<Job>,
    number: u64,
    name: String,
    descriptors: Vec<Receipt>,
}

impl StoredStage {
    pub(super) fn new(
        job: Arc<Job>,
        number: u64,
        name: String,
        descriptors: &[String],
    ) -> Result<StoredStage> {
        let read = |text: &String| match text.as_str() {
            "" => Ok(Receipt::default()),
            text => Ok(codec::take(&BASE64_STANDARD.decode(text)?)?.0),
        };
        let descriptors = descriptors.iter().map(read).collect::<Result<_>>();
        let descriptors =
            descriptors.with_context(|| format!("the journal's record of {name} is damaged"))?;
        Ok(StoredStage { job, number, name, descriptors })
    }

    pub fn tasks(&self) -> usize {
        self.descriptors.len()
    }

    pub(super) fn has_files(&self) -> bool {
        self.descriptors.iter().any(|descriptor| descriptor.in_file > 0)
    }

    /// A task's records.
    pub fn whole(self: &Arc<Self>, task: usize) -> Result<Segment> {
        let descriptor =
            self.descriptors.get(task).with_context(|| format!("{} has no part {task}", self.name))?;
        Ok(Segment { origin: Arc::new(Blob { task_set: self.clone(), task }), range: 0..descriptor.records })
    }

    /// A reducer's segments of all maps' runs, in order.
    pub fn segments(self: &Arc<Self>, reducer: usize, reducers: usize) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for (task, descriptor) in self.descriptors.iter().enumerate() {
            let origin = self.whole(task)?.origin;
            let footer = Segment { origin: origin.clone(), range: descriptor.records..descriptor.length() };
            let mut reader = BlockReader::new(footer, usize::MAX / 2);
            let block = reader.next_block()?.ok_or_else(|| origin.damaged("it has no index"))?;
            let (index, _) = codec::take::<RunIndex>(&reader.bytes()[block])?;
            segments.extend(
                index.segments(reducer, reducers).map(|range| Segment { origin: origin.clone(), range }),
            );
        }
        Ok(segments)
    }
}

struct Blob {
    task_set: Arc<StoredStage>,
    task: usize,
}

impl Blob {
    fn unreadable(&self, is_outage: bool, detail: String) -> Error {
        let task = TaskId { task_set: self.task_set.number, task: self.task as u32 };
        Unreadable { task, is_outage, task_set: self.task_set.name.clone(), detail }.into()
    }

    fn read_file(&self, name: &str, range: Range<u64>, into: &mut [u8]) -> io::Result<()> {
        let job = &self.task_set.job;
        let file = job.directory.join(layout::task_set(self.task_set.number)).join(name);
        job.storage.open_range(&file, range)?.read_exact(into)
    }
}

impl Origin for Blob {
    fn read(&self, range: Range<u64>, into: &mut Vec<u8>) -> Result<()> {
        let Receipt { file, in_file, tail, .. } = &self.task_set.descriptors[self.task];
        let stored = range.start..range.end.min(*in_file);
        if !stored.is_empty() {
            let kept = into.len();
            into.resize(kept + (stored.end - stored.start) as usize, 0);
            self.read_file(file, stored, &mut into[kept..]).map_err(
                |error| match newt_storage::Error::find(&error) {
                    Some(cause) => self.unreadable(cause.is_transient(), cause.to_string()),
                    None => self.damaged("its file is too short"),
                },
            )?;
        }
        let [start, end] = [range.start, range.end].map(|place| place.saturating_sub(*in_file) as usize);
        into.extend_from_slice(tail.get(start..end).ok_or_else(|| self.damaged("it is too short"))?);
        Ok(())
    }

    fn damaged(&self, detail: &str) -> Error {
        self.unreadable(false, detail.into())
    }
}
