//! The job's one decision maker, as a pure state machine: inputs and time go in, actions come out.

mod batch;
mod budget;
mod chaos;
mod checkpoints;
mod gathering;
mod hosts;
mod interface;
mod memory;
mod placement;
mod pool;
mod running;
mod stopping;
mod storage_faults;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytesize::ByteSize;
use newt_protocol::{
    Epoch, Event, Execution, JobSpec, RecoveredState, Report, RunOptions, Seconds, Status, StorageFailure,
    Summary, WorkerCommand,
};

use self::batch::Batch;
use self::budget::Budget;
use self::chaos::Chaos;
use self::checkpoints::Checkpoints;
use self::gathering::Gathering;
pub use self::interface::{Action, Exit, Input, Name, StoreOp};
use self::memory::{Memory, MemoryFault};
use self::pool::{Pool, Reclaim, Verdict};
use self::running::Running;
use self::stopping::Stopping;

/// A program that gives ever new notices must not be able to flood the event log.
const MOST_NOTICES: usize = 1000;
const LONGEST_NOTICE: usize = 4000;

/// The time of the input at hand, and the actions that it has led to so far.
#[derive(Default)]
struct Out {
    now: Duration,
    actions: Vec<Action>,
    noticed: BTreeSet<String>,
}

impl Out {
    fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    fn send(&mut self, to: &Name, order: WorkerCommand) {
        self.act(Action::Send(to.clone(), order));
    }

    fn log(&mut self, event: Event) {
        self.act(Action::Log(event));
    }

    /// Tells the user something, unless that was said before.
    fn notice(&mut self, mut message: String) {
        message.truncate(message.floor_char_boundary(LONGEST_NOTICE));
        if self.noticed.len() < MOST_NOTICES && self.noticed.insert(message.clone()) {
            let more =
                if self.noticed.len() == MOST_NOTICES { " (further notices are left out)" } else { "" };
            self.log(Event::Notice { message: message + more });
        }
    }
}

enum Phase {
    /// No epoch is live.
    Gathering(Gathering),
    Running(Running),
    /// All of a batch job, up to its commit.
    Batch(Box<Batch>),
    /// The output is being committed with this summary in it.
    Committing(Box<Summary>),
    Ended,
}

/// The storage changes that await their answer.
enum Pending {
    Epoch(Epoch),
    Checkpoint,
    Deletion,
    Journal,
    Output,
}

/// Decides everything about one job, from one coordinator's start to its end.
pub struct Coordinator {
    options: RunOptions,
    ranks: u32,
    out: Out,
    pool: Pool,
    phase: Phase,
    /// The live epoch, or the one being prepared.
    epoch: Epoch,
    /// How many epochs this coordinator has begun.
    attempts: u32,
    first_began_at: Option<Duration>,
    pending: VecDeque<Pending>,
    checkpoints: Checkpoints,
    budget: Budget,
    chaos: Option<Chaos>,
    stopping: Option<Stopping>,
    /// Containers that the scheduler has named, and whether a checkpoint is still owed for that.
    preemption_notices: BTreeSet<Name>,
    owes_checkpoint: bool,
    /// When the first loss since the job last ran was noticed.
    interrupted_at: Option<Duration>,
    /// The storage outages since the last checkpoint.
    outages: u32,
    /// Storage has been full, so a commit leaves no spare checkpoint.
    keeps_one_checkpoint: bool,
    /// How often each saved file was found damaged.
    damaged_files: BTreeMap<String, u32>,
    /// Why checkpoints fail, and why the summary and the event log do, for as long as they do.
    checkpoint_warning: Option<String>,
    log_warning: Option<String>,
    memory: Memory,
    /// The stage last heard of, as words that can follow a verb.
    place: String,
    last_tick: Duration,
    /// The seconds from the user's command to this coordinator's start.
    started_after: f64,
    /// Those fields of the summary that are kept and not derived.
    record: Summary,
}

