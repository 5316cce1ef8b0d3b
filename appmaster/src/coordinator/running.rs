//! A live epoch: its workers' reports, its checkpoints and its end.

use std::collections::BTreeMap;
use std::time::Duration;

use newt_protocol::{
    CheckpointEvery, Event, Failure, Heartbeat, Interruption, RankPhase, Report, Status, StorageFailure,
    Summary, WorkerCommand, add_counters,
};

use super::gathering::Quarrel;
use super::{Coordinator, Name, Phase, StoreOp};

/// Containers come one by one, so the job grows once none has come for this long.
const GROWTH_WAIT: Duration = Duration::from_secs(3);
const SHORTEST_OVERDUE: Duration = Duration::from_secs(5);
const LONGEST_OVERDUE: Duration = Duration::from_secs(60);
/// After this long in one superstep, the user is told who waits for whom.
const STALL: Duration = Duration::from_secs(60);

pub(super) struct Running {
    /// In the order of the plan.
    pub members: Vec<Name>,
    /// Each member's last heartbeat in this epoch.
    heartbeats: BTreeMap<Name, Heartbeat>,
    has_met: bool,
    /// The highest superstep heard of, and since when.
    furthest: (u64, Duration),
    has_reported_stall: bool,
    finished: BTreeMap<Name, Finished>,
}

struct Finished {
    result: Option<(u32, String)>,
    counters: BTreeMap<String, u64>,
}

impl Running {
    pub fn new(members: Vec<Name>, now: Duration) -> Running {
        let heartbeats = members.iter().map(|name| (name.clone(), Heartbeat::default())).collect();
        Running {
            members,
            heartbeats,
            has_met: false,
            furthest: (0, now),
            has_reported_stall: false,
            finished: BTreeMap::new(),
        }
    }

    pub fn has_member(&self, name: &Name) -> bool {
        self.heartbeats.contains_key(name)
    }
}

impl Coordinator {
    pub(super) fn takes_checkpoints(&self) -> bool {
        self.options.checkpoint_every != CheckpointEvery::Never
    }

    pub(super) fn take_report(&mut self, from: &Name, report: Report) {
        if let Report::Heartbeat(heartbeat) = &report {
            self.out.send(from, WorkerCommand::Heartbeat);
            self.note_memory(from, heartbeat.peak_memory);
        }
        let running = match &mut self.phase {
            Phase::Running(running) if running.has_member(from) => running,
            Phase::Batch(_) => return self.take_batch_report(from, report),
            _ => return,
        };
        match report {
            Report::Notice(text) => self.out.notice(text),
            Report::Heartbeat(heartbeat) if heartbeat.epoch == self.epoch => {
                if heartbeat.superstep > running.furthest.0 {
                    running.furthest = (heartbeat.superstep, self.out.now);
                    self.record.supersteps = Some(heartbeat.superstep);
                    self.place = format!(" in or after stage {}", heartbeat.phase);
                }
                self.record.progress = heartbeat.progress.clone().or(self.record.progress.take());
                running.heartbeats.insert(from.clone(), heartbeat);
                self.pool.seen_in(from, self.attempts);
            }
            Report::Running(epoch) if epoch == self.epoch && !running.has_met => {
                running.has_met = true;
                running.members.iter().for_each(|name| self.pool.seen_in(name, self.attempts));
                let containers = running.members.iter().map(ToString::to_string).collect();
                self.note_running(containers);
            }
            Report::Saved(saved) if saved.id.epoch == self.epoch => {
                self.stopping.iter_mut().for_each(|stopping| stopping.extend(self.out.now));
                if let Some((manifest, predecessor)) = self.checkpoints.saved(saved) {
                    self.store(StoreOp::CommitCheckpoint { manifest, predecessor });
                }
            }
            Report::UploadFailed(epoch, failure) if epoch == self.epoch => {
                let what = "a checkpoint's upload failed, and is retried while the job goes on";
                self.take_checkpoint_failure(what, &failure);
            }
            Report::Finished { epoch, supersteps, result, counters } if epoch == self.epoch => {
                running.finished.insert(from.clone(), Finished { result, counters });
                if running.finished.len() == running.members.len() {
                    let finished = std::mem::take(&mut running.finished);
                    self.commit_output(supersteps, finished);
                }
            }
            Report::Failed(epoch, failure) if epoch == self.epoch => self.take_failure(from, &failure),
            Report::Interrupted(epoch, interruption) if epoch == self.epoch => {
                let accused = match interruption {
                    Interruption::Peer { member, .. } => running.members.get(member as usize).cloned(),
                    _ => None,
                };
                self.take_interruption(from, accused, interruption);
            }
            _ => {}
        }
    }

