//! A running epoch: following its workers' progress, asking them for checkpoints, and collecting their results.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use newt_protocol::{
    BlockedRank, DeadlockDetector, Epoch, Event, Failure, Heartbeat, Idle, RankPhase, WorkerCommand,
    add_counters,
};

use super::checkpoints::Checkpoints;
use crate::coordinator::ContainerName;
use crate::coordinator::core::{Core, Flow, JobEnd, Position};

/// Containers arrive one by one, so a job that still lacks some grows only when none has arrived for this long.
const GROWTH_WAIT: Duration = Duration::from_secs(3);
/// After this long in one superstep, the user is told who waits for whom.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Running {
    /// In the order of the epoch's assignment.
    pub members: Vec<ContainerName>,
    /// The cluster has announced that it will take a container back, and no checkpoint was committed since.
    pub owes_checkpoint: bool,
    epoch: Epoch,
    ranks: u32,
    /// Each member's last heartbeat in this epoch.
    heartbeats: BTreeMap<ContainerName, Heartbeat>,
    /// The addresses of the ranks' own processes, in a script's job, until all are known.
    rank_addresses: BTreeMap<u32, SocketAddr>,
    /// Whether all ranks have connected to each other and have their state in place.
    has_started: bool,
    /// The highest superstep heard of, and since when.
    furthest: (u64, Duration),
    has_reported_stall: bool,
    deadlock: DeadlockDetector,
    /// The counters of each member that has finished.
    finished: BTreeMap<ContainerName, BTreeMap<String, u64>>,
    /// The lowest rank that has given a result so far, and the JSON of that result.
    result: Option<(u32, String)>,
}

impl Running {
    pub fn new(epoch: Epoch, ranks: u32, members: Vec<ContainerName>, now: Duration) -> Running {
        let heartbeats = members.iter().map(|name| (name.clone(), Heartbeat::default())).collect();
        Running { epoch, ranks, members, heartbeats, furthest: (0, now), ..Running::default() }
    }

    pub fn has_member(&self, name: &ContainerName) -> bool {
        self.heartbeats.contains_key(name)
    }

    pub fn on_heartbeat(&mut self, core: &mut Core, from: &ContainerName, heartbeat: Heartbeat) {
        if heartbeat.superstep > self.furthest.0 {
            self.furthest = (heartbeat.superstep, core.out.now);
            core.record.supersteps = Some(heartbeat.superstep);
            core.budget.position = Position::Stage(heartbeat.phase.to_string());
        }
        core.record.progress = heartbeat.progress.clone().or(core.record.progress.take());
        core.pool.note_alive_in(from, self.epoch.number);
        self.heartbeats.insert(from.clone(), heartbeat);
    }

    /// Tells all members where the processes of a script's ranks listen, once the last of those has started.
    pub fn on_listening(&mut self, core: &mut Core, rank: u32, address: SocketAddr) {
        self.rank_addresses.extend((rank < self.ranks).then_some((rank, address)));
        if self.rank_addresses.len() == self.ranks as usize {
            let all: Arc<[_]> = std::mem::take(&mut self.rank_addresses).into_values().collect();
            self.members
                .iter()
                .for_each(|name| core.out.send(name, WorkerCommand::Peers(self.epoch, all.clone())));
        }
    }

    /// Whether the job is a script that has reached no loop, and so has nothing to save.
    pub fn is_before_first_loop(&self) -> bool {
        self.heartbeats.values().all(|beat| beat.phase == RankPhase::Script)
    }

    pub fn on_start(&mut self, core: &mut Core, checkpoints: &mut Checkpoints) {
        if !std::mem::replace(&mut self.has_started, true) {
            self.members.iter().for_each(|name| core.pool.note_alive_in(name, self.epoch.number));
            let containers = self.members.iter().map(ToString::to_string).collect();
            let superstep = checkpoints.committed.superstep();
            core.out.log(Event::EpochStarted { containers, superstep });
            core.note_running(self.members.len(), superstep, None);
            checkpoints.interval_start.get_or_insert(core.out.now);
        }
    }