impl Coordinator {
    /// Takes charge of a job at time zero. The first actions come with the first input.
    pub fn new(spec: &JobSpec, job_dir: String, recovered: RecoveredState) -> Coordinator {
        let RecoveredState { generation, elapsed, checkpoints, last_number, tasks, previous } = recovered;
        // A predecessor that never said how the job ended was lost.
        let was_lost = previous.as_ref().is_some_and(|previous| !previous.status.is_over());
        let previous = previous.unwrap_or_default();
        let is_same_run =
            was_lost && spec.application_id.is_some() && previous.application_id == spec.application_id;
        let this_run = if is_same_run { previous.clone() } else { Summary::default() };

        let mut checkpoints =
            Checkpoints::new(spec.run.checkpoint_every, spec.ranks, checkpoints, last_number);
        checkpoints.count = previous.checkpoints.unwrap_or(0);
        checkpoints.total_pause =
            Duration::try_from_secs_f64(this_run.seconds.checkpoint_pause.unwrap_or(0.0)).unwrap_or_default();
        let record = Summary {
            status: this_run.status,
            program: Some(spec.program.name.clone()),
            job_id: Some(spec.job_id.clone()),
            application_id: spec.application_id.clone(),
            job_dir: Some(job_dir),
            ranks: Some(spec.ranks),
            supersteps: Some(checkpoints.superstep()),
            recoveries: Some(previous.recoveries.unwrap_or(0)),
            seconds: this_run.seconds,
            ..Summary::default()
        };
        let mut coordinator = Coordinator {
            options: spec.run.clone(),
            ranks: spec.ranks,
            out: Out::default(),
            pool: Pool::default(),
            phase: Phase::Ended,
            epoch: Epoch { generation, number: 0 },
            attempts: 0,
            first_began_at: None,
            pending: VecDeque::new(),
            checkpoints,
            budget: Budget::new(this_run.failures.unwrap_or(0)),
            chaos: spec.run.chaos.map(Chaos::new),
            stopping: None,
            preemption_notices: BTreeSet::new(),
            owes_checkpoint: false,
            interrupted_at: was_lost.then_some(Duration::ZERO),
            outages: 0,
            keeps_one_checkpoint: false,
            damaged_files: BTreeMap::new(),
            checkpoint_warning: None,
            log_warning: None,
            memory: Memory::new(spec),
            place: String::new(),
            last_tick: Duration::ZERO,
            started_after: elapsed,
            record,
        };
        match spec.execution {
            Execution::Bsp => coordinator.gather(),
            Execution::Batch => {
                // It has neither supersteps nor checkpoints, and its one epoch only stages the output.
                coordinator.record.supersteps = None;
                coordinator.epoch.number = 1;
                coordinator.phase = Phase::Batch(Box::new(Batch::new(tasks)));
                coordinator.store(StoreOp::OpenEpoch(coordinator.epoch));
            }
        }
        coordinator
    }

    /// Takes one input at time `now`, which never goes back, and says what to do.
    pub fn handle(&mut self, now: Duration, input: Input) -> Vec<Action> {
        self.out.now = now;
        let is_routine = matches!(input, Input::Report(_, Report::Heartbeat(_)));
        if !matches!(self.phase, Phase::Ended) {
            self.take(input);
            if !is_routine {
                self.advance();
            }
        }
        std::mem::take(&mut self.out.actions)
    }

    /// How the job stands as of the last input.
    pub fn summary(&self) -> Summary {
        let Seconds { startup, recovery, .. } = self.record.seconds;
        let interval = self.checkpoints.interval(self.out.now, self.budget.failures);
        let is_bsp = self.record.supersteps.is_some();
        Summary {
            warning: self.checkpoint_warning.as_ref().or(self.log_warning.as_ref()).cloned(),
            checkpoints: is_bsp.then_some(self.checkpoints.count),
            checkpoint_interval: interval.filter(|_| is_bsp).map(|interval| interval.as_secs_f64()),
            failures: Some(self.budget.failures),
            seconds: Seconds {
                startup,
                run: self.run_seconds(),
                checkpoint_pause: startup
                    .filter(|_| is_bsp)
                    .map(|_| self.checkpoints.total_pause.as_secs_f64()),
                recovery: startup.map(|_| recovery.unwrap_or(0.0)),
                total: Some(self.elapsed()),
            },
            ..self.record.clone()
        }
    }

