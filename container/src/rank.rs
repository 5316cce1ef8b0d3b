//! The life of one rank in one epoch: restore or start, stages, checkpoints, finish.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Sender;
use std::time::Instant;

use anyhow::Result;
use newt_protocol::{CheckpointId, CheckpointRequest, Failure, Interruption, RankPhase, Report};

use crate::buffer::Buffer;
use crate::checkpoint::{Damage, Shelf, Snapshot, Unreachable, Upload};
use crate::context::{Activity, Context};
use crate::fabric::Seat;
use crate::panic::{log_panic, panic_as_error};
use crate::saved_files::DamagedFile;
use crate::{Comm, CommError, Next, Output, Program, codec};

/// A program with its options, whatever its types.
#[derive(Clone)]
pub struct Engine(Arc<RunRank>);

type RunRank = dyn Fn(&mut Rank) -> Result<()> + Send + Sync;

impl Engine {
    /// Runs `program` as BSP.
    pub fn bsp<P: Program>(program: P) -> Engine {
        Engine(Arc::new(move |rank| rank.run(&program)))
    }
}

/// What a rank that finished has to report.
pub(crate) struct Finished {
    pub supersteps: u64,
    pub result: Option<String>,
    pub counters: BTreeMap<String, u64>,
}

pub(crate) struct Rank {
    comm: Comm,
    context: Arc<Context>,
    activity: Arc<Activity>,
    shelf: Arc<Shelf>,
    uploads: Sender<Upload>,
    /// The number of the last checkpoint that this rank took or restored.
    last_checkpoint: u64,
    /// The encoded label that `activity` names.
    named_stage: Buffer,
    output: Option<Output>,
    /// In a rehearsal that is to crash, the last stage's end.
    before_crash: Option<Upload>,
}

impl Rank {
    pub fn new(
        rank: usize,
        context: Arc<Context>,
        activity: Arc<Activity>,
        shelf: Arc<Shelf>,
        uploads: Sender<Upload>,
    ) -> Rank {
        let comm = Comm::new(rank, context.clone(), activity.clone());
        let last_checkpoint = context.plan.restore.as_ref().map_or(0, |restore| restore.id.number);
        Rank {
            comm,
            context,
            activity,
            shelf,
            uploads,
            last_checkpoint,
            named_stage: Buffer::default(),
            output: None,
            before_crash: None,
        }
    }

    /// Runs the program to its end. If it does not get there, this reports why, unless another rank has.
    pub fn live(mut self, engine: &Engine) -> Option<Finished> {
        let seat = Seat { clock: self.activity.waited.clone(), turns: self.context.fabric.turns.clone() };
        let outcome = seat.occupy(|| panic_as_error(|| engine.0(&mut self)));
        let result = self.output.take().and_then(|output| output.result);
        let supersteps = self.comm.superstep();
        if self.comm.has_crashed() {
            // All ranks stop at the same superstep, so either all have a checkpoint or none.
            match self.before_crash {
                Some(upload) => _ = self.uploads.send(upload),
                None => (self.context.job.report)(Report::Interrupted(self.context.plan.epoch, crash())),
            }
            return None;
        }
        let Err(error) = outcome else {
            return Some(Finished { supersteps, result, counters: self.comm.ledger.counters });
        };
        // A mismatch is the cause of whatever a program that ignored it ran into next.
        let error = match self.comm.check() {
            Err(mismatch @ CommError::Mismatch(_)) => mismatch.into(),
            _ => error,
        };
        // Once the epoch has ended, a stage's error or panic is only a symptom.
        if self.context.fabric.abort() {
            log_panic(&error);
            let (rank, stage) = (self.comm.rank() as u32, self.activity.phase.lock().to_string());
            let failure =
                Failure { rank, stage, superstep: supersteps, message: format!("{error:#}"), result };
            let epoch = self.context.plan.epoch;
            (self.context.job.report)(match interruption(&error, &failure) {
                Some(interruption) => Report::Interrupted(epoch, interruption),
                None => Report::Failed(epoch, failure),
            });
        }
        None
    }

