//! Worker processes and their connections to the coordinator.

use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

use newt_appmaster::coordinator::{ContainerName, Exit, Input};
use newt_protocol::{
    CheckpointRequest, Epoch, EpochAssignment, Heartbeat, Hello, RankPhase, Report, WorkerCommand,
};

use crate::faults::Fault;
use crate::world::{Millis, SECOND, World};

#[derive(Default)]
pub struct Worker {
    pub name: ContainerName,
    pub host: String,
    pub was_launched: bool,
    pub is_alive: bool,
    pub frozen_until: Millis,
    /// Whether other workers cannot reach this one.
    pub is_cut_off: bool,
    /// The master that the worker is connected to.
    master: Option<usize>,
    last_heard: Millis,
    /// When the last message in each direction arrives.
    last_report_arrival: Millis,
    last_command_arrival: Millis,
    reports: Vec<Report>,
    pub assignment: Option<Rc<EpochAssignment>>,
    pub last_epoch: Epoch,
    /// The last epoch that the worker was assigned while it lived, or else the first after its death.
    pub given_epoch: Option<Epoch>,
    pub request: Option<CheckpointRequest>,
    pub ranks: Vec<u32>,
    /// Whether the worker was assigned a rank that it did not have in memory.
    pub reads_storage: bool,
    pub is_over_memory: bool,
    peak_memory: u64,
}

pub fn data_address(id: usize) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, id as u16).into()
}

impl Worker {
    pub fn new(id: usize, host: String) -> Worker {
        Worker { name: id.to_string().into(), host, ..Worker::default() }
    }

    pub fn is_in(&self, epoch: Epoch) -> bool {
        self.assignment.as_ref().is_some_and(|assignment| assignment.epoch == epoch)
    }
}

impl World {
    pub fn start_worker(&mut self, id: usize) {
        if self.cluster.held.contains(&id) {
            self.workers[id].is_alive = true;
            self.send_heartbeats(id);
        }
    }

    pub fn stop_worker(&mut self, id: usize) {
        self.workers[id].is_alive = false;
        self.disconnect(id);
    }

    pub fn freeze(&mut self, id: usize, time: Millis) {
        self.injected.countable_failures += 1;
        let worker = &mut self.workers[id];
        worker.frozen_until = worker.frozen_until.max(self.now + time);
    }

    pub fn lag(&mut self, id: usize, time: Millis) {
        self.injected.countable_failures += 1;
        let worker = &mut self.workers[id];
        worker.last_report_arrival = worker.last_report_arrival.max(self.now + time);
    }

    pub fn reset_connection(&mut self, id: usize) {
        self.injected.countable_failures += 1;
        self.disconnect(id);
    }

    fn disconnect(&mut self, id: usize) {
        self.transmit(id, Input::Disconnected(self.workers[id].name.clone()));
        self.workers[id].master = None;
        self.leave_epoch(id);
    }

    fn send_heartbeats(&mut self, id: usize) {
        let Worker { is_alive, frozen_until, master, last_heard, .. } = self.workers[id];
        if !is_alive {
            return;
        }
        self.after(SECOND, move |world| world.send_heartbeats(id));
        if self.now < frozen_until {
            return;
        }
        let is_silent = self.now - last_heard > self.setup.options.heartbeat_timeout.as_millis() as u64;
        if master.is_some_and(|master| !self.masters[master].is_alive || is_silent && master < self.newest())
        {
            self.disconnect(id);
        }
        if self.workers[id].master.is_none() && self.is_master_awake() {
            (self.workers[id].master, self.workers[id].last_heard) = (Some(self.newest()), self.now);
            let Worker { name, host, ranks, .. } = &self.workers[id];
            let (container, host, ranks) = (name.to_string(), host.clone(), ranks.clone());
            let hello = Hello { container, host, pid: 1, address: data_address(id), ranks };
            self.transmit(id, Input::Report(name.clone(), Report::Hello(hello)));
        }
        let worker = &self.workers[id];
        let mut heartbeat = Heartbeat { peak_memory: worker.peak_memory, ..Heartbeat::default() };
        if let Some(assignment) = &worker.assignment {
            let run = &self.runs[&assignment.epoch];
            (heartbeat.epoch, heartbeat.superstep) = (assignment.epoch, run.superstep);
            (heartbeat.checkpoint, heartbeat.phase) =
                (run.last_checkpoint, RankPhase::Stage(format!("Step({})", run.superstep)));
        }
        self.transmit(id, Input::Report(worker.name.clone(), Report::Heartbeat(heartbeat)));
    }

