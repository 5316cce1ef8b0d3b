//! What the coordinator does for every job, whichever scheduler runs it.

mod budget;
mod chaos;
mod container;
mod ending;
mod hosts;
mod memory;
mod outbox;
mod pool;

use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use bytesize::ByteSize;
use newt_protocol::{
    CheckpointEvery, Event, Execution, JobSpec, RecoveredState, Report, RunOptions, Seconds, Status,
    StorageFailure, Summary, WorkerCommand,
};

use self::budget::Budget;
pub(super) use self::budget::Position;
use self::chaos::Chaos;
pub(super) use self::container::{Container, ContainerExit, LossCause};
use self::ending::StopRequest;
pub(super) use self::ending::{Flow, JobEnd, fail};
use self::memory::MemoryLimit;
use self::outbox::Outbox;
pub(super) use self::pool::{Pool, PoolEvents};
use super::{Action, ContainerName, JobPaths, StopReason, StoreOp};

const MAX_OUTAGE_WAIT: Duration = Duration::from_secs(60);
/// How long workers may take to reach the first superstep or task set before `--time-limit` begins to count.
const STARTUP_ALLOWANCE: Duration = Duration::from_secs(300);

pub(super) enum Phase {
    Working,
    /// The output is being committed with this summary in it.
    Committing(Box<Summary>),
    Ended,
}

/// The kind of a [`StoreOp`] that awaits its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pending {
    Epoch,
    Checkpoint,
    Deletion,
    Journal,
    Output,
}

/// The state that both schedulers work with. Times count from this coordinator's start.
pub(super) struct Core {
    pub options: RunOptions,
    pub paths: JobPaths,
    /// Whether the program is a script, for which advice differs.
    pub is_script: bool,
    /// How many containers should run ranks or tasks.
    pub wanted: usize,
    pub phase: Phase,
    pub out: Outbox,
    pub pool: Pool,
    pub budget: Budget,
    pub memory: MemoryLimit,
    pub chaos: Option<Chaos>,
    pub stop: Option<StopRequest>,
    /// The fields of the summary that are kept and not derived.
    pub record: Summary,
    /// The storage outages since the job last saved any work.
    pub outages: u32,
    /// After a storage outage, no work starts before this time.
    pub retry_at: Duration,
    /// When the job last began to wait for containers.
    pub waiting_since: Duration,
    /// When the first loss since the job last ran was noticed.
    pub interrupted_at: Option<Duration>,
    /// When this coordinator first told a worker to run the program.
    pub program_started_at: Option<Duration>,
    /// The storage operations that await their answers, which come in the same order.
    pub pending: VecDeque<Pending>,
    /// Why the summary and the event log cannot be written, for as long as that lasts.
    log_warning: Option<String>,
    last_tick: Duration,
    /// The size of the files that a new worker may have to fetch before it reports.
    shipped_bytes: u64,
    /// The seconds from the user's command to this coordinator's start.
    started_after: f64,
}

