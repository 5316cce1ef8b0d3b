//! One *pass* of a worker through the program, from its start. At each task set, the pass runs the tasks that
//! the coordinator assigns, each attempt on its own thread, until the coordinator says that all are done.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Weak};
use std::thread::Scope;

use anyhow::{Context, Error, Result};
use newt_container::CommError;
use newt_container::runtime::{self, Job};
use newt_jobdir::layout;
use newt_protocol::{
    Crash, Epoch, Progress, Report, RetryableFailure, StagedFile, StagedTarget, TaskCommand, TaskOutcome,
    TaskReport,
};
use newt_storage::{Location, Writer};
use parking_lot::Mutex;

use super::blob::{BlobWriter, OutputDescriptor};
use super::stored::{StoredTaskSet, Unreadable};
use crate::read_ahead::ReadAhead;
use crate::task::{AttemptControl, Task, TaskSet};

type Work<'a> = dyn Fn(&mut Task, &Attempt) -> Result<TaskOutcome> + Sync + 'a;

/// The part of a pass that the attempts' threads share.
struct Shared {
    job: Arc<Job>,
    epoch: Epoch,
    /// The directory in which output files wait for their commit, if the job has an output directory.
    staging: Option<Location>,
}

impl Shared {
    fn report(&self, report: TaskReport) {
        (self.job.report)(Report::Tasks(self.epoch, report));
    }
}

/// One run of a task. Its files have a unique name, so attempts cannot overwrite each other's files.
pub(crate) struct Attempt<'a> {
    shared: &'a Shared,
    task_set: u64,
    name: String,
}

impl Attempt<'_> {
    pub fn blob(&self) -> BlobWriter {
        BlobWriter::new(self.shared.job.clone(), self.task_set, self.name.clone())
    }

    /// Has `write` fill a file for the user and return its writer. A job without an output directory gets no
    /// writer. If such a job is resumed with one, the coordinator finds the file missing and reruns the task.
    pub fn stage_file(
        &self,
        target: StagedTarget,
        write: impl FnOnce(Option<Writer>) -> Result<Option<Writer>>,
    ) -> Result<TaskOutcome> {
        let Job { storage, directory, .. } = &*self.shared.job;
        let file = match target {
            StagedTarget::OutputFile(_) => Some(directory.join(layout::TASKS).join(&self.name)),
            StagedTarget::Output(_) => self.shared.staging.as_ref().map(|staging| staging.join(&self.name)),
        };
        let writer = write(file.as_ref().map(|file| storage.create(file)).transpose()?)?;
        let finish = |(writer, file): (Writer, _)| storage.fingerprint(&file, writer.finish_with_crc32()?);
        let fingerprint = writer.zip(file).map(finish).transpose()?.map(|it| it.to_string());
        let staged_file = Some(StagedFile { name: self.name.clone(), target, fingerprint });
        Ok(TaskOutcome { staged_file, ..TaskOutcome::default() })
    }
}

pub(crate) struct Pass {
    shared: Shared,
    /// The executor closes this channel to end the pass.
    commands: Receiver<TaskCommand>,
    /// The number of task sets reached so far. The journal knows a task set by this count.
    reached: u64,
    /// The task sets with files. Once the program drops one, the coordinator may delete its files.
    in_use: Vec<(u64, Weak<StoredTaskSet>)>,
    read_ahead: Arc<ReadAhead>,
    pub progress: Arc<Mutex<Option<Progress>>>,
    pub result: Option<String>,
}

impl Pass {
    pub(super) fn new(
        job: Arc<Job>,
        epoch: Epoch,
        staging: Option<Location>,
        commands: Receiver<TaskCommand>,
        progress: Arc<Mutex<Option<Progress>>>,
    ) -> Pass {
        let shared = Shared { job, epoch, staging };
        Pass {
            shared,
            commands,
            reached: 0,
            in_use: Vec::new(),
            read_ahead: Arc::default(),
            progress,
            result: None,
        }
    }

    pub(super) fn report_end(self, outcome: Result<()>) {
        // Once the executor has ended the pass, a panic is only a symptom.
        if let (Err(error), Ok(_) | Err(TryRecvError::Empty)) = (&outcome, self.commands.try_recv()) {
            runtime::log_panic(error);
        }
        self.shared.report(match outcome {
            Ok(()) => TaskReport::Ended { result: self.result },
            Err(error) => failure_report(&error, None, self.result),
        });
    }

    pub fn has_output(&self) -> bool {
        self.shared.staging.is_some()
    }

    /// Keeps a task set's files until the job ends, because the program itself reads them in every pass.
    pub fn keep_for_replays(&mut self, task_set: &Arc<StoredTaskSet>) {
        self.in_use.retain(|(_, used)| used.as_ptr() != Arc::as_ptr(task_set));
    }

