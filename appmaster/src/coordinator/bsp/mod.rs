//! The scheduler of a BSP job, which alternates between waiting for containers and running an epoch on them.
//!
//! Any loss ends the epoch, and the next epoch goes on from the newest checkpoint. This file makes the transitions
//! between the two phases, and `waiting` and `running` decide what happens within each.

mod checkpoints;
mod committed;
mod placement;
mod running;
mod waiting;
mod workers;

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use newt_protocol::{
    CheckpointEvery, Epoch, EpochAssignment, Event, Failure, Interruption, JobSpec, RecoveredState, Report,
    StorageFailure, Summary, WorkerCommand,
};

use self::checkpoints::Checkpoints;
use self::running::Running;
use self::waiting::{LinkFailure, Waiting};
use self::workers::Workers;
use super::core::{Core, Flow, Pending, PoolEvents};
use super::{ContainerName, StopReason, StoreOp};

enum Phase {
    Waiting(Waiting),
    Running(Running),
}

pub(super) struct Bsp {
    phase: Phase,
    /// The running epoch, or the one that is being prepared.
    epoch: Epoch,
    workers: Workers,
    checkpoints: Checkpoints,
    /// The cluster repeats a preemption notice, and only the first one for a container calls for a checkpoint.
    preemption_notices: BTreeSet<ContainerName>,
}

impl Bsp {
    pub fn new(core: &mut Core, spec: &JobSpec, recovered: RecoveredState) -> Bsp {
        let mut bsp = Bsp {
            phase: Phase::Waiting(Waiting::default()),
            epoch: Epoch { generation: recovered.generation, number: 0 },
            workers: Workers::new(spec),
            checkpoints: Checkpoints::new(core, spec.ranks, recovered),
            preemption_notices: BTreeSet::new(),
        };
        core.record.supersteps = Some(bsp.checkpoints.committed.superstep());
        bsp.prepare_epoch(core, Waiting::default());
        bsp
    }

    pub fn summary(&self, core: &Core) -> Summary {
        self.checkpoints.summary(core)
    }

    pub fn uses(&self, name: &ContainerName) -> bool {
        matches!(&self.phase, Phase::Running(running) if running.has_member(name))
    }

    pub fn on_report(&mut self, core: &mut Core, from: &ContainerName, report: Report) -> Flow {
        if let Report::Heartbeat(heartbeat) = &report {
            self.workers.measure(&core.pool, from, heartbeat.peak_memory);
        }
        let (running, report) = match (&mut self.phase, report) {
            (_, Report::Printed(printed)) => {
                core.out.log(Event::Printed(printed));
                return Continue(());
            }
            (Phase::Running(running), report) if running.has_member(from) => (running, report),
            // The peers of a script's process that exits may report their lost links before its worker reports why.
            (Phase::Waiting(waiting), Report::Failed(epoch, failure))
                if core.is_script
                    && waiting.link_failure.is_some()
                    && (epoch.generation, epoch.number + 1) == (self.epoch.generation, self.epoch.number) =>
            {
                return fail_program(core, from, &failure);
            }
            _ => return Continue(()),
        };
        match report {
            Report::Notice(text) => core.out.notice(text),
            Report::Listening(epoch, rank, address) if epoch == self.epoch => {
                running.on_listening(core, rank, address)
            }
            Report::Heartbeat(beat) if beat.epoch == self.epoch => running.on_heartbeat(core, from, beat),
            Report::Running(epoch) if epoch == self.epoch => running.on_start(core, &mut self.checkpoints),
            Report::Saved(saved) if saved.id.epoch == self.epoch => self.checkpoints.on_saved(core, saved),
            Report::UploadFailed(epoch, failure) if epoch == self.epoch => {
                self.checkpoints.on_failed_upload(core, &failure)
            }
            Report::Finished { epoch, supersteps, result, counters } if epoch == self.epoch => {
                running.on_finished(core, from, supersteps, result, counters)?
            }
            Report::Failed(epoch, failure) if epoch == self.epoch => fail_program(core, from, &failure)?,
            Report::Probed(epoch, answer) if epoch == self.epoch => {
                running.on_probed(from, answer).map_or(Continue(()), |it| fail_program(core, from, &it))?
            }
            Report::Interrupted(epoch, interruption) if epoch == self.epoch => {
                let members = running.members.clone();
                self.on_interruption(core, from, &members, &interruption)?
            }
            _ => {}
        }
        Continue(())
    }