impl Core {
    pub fn new(spec: &JobSpec, paths: JobPaths, recovered: &RecoveredState) -> Core {
        let previous = recovered.previous.as_ref();
        // A predecessor that never said how the job ended was lost.
        let lost = previous.filter(|previous| !previous.status.is_over());
        // A new attempt of the same application continues the predecessor's times and failures. `resume` does not.
        let is_same_run =
            |lost: &&Summary| spec.application_id.is_some() && lost.application_id == spec.application_id;
        let this_run = lost.filter(is_same_run).cloned().unwrap_or_default();
        let max_workers = if spec.execution == Execution::Bsp { spec.ranks } else { u32::MAX };
        Core {
            options: spec.run.clone(),
            is_script: spec.launch.script.is_some(),
            shipped_bytes: spec.launch.shipped_bytes(),
            wanted: spec.run.containers.min(max_workers) as usize,
            phase: Phase::Working,
            out: Outbox::default(),
            pool: Pool::default(),
            budget: Budget::new(this_run.failures.unwrap_or(0), spec.run.max_failures),
            memory: MemoryLimit::new(spec.run.memory_mb),
            chaos: spec.run.chaos.map(Chaos::new),
            stop: None,
            record: Summary {
                status: this_run.status,
                program: Some(spec.program.name.clone()),
                job_id: Some(spec.job_id.clone()),
                application_id: spec.application_id.clone(),
                job_dir: Some(paths.job_dir.clone()),
                ranks: Some(spec.ranks),
                recoveries: Some(previous.and_then(|previous| previous.recoveries).unwrap_or(0)),
                seconds: this_run.seconds,
                ..Summary::default()
            },
            paths,
            outages: 0,
            retry_at: Duration::ZERO,
            waiting_since: Duration::ZERO,
            interrupted_at: lost.map(|_| Duration::ZERO),
            program_started_at: None,
            pending: VecDeque::new(),
            log_warning: None,
            last_tick: Duration::ZERO,
            started_after: recovered.elapsed,
        }
    }

    /// The summary, without what it says of checkpoints.
    pub fn summary(&self) -> Summary {
        let Seconds { startup, recovery, .. } = self.record.seconds;
        let (run, total) = (self.run_seconds(), Some(self.elapsed()));
        let recovery = startup.map(|_| recovery.unwrap_or(0.0));
        Summary {
            warning: self.log_warning.clone(),
            failures: Some(self.budget.failures),
            seconds: Seconds { startup, run, checkpoint_pause: None, recovery, total },
            ..self.record.clone()
        }
    }

    fn elapsed(&self) -> f64 {
        self.started_after + self.out.now.as_secs_f64()
    }

    fn run_seconds(&self) -> Option<f64> {
        self.record.seconds.startup.map(|startup| self.elapsed() - startup)
    }

    pub fn is_working(&self) -> bool {
        matches!(self.phase, Phase::Working)
    }

    /// Whether the program has got past its start, under this coordinator or an earlier attempt.
    pub fn has_run(&self) -> bool {
        self.record.seconds.startup.is_some()
    }

    pub fn takes_checkpoints(&self) -> bool {
        self.options.checkpoint_every != CheckpointEvery::Never
    }

    /// How many containers the job should hold.
    pub fn target(&self) -> usize {
        if self.is_working() { self.wanted + self.options.spares as usize } else { 0 }
    }

    pub fn on_tick(&mut self) {
        let (now, interval) = (self.out.now, self.options.heartbeat_interval());
        let pause = (now - std::mem::replace(&mut self.last_tick, now)).saturating_sub(interval);
        // The coordinator's own process stood still, and that time must not count against anybody else.
        if pause > interval {
            self.pool.extend_deadlines(pause, now);
            self.waiting_since = now.min(self.waiting_since + pause);
        }
        self.pool.enforce_deadlines(self.options.heartbeat_timeout, self.shipped_bytes, &mut self.out);
    }

    /// Notes that a worker is alive, and answers its heartbeat.
    pub fn on_report(&mut self, from: &ContainerName, report: &Report) {
        self.pool.note_heard(from, self.out.now);
        if let Report::Heartbeat(heartbeat) = report {
            self.out.send(from, WorkerCommand::Heartbeat);
            if self.pool.raise_peak_memory(from, heartbeat.peak_memory) {
                self.record.peak_memory.insert(from.to_string(), heartbeat.peak_memory);
            }
        }
    }

    pub fn on_log_failure(&mut self, failure: Option<StorageFailure>) {
        let warning = failure.map(|it| format!("the job directory cannot be written: {}", it.message));
        if let (None, Some(warning)) = (&self.log_warning, &warning) {
            self.out.notice(warning.clone());
        }
        self.log_warning = warning;
    }