    /// Runs the tasks that the coordinator assigns, and returns the results of all tasks of the set.
    pub fn run(&mut self, task_set: TaskSet, work: &Work) -> Result<Arc<StoredTaskSet>> {
        let number = self.reached;
        self.reached += 1;
        let unused = self.in_use.extract_if(.., |(_, used)| used.strong_count() == 0);
        self.shared.report(TaskReport::Reached(newt_protocol::TaskSet {
            task_set: number,
            name: task_set.name.clone(),
            tasks: task_set.tasks as u32,
            has_hosts: task_set.hosts.iter().any(|hosts| !hosts.is_empty()),
            unused: unused.map(|(number, _)| number).collect(),
        }));
        let running = RunningTaskSet { shared: &self.shared, number, task_set: &task_set, work };
        let descriptors = std::thread::scope(|scope| {
            let mut attempts = BTreeMap::new();
            let descriptors = running.serve(&self.commands, scope, &mut attempts);
            attempts.values().for_each(|is_wanted| is_wanted.store(false, Ordering::Relaxed));
            descriptors
        })?;
        let (job, read_ahead) = (&self.shared.job, self.read_ahead.clone());
        let stored = Arc::new(StoredTaskSet::new(job, read_ahead, number, task_set.name, descriptors));
        if stored.has_files() {
            self.in_use.push((number, Arc::downgrade(&stored)));
        }
        Ok(stored)
    }
}

struct RunningTaskSet<'a> {
    shared: &'a Shared,
    number: u64,
    task_set: &'a TaskSet,
    work: &'a Work<'a>,
}

impl RunningTaskSet<'_> {
    fn serve<'s>(
        &'s self,
        commands: &Receiver<TaskCommand>,
        scope: &'s Scope<'s, '_>,
        attempts: &mut BTreeMap<u64, Arc<AtomicBool>>,
    ) -> Result<Vec<OutputDescriptor>> {
        let mut descriptors = Vec::new();
        loop {
            match commands.recv().map_err(|_| CommError::Interrupted)? {
                TaskCommand::Run { task, attempt, crash } => {
                    let is_wanted = attempts.entry(attempt).or_insert(Arc::new(true.into())).clone();
                    let thread = runtime::program_thread(format!("task {task}"));
                    thread.spawn_scoped(scope, move || self.attempt(task, attempt, crash, is_wanted))?;
                }
                TaskCommand::Cancel(attempt) => {
                    attempts.remove(&attempt).inspect(|is_wanted| is_wanted.store(false, Ordering::Relaxed));
                }
                TaskCommand::Locate => self.shared.report(TaskReport::Hosts(self.task_set.hosts.clone())),
                TaskCommand::Outputs(piece) => descriptors.extend(self.decode(&piece)?),
                TaskCommand::Complete(piece) => {
                    descriptors.extend(self.decode(&piece)?);
                    return Ok(descriptors);
                }
                TaskCommand::Replay { .. } => {}
            }
        }
    }

    fn decode(&self, descriptors: &[Arc<str>]) -> Result<Vec<OutputDescriptor>> {
        let decoded = descriptors.iter().map(|text| OutputDescriptor::decode(text)).collect::<Result<_>>();
        decoded.with_context(|| format!("the journal's record of {} is damaged", self.task_set.name))
    }

    fn attempt(&self, index: u32, number: u64, crash: Option<Crash>, is_wanted: Arc<AtomicBool>) {
        if crash == Some(Crash::Before) {
            runtime::crash();
        }
        let control = AttemptControl::new(move || is_wanted.load(Ordering::Relaxed));
        let mut task = Task::new(self.shared.job.clone(), control.clone(), self.task_set, index as usize);
        let name = format!("task-{index:05}-{}-{number}", self.shared.epoch.generation);
        let attempt = Attempt { shared: self.shared, task_set: self.number, name };
        let outcome = control.resolve(runtime::panic_as_error(|| (self.work)(&mut task, &attempt)));
        if crash == Some(Crash::After) {
            runtime::crash();
        }
        // The coordinator ignores the failure of a cancelled attempt, so its panic is not logged either.
        if let (Err(error), Ok(())) = (&outcome, control.check()) {
            runtime::log_panic(error);
        }
        let context = || format!("task {index} of {} failed", self.task_set.name);
        self.shared.report(match outcome {
            Ok(outcome) => TaskReport::Done(number, TaskOutcome { counters: task.counters, ..outcome }),
            Err(error) => failure_report(&error.context(context()), Some(number), None),
        });
    }
}

/// Separates the errors that a retry may cure from the program's own.
fn failure_report(error: &Error, attempt: Option<u64>, result: Option<String>) -> TaskReport {
    let outage = newt_storage::Error::find(error.as_ref()).filter(|cause| cause.is_transient());
    let (lost_task, is_outage, detail) = match (error.downcast_ref::<Unreadable>(), outage) {
        (Some(unreadable), _) => (Some(unreadable.task), unreadable.is_outage, unreadable.to_string()),
        (None, Some(cause)) => (None, true, cause.to_string()),
        (None, None) => return TaskReport::Failed { attempt, message: format!("{error:#}"), result },
    };
    TaskReport::RetryableFailure(RetryableFailure { attempt, lost_task, is_outage, detail })
}
