//! The time between epochs: waiting for containers, and deciding when to go on and with which.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use newt_protocol::{CheckpointEvery, EpochAssignment, Restore, Status, WorkerCommand};

use super::pool::Attempts;
use super::running::Running;
use super::{Coordinator, Name, Phase, StoreOp, placement};

/// How long a job that has run waits for a replacement before its survivors take over the lost ranks.
const REPLACEMENT_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Gathering {
    since: Duration,
    /// Whether the coming epoch's staging directories exist.
    pub is_staged: bool,
    /// Nothing begins before then.
    pub not_before: Duration,
    /// The job left its last epoch to grow or to yield, and has nothing to wait for.
    pub is_by_choice: bool,
    pub quarrel: Option<Quarrel>,
}

/// One worker could not reach another. If neither turns out to be dead, the network is at fault, and one must go.
pub(super) struct Quarrel {
    pub accuser: Name,
    pub accused: Name,
    pub detail: String,
}

impl Gathering {
    /// Leaves out of the wait a time in which the coordinator itself was not running.
    pub fn excuse(&mut self, pause: Duration, now: Duration) {
        self.since = now.min(self.since + pause);
    }

    pub fn note_loss(&mut self, name: &Name) {
        self.quarrel.take_if(|quarrel| [&quarrel.accuser, &quarrel.accused].contains(&name));
    }
}

impl Coordinator {
    /// Leaves the live epoch, if there is one, and prepares the next.
    pub(super) fn gather(&mut self) {
        let since = self.out.now;
        let gathering =
            Gathering { since, is_staged: false, not_before: since, is_by_choice: false, quarrel: None };
        if let Phase::Running(running) = std::mem::replace(&mut self.phase, Phase::Gathering(gathering)) {
            let survivors = running.members.iter().filter(|name| self.pool.containers.contains_key(*name));
            survivors.for_each(|name| self.out.send(name, WorkerCommand::Halt));
        }
        self.checkpoints.draft = None;
        self.epoch.number += 1;
        self.store(StoreOp::OpenEpoch(self.epoch));
    }

    /// Leaves the live epoch because something was lost.
    pub(super) fn interrupt(&mut self) {
        self.interrupted_at.get_or_insert(self.out.now);
        self.gather();
    }

    pub(super) fn try_to_begin(&mut self) {
        self.owes_checkpoint = false;
        self.pool.yield_doomed(|_| false, &mut self.out);
        self.settle_quarrel();
        let Phase::Gathering(gathering) = &self.phase else { return };
        let is_clear = gathering.is_staged && gathering.quarrel.is_none() && self.pool.news.lost.is_empty();
        if !is_clear || self.out.now < gathering.not_before {
            return;
        }
        let (ready, wanted) = (self.pool.ready().count(), self.wanted());
        if ready >= wanted {
            return self.begin(wanted);
        }
        let is_first_start = self.attempts == 0 && self.record.seconds.startup.is_none();
        if is_first_start {
            // The start timeout is fair only if the job asks throughout.
            self.pool.stop_backing_off();
        }
        let patience = match () {
            () if gathering.is_by_choice || self.pool.is_backing_off(self.out.now) => Duration::ZERO,
            () if is_first_start => self.options.start_timeout,
            () => self.options.start_timeout.min(REPLACEMENT_WAIT),
        };
        let are_some_starting = ready < self.pool.containers.len();
        if self.out.now - gathering.since < patience || are_some_starting {
            return;
        }
        match self.objection_to(ready) {
            None => {
                self.out.notice(format!(
                    "going on with {ready} of {wanted} containers, and still asking for the rest"
                ));
                self.begin(ready);
            }
            Some(objection) if is_first_start => {
                let waited = humantime::format_duration(patience);
                let error = format!(
                    "got {ready} of {wanted} containers within --start-timeout {waited}: {objection}"
                );
                self.stop(Status::Failed, error);
            }
            Some(objection) => {
                self.out.notice(format!("waiting for more than {ready} of {wanted} containers: {objection}"));
                self.pool.stop_backing_off();
            }
        }
    }

    /// Why the job cannot run on just this many containers.
    fn objection_to(&self, containers: usize) -> Option<String> {
        let fewest = (self.options.min_containers as usize).clamp(1, self.wanted());
        if containers < fewest {
            return Some(format!("--min-containers is {fewest}"));
        }
        self.memory.objection_to((self.ranks as usize).div_ceil(containers))
    }