    /// Notes that the program is running, which ends the startup or a recovery.
    pub fn note_running(&mut self, containers: usize, superstep: u64, kept_tasks: Option<u64>) {
        self.record.status = Status::Running;
        self.record.seconds.startup = self.record.seconds.startup.or(Some(self.elapsed()));
        if let Some(since) = self.interrupted_at.take() {
            let seconds = (self.out.now - since).as_secs_f64();
            *self.record.recoveries.get_or_insert(0) += 1;
            *self.record.seconds.recovery.get_or_insert(0.0) += seconds;
            self.out.log(Event::Recovered { superstep, containers: containers as u32, seconds, kept_tasks });
        }
    }

    pub fn note_interruption(&mut self) {
        self.interrupted_at.get_or_insert(self.out.now);
    }

    /// Notes that work was saved in this epoch, so that earlier failures no longer count as being in a row.
    pub fn note_progress(&mut self, epoch: u32) {
        self.budget.note_progress(epoch);
        self.memory.note_progress();
        self.outages = 0;
    }

    /// Keeps the program's result, which is JSON, for the summary.
    pub fn set_result(&mut self, json: Option<&String>) {
        self.record.result = json.and_then(|json| serde_json::from_str(json).ok());
    }

    pub fn store(&mut self, op: StoreOp) {
        self.pending.push_back(match op {
            StoreOp::OpenEpoch(_) => Pending::Epoch,
            StoreOp::CommitCheckpoint { .. } => Pending::Checkpoint,
            StoreOp::KeepOnlyCheckpoint(_) => Pending::Deletion,
            StoreOp::RecordTasks(_) => Pending::Journal,
            StoreOp::CommitOutput(..) => Pending::Output,
        });
        self.out.act(Action::Store(op));
    }

    pub fn is_storing(&self, kind: Pending) -> bool {
        self.pending.contains(&kind)
    }

    /// Whether work may start: the staging directories exist, no outage is waited out, and no loss is unhandled.
    pub fn can_start_work(&self) -> bool {
        !self.is_storing(Pending::Epoch) && self.out.now >= self.retry_at && !self.pool.has_new_losses()
    }

    /// Counts a storage outage as the failure `description`, and holds work back, longer with each outage in a row.
    pub fn wait_out_outage(&mut self, description: &str, detail: &str) -> Flow {
        self.retry_at = self.out.now + Duration::from_secs(1 << self.outages.min(6)).min(MAX_OUTAGE_WAIT);
        self.outages += 1;
        self.budget.count_failure(description, Position::Unknown)?;
        self.out.notice(format!("storage is out of reach, so the job will try again: {detail}"));
        Continue(())
    }

    /// Whether the job has waited this long for containers, and every granted container's worker has reported.
    pub fn has_waited(&self, timeout: Duration) -> bool {
        self.out.now - self.waiting_since >= timeout && !self.pool.is_any_starting()
    }

    /// Why `--min-containers` forbids running on the containers that are ready.
    pub fn objection_by_min_containers(&self) -> Option<String> {
        let min = (self.options.min_containers as usize).clamp(1, self.wanted);
        (self.pool.ready().count() < min).then(|| format!("--min-containers is {min}"))
    }

    /// Ends a job that has never run, once `--start-timeout` has passed and `objection` still stands.
    pub fn enforce_start_timeout(&self, objection: &str) -> Flow {
        if !self.has_waited(self.options.start_timeout) {
            return Continue(());
        }
        let (ready, wanted) = (self.pool.ready().count(), self.wanted);
        let waited = humantime::format_duration(self.options.start_timeout);
        fail(format!("got {ready} of {wanted} containers within --start-timeout {waited}: {objection}"))
    }

    /// Holds a container's exit against the job, which may end it. `work` names what the container ran, if known.
    pub fn charge(&mut self, exit: &ContainerExit, work: &str, is_over_memory: bool) -> Flow {
        let ContainerExit { name, container, cause, .. } = exit;
        let description =
            format!("container {name}{work} on {}: {cause}{}", container.host, self.memory.hint(exit));
        if !is_over_memory {
            return self.budget.charge(exit, &description);
        }
        fail(format!(
            "a container went over its memory limit of {}{}: raise --memory, or spread the job over more \
             --containers. From {description}",
            ByteSize::mib(self.options.memory_mb.unwrap_or(0)),
            self.budget.position
        ))
    }

