//! The iterative engine: each BSP rank runs a contiguous share of every task set, and shuffles by all-to-all.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use newt_container::{Blocks, Comm, Output, runtime};

use crate::block::{Resident, Segment};
use crate::codec::{put_length, take_length};
use crate::shuffle::RunIndex;
use crate::task::{AttemptControl, Task, TaskSet};

pub(crate) struct RankTasks<'a> {
    pub comm: &'a mut Comm,
    output: Option<&'a mut Output>,
    control: Arc<AttemptControl>,
}

impl<'a> RankTasks<'a> {
    pub fn new(comm: &'a mut Comm, output: Option<&'a mut Output>) -> Self {
        RankTasks { control: AttemptControl::new(runtime::is_live(comm)), comm, output }
    }

    pub fn output(&mut self) -> Result<&mut Output> {
        self.output.as_deref_mut().context("only `finish` may give the result or write output")
    }

    /// Calls `write` on rank 0 only.
    pub fn on_first_rank(&mut self, write: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
        if self.comm.rank() == 0 { write(self.output()?) } else { Ok(()) }
    }

    pub fn share(&self, tasks: usize) -> Range<usize> {
        Blocks::new(tasks, self.comm.ranks()).range(self.comm.rank())
    }

    /// Runs this rank's tasks.
    pub fn run<T>(
        &mut self,
        task_set: &TaskSet,
        mut work: impl FnMut(&mut Task) -> Result<T>,
    ) -> Result<Vec<T>> {
        let share = self.share(task_set.tasks);
        let run = |index| {
            let job = runtime::job_of(self.comm).clone();
            let mut task = Task::new(job, self.control.clone(), task_set, index);
            let outcome = self.control.resolve(work(&mut task));
            task.counters.iter().for_each(|(name, &amount)| self.comm.count(name, amount));
            outcome.with_context(|| format!("task {index} of {}", task_set.name))
        };
        share.map(run).collect()
    }

    /// Runs this rank's map tasks, and returns the segments of its own reducers, indexed by reducer.
    pub fn shuffle(
        &mut self,
        maps: &TaskSet,
        reducers: usize,
        map: impl Fn(&mut Task, &mut (dyn Write + Send)) -> Result<RunIndex>,
    ) -> Result<Vec<Vec<Segment>>> {
        let owners = Blocks::new(reducers, self.comm.ranks());
        // In the message to a rank, each segment follows its reducer's number and its length.
        let (mut messages, mut runs) = (vec![Vec::new(); self.comm.ranks()], Vec::new());
        self.run(maps, |task| {
            runs.clear();
            let index = map(task, &mut runs)?;
            for reducer in 0..reducers {
                let message = &mut messages[owners.owner(reducer)];
                for range in index.segments(reducer, reducers) {
                    let segment = &runs[range.start as usize..range.end as usize];
                    put_length(reducer, message);
                    put_length(segment.len(), message);
                    message.extend_from_slice(segment);
                }
            }
            Ok(())
        })?;
        drop(runs);
        let mut segments = vec![Vec::new(); reducers];
        let received = self.comm.all_to_all_slices::<u8>(&messages)?;
        for message in received.into_iter().filter(|message| !message.is_empty()) {
            let (message, mut at) = (Arc::new(Resident(message)), 0);
            while let Some(reducer) = take_length(&message.0, &mut at) {
                let length = take_length(&message.0, &mut at).unwrap_or_default();
                let own =
                    segments.get_mut(reducer).context("the ranks disagree on the number of reducers")?;
                own.push(Segment { source: message.clone(), range: at as u64..(at + length) as u64 });
                at += length;
            }
        }
        Ok(segments)
    }
}