    fn settle_quarrel(&mut self) {
        let Phase::Gathering(gathering) = &mut self.phase else { return };
        // A heartbeat that was already on its way proves nothing.
        let proof_of_life = gathering.since + 2 * self.options.heartbeat_interval();
        let containers = &mut self.pool.containers;
        let is_alive =
            |name| containers.get(name).is_some_and(|container| container.last_heard > proof_of_life);
        let Some(quarrel) = &gathering.quarrel else { return };
        if !is_alive(&quarrel.accuser) || !is_alive(&quarrel.accused) {
            return;
        }
        // One that is cut off from everybody accuses another each time, so whoever quarrels more has to go.
        let [accuser, accused] = [&quarrel.accuser, &quarrel.accused].map(|name| {
            containers.get_mut(name).map_or(0, |container| {
                container.quarrels += 1;
                container.quarrels
            })
        });
        let loser = if accuser > accused { &quarrel.accuser } else { &quarrel.accused };
        self.pool.evict(loser, format!("the network failed {}", quarrel.detail), &mut self.out);
    }

    fn begin(&mut self, count: usize) {
        let mut chosen: Vec<_> = self.pool.ready().collect();
        chosen.sort_by_key(|(_, hello)| Reverse(hello.ranks.len()));
        chosen.truncate(count);
        let held: Vec<&[u32]> = chosen.iter().map(|(_, hello)| &hello.ranks[..]).collect();
        let placed = placement::place(self.ranks, &held).into_iter();
        let mut members: Vec<_> =
            placed.zip(chosen).map(|(ranks, (name, hello))| (ranks, name.clone(), hello.address)).collect();
        // In rank order, containers that meet first in a round hold neighbouring subtrees.
        members.sort();

        let addresses: Arc<[_]> = members.iter().map(|(.., address)| *address).collect();
        let mut placement = vec![0; self.ranks as usize];
        for (member, (ranks, ..)) in (0..).zip(&members) {
            ranks.iter().for_each(|&rank| placement[rank as usize] = member);
        }
        let placement: Arc<[u32]> = placement.into();
        let from = self.checkpoints.superstep();
        let crash = self.chaos.as_mut().and_then(|chaos| chaos.next(from, count));
        let for_crash = crash.as_ref().filter(|_| self.options.checkpoint_every == CheckpointEvery::Auto);
        let due = self
            .checkpoints
            .due(self.out.now, self.budget.failures)
            .or(for_crash.map(|crash| crash.checkpoint_at));
        let checkpoint = due.and_then(|not_before| self.checkpoints.request(not_before));

        self.attempts += 1;
        self.first_began_at.get_or_insert(self.out.now);
        self.pool.containers.values_mut().for_each(|container| container.is_chaos_victim = false);
        for (member, (ranks, name, _)) in members.iter().enumerate() {
            let crash_at = crash.as_ref().filter(|crash| crash.member == member).map(|crash| crash.superstep);
            let restore = self.checkpoints.newest().map(|manifest| Restore {
                id: manifest.id,
                files: ranks
                    .iter()
                    .filter_map(|&rank| Some((rank, *manifest.ranks.get(rank as usize)?)))
                    .collect(),
                saved_files: ranks
                    .iter()
                    .filter_map(|rank| Some((*rank, manifest.saved_files.get(rank)?.clone())))
                    .collect(),
            });
            if let Some(container) = self.pool.containers.get_mut(name) {
                container.is_chaos_victim = crash_at.is_some();
                let first = container.attempts.map_or(self.attempts, |attempts| attempts.first);
                container.attempts = Some(Attempts { first, last: self.attempts });
                container.ranks.clone_from(ranks);
                container.most_ranks = container.most_ranks.max(ranks.len());
                container.hello.iter_mut().for_each(|hello| hello.ranks.clone_from(ranks));
            }
            let (members, placement, member) = (addresses.clone(), placement.clone(), member as u32);
            // The driver knows where output is staged.
            let plan = EpochAssignment {
                epoch: self.epoch,
                members,
                placement,
                member,
                restore,
                checkpoint,
                output: None,
                crash_at,
            };
            self.out.send(name, WorkerCommand::Begin(Box::new(plan)));
        }
        self.record.containers = Some(count as u32);
        self.phase = Phase::Running(Running::new(
            members.into_iter().map(|(_, name, _)| name).collect(),
            self.out.now,
        ));
    }
}
