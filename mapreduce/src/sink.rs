//! Where the last tasks of a job write.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Result, ensure};
use newt_container::runtime;
use newt_jobdir::layout;
use newt_protocol::StagedTarget;
use newt_storage::Writer;
use serde::Serialize;

use crate::batch::BlobWriter;
use crate::block::BlockWriter;
use crate::dataset::{Parts, put_record};
use crate::jobs::{Backend, Stage};
use crate::{Dataset, Jobs, Task};

/// What a job's reduce function, or the map of a map-only job, writes to: [`Text`] or [`Records`]. The function
/// chooses by the type of its last argument.
pub trait Sink: Sized {
    /// What the job gives when all its tasks are done.
    type Kept;

    #[doc(hidden)]
    fn run(jobs: &mut Jobs, stage: Stage, work: &Work<Self>) -> Result<Self::Kept>;
}

type Work<'a, S> = dyn Fn(&mut Task, &mut S) -> Result<()> + Sync + 'a;

/// A task's part of the output directory, buffered. Only one job of a program may write to it.
///
/// The batch engine gives each task a part file. The iterative engine gives each rank one, which holds what its
/// tasks wrote, in their order, unless the parts have a [suffix](Jobs::set_part_suffix).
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

    fn run(jobs: &mut Jobs, stage: Stage, work: &Work<Self>) -> Result<()> {
        ensure!(!std::mem::replace(&mut jobs.has_parts, true), "two jobs write Text, and only one may");
        let part_of = |task: &Task| layout::part_file(task.index() as u32) + &jobs.part_suffix;
        match &mut jobs.backend {
            Backend::Batch(chain) => chain
                .run(stage, &|task, attempt| {
                    attempt.staged_file(StagedTarget::Output(part_of(task)), |writer| {
                        let mut text = Text(writer);
                        work(task, &mut text).map(|()| text.0)
                    })
                })
                .map(drop),
            Backend::InMemory(rank) if !jobs.part_suffix.is_empty() => {
                let directory = runtime::remove_part(rank.output()?)?;
                let write = |task: &mut Task| {
                    let file = directory.as_ref().map(|directory| directory.join(part_of(task)));
                    let mut text = Text(file.map(|file| jobs.job.storage.create(&file)).transpose()?);
                    work(task, &mut text)?;
                    text.finish()
                };
                rank.run(&stage, write).map(drop)
            }
            Backend::InMemory(rank) => {
                let mut text = Text(runtime::take_part(rank.output()?));
                rank.run(&stage, |task| work(task, &mut text))?;
                text.finish()
            }
        }
    }
}

/// A task's part of a [`Dataset`].
pub struct Records<T>(Collecting<T>);

enum Collecting<T> {
    Resident(Vec<T>),
    Stored(Box<BlockWriter<BlobWriter>>),
}

impl<T: Serialize> Records<T> {
    /// Adds a record, of at most 2 GiB.
    #[inline]
    pub fn push(&mut self, record: T) -> Result<()> {
        match &mut self.0 {
            Collecting::Resident(records) => records.push(record),
            Collecting::Stored(blocks) => blocks.record(|block| put_record(&record, block))?,
        }
        Ok(())
    }
}

impl<T: Serialize> Sink for Records<T> {
    type Kept = Dataset<T>;

    fn run(jobs: &mut Jobs, stage: Stage, work: &Work<Self>) -> Result<Dataset<T>> {
        let fill = |task: &mut Task, collecting| {
            let mut records = Records(collecting);
            work(task, &mut records).map(|()| records.0)
        };
        Ok(Dataset(match &mut jobs.backend {
            Backend::Batch(chain) => Parts::Stored(chain.run(stage, &|task, attempt| match fill(
                task,
                Collecting::Stored(Box::new(BlockWriter::new(attempt.blob()))),
            )? {
                Collecting::Stored(blocks) => blocks.finish()?.finish(),
                Collecting::Resident(_) => unreachable!("a program cannot make Records"),
            })?),
            Backend::InMemory(rank) => {
                let own = rank.run(&stage, |task| match fill(task, Collecting::Resident(Vec::new()))? {
                    Collecting::Resident(records) => Ok(Arc::new(records)),
                    Collecting::Stored(_) => unreachable!("a program cannot make Records"),
                })?;
                Parts::Resident { count: stage.tasks, first: rank.share(stage.tasks).start, own }
            }
        }))
    }
}