    fn run<P: Program>(&mut self, program: &P) -> Result<()> {
        let context = self.context.clone();
        let (fixed, mut state, mut next) = if let Some(restore) = &context.plan.restore {
            *self.activity.phase.lock() = RankPhase::Restore;
            let snapshot = self.shelf.fetch::<P>(&context.job, restore, self.comm.rank() as u32)?;
            let (ledger, stage, state) = snapshot.changing.clone();
            self.comm.ledger = ledger;
            self.open_epoch()?;
            self.name_stage(format!("{stage:?}"));
            (snapshot.fixed.clone(), state, Next::Stage(stage))
        } else {
            *self.activity.phase.lock() = RankPhase::Start;
            self.open_epoch()?;
            let (fixed, state, stage) = program.start(&mut self.comm)?;
            // Reading input moves far more data than most stages will.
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
        let output = self.output.insert(Output::open(&context, self.comm.rank())?);
        program.finish(&fixed, &state, &mut self.comm, output)?;
        let damaged = output.close(&self.comm.ledger.fingerprints)?;
        // Catches a collective that only some ranks called in `finish`.
        self.comm.end_stage((&[], &format_args!("its output written")), 0)?;
        // A name that two ranks have used looks like damage to one of them, but has failed the job by now.
        damaged.map_or(Ok(()), |damaged| Err(damaged.into()))
    }

    fn open_epoch(&mut self) -> Result<(), CommError> {
        self.comm.open_epoch()?;
        if self.comm.rank() == 0 {
            (self.context.job.report)(Report::Running(self.context.plan.epoch));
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
        // The ticket rides the barrier, so all ranks act on it at once, wherever it has arrived so far.
        let due = self.context.ticket.lock().filter(|ticket| ticket.not_before <= self.comm.superstep() + 1);
        let flag = due.map_or(0, |ticket| ticket.number << 1 | u64::from(ticket.with_fixed));
        let flag = self.comm.end_stage((&encoded, next), flag)?;
        let Next::Stage(stage) = next else { return Ok(()) };
        if self.activity.wants_counters.load(Ordering::Relaxed) {
            self.activity.wants_counters.store(false, Ordering::Relaxed);
            self.activity.counters.lock().clone_from(&self.comm.ledger.counters);
        }
        if *encoded != *self.named_stage {
            self.name_stage(format!("{stage:?}"));
            self.named_stage = encoded;
        }
        let ticket = CheckpointRequest { number: flag >> 1, not_before: 0, with_fixed: flag & 1 == 1 };
        let rank = self.comm.rank() as u32;
        let snapshot = || {
            let changing = (self.comm.ledger.clone(), stage.clone(), state.clone());
            Arc::new(Snapshot::<P> { fixed: fixed.clone(), changing })
        };
        if self.context.is_rehearsal && self.context.plan.crash_at.is_some() {
            let (ticket, taken) =
                (CheckpointRequest { number: 1, not_before: 0, with_fixed: true }, Instant::now());
            self.before_crash =
                Some(Upload { rank, ticket, snapshot: snapshot(), taken, pause: taken.elapsed() });
        }
        if ticket.number > self.last_checkpoint {
            let (previous, taken) = (self.last_checkpoint, Instant::now());
            // A new ticket means that the last one committed, though that word may still be on its way.
            self.shelf.retain(|owner, id| owner != rank || id.number == previous);
            let snapshot = snapshot();
            self.shelf.put(
                rank,
                CheckpointId { number: ticket.number, epoch: self.context.plan.epoch },
                snapshot.clone(),
            );
            self.last_checkpoint = ticket.number;
            self.activity.checkpoint.store(ticket.number, Ordering::Relaxed);
            // The uploader is gone only if the epoch is.
            let _ = self.uploads.send(Upload { rank, ticket, snapshot, taken, pause: taken.elapsed() });
        }
        Ok(())
    }

    fn name_stage(&mut self, mut name: String) {
        name.truncate(name.floor_char_boundary(80));
        *self.activity.phase.lock() = RankPhase::Stage(name);
    }
}

/// What interrupted a rank, unless the fault is the program's own.
fn interruption(error: &anyhow::Error, failure: &Failure) -> Option<Interruption> {
    let detail = failure.message.clone();
    if let Some(DamagedFile { name, .. }) = error.downcast_ref() {
        return Some(Interruption::DamagedFile { name: name.clone(), detail });
    } else if error.is::<Damage>() {
        return Some(Interruption::Damaged(detail));
    } else if error.is::<Unreachable>() {
        return Some(Interruption::Unreachable(detail));
    }
    match newt_storage::Error::find(error.as_ref())? {
        cause if cause.is_transient() => Some(Interruption::Storage(detail)),
        cause => cause.is_full().then(|| Interruption::Full(failure.clone())),
    }
}

fn crash() -> Interruption {
    Interruption::Peer { member: 0, detail: "the crash that the test asked for".into() }
}