    fn note_memory(&mut self, name: &Name, peak: u64) {
        let Some(container) = self.pool.containers.get_mut(name) else { return };
        self.memory.measure(peak, container.most_ranks);
        if peak > container.peak_memory {
            container.peak_memory = peak;
            self.record.peak_memory.insert(name.to_string(), peak);
        }
    }

    pub(super) fn take_failure(&mut self, from: &Name, failure: &Failure) {
        self.record.supersteps = Some(failure.superstep);
        self.record.result = failure.result.as_deref().and_then(|json| serde_json::from_str(json).ok());
        self.stop(Status::Failed, self.placed(failure, from));
    }

    /// A program's failure and, on a cluster, where it happened.
    pub(super) fn placed(&self, failure: &impl ToString, name: &Name) -> String {
        let container = self.pool.containers.get(name).filter(|_| self.options.is_on_yarn());
        let place = container.map(|container| format!("\nin container {name} on {}", container.host));
        failure.to_string() + &place.unwrap_or_default()
    }

    fn note_running(&mut self, containers: Vec<String>) {
        let (now, superstep, count) = (self.out.now, self.checkpoints.superstep(), containers.len() as u32);
        self.out.log(Event::EpochStarted { containers, superstep });
        self.record.status = Status::Running;
        self.record.seconds.startup = self.record.seconds.startup.or(Some(self.elapsed()));
        self.checkpoints.last_time.get_or_insert(now);
        if let Some(since) = self.interrupted_at.take() {
            self.note_recovery(now - since, count, None);
        }
    }

    pub(super) fn note_recovery(&mut self, downtime: Duration, containers: u32, kept_tasks: Option<u64>) {
        let (superstep, seconds) = (self.checkpoints.superstep(), downtime.as_secs_f64());
        *self.record.recoveries.get_or_insert(0) += 1;
        *self.record.seconds.recovery.get_or_insert(0.0) += seconds;
        self.out.log(Event::Recovered { superstep, containers, seconds, kept_tasks });
    }

    fn take_interruption(&mut self, from: &Name, accused: Option<Name>, interruption: Interruption) {
        match interruption {
            Interruption::Peer { detail, .. } => {
                self.interrupt();
                if let Phase::Gathering(gathering) = &mut self.phase {
                    gathering.quarrel =
                        accused.map(|accused| Quarrel { accuser: from.clone(), accused, detail });
                }
            }
            Interruption::Storage(detail) => self.take_outage(&detail),
            Interruption::Unreachable(detail) => self.take_unreachable_checkpoint(&detail),
            Interruption::Damaged(detail) => self.take_damaged_checkpoint(&detail),
            Interruption::DamagedFile { name, detail } => self.take_damaged_file(&name, &detail),
            Interruption::Full(failure) => self.take_full_storage(from, &failure),
        }
    }

    /// Asks for checkpoints: on schedule, and at once where the job has to stop, yield or grow.
    pub(super) fn steer(&mut self) {
        let Phase::Running(running) = &self.phase else { return };
        self.pool.yield_doomed(|name| running.has_member(name), &mut self.out);
        let is_urgent = self.stopping.is_some()
            || (self.takes_checkpoints() && (self.owes_checkpoint || self.can_grow(running)));
        let due = if is_urgent { Some(0) } else { self.checkpoints.due(self.out.now, self.budget.failures) };
        if let Some(ticket) = due.and_then(|not_before| self.checkpoints.request(not_before)) {
            running
                .members
                .iter()
                .for_each(|name| self.out.send(name, WorkerCommand::Checkpoint(self.epoch, ticket)));
        }
    }

    fn can_grow(&self, running: &Running) -> bool {
        let (members, wanted) = (running.members.len(), self.wanted());
        let has_settled = self.out.now - self.pool.last_arrival >= GROWTH_WAIT;
        members < wanted && self.pool.ready().count() >= if has_settled { members + 1 } else { wanted }
    }

