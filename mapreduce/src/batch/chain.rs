//! One pass of a worker through the program.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Weak};
use std::thread::{Builder, Scope};

use anyhow::{Error, Result};
use newt_container::CommError;
use newt_container::runtime::{self, Job};
use newt_jobdir::layout;
use newt_protocol::{
    Crash, Epoch, Progress, Report, RetryableFailure, StagedFile, StagedTarget, TaskCommand, TaskOutcome,
    TaskReport, TaskSet,
};
use newt_storage::{Location, Writer};
use parking_lot::Mutex;

use super::blob::Unreadable;
use super::{BatchEngine, BlobWriter, StoredStage};
use crate::jobs::{Backend, Stage};
use crate::task::Control;
use crate::{Jobs, Task};

/// What an attempt has made.
#[derive(Default)]
pub(crate) struct Product {
    pub descriptor: String,
    pub has_file: bool,
    pub staged_file: Option<StagedFile>,
}

type Work<'a> = dyn Fn(&mut Task, &Attempt) -> Result<Product> + Sync + 'a;

/// What a pass shares with its attempts.
pub(super) struct Pass {
    pub job: Arc<Job>,
    pub epoch: Epoch,
    /// Where output waits for its commit.
    pub staging: Option<Location>,
}

/// One try at a task. Its files have a name that no other has, so it can harm none.
pub(crate) struct Attempt<'a> {
    pass: &'a Pass,
    task_set: u64,
    name: String,
}

impl Attempt<'_> {
    pub fn blob(&self) -> BlobWriter {
        BlobWriter::new(self.pass.job.clone(), self.task_set, self.name.clone())
    }

    /// Has `write` fill a file for the user, and hand its writer back. With no place for the file there is no writer,
    /// and a job that is resumed with a place then finds the draft missing.
    pub fn staged_file(
        &self,
        target: StagedTarget,
        write: impl FnOnce(Option<Writer>) -> Result<Option<Writer>>,
    ) -> Result<Product> {
        let Job { storage, directory, .. } = &*self.pass.job;
        let directory = match target {
            StagedTarget::OutputFile(_) => Some(directory.join(layout::TASKS)),
            StagedTarget::Output(_) => self.pass.staging.clone(),
        };
        let file = directory.map(|directory| directory.join(&self.name));
        let writer = write(file.as_ref().map(|file| storage.create(file)).transpose()?)?;
        let fingerprint = match writer.zip(file) {
            Some((writer, file)) => {
                Some(storage.fingerprint(&file, writer.finish_with_crc32()?)?.to_string())
            }
            None => None,
        };
        Ok(Product {
            staged_file: Some(StagedFile { name: self.name.clone(), target, fingerprint }),
            ..Product::default()
        })
    }
}

pub(crate) struct Chain {
    pass: Pass,
    /// It closes when the pass is to end.
    orders: Receiver<TaskCommand>,
    task_sets: u64,
    /// The stages whose files the program may still read.
    in_use: Vec<(u64, Weak<StoredStage>)>,
    pub progress: Arc<Mutex<Option<Progress>>>,
    pub result: Option<String>,
}

impl Chain {
    pub(super) fn new(
        pass: Pass,
        orders: Receiver<TaskCommand>,
        progress: Arc<Mutex<Option<Progress>>>,
    ) -> Chain {
        Chain { pass, orders, task_sets: 0, in_use: Vec::new(), progress, result: None }
    }

    /// Runs the program, and reports how it ended.
    pub(super) fn live(mut self, engine: &BatchEngine) {
        let job = self.pass.job.clone();
        let outcome = runtime::panic_as_error(|| engine.0(&mut Jobs::new(job, Backend::Batch(&mut self), 0)));
        // Once the pass has been ended, a panic is only a symptom.
        if let (Err(error), Ok(_) | Err(TryRecvError::Empty)) = (&outcome, self.orders.try_recv()) {
            runtime::log_panic(error);
        }
        self.pass.report(match outcome {
            Ok(()) => TaskReport::Ended { result: self.result },
            Err(error) => trouble(&error, None, self.result),
        });
    }

    pub fn has_output(&self) -> bool {
        self.pass.staging.is_some()
    }

    /// Keeps a stage's files to the job's end, since the program itself reads them in every pass.
    pub fn keep_for_replays(&mut self, task_set: &Arc<StoredStage>) {
        self.in_use.retain(|(_, used)| used.as_ptr() != Arc::as_ptr(task_set));
    }

