//! The outputs of a job: text in the output directory, or records in a dataset.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Result, ensure};
use newt_container::runtime;
use newt_jobdir::layout;
use newt_protocol::StagedTarget;
use newt_storage::Writer;
use serde::Serialize;

use crate::batch::{Attempt, BlobWriter};
use crate::block::BlockWriter;
use crate::dataset::{Parts, put_record};
use crate::jobs::Backend;
use crate::task::TaskSet;
use crate::{Dataset, Jobs, Task};

/// The output of a reduce function, or of the map function of a map-only job: [`Text`] or [`Records`]. The
/// type of the function's last argument chooses which.
pub trait Sink: Sized {
    /// What the job returns: `()` for [`Text`], and a [`Dataset`] for [`Records`].
    type Kept;

    #[doc(hidden)]
    fn run(jobs: &mut Jobs, task_set: TaskSet, work: &Work<Self>) -> Result<Self::Kept>;
}

type Work<'a, S> = dyn Fn(&mut Task, &mut S) -> Result<()> + Sync + 'a;

/// A buffered writer for a task's part of the output directory. Only one job of a program may write `Text`.
///
/// The batch engine writes one part file per task. The iterative engine writes one per rank, with the output
/// of the rank's tasks in order, unless the parts have a [suffix](Jobs::set_part_suffix).
pub struct Text(Option<Writer>);

impl Write for Text {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), |part| part.write_all(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Text {
    fn finish(self) -> Result<()> {
        Ok(self.0.map_or(Ok(()), Writer::finish)?)
    }
}

impl Sink for Text {
    type Kept = ();

    fn run(jobs: &mut Jobs, task_set: TaskSet, work: &Work<Self>) -> Result<()> {
        ensure!(!std::mem::replace(&mut jobs.has_parts, true), "two jobs write Text, and only one may");
        let part_of = |task: &Task| layout::part_file(task.index() as u32) + &jobs.part_suffix;
        match &mut jobs.backend {
            Backend::Batch(pass) => {
                let write = |task: &mut Task, mut text: Text| work(task, &mut text).map(|()| text.0);
                let attempt = |task: &mut Task, attempt: &Attempt| {
                    let target = StagedTarget::Output(part_of(task));
                    attempt.stage_file(target, |writer| write(task, Text(writer)))
                };
                pass.run(task_set, &attempt).map(drop)
            }
            Backend::InMemory(rank) if !jobs.part_suffix.is_empty() => {
                let directory = runtime::remove_part(rank.output()?)?;
                let write = |task: &mut Task| {
                    let file = directory.as_ref().map(|directory| directory.join(part_of(task)));
                    let mut text = Text(file.map(|file| jobs.job.storage.create(&file)).transpose()?);
                    work(task, &mut text)?;
                    text.finish()
                };
                rank.run(&task_set, write).map(drop)
            }
            Backend::InMemory(rank) => {
                let mut text = Text(runtime::take_part(rank.output()?));
                rank.run(&task_set, |task| work(task, &mut text))?;
                text.finish()
            }
        }
    }
}

/// Collects the records of a task's part of a [`Dataset`].
pub struct Records<T> {
    resident: Vec<T>,
    /// On the batch engine, the records go here instead.
    stored: Option<Box<BlockWriter<BlobWriter>>>,
}

impl<T: Serialize> Records<T> {
    /// Adds a record, of at most 2 GiB.
    #[inline]
    pub fn push(&mut self, record: T) -> Result<()> {
        match &mut self.stored {
            None => self.resident.push(record),
            Some(blocks) => blocks.record(|block| put_record(&record, block))?,
        }
        Ok(())
    }
}

impl<T: Serialize> Sink for Records<T> {
    type Kept = Dataset<T>;

    fn run(jobs: &mut Jobs, task_set: TaskSet, work: &Work<Self>) -> Result<Dataset<T>> {
        let fill = |task: &mut Task, stored| {
            let mut records = Records { resident: Vec::new(), stored };
            work(task, &mut records).map(|()| records)
        };
        Ok(Dataset(match &mut jobs.backend {
            Backend::Batch(pass) => Parts::Stored(pass.run(task_set, &|task, attempt| {
                let records = fill(task, Some(Box::new(BlockWriter::new(attempt.blob()))))?;
                records.stored.expect("a program cannot replace its Records").finish()?.finish(None)
            })?),
            Backend::InMemory(rank) => {
                let own = rank.run(&task_set, |task| Ok(Arc::new(fill(task, None)?.resident)))?;
                Parts::Resident { count: task_set.tasks, first: rank.share(task_set.tasks).start, own }
            }
        }))
    }
}
