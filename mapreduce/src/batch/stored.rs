//! Reading the blobs of a finished task set. What one task learns of them serves its container's later tasks too.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};

use anyhow::{Context, Error, Result};
use newt_container::runtime::Job;
use newt_jobdir::layout;
use newt_protocol::TaskId;
use newt_storage::ImmutableFiles;

use super::blob::OutputDescriptor;
use crate::block::{BlockReader, BlockSource, Segment};
use crate::codec;
use crate::read_ahead::ReadAhead;
use crate::shuffle::RunIndex;
use crate::task::AttemptControl;

/// The memory for map tasks' indexes that were read from files. Each reducer reads those beyond it for itself.
const MAX_INDEX_BYTES: usize = 32 << 20;
/// A reducer asks for this many indexes at once.
const INDEXES_PER_BATCH: usize = 64;

/// A finished task's data cannot be read, so that task may have to run again.
#[derive(Debug, thiserror::Error)]
#[error("the data of task {} of {task_set} cannot be read: {detail}", task.task)]
pub(super) struct Unreadable {
    pub task: TaskId,
    pub is_outage: bool,
    task_set: String,
    detail: String,
}

/// The blobs of a finished task set.
pub(crate) struct StoredTaskSet {
    number: u64,
    name: String,
    descriptors: Vec<OutputDescriptor>,
    files: ImmutableFiles,
    located: Once,
    /// By task, the encoded indexes that have been read from files, and their total size.
    indexes: Vec<OnceLock<Box<[u8]>>>,
    index_bytes: AtomicUsize,
    read_ahead: Arc<ReadAhead>,
}

impl StoredTaskSet {
    pub(super) fn new(
        job: &Job,
        read_ahead: Arc<ReadAhead>,
        number: u64,
        name: String,
        descriptors: Vec<OutputDescriptor>,
    ) -> Self {
        let files = ImmutableFiles::new(job.storage.clone(), job.directory.join(layout::task_set(number)));
        let (indexes, index_bytes) = (vec![OnceLock::new(); descriptors.len()], 0.into());
        let located = Once::new();
        StoredTaskSet { number, name, descriptors, files, located, indexes, index_bytes, read_ahead }
    }

    pub fn tasks(&self) -> usize {
        self.descriptors.len()
    }

    pub(super) fn has_files(&self) -> bool {
        self.any_file().is_some()
    }

    fn any_file(&self) -> Option<&str> {
        self.descriptors
            .iter()
            .find(|descriptor| descriptor.file_bytes > 0)
            .map(|descriptor| &*descriptor.file)
    }

    /// All records of one task.
    pub fn whole(self: &Arc<Self>, task: usize) -> Result<Segment> {
        let descriptor =
            self.descriptors.get(task).with_context(|| format!("{} has no part {task}", self.name))?;
        Ok(Segment { source: self.blob(task), range: 0..descriptor.records })
    }

    fn blob(self: &Arc<Self>, task: usize) -> Arc<Blob> {
        Arc::new(Blob { task_set: self.clone(), task })
    }

    /// A reducer's segments from all runs of all map tasks, in order.
    pub fn segments(
        self: &Arc<Self>,
        reducer: usize,
        reducers: usize,
        control: &AttemptControl,
    ) -> Result<Vec<Segment>> {
        self.located.call_once(|| self.any_file().into_iter().for_each(|file| self.files.locate_all(file)));
        let mut segments = Vec::new();
        for first in (0..self.tasks()).step_by(INDEXES_PER_BATCH) {
            control.check()?;
            let blobs = (first..self.tasks()).take(INDEXES_PER_BATCH).map(|task| self.blob(task));
            let start = |blob: Arc<Blob>| {
                let read = blob.needs_index_from_file().then(|| blob.clone());
                (blob, read.map(|blob| self.read_ahead.start(move || blob.ranges(reducer, reducers))))
            };
            for (blob, read) in Vec::from_iter(blobs.map(start)) {
                let ranges = read.map_or_else(|| blob.ranges(reducer, reducers), |read| read.wait())?;
                segments.extend(ranges.into_iter().map(|range| Segment { source: blob.clone(), range }));
            }
        }
        Ok(segments)
    }
}

struct Blob {
    task_set: Arc<StoredTaskSet>,
    task: usize,
}

impl Blob {
    fn descriptor(&self) -> &OutputDescriptor {
        &self.task_set.descriptors[self.task]
    }

    fn needs_index_from_file(&self) -> bool {
        let descriptor = self.descriptor();
        descriptor.records < descriptor.file_bytes && self.task_set.indexes[self.task].get().is_none()
    }

    /// The ranges of a reducer's segments.
    fn ranges(self: &Arc<Self>, reducer: usize, reducers: usize) -> Result<Vec<Range<u64>>> {
        let find = |index: &[u8]| Ok(codec::take::<RunIndex>(index)?.0.segments(reducer, reducers).collect());
        let StoredTaskSet { indexes, index_bytes, .. } = &*self.task_set;
        if let Some(index) = indexes[self.task].get() {
            return find(index);
        }
        let footer = self.descriptor().records..self.descriptor().length();
        let mut reader = BlockReader::new(Segment { source: self.clone(), range: footer }, usize::MAX / 2);
        let block = reader.next_block()?.ok_or_else(|| self.damaged("it has no index"))?;
        let index = &reader.bytes()[block];
        if self.needs_index_from_file()
            && index_bytes.load(Ordering::Relaxed) + index.len() <= MAX_INDEX_BYTES
            && indexes[self.task].set(index.into()).is_ok()
        {
            index_bytes.fetch_add(index.len(), Ordering::Relaxed);
        }
        find(index)
    }

    fn unreadable(&self, is_outage: bool, detail: String) -> Error {
        let task = TaskId { task_set: self.task_set.number, task: self.task as u32 };
        Unreadable { task, is_outage, task_set: self.task_set.name.clone(), detail }.into()
    }

    fn read_file(&self, name: &str, range: Range<u64>, into: &mut [u8]) -> io::Result<()> {
        self.task_set.files.open_range(name, range)?.read_exact(into)
    }
}

impl BlockSource for Blob {
    fn read(&self, range: Range<u64>, into: &mut Vec<u8>) -> Result<()> {
        let OutputDescriptor { file, file_bytes, tail, .. } = self.descriptor();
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

    fn read_ahead(&self) -> Option<&ReadAhead> {
        (self.descriptor().file_bytes > 0).then_some(&self.task_set.read_ahead)
    }

    fn damaged(&self, detail: &str) -> Error {
        self.unreadable(false, detail.into())
    }
}