    pub(super) fn checkpoint_stored(&mut self, outcome: Result<(), StorageFailure>) {
        let event = self.checkpoints.end_commit(outcome.is_ok(), self.out.now);
        let what = "a checkpoint could not be committed; the last good one stands";
        if outcome.is_err_and(|failure| !self.take_checkpoint_failure(what, &failure)) {
            // A job that is to stop has no better chance to wait for.
            self.stopping.iter_mut().for_each(|stopping| stopping.finish(false));
        }
        let Some((event, id)) = event.zip(self.checkpoints.newest().map(|manifest| manifest.id)) else {
            return;
        };
        self.out.log(event);
        self.budget.note_progress(self.attempts);
        self.memory.note_progress();
        (self.outages, self.owes_checkpoint, self.checkpoint_warning) = (0, false, None);
        if self.keeps_one_checkpoint && matches!(self.phase, Phase::Running(_) | Phase::Gathering(_)) {
            self.make_room();
        }
        let Phase::Running(running) = &self.phase else { return };
        let must_yield = running
            .members
            .iter()
            .any(|name| self.pool.containers.get(name).is_some_and(|it| it.reclaim.is_some()));
        if let Some(stopping) = &mut self.stopping {
            stopping.finish(true);
        } else if must_yield || self.can_grow(running) {
            self.interrupted_at = self.interrupted_at.or(must_yield.then_some(self.out.now));
            self.gather();
            if let Phase::Gathering(gathering) = &mut self.phase {
                gathering.is_by_choice = true;
            }
        } else {
            running.members.iter().for_each(|name| self.out.send(name, WorkerCommand::Committed(id)));
        }
    }

    fn commit_output(&mut self, supersteps: u64, finished: BTreeMap<Name, Finished>) {
        let mut results = BTreeMap::new();
        for Finished { result, counters } in finished.into_values() {
            results.extend(result);
            add_counters(&mut self.record.counters, counters);
        }
        self.record.result = results.values().next().and_then(|json| serde_json::from_str(json).ok());
        self.record.supersteps = Some(supersteps);
        self.record.progress = None;
        let summary = Box::new(Summary { status: Status::Succeeded, warning: None, ..self.summary() });
        self.phase = Phase::Committing(summary.clone());
        self.pool.close(&mut self.out);
        self.store(StoreOp::CommitOutput(self.epoch, summary));
    }

    /// Tells the user of a stage that holds up a checkpoint, and of ranks that hold up the others.
    pub(super) fn warn_of_delays(&mut self) {
        let Phase::Running(running) = &mut self.phase else { return };
        let now = self.out.now;
        let Some(slowest) = running.heartbeats.values().min_by_key(|heartbeat| heartbeat.superstep) else {
            return;
        };
        let (stage, superstep) = (&slowest.phase, slowest.superstep);
        let patience = self.checkpoints.interval(now, self.budget.failures).unwrap_or_default();
        if let Some(draft) = &mut self.checkpoints.draft {
            let is_in_a_stage = matches!(stage, RankPhase::Stage(_));
            let is_waiting = is_in_a_stage
                && superstep + 1 >= draft.ticket.not_before
                && slowest.checkpoint < draft.ticket.number;
            draft.due_since = draft.due_since.or(Some(now)).filter(|_| is_waiting);
            if draft
                .due_since
                .is_some_and(|since| now - since > patience.clamp(SHORTEST_OVERDUE, LONGEST_OVERDUE))
                && !std::mem::replace(&mut self.checkpoints.has_warned, true)
            {
                self.out.notice(format!(
                    "a checkpoint is overdue, because stage {stage} does not end. Checkpoints fall only between \
                     stages: have it return Next::Stage with its own label after a bounded amount of work"
                ));
            }
        }
        if now - running.furthest.1 > STALL && !running.has_reported_stall {
            let waiting: BTreeMap<_, _> =
                running.heartbeats.values().flat_map(|beat| &beat.waiting).cloned().collect();
            let Some(collective) = waiting.values().next() else { return };
            let cause = match (0..self.ranks).find(|rank| !waiting.contains_key(rank)) {
                Some(busy) => {
                    format!("for rank {busy}, which is computing or blocked in the program's own code")
                }
                None => "for data from one another".into(),
            };
            running.has_reported_stall = true;
            self.out.notice(format!(
                "{} ranks have waited for a minute in {collective} (stage {stage}) {cause}",
                waiting.len()
            ));
        }
    }
}
