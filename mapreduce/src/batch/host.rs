//! Carrying out a coordinator's orders: one thread for the program, and one for each attempt.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{Builder, JoinHandle};

use newt_container::runtime::{self, Job, Service};
use newt_container::{Site, WorkerError};
use newt_protocol::{Epoch, Heartbeat, JobSpec, Progress, TaskCommand, WorkerCommand};
use parking_lot::Mutex;

use super::chain::Pass;
use super::{BatchEngine, Chain};

/// Serves a batch job until a coordinator dismisses this worker, the job ends, or no coordinator can be found.
pub fn work(site: &Site, spec: JobSpec, engine: BatchEngine) -> Result<(), WorkerError> {
    runtime::serve(site, spec, |job| Ok(Host::new(job, engine)))
}

pub(super) struct Host {
    job: Arc<Job>,
    engine: BatchEngine,
    epoch: Epoch,
    /// To the pass that is going on.
    orders: Option<Sender<TaskCommand>>,
    thread: Option<JoinHandle<()>>,
    progress: Arc<Mutex<Option<Progress>>>,
}

impl Host {
    pub fn new(job: Arc<Job>, engine: BatchEngine) -> Host {
        Host { job, engine, epoch: Epoch::default(), orders: None, thread: None, progress: Arc::default() }
    }

    fn replay(&mut self, epoch: Epoch, staging: Option<String>) -> io::Result<()> {
        let (sender, orders) = mpsc::channel();
        (self.epoch, self.orders, self.progress) = (epoch, Some(sender), Arc::default());
        let pass = Pass {
            job: self.job.clone(),
            epoch,
            staging: staging.map(|staging| staging.parse()).transpose()?,
        };
        let chain = Chain::new(pass, orders, self.progress.clone());
        let (previous, engine) = (self.thread.take(), self.engine.clone());
        self.thread = Some(Builder::new().name("program".into()).stack_size(runtime::PROGRAM_STACK).spawn(
            move || {
                // The old pass's data must be gone before the new one reads its own.
                previous.map(JoinHandle::join);
                chain.live(&engine);
            },
        )?);
        Ok(())
    }
}

impl Service for Host {
    fn obey(&mut self, order: WorkerCommand) -> io::Result<()> {
        match order {
            WorkerCommand::Tasks(TaskCommand::Replay { epoch, staging }) => self.replay(epoch, staging)?,
            // A pass that has ended has said so.
            WorkerCommand::Tasks(order) => _ = self.orders.as_ref().map(|orders| orders.send(order)),
            WorkerCommand::Halt | WorkerCommand::Exit => self.orders = None,
            _ => {}
        }
        Ok(())
    }

    fn heartbeat(&self) -> Heartbeat {
        Heartbeat { epoch: self.epoch, progress: self.progress.lock().clone(), ..Heartbeat::default() }
    }
}