    fn elapsed(&self) -> f64 {
        self.started_after + self.out.now.as_secs_f64()
    }

    fn run_seconds(&self) -> Option<f64> {
        self.record.seconds.startup.map(|startup| self.elapsed() - startup)
    }

    /// How many containers should run ranks or tasks.
    fn wanted(&self) -> usize {
        let most = if matches!(self.phase, Phase::Batch(_)) { u32::MAX } else { self.ranks };
        self.options.containers.min(most) as usize
    }

    /// How many containers the job should hold.
    fn target(&self) -> usize {
        match self.phase {
            Phase::Gathering(_) | Phase::Running(_) | Phase::Batch(_) => {
                self.wanted() + self.options.spares as usize
            }
            Phase::Committing(_) | Phase::Ended => 0,
        }
    }

    fn take(&mut self, input: Input) {
        let target = self.target();
        match input {
            Input::Tick => self.tick(),
            Input::Granted { name, host } => self.pool.add(name, host, false, target, &mut self.out),
            Input::Survived { name, host } => self.pool.add(name, host, true, target, &mut self.out),
            Input::Report(name, Report::Hello(hello)) => self.pool.greet(name, hello, &mut self.out),
            Input::Report(name, report) => {
                if let Some(container) = self.pool.containers.get_mut(&name) {
                    container.last_heard = self.out.now;
                    self.take_report(&name, report);
                }
            }
            Input::LaunchFailed(name, why) => self.pool.evict(&name, why, &mut self.out),
            Input::Refused(_) if matches!(self.phase, Phase::Committing(_)) => {}
            Input::Refused(why) => self.stop(Status::Failed, why),
            Input::Disconnected(name) => self.pool.disconnected(&name, &mut self.out),
            Input::Exited(name, exit, how) => self.pool.exited(name, exit, &how, &mut self.out),
            Input::PreemptionNotice(name) => {
                self.pool
                    .containers
                    .get_mut(&name)
                    .into_iter()
                    .for_each(|it| it.reclaim = Some(Reclaim::Preemption));
                self.owes_checkpoint |= self.preemption_notices.insert(name);
            }
            Input::Decommissioning(host) => {
                let there = self.pool.containers.values_mut().filter(|container| container.host == host);
                there.for_each(|container| container.reclaim = Some(Reclaim::Decommissioning));
                self.owes_checkpoint = true;
            }
            Input::Stored(outcome) => self.stored(outcome),
            Input::LogFailure(failure) => {
                if failure.as_ref().is_some_and(|it| it.is_full) && matches!(self.phase, Phase::Running(_)) {
                    self.make_room();
                }
                let warning =
                    failure.map(|it| format!("the job directory cannot be written: {}", it.message));
                warning
                    .iter()
                    .filter(|_| self.log_warning.is_none())
                    .for_each(|it| self.out.notice(it.clone()));
                self.log_warning = warning;
            }
            Input::Stop(reason) => self.take_signal(reason),
            Input::Kill => self.take_kill(),
        }
    }

    fn tick(&mut self) {
        let gap = self.out.now - std::mem::replace(&mut self.last_tick, self.out.now);
        let pause = gap.saturating_sub(self.options.heartbeat_interval());
        if pause > self.options.heartbeat_interval() {
            self.pool.excuse(pause, self.out.now);
            if let Phase::Gathering(gathering) = &mut self.phase {
                gathering.excuse(pause, self.out.now);
            }
        }
        self.pool.enforce_deadlines(self.options.heartbeat_timeout, &mut self.out);
        self.enforce_time_limits();
        self.warn_of_delays();
        self.write_journal();
    }

