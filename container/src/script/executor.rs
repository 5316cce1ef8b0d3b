//! The executor of a script's job: it runs one process per local rank, and merges their reports.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::process::Command;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use newt_jobdir::Assignment;
use newt_protocol::{
    BlockedRank, EpochAssignment, Failure, Heartbeat, Idle, Interruption, JobSpec, RankPhase, Report,
    Restore, WorkerCommand, add_counters,
};
use parking_lot::Mutex;
use rustix::process::Signal;

use super::child::{Child, ChildEvent};
use super::forward::Forwarder;
use super::relay;
use super::start::Setup;
use crate::job::Job;
use crate::threads::{crash, spawn_helper};
use crate::worker::{Executor, WorkerConfig, WorkerError, serve};

/// How long an interpreter may take to start, beyond the heartbeat timeout.
const START_TIMEOUT: Duration = Duration::from_secs(90);

/// Makes the command that starts a rank's process.
pub type RankCommand = Box<dyn Fn() -> Command>;

/// Serves a script's job until a coordinator tells this worker to exit, the job ends, or no coordinator is found.
pub fn work(
    config: &WorkerConfig,
    spec: JobSpec,
    job_dir: Assignment,
    command: RankCommand,
) -> Result<(), WorkerError> {
    // The worker ends before it is given ranks, so that the job can go on without this host.
    if let Some(level) =
        spec.launch.script.as_ref().and_then(|it| it.cpu).filter(|level| !level.is_available())
    {
        let message =
            format!("the CPU of {} lacks the features of --cpu {level}; choose a lower level", config.host);
        return Err(io::Error::other(message).into());
    }
    serve(config, spec, |job| {
        let address =
            (&*config.host, 0).to_socket_addrs()?.next().unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into());
        let (epoch, children, cleanup, ranks) = Default::default();
        Ok(ScriptExecutor { config, job, job_dir, command, address, epoch, children, cleanup, ranks })
    })
}

struct ScriptExecutor<'a> {
    config: &'a WorkerConfig,
    job: Arc<Job>,
    job_dir: Assignment,
    command: RankCommand,
    /// The host's address, by which the coordinator gives consecutive ranks to one host.
    address: SocketAddr,
    epoch: Option<Arc<RunningEpoch>>,
    children: Vec<Child>,
    /// The thread that waits for the last epoch's processes, and for room for their last output.
    cleanup: Option<JoinHandle<()>>,
    /// The ranks of the last epoch, in the order of `children`.
    ranks: Vec<u32>,
}

/// What the threads that listen to one epoch's processes share.
struct RunningEpoch {
    job: Arc<Job>,
    assignment: EpochAssignment,
    began: Instant,
    ranks: Mutex<BTreeMap<u32, RankState>>,
}

/// What a rank's process has reported.
#[derive(Default)]
struct RankState {
    heartbeat: Heartbeat,
    /// How many of the worker's heartbeats have gone by since the process last reported.
    silent_for: u32,
    has_started: bool,
    is_ending: bool,
    probed: Option<Option<(Idle, Vec<BlockedRank>)>>,
    finished: Option<Report>,
}

impl ScriptExecutor<'_> {
    fn halt(&mut self) -> io::Result<()> {
        self.epoch = None;
        self.children.iter().for_each(Child::kill);
        let ended = (self.cleanup.take(), std::mem::take(&mut self.children));
        self.cleanup = Some(spawn_helper("cleanup", move || drop((ended.0.map(JoinHandle::join), ended.1)))?);
        Ok(())
    }

    fn begin(&mut self, assignment: EpochAssignment) -> io::Result<()> {
        self.halt()?;
        let here = (0..).zip(assignment.placement.iter()).filter(|&(_, &member)| member == assignment.member);
        self.ranks = here.map(|(rank, _)| rank).collect();
        let ranks = Mutex::new(self.ranks.iter().map(|&rank| (rank, RankState::default())).collect());
        let epoch =
            Arc::new(RunningEpoch { job: self.job.clone(), assignment, began: Instant::now(), ranks });
        let (config, spec) = (self.config, &self.job.spec);
        let mut setup = Setup {
            spec: spec.clone(),
            job: self.job_dir.clone(),
            secret: config.secret.clone(),
            host: config.host.clone(),
            free_cores: usize::from(self.ranks.len() <= config.free_cores.min(spec.run.cores as usize)),
            scratch: std::path::absolute(&config.scratch)?,
            epoch: epoch.assignment.epoch,
            rank: 0,
        };
        for &rank in &self.ranks {
            setup.rank = rank;
            let forwarder =
                (rank == 0 && spec.run.is_on_yarn()).then(|| Forwarder::new(self.job.clone()).into());
            let (command, listener) = ((self.command)(), epoch.clone());
            let program = command.get_program().display().to_string();
            match Child::start(command, &setup, forwarder, move |event| listener.on_event(rank, event)) {
                Ok(child) => self.children.push(child),
                // The machine is out of memory or processes, and another container may do better.
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::OutOfMemory) => {
                    return Err(error);
                }
                Err(error) => {
                    epoch.fail(rank, format!("cannot start {program}: {error}"));
                    return Ok(());
                }
            }
        }
        self.epoch = Some(epoch);
        Ok(())
    }

    /// Gives each process an assignment in which every rank is a member of its own.
    fn connect(&self, assignment: &EpochAssignment, members: &Arc<[SocketAddr]>) {
        let placement: Arc<[u32]> = (0..members.len() as u32).collect();
        for (child, &rank) in self.children.iter().zip(&self.ranks) {
            let restore = assignment.restore.as_ref().map(|all| Restore {
                id: all.id,
                files: all.files.range(rank..=rank).map(|(&rank, &files)| (rank, files)).collect(),
                saved_files: all
                    .saved_files
                    .range(rank..=rank)
                    .map(|(&rank, it)| (rank, it.clone()))
                    .collect(),
            });
            let (members, placement, output) =
                (members.clone(), placement.clone(), assignment.output.clone());
            let own = EpochAssignment { members, placement, member: rank, restore, output, ..*assignment };
            child.send(&WorkerCommand::Begin(Box::new(own)));
        }
    }
}