    /// Ends the job with the program's own failure. On a cluster, the error says where the failure happened.
    pub fn fail_in(&self, name: &ContainerName, failure: &impl ToString) -> Flow {
        let container = self.pool.get(name).filter(|_| self.options.is_on_yarn());
        let place = container.map(|container| format!("\nin container {name} on {}", container.host));
        fail(failure.to_string() + &place.unwrap_or_default())
    }

    /// The limit on time that the job has reached, unless the job is already stopping.
    pub fn expired_limit(&self) -> Option<StopReason> {
        // A job that hangs before its first superstep or task set must meet `--time-limit` too.
        let starting_for = || (self.out.now - self.program_started_at?).checked_sub(STARTUP_ALLOWANCE);
        let ran_for = self.run_seconds().or_else(|| Some(starting_for()?.as_secs_f64()));
        let time = self.options.time_limit.filter(|limit| ran_for >= Some(limit.as_secs_f64()));
        let tokens = self.options.token_limit.filter(|limit| self.elapsed() >= limit.as_secs_f64());
        time.map(StopReason::TimeLimit).or(tokens.map(StopReason::TokenLimit)).filter(|_| self.stop.is_none())
    }

    /// Whether a stop for this reason would wait for the job to save its work.
    pub fn stops_gracefully(&self, reason: StopReason) -> bool {
        reason.is_limit() || (self.stop.is_none() && self.takes_checkpoints())
    }

    /// Begins to stop the job. `saving_time` is how long saving its work is expected to take.
    pub fn request_stop(&mut self, reason: StopReason, saving_time: Duration) {
        // Only a signal can hasten a stop that is under way.
        if self.stop.is_none() || matches!(reason, StopReason::Signal(_)) {
            let grace = self.stops_gracefully(reason).then(|| reason.grace() + 2 * saving_time);
            self.out.log(Event::StopRequested { reason: reason.to_string() });
            self.stop = Some(StopRequest::new(reason, grace, self.out.now));
        }
    }

    /// Ends a job that is to stop, once its work is saved or the time is up. `unsaved` tells the user what is lost.
    pub fn stop_if_due(&mut self, is_saved: bool, unsaved: impl FnOnce() -> String) -> Flow {
        let Some(stop) = self.stop.as_ref().filter(|stop| is_saved || self.out.now >= stop.deadline) else {
            return Continue(());
        };
        if !is_saved && stop.grace.is_some() {
            self.out.notice(unsaved());
        }
        Break(JobEnd::Stopped(stop.reason))
    }

    /// Ends the job's work: at once after a failure or a stop, and otherwise by committing the output.
    pub fn finish(&mut self, end: JobEnd, summary: Summary) {
        let summary = Summary { warning: None, ..summary };
        let (status, error) = match end {
            JobEnd::Failed(error) => (Status::Failed, error),
            JobEnd::Stopped(reason) => (Status::Killed, reason.to_string()),
            JobEnd::Finished(epoch, files) => {
                self.record.progress = None;
                let summary = Box::new(Summary { status: Status::Succeeded, progress: None, ..summary });
                self.phase = Phase::Committing(summary.clone());
                self.pool.close(&mut self.out);
                return self.store(StoreOp::CommitOutput(epoch, files, summary));
            }
        };
        self.end(Summary { status, error: Some(error), ..summary });
    }

    pub fn on_output_committed(&mut self) {
        if let Phase::Committing(summary) = &self.phase {
            self.end((**summary).clone());
        }
    }

    fn end(&mut self, summary: Summary) {
        self.phase = Phase::Ended;
        self.pool.close(&mut self.out);
        self.out.log(Event::JobEnded { status: summary.status });
        self.out.act(Action::End(Box::new(summary)));
    }
}