    /// Ends the epoch, which a worker cannot go on with through no fault of the program.
    fn on_interruption(
        &mut self,
        core: &mut Core,
        from: &ContainerName,
        members: &[ContainerName],
        interruption: &Interruption,
    ) -> Flow {
        let committed = &mut self.checkpoints.committed;
        match interruption {
            Interruption::Peer { member, detail } => {
                let peer = members.get(*member as usize).cloned();
                let link_failure =
                    peer.map(|peer| LinkFailure { reporter: from.clone(), peer, detail: detail.clone() });
                core.note_interruption();
                self.prepare_epoch(core, Waiting { link_failure, ..Waiting::default() });
            }
            Interruption::Storage(detail) | Interruption::Unreachable(detail) => {
                self.interrupt(core);
                core.wait_out_outage(&format!("a storage outage: {detail}"), detail)?;
                if matches!(interruption, Interruption::Unreachable(_)) {
                    self.checkpoints.committed.on_unreachable(core);
                }
            }
            Interruption::Damaged(detail) => {
                committed.on_damaged(core, detail);
                self.prepare_epoch(core, Waiting::default());
            }
            Interruption::DamagedFile { name, detail } => {
                committed.on_damaged_file(core, name, detail)?;
                self.prepare_epoch(core, Waiting::default());
            }
            // A rank could not write its own files. The epoch is repeated if an older checkpoint can make room.
            Interruption::Full(failure) => {
                let is_room_coming =
                    core.is_storing(Pending::Checkpoint) || core.is_storing(Pending::Deletion);
                if !committed.make_room(core) && !is_room_coming {
                    return fail_program(core, from, failure);
                }
                self.interrupt(core);
            }
        }
        Continue(())
    }

    pub fn on_preemption_notice(&mut self, name: ContainerName) {
        if self.preemption_notices.insert(name) {
            self.owe_checkpoint();
        }
    }

    /// Has the running epoch take a checkpoint soon, because the cluster is about to take a container back.
    pub fn owe_checkpoint(&mut self) {
        if let Phase::Running(running) = &mut self.phase {
            running.owes_checkpoint = true;
        }
    }

    pub fn on_full_job_dir(&mut self, core: &mut Core) {
        if matches!(self.phase, Phase::Running(_)) {
            self.checkpoints.committed.make_room(core);
        }
    }

    pub fn on_tick(&mut self, core: &mut Core) {
        if let Phase::Running(running) = &mut self.phase {
            running.warn_of_delays(core, &mut self.checkpoints);
            running.look_for_deadlock(core);
        }
    }

    pub fn request_stop(&self, core: &mut Core, reason: StopReason) {
        let is_running =
            core.is_working() && matches!(&self.phase, Phase::Running(it) if !it.is_before_first_loop());
        if is_running && matches!(reason, StopReason::Signal(_)) && core.stops_gracefully(reason) {
            core.out.notice("stopping after a last checkpoint; interrupt again to stop at once".into());
        }
        core.request_stop(reason, self.checkpoints.cost.unwrap_or_default());
    }

    /// Takes the answer to a checkpoint's commit. Right after a checkpoint, the job can change containers at no loss.
    pub fn on_commit(&mut self, core: &mut Core, outcome: Result<(), StorageFailure>) {
        let committed = self.checkpoints.on_commit(core, outcome).filter(|_| core.is_working());
        let (Some(id), Phase::Running(running)) = (committed, &mut self.phase) else { return };
        running.owes_checkpoint = false;
        let must_shrink =
            running.members.iter().any(|name| core.pool.get(name).is_some_and(|it| it.reclaim.is_some()));
        if let Some(stop) = &mut core.stop {
            stop.stop_waiting();
        } else if must_shrink || running.can_grow(core) {
            if must_shrink {
                core.note_interruption();
            }
            self.prepare_epoch(core, Waiting { is_voluntary: true, ..Waiting::default() });
        } else {
            running.members.iter().for_each(|name| core.out.send(name, WorkerCommand::Committed(id)));
        }
    }