    /// Takes a member's last report. The job's work ends when every member has sent one.
    pub fn on_finished(
        &mut self,
        core: &mut Core,
        from: &ContainerName,
        supersteps: u64,
        result: Option<(u32, String)>,
        counters: BTreeMap<String, u64>,
    ) -> Flow {
        self.result = self.result.take().into_iter().chain(result).min_by_key(|(rank, _)| *rank);
        self.finished.insert(from.clone(), counters);
        if self.finished.len() < self.members.len() {
            return Flow::Continue(());
        }
        self.finished.values().for_each(|counters| add_counters(&mut core.record.counters, counters.clone()));
        core.set_result(self.result.as_ref().map(|(_, json)| json));
        core.record.supersteps = Some(supersteps);
        Flow::Break(JobEnd::Finished(self.epoch, Vec::new()))
    }

    /// Asks for checkpoints: on schedule, and at once when the job has to stop, shrink or grow.
    pub fn advance(&self, core: &mut Core, checkpoints: &mut Checkpoints) {
        core.pool.release_reclaimed(|name| self.has_member(name), &mut core.out);
        let is_urgent = core.stop.is_some()
            || (core.takes_checkpoints() && (self.owes_checkpoint || self.can_grow(core)));
        let due = if is_urgent { Some(0) } else { checkpoints.due(core) };
        if let Some(request) = due.and_then(|not_before| checkpoints.request(not_before)) {
            self.members
                .iter()
                .for_each(|name| core.out.send(name, WorkerCommand::Checkpoint(self.epoch, request)));
        }
    }

    pub fn can_grow(&self, core: &Core) -> bool {
        let (members, wanted) = (self.members.len(), core.wanted);
        let has_settled = core.out.now - core.pool.last_arrival >= GROWTH_WAIT;
        members < wanted && core.pool.ready().count() >= if has_settled { members + 1 } else { wanted }
    }

    /// Probes the members if their heartbeats suggest that all ranks wait for each other.
    pub fn look_for_deadlock(&mut self, core: &mut Core) {
        if self.deadlock.suspect(self.members.iter().map(|name| self.heartbeats.get(name)?.idle)) {
            self.members.iter().for_each(|name| core.out.send(name, WorkerCommand::Probe(self.epoch)));
        }
    }

    /// Takes a member's answer to a probe, and gives the program's failure once a deadlock is certain.
    pub fn on_probed(
        &mut self,
        from: &ContainerName,
        answer: Option<(Idle, Vec<BlockedRank>)>,
    ) -> Option<Failure> {
        self.deadlock.confirm(self.members.iter().position(|name| name == from)?, answer)
    }

    /// Tells the user of a stage that holds up a checkpoint, and of ranks that hold up the others.
    pub fn warn_of_delays(&mut self, core: &mut Core, checkpoints: &mut Checkpoints) {
        let Some(slowest) = self.heartbeats.values().min_by_key(|beat| beat.superstep) else { return };
        checkpoints.warn_if_overdue(core, slowest);
        if core.out.now - self.furthest.1 <= STALL_TIMEOUT || self.has_reported_stall {
            return;
        }
        let waiting = BTreeMap::from_iter(self.heartbeats.values().flat_map(|beat| &beat.waiting).cloned());
        let Some(collective) = waiting.values().next() else { return };
        let cause = match (0..self.ranks).find(|rank| !waiting.contains_key(rank)) {
            Some(busy) => format!("for rank {busy}, which is computing or blocked in the program's own code"),
            None => "for data from one another".into(),
        };
        self.has_reported_stall = true;
        let (count, stage) = (waiting.len(), &slowest.phase);
        core.out.notice(format!(
            "{count} ranks have waited for a minute in {collective} (stage {stage}) {cause}"
        ));
    }
}