    fn stored(&mut self, outcome: Result<(), StorageFailure>) {
        match (self.pending.pop_front(), outcome) {
            (Some(Pending::Checkpoint), outcome) => self.checkpoint_stored(outcome),
            (Some(Pending::Epoch(epoch)), Ok(())) => match &mut self.phase {
                Phase::Gathering(gathering) => gathering.is_staged |= epoch == self.epoch,
                Phase::Batch(batch) => batch.is_staged = true,
                _ => {}
            },
            // What a deletion leaves goes with the next commit.
            (Some(Pending::Deletion), _) | (Some(Pending::Journal), Ok(())) => {}
            (Some(Pending::Journal), Err(StorageFailure { message: error, .. })) => {
                self.out.notice(format!(
                    "finished tasks could not be recorded, and may have to run again: {error}"
                ));
            }
            (Some(Pending::Output), Ok(())) => {
                if let Phase::Committing(summary) = std::mem::replace(&mut self.phase, Phase::Ended) {
                    self.end(*summary);
                }
            }
            (Some(_), Err(failure)) => self.stop(Status::Failed, failure.message),
            (None, _) => {}
        }
    }

    /// Draws the consequences of whatever has changed.
    fn advance(&mut self) {
        loop {
            self.absorb_losses();
            self.stop_if_ready();
            match self.phase {
                Phase::Gathering(_) => self.try_to_begin(),
                Phase::Running(_) => self.steer(),
                Phase::Batch(_) => self.steer_batch(),
                Phase::Committing(_) => {}
                Phase::Ended => return,
            }
            if self.pool.news.lost.is_empty() {
                break;
            }
        }
        let (target, phase) = (self.target(), &self.phase);
        let is_in_use = |name: &Name| match phase {
            Phase::Running(running) => running.has_member(name),
            Phase::Batch(batch) => batch.has_member(name),
            _ => false,
        };
        if !matches!(phase, Phase::Ended) {
            self.pool.balance(target, is_in_use, &mut self.out);
        }
    }

    fn absorb_losses(&mut self) {
        let news = std::mem::take(&mut self.pool.news);
        for name in &news.lost {
            match &mut self.phase {
                Phase::Running(running) if running.has_member(name) => self.interrupt(),
                Phase::Gathering(gathering) => gathering.note_loss(name),
                Phase::Batch(batch) => {
                    self.interrupted_at = self.interrupted_at.or(batch.lose(name).then_some(self.out.now));
                }
                _ => {}
            }
        }
        news.verdicts.into_iter().for_each(|verdict| self.charge(verdict));
    }

    /// Holds a loss against the job, which may end it.
    fn charge(&mut self, mut verdict: Verdict) {
        if matches!(self.phase, Phase::Committing(_) | Phase::Ended) {
            return;
        }
        let outcome = match self.memory.judge(&mut verdict) {
            Some(MemoryFault::Stacked(notice)) => return self.out.notice(notice),
            Some(MemoryFault::TooLittle) => Err(format!(
                "a container went over its memory limit of {}{}: raise --memory, or spread the job over more \
                 --containers. From {}",
                ByteSize::mib(self.options.memory_mb.unwrap_or(0)),
                self.place,
                verdict.description
            )),
            None => self.budget.charge(&verdict, &self.place, &self.options),
        };
        if let Err(error) = outcome {
            self.stop(Status::Failed, error);
        }
    }

    fn store(&mut self, op: StoreOp) {
        self.pending.push_back(match op {
            StoreOp::OpenEpoch(epoch) => Pending::Epoch(epoch),
            StoreOp::CommitCheckpoint { .. } => Pending::Checkpoint,
            StoreOp::KeepOnlyCheckpoint(_) => Pending::Deletion,
            StoreOp::RecordTasks(_) => Pending::Journal,
            StoreOp::CommitOutput(..) | StoreOp::CommitDrafts(..) => Pending::Output,
        });
        self.out.act(Action::Store(op));
    }

    fn stop(&mut self, status: Status, error: String) {
        self.end(Summary { status, error: Some(error), warning: None, ..self.summary() });
    }

    fn end(&mut self, summary: Summary) {
        self.phase = Phase::Ended;
        self.pool.close(&mut self.out);
        self.out.log(Event::JobEnded { status: summary.status });
        self.out.act(Action::End(Box::new(summary)));
    }
}
