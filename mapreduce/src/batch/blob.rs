//! A *blob*, which is the data that a task leaves for later tasks. It consists of a file in the job
//! directory, and a descriptor that the coordinator keeps in its journal.
//!
//! Up to 1 KiB of the last bytes stay in the descriptor. A small result therefore needs no file, and a
//! reducer usually gets a map task's index without a read.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Error, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use newt_container::runtime::Job;
use newt_jobdir::layout;
use newt_protocol::{TaskId, TaskOutcome};
use newt_storage::Writer;
use serde::{Deserialize, Serialize};

use crate::block::{BlockReader, BlockSource, BlockWriter, Segment};
use crate::codec;
use crate::shuffle::RunIndex;

const MAX_TAIL_BYTES: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
struct OutputDescriptor {
    /// The file's name within its task set's directory, and its length. The `tail` follows the file's bytes.
    file: String,
    file_bytes: u64,
    tail: Vec<u8>,
    /// The offset at which the records end, and a map task's index starts.
    records: u64,
}

impl OutputDescriptor {
    fn length(&self) -> u64 {
        self.file_bytes + self.tail.len() as u64
    }
}

/// A finished task's data cannot be read, so that task may have to run again.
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
    descriptor: OutputDescriptor,
}

impl BlobWriter {
    pub(super) fn new(job: Arc<Job>, task_set: u64, file: String) -> BlobWriter {
        let descriptor = OutputDescriptor { file, ..OutputDescriptor::default() };
        BlobWriter { job, task_set, file: None, descriptor }
    }

    /// Appends a map task's `index` after the records, and closes the blob.
    pub fn finish(mut self, index: Option<&RunIndex>) -> Result<TaskOutcome> {
        self.descriptor.records = self.descriptor.length();
        if let Some(index) = index {
            let mut blocks = BlockWriter::new(&mut self);
            blocks.record(|block| codec::put(index, block))?;
            blocks.finish()?;
        }
        let has_file = self.file.is_some();
        // No sync is needed: if a machine's crash tears the file, its checksums fail and the task reruns.
        self.file.map(Writer::finish_unsynced).transpose()?;
        let mut descriptor = Vec::new();
        codec::put(&self.descriptor, &mut descriptor)?;
        Ok(TaskOutcome { descriptor: BASE64_STANDARD.encode(descriptor), has_file, ..TaskOutcome::default() })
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
        self.descriptor.file_bytes += bytes.len() as u64;
        file.write_all(bytes)
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.descriptor.tail.len() + bytes.len() > MAX_TAIL_BYTES {
            let tail = std::mem::take(&mut self.descriptor.tail);
            self.store(&tail)?;
        }
        if bytes.len() > MAX_TAIL_BYTES {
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

/// The blobs of a finished task set.
pub(crate) struct StoredTaskSet {
    job: Arc<Job>,
    number: u64,
    name: String,
    descriptors: Vec<OutputDescriptor>,
}

impl StoredTaskSet {
    pub(super) fn new(job: Arc<Job>, number: u64, name: String, encoded: &[String]) -> Result<Self> {
        let decode = |text: &String| match text.as_str() {
            "" => Ok(OutputDescriptor::default()),
            text => Ok(codec::take(&BASE64_STANDARD.decode(text)?)?.0),
        };
        let decoded = encoded.iter().map(decode).collect::<Result<_>>();
        let descriptors = decoded.with_context(|| format!("the journal's record of {name} is damaged"))?;
        Ok(StoredTaskSet { job, number, name, descriptors })
    }

    pub fn tasks(&self) -> usize {
        self.descriptors.len()
    }

    pub(super) fn has_files(&self) -> bool {
        self.descriptors.iter().any(|descriptor| descriptor.file_bytes > 0)
    }

    /// All records of one task.
    pub fn whole(self: &Arc<Self>, task: usize) -> Result<Segment> {
        let descriptor =
            self.descriptors.get(task).with_context(|| format!("{} has no part {task}", self.name))?;
        Ok(Segment { source: Arc::new(Blob { task_set: self.clone(), task }), range: 0..descriptor.records })
    }

    /// A reducer's segments from all runs of all map tasks, in order.
    pub fn segments(self: &Arc<Self>, reducer: usize, reducers: usize) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for (task, descriptor) in self.descriptors.iter().enumerate() {
            let source = self.whole(task)?.source;
            let footer = Segment { source: source.clone(), range: descriptor.records..descriptor.length() };
            let mut reader = BlockReader::new(footer, usize::MAX / 2);
            let block = reader.next_block()?.ok_or_else(|| source.damaged("it has no index"))?;
            let (index, _) = codec::take::<RunIndex>(&reader.bytes()[block])?;
            let ranges = index.segments(reducer, reducers);
            segments.extend(ranges.map(|range| Segment { source: source.clone(), range }));
        }
        Ok(segments)
    }
}

struct Blob {
    task_set: Arc<StoredTaskSet>,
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

impl BlockSource for Blob {
    fn read(&self, range: Range<u64>, into: &mut Vec<u8>) -> Result<()> {
        let OutputDescriptor { file, file_bytes, tail, .. } = &self.task_set.descriptors[self.task];
        let stored = range.start..range.end.min(*file_bytes);
        if !stored.is_empty() {
            let kept = into.len();
            into.resize(kept + (stored.end - stored.start) as usize, 0);
            let damage = |error: io::Error| match newt_storage::Error::find(&error) {
                Some(cause) => self.unreadable(cause.is_transient(), cause.to_string()),
                None => self.damaged("its file is too short"),
            };
            self.read_file(file, stored, &mut into[kept..]).map_err(damage)?;
        }
        let [start, end] = [range.start, range.end].map(|place| place.saturating_sub(*file_bytes) as usize);
        into.extend_from_slice(tail.get(start..end).ok_or_else(|| self.damaged("it is too short"))?);
        Ok(())
    }

    fn damaged(&self, detail: &str) -> Error {
        self.unreadable(false, detail.into())
    }
}
