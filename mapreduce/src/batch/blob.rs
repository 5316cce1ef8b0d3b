//! A *blob*, which is the data that a task leaves for later tasks. It consists of a file in the job
//! directory, and a descriptor that the coordinator keeps in its journal.
//!
//! Up to 1 KiB of the last bytes stay in the descriptor. A small result therefore needs no file, and a
//! reducer usually gets a map task's index without a read.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use newt_container::runtime::Job;
use newt_jobdir::layout;
use newt_protocol::TaskOutcome;
use newt_storage::Writer;
use serde::{Deserialize, Serialize};

use crate::block::BlockWriter;
use crate::codec;
use crate::shuffle::RunIndex;

const MAX_TAIL_BYTES: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct OutputDescriptor {
    /// The file's name within its task set's directory, and its length. The `tail` follows the file's bytes.
    pub file: String,
    pub file_bytes: u64,
    pub tail: Vec<u8>,
    /// The offset at which the records end, and a map task's index starts.
    pub records: u64,
}

impl OutputDescriptor {
    /// Decodes a descriptor. A task without a blob has an empty one.
    pub fn decode(text: &str) -> Result<OutputDescriptor> {
        if text.is_empty() {
            return Ok(OutputDescriptor::default());
        }
        Ok(codec::take(&BASE64_STANDARD.decode(text)?)?.0)
    }

    pub fn length(&self) -> u64 {
        self.file_bytes + self.tail.len() as u64
    }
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
        let descriptor = BASE64_STANDARD.encode(descriptor).into();
        Ok(TaskOutcome { descriptor, has_file, ..TaskOutcome::default() })
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let directory = self.job.directory.join(layout::task_set(self.task_set));
                let (file, options) = (directory.join(&self.descriptor.file), self.job.spec.map_reduce);
                let create = || self.job.storage.create_replicated(&file, options.intermediate_replication);
                none.insert(match create() {
                    Err(error) if error.is_not_found() => {
                        self.job.storage.create_dir(&directory).and_then(|()| create())?
                    }
                    created => created?,
                })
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
