//! What can go wrong, and the schedule on which it does.

use newt_appmaster::coordinator::{Exit, Input, StopReason};

use crate::world::{SECOND, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    KillSeveral,
    Crash,
    OverMemory,
    Freeze,
    Partition,
    Lag,
    ConnectionReset,
    PreemptWithNotice,
    PreemptUnannounced,
    Scarcity,
    Sigkill,
    Decommission,
    Damage,
    DeadDataNode,
    FullStorage,
    SilentStorage,
    KillCommand,
    MasterPause,
    MasterRestart,
    Zombie,
    UserStop,
    KillInOutput,
    DuplicateReport,
    StaleReport,
    RepeatedCompletion,
    LateCompletion,
    SlowAllocation,
    PartialAllocation,
    SurplusAllocation,
    LaunchFailure,
    LaunchHang,
    BadHost,
    SlowStore,
    FailedCommit,
    FailedStore,
    FailedOutputCommit,
    Outage,
    LateSurvivor,
    SilentSurvivor,
}

use Fault::*;

/// Each fault with its highest odds: per second down to `UserStop`, and per occasion from there on.
#[rustfmt::skip]
pub const FAULTS: &[(Fault, u64)] = &[
    (Kill, 8), (KillSeveral, 20), (Crash, 30), (OverMemory, 300), (Freeze, 15), (Partition, 25), (Lag, 10),
    (ConnectionReset, 30), (PreemptWithNotice, 15), (PreemptUnannounced, 15), (Scarcity, 15), (Damage, 5),
    (Sigkill, 30), (Decommission, 40), (DeadDataNode, 10), (FullStorage, 20), (SilentStorage, 30), (KillCommand, 300),
    (MasterPause, 30), (MasterRestart, 25), (Zombie, 40), (UserStop, 300),
    (KillInOutput, 2), (DuplicateReport, 4), (StaleReport, 4), (RepeatedCompletion, 1), (LateCompletion, 2),
    (SlowAllocation, 1), (PartialAllocation, 1), (SurplusAllocation, 1), (LaunchFailure, 5), (LaunchHang, 20),
    (BadHost, 1), (SlowStore, 2), (FailedCommit, 2), (FailedStore, 40), (Outage, 4), (LateSurvivor, 1),
    (SilentSurvivor, 3), (FailedOutputCommit, 3),
];

impl World {
    /// Whether this fault occurs on this occasion.
    pub fn occurs(&mut self, fault: Fault) -> bool {
        let odds = self.setup.faults.iter().find(|(enabled, _)| *enabled == fault);
        let occurs =
            self.now < self.setup.healed_at && odds.is_some_and(|&(_, odds)| self.random.one_in(odds));
        if occurs {
            self.note(&format!("{fault:?}"));
        }
        occurs
    }

    pub fn schedule_faults(&mut self) {
        for (fault, odds) in self.setup.faults.clone() {
            for second in (0..self.setup.healed_at).step_by(SECOND as usize) {
                if fault as u8 <= UserStop as u8 && self.random.one_in(odds) {
                    self.within(second..=second + SECOND - 1, move |world| world.inject(fault));
                }
            }
        }
        if self.setup.healed_at > 0 {
            self.after(self.setup.healed_at, World::heal);
        }
    }

    fn heal(&mut self) {
        self.cluster.capacity = usize::MAX;
        self.storage.room = None;
        self.workers.iter_mut().for_each(|worker| worker.is_cut_off = false);
    }

    fn inject(&mut self, fault: Fault) {
        let alive: Vec<_> = (0..self.workers.len()).filter(|&id| self.workers[id].is_alive).collect();
        let long = self.random.range(100..=25 * SECOND);
        match fault {
            Scarcity => self.cluster.capacity = self.random.range(0..=self.setup.target() as u64) as usize,
            Damage if self.damage_checkpoint() => {}
            DeadDataNode if self.cut_off_checkpoint(4 * long) => {}
            FullStorage => self.storage.room = Some(self.random.range(0..=2) as usize),
            SilentStorage => self.storage.silent_until = self.storage.silent_until.max(self.now + 4 * long),
            KillCommand => {
                self.injected.was_stopped = true;
                self.tell_newest(Input::Stop(StopReason::KillCommand));
            }
            MasterPause if self.pause_master(long) => {}
            MasterRestart | Zombie if self.replace_master(fault == Zombie) => {}
            UserStop => {
                self.injected.was_stopped = true;
                self.tell_newest(Input::Stop(StopReason::Signal("Ctrl-C")));
            }
            Damage | DeadDataNode | MasterPause | MasterRestart | Zombie => return,
            _ if alive.is_empty() => return,
            _ => {
                let count = if fault == KillSeveral { self.random.range(2..=5) } else { 1 };
                for _ in 0..count {
                    let id = self.random.pick(&alive);
                    self.inject_into(id, fault, long);
                }
            }
        }
        self.note(&format!("{fault:?}"));
    }

    fn inject_into(&mut self, id: usize, fault: Fault, long: u64) {
        match fault {
            Kill | KillSeveral => self.fail(id, Exit::Killed),
            Sigkill => self.fail(id, Exit::Sigkill),
            Decommission => self.decommission(self.workers[id].host.clone(), long),
            Crash => self.fail(id, Exit::Crashed),
            OverMemory => self.fail(id, Exit::OverMemory),
            Freeze => self.freeze(id, long),
            Partition => self.workers[id].is_cut_off = true,
            Lag => self.lag(id, long / 2),
            ConnectionReset => self.reset_connection(id),
            PreemptWithNotice => self.preempt(id, long),
            PreemptUnannounced => self.end_container(id, Exit::Preempted),
            _ => unreachable!("{fault:?} does not strike a container"),
        }
    }
}