impl Executor for ScriptExecutor<'_> {
    fn handle(&mut self, command: WorkerCommand) -> io::Result<()> {
        let running = self.epoch.as_ref().map(|epoch| &epoch.assignment);
        let is_running = |epoch| running.is_some_and(|running| running.epoch == epoch);
        match command {
            WorkerCommand::Begin(assignment) => self.begin(*assignment)?,
            WorkerCommand::Halt | WorkerCommand::Exit => self.halt()?,
            WorkerCommand::Peers(epoch, members) if is_running(epoch) => {
                running.inspect(|assignment| self.connect(assignment, &members));
            }
            WorkerCommand::Checkpoint(epoch, _) | WorkerCommand::Probe(epoch) if is_running(epoch) => {
                self.children.iter().for_each(|child| child.send(&command));
            }
            WorkerCommand::Probe(epoch) => (self.job.report)(Report::Probed(epoch, None)),
            _ => {}
        }
        Ok(())
    }

    fn heartbeat(&self) -> Heartbeat {
        self.children.iter().for_each(|child| child.send(&WorkerCommand::Heartbeat));
        if let Some(rank) = self.epoch.as_ref().and_then(|epoch| epoch.silent_rank()) {
            tracing::error!(
                "the process of rank {rank} is silent (--heartbeat-timeout), so its container ends"
            );
            self.children.iter().for_each(Child::kill);
            crash();
        }
        self.epoch.as_ref().map_or_else(Heartbeat::default, |epoch| epoch.heartbeat())
    }

    fn introduction(&self) -> (SocketAddr, Vec<u32>) {
        (self.address, self.ranks.clone())
    }
}

impl Drop for ScriptExecutor<'_> {
    fn drop(&mut self) {
        let _ = self.halt();
        self.cleanup.take().map(JoinHandle::join);
    }
}

impl RunningEpoch {
    fn on_event(&self, rank: u32, event: ChildEvent) {
        match event {
            ChildEvent::Report(report) => self.on_report(rank, *report),
            ChildEvent::Ending => self.ranks.lock().entry(rank).or_default().is_ending = true,
            // On a cluster, an interpreter that cannot even start may be at fault on this node alone.
            ChildEvent::Exited(status) if self.job.spec.run.is_on_yarn() && !self.has_started(rank) => {
                let _ = writeln!(
                    io::stderr(),
                    "the Python of rank {rank} could not start, and gave status {status}"
                );
                std::process::exit(1);
            }
            ChildEvent::Exited(status) => self.fail(
                rank,
                format!("its Python process exited with status {status} before the script had ended"),
            ),
            // The container ends as its rank did, so that the coordinator can tell a kill from a crash.
            ChildEvent::Signalled(signal)
                if [Signal::KILL, Signal::TERM].map(Signal::as_raw).contains(&signal) =>
            {
                crash()
            }
            ChildEvent::Signalled(signal) => {
                let _ = writeln!(io::stderr(), "the process of rank {rank} ended with signal {signal}");
                std::process::exit(128 + signal);
            }
        }
    }

    fn has_started(&self, rank: u32) -> bool {
        self.ranks.lock().get(&rank).is_some_and(|state| state.has_started)
    }