    pub fn report(&mut self, id: usize, report: Report) {
        let mut reports = vec![report.clone()];
        if self.occurs(Fault::DuplicateReport) {
            reports.push(report.clone());
        }
        self.workers[id].reports.push(report);
        if self.occurs(Fault::StaleReport) {
            let earlier = &self.workers[id].reports;
            reports.push(earlier[self.random.range(0..=earlier.len() as u64 - 1) as usize].clone());
        }
        for report in reports {
            self.transmit(id, Input::Report(self.workers[id].name.clone(), report));
        }
    }

    fn transmit(&mut self, id: usize, input: Input) {
        let worker = &mut self.workers[id];
        let Some(master) = worker.master else { return };
        let arrival = worker.last_report_arrival.max(self.now + self.random.range(1..=20));
        worker.last_report_arrival = arrival;
        self.after(arrival - self.now, move |world| world.tell(master, input));
    }

    pub fn send_command(&mut self, master: usize, id: usize, command: WorkerCommand) {
        let worker = &mut self.workers[id];
        if let WorkerCommand::Begin(assignment) = &command
            && (worker.is_alive || worker.given_epoch.is_none())
        {
            worker.given_epoch = Some(assignment.epoch);
        }
        let earliest = worker.last_command_arrival.max(worker.frozen_until);
        let arrival = earliest.max(self.now + self.random.range(1..=20));
        worker.last_command_arrival = arrival;
        self.after(arrival - self.now, move |world| {
            if world.workers[id].master == Some(master) {
                world.execute(id, command);
            }
        });
    }

    fn execute(&mut self, id: usize, command: WorkerCommand) {
        self.workers[id].last_heard = self.now;
        match command {
            WorkerCommand::Begin(assignment) => {
                self.leave_epoch(id);
                let worker = &mut self.workers[id];
                assert!(assignment.epoch > worker.last_epoch, "{id} is sent back to {:?}", assignment.epoch);
                let ranks = (0..)
                    .zip(assignment.placement.iter())
                    .filter(|(_, member)| **member == assignment.member);
                let ranks: Vec<u32> = ranks.map(|(rank, _)| rank).collect();
                worker.reads_storage = ranks.iter().any(|rank| !worker.ranks.contains(rank));
                let mebibytes = ranks.len() as u64 * self.setup.mib_per_rank;
                // The node kills such a worker before any heartbeat shows how much memory it took.
                worker.is_over_memory = self.setup.options.memory_mb.is_some_and(|limit| mebibytes > limit);
                worker.peak_memory =
                    if worker.is_over_memory { 0 } else { worker.peak_memory.max(mebibytes << 20) };
                (worker.ranks, worker.request, worker.last_epoch) =
                    (ranks, assignment.checkpoint, assignment.epoch);
                worker.assignment = Some(assignment.into());
            }
            WorkerCommand::Halt => self.leave_epoch(id),
            WorkerCommand::Checkpoint(epoch, request) if self.workers[id].is_in(epoch) => {
                self.workers[id].request = Some(request);
            }
            // To YARN, a process that leaves by itself has crashed.
            WorkerCommand::Exit => self.end_container(id, Exit::Crashed),
            WorkerCommand::Checkpoint(..)
            | WorkerCommand::Committed(_)
            | WorkerCommand::Probe(_)
            | WorkerCommand::Peers(..)
            | WorkerCommand::Tasks(_)
            | WorkerCommand::Heartbeat => {}
        }
    }
}
