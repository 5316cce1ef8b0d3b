//! The executor of a batch job: it runs the program on a thread, and starts a new pass when told to replay.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use newt_container::runtime::{self, Executor, Job};
use newt_container::{WorkerConfig, WorkerError};
use newt_protocol::{Epoch, Heartbeat, JobSpec, Progress, TaskCommand, WorkerCommand};
use parking_lot::Mutex;

use super::Pass;
use crate::jobs::Backend;
use crate::{BatchEngine, Jobs};

/// Serves a batch job until this worker is told to exit, the job ends, or no coordinator is found.
pub fn work(config: &WorkerConfig, spec: JobSpec, engine: BatchEngine) -> Result<(), WorkerError> {
    runtime::serve(config, spec, |job| Ok(TaskExecutor::new(job, engine)))
}

pub(super) struct TaskExecutor {
    job: Arc<Job>,
    engine: BatchEngine,
    epoch: Epoch,
    /// The channel to the current pass. Dropping it ends the pass.
    commands: Option<Sender<TaskCommand>>,
    thread: Option<JoinHandle<()>>,
    progress: Arc<Mutex<Option<Progress>>>,
}

impl TaskExecutor {
    pub fn new(job: Arc<Job>, engine: BatchEngine) -> TaskExecutor {
        let (epoch, commands, thread, progress) = Default::default();
        TaskExecutor { job, engine, epoch, commands, thread, progress }
    }

    fn replay(&mut self, epoch: Epoch, staging: Option<String>) -> io::Result<()> {
        let (sender, commands) = mpsc::channel();
        (self.epoch, self.commands, self.progress) = (epoch, Some(sender), Arc::default());
        let staging = staging.map(|staging| staging.parse()).transpose()?;
        let mut pass = Pass::new(self.job.clone(), epoch, staging, commands, self.progress.clone());
        let (previous, engine, job) = (self.thread.take(), self.engine.clone(), self.job.clone());
        self.thread = Some(runtime::program_thread("program").spawn(move || {
            // The old pass must free its memory before the new pass reads its data.
            previous.map(JoinHandle::join);
            let run = || engine.0(&mut Jobs::new(job, Backend::Batch(&mut pass), 0));
            let outcome = runtime::panic_as_error(run);
            pass.report_end(outcome);
        })?);
        Ok(())
    }
}

impl Executor for TaskExecutor {
    fn handle(&mut self, command: WorkerCommand) -> io::Result<()> {
        match command {
            WorkerCommand::Tasks(TaskCommand::Replay { epoch, staging }) => self.replay(epoch, staging)?,
            // Sending fails only if the pass has ended, and the pass has reported that itself.
            WorkerCommand::Tasks(command) => _ = self.commands.as_ref().map(|pass| pass.send(command)),
            WorkerCommand::Halt | WorkerCommand::Exit => self.commands = None,
            _ => {}
        }
        Ok(())
    }

    fn heartbeat(&self) -> Heartbeat {
        Heartbeat { epoch: self.epoch, progress: self.progress.lock().clone(), ..Heartbeat::default() }
    }
}
