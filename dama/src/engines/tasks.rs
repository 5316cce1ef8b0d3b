//! The map and reduce functions of a model's jobs, which all four MapReduce frameworks share.

use std::path::Path;

use anyhow::Context;
use newt::Result;
use serde::{Deserialize, Serialize};

use crate::model::{Combine, Data, FinalResults, Local};
use crate::work::{Slice, Words, hash};

/// Everything that a job's tasks need to know. The driver sends a copy to each task.
#[derive(Serialize, Deserialize)]
pub(super) struct JobSpec {
    pub data: Data,
    pub backlog: Backlog,
    pub job: Job,
}

/// The changes that were deferred since the slices were last written. Each map applies them first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Backlog {
    /// The current digest of each slice, or nothing if the written slices have their current digests.
    pub digests: Vec<u64>,
    pub steps: Vec<Pending>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Pending {
    Local(Local),
    /// Every slice receives all of these words.
    Broadcast(Words),
    /// Every slice receives its share of these words.
    Scatter(Words),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    /// Generates the data. The job's input is one empty slice for each slice to generate.
    Generate,
    Update,
    /// The links as (sender, receiver), ordered by sender, and the number of words to send along each.
    Exchange(Vec<(usize, usize)>, usize),
    AllToAll(f64),
    Collect(Combine),
    Conclude(FinalResults),
    Store,
}

/// What happens to a job's output. `Native.OutputKind` in Java has the same numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OutputKind {
    /// The output replaces the slices, as the input of later jobs.
    Slices = 0,
    /// The driver collects the output, which is one record per slice.
    Collected = 1,
    /// The output is written to the file system.
    Stored = 2,
}

pub(super) type Emit<'a> = dyn FnMut(usize, Slice) -> Result<()> + 'a;

impl Job {
    pub fn name(&self) -> &'static str {
        match self {
            Job::Generate => "generate",
            Job::Update => "update",
            Job::Exchange(..) => "exchange",
            Job::AllToAll(_) => "all-to-all",
            Job::Collect(_) => "collect",
            Job::Conclude(_) => "conclude",
            Job::Store => "store",
        }
    }
}

impl JobSpec {
    pub fn has_reducers(&self) -> bool {
        match self.job {
            Job::Generate => !self.data.generated_locally,
            Job::Exchange(..) | Job::AllToAll(_) => true,
            Job::Update | Job::Collect(_) | Job::Conclude(_) | Job::Store => false,
        }
    }

    pub fn output_kind(&self) -> OutputKind {
        match self.job {
            Job::Generate | Job::Update | Job::AllToAll(_) => OutputKind::Slices,
            Job::Exchange(..) | Job::Collect(_) | Job::Conclude(_) => OutputKind::Collected,
            Job::Store => OutputKind::Stored,
        }
    }

    /// The map function. It emits records, each keyed by the index of the slice that should receive it.
    pub fn map(&self, mut slice: Slice, scratch: &Path, emit: &mut Emit) -> Result<()> {
        self.apply_backlog(&mut slice, scratch)?;
        let (data, index) = (&self.data, slice.index);
        match &self.job {
            Job::Generate if data.generated_locally => emit(index, Slice::generate(data, index)),
            Job::Generate if index == 0 => {
                (0..data.slices).try_for_each(|to| emit(to, Slice::generate(data, to)))
            }
            Job::Generate => Ok(()),
            Job::Update => {
                slice.update(data);
                emit(index, slice)
            }
            Job::Exchange(links, words) => {
                let mut message = Vec::new();
                slice.write_message(*words, &mut message);
                let (message, first) =
                    (slice.with_words(message), links.partition_point(|link| link.0 < index));
                let mut own = links[first..].iter().take_while(|link| link.0 == index);
                own.try_for_each(|&(_, to)| emit(to, message.clone()))?;
                emit(index, slice.with_words(Vec::new()))
            }
            Job::AllToAll(percent) => slice
                .partition(data, *percent)
                .try_for_each(|(to, words)| emit(to, slice.with_words(words.to_vec()))),
            Job::Collect(combine) => {
                let mut combined = Vec::new();
                slice.contribute(data, *combine, &mut combined);
                emit(index, slice.with_words(combined))
            }
            Job::Conclude(final_results) => emit(index, slice.final_record(data, final_results)),
            Job::Store => emit(index, slice),
        }
    }

    /// The reduce function. It takes all records for the slice `index`, in any order.
    pub fn reduce(&self, index: usize, mut records: Vec<Slice>) -> Result<Slice> {
        records.sort_by_key(|record| record.index);
        let own = records.iter().find(|record| record.index == index);
        let own = own.with_context(|| format!("slice {index} did not reach its reducer"))?;
        if let Job::Exchange(..) = self.job {
            let messages = records.iter().filter(|record| !record.words.is_empty());
            let mut record = own.with_words(Vec::new());
            record.absorb(messages.fold(0, |seed, message| hash(&message.words, seed)));
            return Ok(record);
        }
        let parts = Vec::from_iter(records.iter().map(|record| &record.words[..]));
        Ok(if let Job::Generate = self.job { own.with_words(parts.concat()) } else { own.merged(&parts) })
    }

    fn apply_backlog(&self, slice: &mut Slice, scratch: &Path) -> Result<()> {
        let (data, index) = (&self.data, slice.index);
        slice.digest = self.backlog.digests.get(index).copied().unwrap_or(slice.digest);
        for step in &self.backlog.steps {
            match step {
                Pending::Local(work) => slice.work(data, work, scratch)?,
                Pending::Broadcast(words) => slice.absorb(hash(words, 0)),
                Pending::Scatter(words) => {
                    slice.absorb(hash(&words[data.share(words.len() / data.width(), index..index + 1)], 0));
                }
            }
        }
        Ok(())
    }
}