    /// Runs the tasks that the coordinator hands out, until it says that all are done.
    pub fn run(&mut self, task_set: Stage, work: &Work) -> Result<Arc<StoredStage>> {
        let Stage { number: seed, name, tasks, hosts } = task_set;
        let number = self.task_sets;
        self.task_sets += 1;
        let unused =
            self.in_use.extract_if(.., |(_, used)| used.strong_count() == 0).map(|(number, _)| number);
        let reached = TaskSet {
            task_set: number,
            name: name.clone(),
            tasks: tasks as u32,
            hosts,
            unused: unused.collect(),
        };
        self.pass.report(TaskReport::Reached(reached));

        let open = OpenStage { pass: &self.pass, number, seed, name: &name, tasks, work };
        let descriptors = std::thread::scope(|scope| {
            let mut attempts = BTreeMap::new();
            let descriptors = open.serve(&self.orders, scope, &mut attempts);
            attempts.values().for_each(|is_wanted| is_wanted.store(false, Ordering::Relaxed));
            descriptors
        })?;
        let stored = Arc::new(StoredStage::new(self.pass.job.clone(), number, name, &descriptors)?);
        if stored.has_files() {
            self.in_use.push((number, Arc::downgrade(&stored)));
        }
        Ok(stored)
    }
}

impl Pass {
    fn report(&self, report: TaskReport) {
        (self.job.report)(Report::Tasks(self.epoch, report));
    }
}

struct OpenStage<'a> {
    pass: &'a Pass,
    number: u64,
    /// What its tasks' random streams depend on.
    seed: u64,
    name: &'a str,
    tasks: usize,
    work: &'a Work<'a>,
}

impl OpenStage<'_> {
    fn serve<'s>(
        &'s self,
        orders: &Receiver<TaskCommand>,
        scope: &'s Scope<'s, '_>,
        attempts: &mut BTreeMap<u64, Arc<AtomicBool>>,
    ) -> Result<Arc<[String]>> {
        loop {
            match orders.recv().map_err(|_| CommError::Interrupted)? {
                TaskCommand::Run { task, attempt, crash } => {
                    let is_wanted = attempts.entry(attempt).or_insert(Arc::new(true.into())).clone();
                    let thread =
                        Builder::new().name(format!("task {task}")).stack_size(runtime::PROGRAM_STACK);
                    thread.spawn_scoped(scope, move || self.attempt(task, attempt, crash, is_wanted))?;
                }
                TaskCommand::Cancel(attempt) => {
                    attempts.remove(&attempt).inspect(|is_wanted| is_wanted.store(false, Ordering::Relaxed));
                }
                TaskCommand::Complete(descriptors) => return Ok(descriptors),
                TaskCommand::Replay { .. } => {}
            }
        }
    }

    fn attempt(&self, index: u32, number: u64, crash: Option<Crash>, is_wanted: Arc<AtomicBool>) {
        if crash == Some(Crash::Before) {
            runtime::crash();
        }
        let control = Control::new(move || is_wanted.load(Ordering::Relaxed));
        let mut task =
            Task::new(self.pass.job.clone(), control.clone(), self.seed, index as usize, self.tasks);
        let name = format!("task-{index:05}-{}-{number}", self.pass.epoch.generation);
        let attempt = Attempt { pass: self.pass, task_set: self.number, name };
        let outcome = control.verdict(runtime::panic_as_error(|| (self.work)(&mut task, &attempt)));
        if crash == Some(Crash::After) {
            runtime::crash();
        }
        // The coordinator ignores what it hears of an attempt that it has cancelled.
        if let (Err(error), Ok(())) = (&outcome, control.check()) {
            runtime::log_panic(error);
        }
        self.pass.report(match outcome {
            Ok(Product { descriptor, has_file, staged_file }) => TaskReport::Done(
                number,
                TaskOutcome { descriptor, has_file, staged_file, counters: task.counters },
            ),
            Err(error) => {
                trouble(&error.context(format!("task {index} of {} failed", self.name)), Some(number), None)
            }
        });
    }
}

/// Tells the program's own errors from those that trying again may cure.
fn trouble(error: &Error, attempt: Option<u64>, result: Option<String>) -> TaskReport {
    if let Some(unreadable) = error.downcast_ref::<Unreadable>() {
        let (lost_task, is_outage) = (Some(unreadable.task), unreadable.is_outage);
        return TaskReport::RetryableFailure(RetryableFailure {
            attempt,
            lost_task,
            is_outage,
            detail: unreadable.to_string(),
        });
    }
    match newt_storage::Error::find(error.as_ref()).filter(|cause| cause.is_transient()) {
        Some(cause) => TaskReport::RetryableFailure(RetryableFailure {
            attempt,
            lost_task: None,
            is_outage: true,
            detail: cause.to_string(),
        }),
        None => TaskReport::Failed { attempt, message: format!("{error:#}"), result },
    }
}
