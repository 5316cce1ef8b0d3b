//! One rank in one epoch: it restores a checkpoint or starts, runs stages, takes snapshots, and finishes.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Sender;
use std::time::Instant;

use anyhow::Result;
use newt_protocol::{CheckpointId, CheckpointRequest, Failure, Interruption, RankPhase, Report};

use crate::buffer::Buffer;
use crate::checkpoint::{AnySnapshot, Snapshot, SnapshotCache, Upload};
use crate::context::{Activity, Context};
use crate::error::StoredDataError;
use crate::fault_injector::FaultInjector;
use crate::panic::{log_panic, panic_as_error};
use crate::transport::{CorePermit, Host};
use crate::{Comm, CommError, Next, Output, Program, codec};

/// A BSP program with its options, with its types erased.
#[derive(Clone)]
pub struct Engine(Arc<RunRank>);

type RunRank = dyn Fn(&mut Rank) -> Result<()> + Send + Sync;

impl Engine {
    /// Runs `program` as BSP.
    pub fn bsp<P: Program>(program: P) -> Engine {
        Engine(Arc::new(move |rank| rank.run_program(&program)))
    }

    /// Makes the crash at the assignment's `crash_at` a simulated one, which the process survives.
    pub(crate) fn with_fault_injector(self) -> Engine {
        Engine(Arc::new(move |rank| {
            rank.fault_injector = Some(FaultInjector::install(&mut rank.comm));
            self.0(rank)
        }))
    }
}

/// What a rank that finished has to report.
pub(crate) struct Finished {
    pub supersteps: u64,
    pub result: Option<String>,
    pub counters: BTreeMap<String, u64>,
}

pub(crate) struct Rank {
    pub comm: Comm,
    pub context: Arc<Context>,
    pub activity: Arc<Activity>,
    cache: Arc<SnapshotCache>,
    uploads: Sender<Upload>,
    /// The number of the last checkpoint that this rank took or restored.
    last_checkpoint: u64,
    /// The encoding of the stage that `activity` shows. A stage that repeats is formatted only once.
    named_stage: Buffer,
    output: Option<Output>,
    fault_injector: Option<FaultInjector>,
}

impl Rank {
    pub fn new(
        rank: usize,
        context: Arc<Context>,
        host: Arc<Host>,
        activity: Arc<Activity>,
        cache: Arc<SnapshotCache>,
        uploads: Sender<Upload>,
    ) -> Rank {
        let comm = Comm::new(rank, context.clone(), host, activity.clone());
        let last_checkpoint = context.assignment.restore.as_ref().map_or(0, |restore| restore.id.number);
        let (named_stage, output, fault_injector) = Default::default();
        Rank { comm, context, activity, cache, uploads, last_checkpoint, named_stage, output, fault_injector }
    }

    /// Runs the program to its end. On failure, reports the cause unless the epoch has already ended.
    pub fn run(mut self, engine: &Engine) -> Option<Finished> {
        let (clock, semaphore) = (self.activity.waited.clone(), self.context.transport.semaphore.clone());
        let memory_limit = self.context.job.spec.run.memory_mb.map(|megabytes| megabytes << 20);
        let outcome =
            CorePermit::new(clock, semaphore, memory_limit).run(|| panic_as_error(|| engine.0(&mut self)));
        let result = self.output.take().and_then(|output| output.result);
        let supersteps = self.comm.superstep();
        if let Some(injector) = self.fault_injector.take().filter(|_| self.comm.has_crashed()) {
            injector.after_crash(&self.context, &self.uploads);
            return None;
        }
        let Err(error) = outcome else {
            return Some(Finished { supersteps, result, counters: self.comm.state.counters });
        };
        self.report_failure(error, result);
        None
    }

    /// Ends the epoch, and reports the cause unless the epoch had already ended.
    pub fn report_failure(&self, error: anyhow::Error, result: Option<String>) {
        // If the program ignored a mismatch, the mismatch is still the cause of the error that followed.
        let error = match self.comm.check() {
            Err(mismatch @ CommError::Mismatch(_)) => mismatch.into(),
            _ => error,
        };
        // Once the epoch has ended, a stage's error or panic is only a symptom.
        if self.context.transport.local.abort() {
            log_panic(&error);
            let (rank, stage) = (self.comm.job_rank as u32, self.activity.phase.lock().to_string());
            let (epoch, message) = (self.context.assignment.epoch, format!("{error:#}"));
            let failure = Failure { rank, stage, superstep: self.comm.superstep(), message, result };
            (self.context.job.report)(match interruption(&error, &failure) {
                Some(interruption) => Report::Interrupted(epoch, interruption),
                None => Report::Failed(epoch, failure),
            });
        }
    }

    fn run_program<P: Program>(&mut self, program: &P) -> Result<()> {
        let context = self.context.clone();
        let (fixed, mut state, mut next) = if let Some(restore) = &context.assignment.restore {
            *self.activity.phase.lock() = RankPhase::Restore;
            let snapshot = self.cache.fetch::<P>(&context.job, restore, self.comm.job_rank as u32)?;
            let (runtime_state, stage, state) = snapshot.changing.clone();
            self.comm.state = runtime_state;
            self.open_epoch()?;
            self.name_stage(format!("{stage:?}"));
            (snapshot.fixed.clone(), state, Next::Stage(stage))
        } else {
            *self.activity.phase.lock() = RankPhase::Start;
            self.open_epoch()?;
            let (fixed, state, stage) = program.start(&mut self.comm)?;
            // Reading the input moves far more data than most stages do, so the pooled buffers are too large.
            crate::buffer::empty_pool();
            let (fixed, next) = (Arc::new(fixed), Next::Stage(stage));
            self.end_stage::<P>(&fixed, &state, &next)?;
            (fixed, state, next)
        };
        while let Next::Stage(stage) = next {
            next = program.step(stage, &fixed, &mut state, &mut self.comm)?;
            self.end_stage::<P>(&fixed, &state, &next)?;
        }
        *self.activity.phase.lock() = RankPhase::Finish;
        let output = self.output.insert(Output::open(&context, self.comm.job_rank)?);
        program.finish(&fixed, &state, &mut self.comm, output)?;
        let damaged = output.close(&self.comm.state.fingerprints)?;
        // This barrier detects a collective that only some ranks called in `finish`.
        self.comm.end_stage((&[], &fmt::from_fn(|f| f.write_str("its output written"))), 0)?;
        self.comm.close()?;
        // A saved file whose name two ranks used looks damaged to one of them. Raising damage only after the
        // barrier lets the other rank fail the job with the true cause.
        damaged.map_or(Ok(()), |damaged| Err(damaged.into()))
    }