    fn on_report(&self, rank: u32, report: Report) {
        let mut ranks = self.ranks.lock();
        let state = ranks.entry(rank).or_default();
        (state.silent_for, state.has_started) = (0, true);
        let merged = match report {
            Report::Heartbeat(heartbeat) => return state.heartbeat = heartbeat,
            Report::Interrupted(epoch, Interruption::Peer { member, detail }) => {
                let member = self.assignment.placement.get(member as usize).copied().unwrap_or(member);
                Some(Report::Interrupted(epoch, Interruption::Peer { member, detail }))
            }
            Report::Probed(epoch, answer) => {
                state.probed = Some(answer);
                merge_probes(&mut ranks).map(|answer| Report::Probed(epoch, answer))
            }
            Report::Finished { .. } if let Some(error) = relay::failure() => {
                drop(ranks);
                return self.fail(rank, format!("cannot write to standard output: {error}"));
            }
            Report::Finished { .. } => {
                state.finished = Some(report);
                merge_finished(&mut ranks)
            }
            report => Some(report),
        };
        merged.map(&self.job.report);
    }

    fn fail(&self, rank: u32, message: String) {
        let last = self.ranks.lock().entry(rank).or_default().heartbeat.clone();
        let failure = Failure {
            rank,
            stage: phase_of(&last).to_string(),
            superstep: last.superstep,
            message,
            result: None,
        };
        (self.job.report)(Report::Failed(self.assignment.epoch, failure));
    }

    /// Counts one of the worker's heartbeats, and returns a rank whose process has been silent for too many.
    fn silent_rank(&self) -> Option<u32> {
        let (mut ranks, options) = (self.ranks.lock(), &self.job.spec.run);
        ranks.values_mut().for_each(|state| state.silent_for += u32::from(!state.is_ending));
        let is_silent = |state: &RankState| {
            let allowance = if state.has_started { Duration::ZERO } else { START_TIMEOUT };
            options.heartbeat_interval() * state.silent_for > options.heartbeat_timeout + allowance
        };
        ranks.iter().find(|(_, state)| is_silent(state)).map(|(&rank, _)| rank)
    }

    /// Merges the processes' last heartbeats.
    fn heartbeat(&self) -> Heartbeat {
        let ranks = self.ranks.lock();
        let slowest = ranks.values().map(|state| &state.heartbeat).min_by_key(|beat| beat.superstep);
        let mut merged = Heartbeat {
            epoch: self.assignment.epoch,
            superstep: slowest.map_or(0, |beat| beat.superstep),
            checkpoint: slowest.map_or(0, |beat| beat.checkpoint),
            phase: slowest.map_or(RankPhase::Script, phase_of),
            seconds: self.began.elapsed().as_secs_f64(),
            idle: Some(Idle::default()),
            ..Heartbeat::default()
        };
        for state in ranks.values() {
            let beat = state.heartbeat.clone();
            merged.waiting.extend(beat.waiting);
            merged.waited.extend(beat.waited);
            merged.idle = merged.idle.zip(beat.idle).map(|(sum, idle)| add_idle(sum, idle));
            merged.progress = merged.progress.or(beat.progress);
            merged.peak_memory += beat.peak_memory;
            merged.bytes_sent += beat.bytes_sent;
            add_counters(&mut merged.counters, beat.counters);
        }
        merged
    }
}

/// A process that has not reported yet is at the script's top.
fn phase_of(heartbeat: &Heartbeat) -> RankPhase {
    if heartbeat.phase == RankPhase::NotStarted { RankPhase::Script } else { heartbeat.phase.clone() }
}

fn add_idle(one: Idle, other: Idle) -> Idle {
    Idle { times: one.times + other.times, balance: one.balance.wrapping_add(other.balance) }
}

/// The container's answer to a probe, once all of its ranks have answered.
fn merge_probes(ranks: &mut BTreeMap<u32, RankState>) -> Option<Option<(Idle, Vec<BlockedRank>)>> {
    ranks.values().all(|state| state.probed.is_some()).then(|| {
        let answers = Vec::from_iter(ranks.values_mut().map(|state| state.probed.take().flatten()));
        answers.into_iter().try_fold((Idle::default(), Vec::new()), |(sum, mut all), answer| {
            let (idle, blocked) = answer?;
            all.extend(blocked);
            Some((add_idle(sum, idle), all))
        })
    })
}

/// The container's last report, once all of its ranks have finished.
fn merge_finished(ranks: &mut BTreeMap<u32, RankState>) -> Option<Report> {
    let reports = ranks.values().all(|state| state.finished.is_some()).then(|| ranks.values_mut())?;
    reports.filter_map(|state| state.finished.take()).reduce(|mut merged, report| {
        if let (
            Report::Finished { result: first, counters: sums, .. },
            Report::Finished { result, counters, .. },
        ) = (&mut merged, report)
        {
            *first = first.take().or(result);
            add_counters(sums, counters);
        }
        merged
    })
}
