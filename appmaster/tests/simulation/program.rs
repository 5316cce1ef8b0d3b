//! The program's ranks in one epoch: connecting, supersteps, checkpoints and output.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use newt_appmaster::coordinator::Exit;
use newt_protocol::{CheckpointId, CheckpointRequest, Epoch, Failure, Interruption, Report, SavedRank};

use crate::faults::Fault;
use crate::storage::{failure, fixed_digest, state_digest};
use crate::world::{Millis, SECOND, World};

#[derive(Default)]
pub struct Run {
    pub members: Vec<usize>,
    pub restores: Option<CheckpointId>,
    pub superstep: u64,
    pub last_checkpoint: u64,
    has_started: bool,
    blocked_since: Option<Millis>,
    uploads: usize,
    /// The members whose output is staged.
    pub finished: BTreeSet<usize>,
}

impl World {
    pub fn start_run(&mut self, epoch: Epoch, members: Vec<usize>, from: Option<(CheckpointId, u64)>) {
        let (restores, superstep) = (from.map(|from| from.0), from.map_or(0, |from| from.1));
        let last_checkpoint = restores.map_or(0, |id| id.number);
        self.runs.insert(epoch, Run { members, restores, superstep, last_checkpoint, ..Run::default() });
        self.within(25..=500, move |world| world.step(epoch));
    }

    pub fn note_moment_of_loss(&mut self, id: usize) {
        let Some(run) = self.workers[id].assignment.as_ref().map(|assignment| &self.runs[&assignment.epoch])
        else {
            return;
        };
        if !run.has_started && run.restores.is_some() {
            self.note("a loss during recovery");
        } else if run.uploads > 0 {
            self.note("a loss during an upload");
        } else if run.last_checkpoint == 0 {
            self.note("a loss before the first checkpoint");
        }
    }

    /// A peer may see the closed connection, and the peer's report may reach the coordinator before the cause does.
    pub fn leave_epoch(&mut self, id: usize) {
        let Some(assignment) = self.workers[id].assignment.take() else { return };
        let peer = self.random.pick(&self.runs[&assignment.epoch].members);
        self.within(0..=5, move |world| world.report_link_failure(assignment.epoch, peer, assignment.member));
    }

    fn report_link_failure(&mut self, epoch: Epoch, reporter: usize, member: u32) {
        if self.workers[reporter].is_in(epoch) && self.workers[reporter].frozen_until <= self.now {
            let interruption = Interruption::Peer { member, detail: "between two containers".into() };
            self.give_up(reporter, Report::Interrupted(epoch, interruption));
        }
    }

    /// A worker reports that it cannot go on. Its connections stay open until it is halted, so its peers see no failure.
    fn give_up(&mut self, id: usize, report: Report) {
        self.report(id, report);
        self.workers[id].assignment = None;
    }

    fn step(&mut self, epoch: Epoch) {
        let members = self.runs[&epoch].members.clone();
        let workers = || members.iter().map(|&id| &self.workers[id]);
        let has_broken = workers().any(|w| !w.is_alive || w.last_epoch >= epoch && !w.is_in(epoch));
        if has_broken || !self.masters[epoch.generation as usize - 1].is_alive {
            return;
        }
        let blocker = workers()
            .position(|w| !w.is_in(epoch) || w.frozen_until > self.now || w.is_cut_off && members.len() > 1);
        let run = self.runs.get_mut(&epoch).expect("a run");
        if let Some(blocker) = blocker {
            let waited = self.now - *run.blocked_since.get_or_insert(self.now);
            if waited > self.setup.options.heartbeat_timeout.as_millis() as u64 {
                self.time_out(epoch, &members, blocker);
            }
            return self.after(200, move |world| world.step(epoch));
        }
        run.blocked_since = None;
        let goes_on =
            if run.has_started { self.compute(epoch, &members) } else { self.start_ranks(epoch, &members) };
        if goes_on {
            self.after(self.setup.superstep_time, move |world| world.step(epoch));
        }
    }

    /// Either end of a silent connection may be the first to give up on it.
    fn time_out(&mut self, epoch: Epoch, members: &[usize], blocker: usize) {
        let other =
            (blocker + self.random.range(1..=members.len().max(2) as u64 - 1) as usize) % members.len();
        let (reporter, peer) = if self.random.one_in(2) { (blocker, other) } else { (other, blocker) };
        if reporter != peer {
            self.injected.countable_failures += 1;
            self.report_link_failure(epoch, members[reporter], peer as u32);
        }
    }