    pub fn advance(&mut self, core: &mut Core, events: PoolEvents) -> Flow {
        for name in &events.lost {
            match &mut self.phase {
                Phase::Running(running) if running.has_member(name) => self.interrupt(core),
                Phase::Running(_) => {}
                Phase::Waiting(waiting) => waiting.on_loss(name),
            }
        }
        events.exits.iter().try_for_each(|exit| self.workers.on_exit(core, exit))?;
        // Between epochs there is nothing to save, except a checkpoint whose commit is under way.
        let has_nothing_to_save = match &self.phase {
            Phase::Waiting(_) => true,
            // At a limit, a script gets time to reach its first loop, or else no run might ever get further.
            Phase::Running(running) => {
                core.stop.as_ref().is_some_and(|stop| !stop.reason.is_limit())
                    && running.is_before_first_loop()
            }
        };
        let is_saved = has_nothing_to_save && !core.is_storing(Pending::Checkpoint);
        let superstep = self.checkpoints.committed.superstep();
        core.stop_if_due(is_saved, || {
            format!("no last checkpoint came in time, so `resume` goes on from superstep {superstep}")
        })?;
        match &mut self.phase {
            Phase::Running(running) => running.advance(core, &mut self.checkpoints),
            Phase::Waiting(waiting) => {
                if let Some(containers) = waiting.advance(core, &mut self.workers)? {
                    self.begin_epoch(core, containers);
                }
            }
        }
        Continue(())
    }

    /// Leaves the running epoch because something was lost.
    fn interrupt(&mut self, core: &mut Core) {
        core.note_interruption();
        self.prepare_epoch(core, Waiting::default());
    }

    /// Leaves the running epoch, if there is one, and has the next epoch's staging directories made.
    fn prepare_epoch(&mut self, core: &mut Core, waiting: Waiting) {
        if let Phase::Running(running) = std::mem::replace(&mut self.phase, Phase::Waiting(waiting)) {
            let survivors = running.members.iter().filter(|name| core.pool.get(name).is_some());
            survivors.for_each(|name| core.out.send(name, WorkerCommand::Halt));
        }
        self.checkpoints.cancel_request();
        self.epoch.number += 1;
        core.waiting_since = core.out.now;
        core.store(StoreOp::OpenEpoch(self.epoch));
    }

    /// Places the ranks in this many of the ready containers, and sends each container its assignment.
    fn begin_epoch(&mut self, core: &mut Core, containers: usize) {
        let (epoch, members) = (self.epoch, self.workers.assign(&core.pool, containers));
        let addresses: Arc<[_]> = members.iter().map(|member| member.address).collect();
        let mut placement = vec![0; self.workers.ranks as usize];
        for (index, member) in (0..).zip(&members) {
            member.ranks.iter().for_each(|&rank| placement[rank as usize] = index);
        }
        let placement: Arc<[u32]> = placement.into();
        let from = self.checkpoints.committed.superstep();
        let crash = core.chaos.as_mut().and_then(|chaos| chaos.next_crash(from, containers));
        // An early checkpoint gives a deliberate crash something to go back to.
        let before_crash = crash.filter(|_| core.options.checkpoint_every == CheckpointEvery::Auto);
        let due = self.checkpoints.due(core).or(before_crash.map(|(at, _)| from + (at - from) / 4));
        let checkpoint = due.and_then(|not_before| self.checkpoints.request(not_before));

        core.pool.clear_chaos_victims();
        for (index, member) in members.iter().enumerate() {
            let crash_at = crash.filter(|&(_, victim)| victim == index).map(|(superstep, _)| superstep);
            crash_at.inspect(|_| core.pool.note_chaos_victim(&member.name));
            core.pool.note_assigned_in(&member.name, epoch.number);
            let assignment = EpochAssignment {
                epoch,
                members: addresses.clone(),
                placement: placement.clone(),
                member: index as u32,
                restore: self.checkpoints.committed.restore(&member.ranks),
                checkpoint,
                output: (core.paths.epoch_parts)(epoch),
                crash_at,
            };
            core.out.send(&member.name, WorkerCommand::Begin(Box::new(assignment)));
        }
        core.program_started_at.get_or_insert(core.out.now);
        core.record.containers = Some(containers as u32);
        let members = members.into_iter().map(|member| member.name).collect();
        self.phase = Phase::Running(Running::new(epoch, self.workers.ranks, members, core.out.now));
    }
}

fn fail_program(core: &mut Core, from: &ContainerName, failure: &Failure) -> Flow {
    core.record.supersteps = Some(failure.superstep);
    core.set_result(failure.result.as_ref());
    core.fail_in(from, failure)
}