    pub fn open_epoch(&mut self) -> Result<(), CommError> {
        self.comm.open_epoch()?;
        if self.comm.job_rank == 0 {
            (self.context.job.report)(Report::Running(self.context.assignment.epoch));
        }
        Ok(())
    }

    fn end_stage<P: Program>(
        &mut self,
        fixed: &Arc<P::Fixed>,
        state: &P::State,
        next: &Next<P::Stage>,
    ) -> Result<(), CommError> {
        let encoded = codec::encode(next)?;
        let request = self.meet_at_stage_end((&encoded, next), true)?;
        let Next::Stage(stage) = next else { return Ok(()) };
        if *encoded != *self.named_stage {
            self.name_stage(format!("{stage:?}"));
            self.named_stage = encoded;
        }
        let rank = self.comm.job_rank as u32;
        let snapshot = || {
            let mut changing = (self.comm.state.clone(), stage.clone(), state.clone());
            changing.0.inbox.release_shared_memory();
            Arc::new(Snapshot::<P> { fixed: fixed.clone(), changing })
        };
        if let Some(injector) = &mut self.fault_injector {
            injector.keep(rank, snapshot());
        }
        if let Some(request) = request {
            let (previous, taken) = (self.last_checkpoint, Instant::now());
            // A new request implies that the previous checkpoint is committed, even before that news arrives.
            self.cache.retain(|owner, id| owner != rank || id.number == previous);
            let id = CheckpointId { number: request.number, epoch: self.context.assignment.epoch };
            let snapshot = snapshot();
            self.cache.put(rank, id, snapshot.clone());
            self.upload(request, snapshot, taken);
        }
        Ok(())
    }

    /// The barrier that ends a stage. Returns the checkpoint that all ranks are to take now, if they `can_save`.
    #[inline]
    pub fn meet_at_stage_end(
        &mut self,
        next: (&[u8], &(dyn Debug + Sync)),
        can_save: bool,
    ) -> Result<Option<CheckpointRequest>, CommError> {
        // A checkpoint request reaches containers at different times. The barrier takes the highest request
        // that any rank has seen, so all ranks save the same superstep.
        let latest = *self.context.checkpoint_request.lock();
        let due = latest.filter(|request| can_save && request.not_before <= self.comm.superstep() + 1);
        let flag = due.map_or(0, |request| request.number << 1 | u64::from(request.with_fixed));
        let flag = self.comm.end_stage(next, flag)?;
        if self.activity.wants_counters.load(Ordering::Relaxed) {
            self.activity.wants_counters.store(false, Ordering::Relaxed);
            self.activity.counters.lock().clone_from(&self.comm.state.counters);
        }
        let request = CheckpointRequest { number: flag >> 1, not_before: 0, with_fixed: flag & 1 == 1 };
        Ok((request.number > self.last_checkpoint).then_some(request))
    }

    /// Has a snapshot stored in the background. The rank has been paused for it since `taken`.
    pub fn upload(&mut self, request: CheckpointRequest, snapshot: Arc<dyn AnySnapshot>, taken: Instant) {
        self.last_checkpoint = request.number;
        self.activity.checkpoint.store(request.number, Ordering::Relaxed);
        let rank = self.comm.job_rank as u32;
        // Sending fails only if the epoch has ended, and then the snapshot is not needed.
        let _ = self.uploads.send(Upload { rank, request, snapshot, taken, pause: taken.elapsed() });
    }

    pub fn name_stage(&mut self, mut name: String) {
        name.truncate(name.floor_char_boundary(80));
        *self.activity.phase.lock() = RankPhase::Stage(name);
    }
}

/// Whether an error is no fault of the program, so that the coordinator decides what follows.
pub(crate) fn is_interruption(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(CommError::Interrupted))
        || error.is::<StoredDataError>()
        || newt_storage::Error::find(error.as_ref())
            .is_some_and(|cause| cause.is_transient() || cause.is_full())
}

/// Classifies an error as an interruption, or returns `None` if the program itself is at fault.
fn interruption(error: &anyhow::Error, failure: &Failure) -> Option<Interruption> {
    let detail = failure.message.clone();
    if let Some(error) = error.downcast_ref() {
        return Some(match error {
            StoredDataError::DamagedFile { name, .. } => {
                Interruption::DamagedFile { name: name.clone(), detail }
            }
            StoredDataError::DamagedCheckpoint(_) => Interruption::Damaged(detail),
            StoredDataError::UnreachableCheckpoint(_) => Interruption::Unreachable(detail),
        });
    }
    match newt_storage::Error::find(error.as_ref())? {
        cause if cause.is_transient() => Some(Interruption::Storage(detail)),
        cause => cause.is_full().then(|| Interruption::Full(failure.clone())),
    }
}