    fn start_ranks(&mut self, epoch: Epoch, members: &[usize]) -> bool {
        if let Some(&crowded) = members.iter().find(|&&id| self.workers[id].is_over_memory) {
            self.note("crowded ranks went over memory");
            self.end_container(crowded, Exit::OverMemory);
            return false;
        }
        let restores = self.runs[&epoch].restores;
        let unreachable =
            restores.filter(|id| self.storage.unreachable.get(id).is_some_and(|&until| self.now < until));
        let reader = members.iter().copied().find(|&id| self.workers[id].reads_storage);
        let is_damaged = restores.is_some_and(|id| self.storage.damaged.contains(&id));
        if let Some(reader) = reader {
            let interruption = if is_damaged {
                self.note("a damaged checkpoint was found");
                Some(Interruption::Damaged("a wrong checksum".into()))
            } else if let Some(id) = unreachable {
                self.note("a checkpoint was out of reach");
                self.injected.countable_failures += 1;
                self.storage.given_up.insert(id);
                Some(Interruption::Unreachable("no DataNode answers".into()))
            } else if self.occurs(Fault::Outage) {
                self.injected.countable_failures += 1;
                Some(Interruption::Storage("no answer".into()))
            } else {
                None
            };
            if let Some(interruption) = interruption {
                self.workers[reader].ranks.clear();
                self.give_up(reader, Report::Interrupted(epoch, interruption));
                return false;
            }
        }
        self.runs.get_mut(&epoch).expect("a run").has_started = true;
        let first = members.iter().find(|&&id| self.workers[id].ranks.contains(&0));
        self.report(*first.expect("rank 0 runs somewhere"), Report::Running(epoch));
        true
    }

    fn compute(&mut self, epoch: Epoch, members: &[usize]) -> bool {
        let run = self.runs.get_mut(&epoch).expect("a run");
        run.superstep += 1;
        let (superstep, last_checkpoint) = (run.superstep, run.last_checkpoint);
        let crash_at = |id: usize| self.workers[id].assignment.as_ref()?.crash_at;
        if let Some(&victim) = members.iter().find(|&&id| crash_at(id).is_some_and(|at| at <= superstep)) {
            self.note("a chaos kill");
            self.end_container(victim, Exit::Killed);
        } else if self.setup.crashes_at == Some(superstep) {
            members.iter().take(4).for_each(|&id| self.fail(id, Exit::Crashed));
        } else if self.setup.fails_at == Some(superstep) {
            let (stage, message) = ("Step".into(), "the program's own error".into());
            let failure = Failure { rank: 0, stage, superstep, message, result: None };
            self.give_up(members[0], Report::Failed(epoch, failure));
        } else if superstep >= self.setup.supersteps {
            members.iter().for_each(|&id| self.within(1..=SECOND, move |w| w.write_output(epoch, id)));
            if self.occurs(Fault::KillInOutput) {
                let victim = self.random.pick(members);
                self.within(1..=SECOND, move |world| world.fail(victim, Exit::Killed));
            }
        } else {
            // The barrier spreads a checkpoint request, so it is enough that one member has it.
            let mut requests = members.iter().filter_map(|&id| self.workers[id].request);
            if let Some(request) = requests.find(|t| t.number > last_checkpoint && t.not_before <= superstep)
            {
                let run = self.runs.get_mut(&epoch).expect("a run");
                run.last_checkpoint = request.number;
                run.uploads += members.len();
                for &id in members {
                    self.within(1..=SECOND, move |world| world.upload(epoch, id, request, superstep));
                }
            }
            return true;
        }
        false
    }

    fn upload(&mut self, epoch: Epoch, worker: usize, request: CheckpointRequest, superstep: u64) {
        let is_refused = self.storage.is_full() && self.workers[worker].is_in(epoch);
        if self.workers[worker].frozen_until.max(self.storage.silent_until) > self.now {
            return self.after(SECOND, move |world| world.upload(epoch, worker, request, superstep));
        } else if is_refused {
            self.report(worker, Report::UploadFailed(epoch, failure(true)));
            return self.after(5 * SECOND, move |world| world.upload(epoch, worker, request, superstep));
        }
        self.runs.get_mut(&epoch).expect("a run").uploads -= 1;
        if !self.workers[worker].is_in(epoch) {
            return;
        }
        let id = CheckpointId { number: request.number, epoch };
        for rank in self.workers[worker].ranks.clone() {
            self.storage.staged.entry(id).or_default().insert(rank, superstep);
            let (state, fixed) =
                (state_digest(id, rank), request.with_fixed.then(|| fixed_digest(epoch, rank)));
            let (pause, upload) = (Duration::from_millis(1), Duration::from_millis(20));
            let saved_files = BTreeMap::new();
            self.report(
                worker,
                Report::Saved(SavedRank { id, rank, superstep, state, fixed, saved_files, pause, upload }),
            );
        }
    }

    fn write_output(&mut self, epoch: Epoch, id: usize) {
        if self.workers[id].frozen_until > self.now {
            self.after(SECOND, move |world| world.write_output(epoch, id));
        } else if self.workers[id].is_in(epoch) {
            self.runs.get_mut(&epoch).expect("a run").finished.insert(id);
            let ranks = &self.workers[id].ranks;
            let counters = BTreeMap::from([("ranks".into(), ranks.len() as u64)]);
            let (supersteps, result) = (self.setup.supersteps, Some((ranks[0], ranks[0].to_string())));
            self.report(id, Report::Finished { epoch, supersteps, result, counters });
        }
    }
}
