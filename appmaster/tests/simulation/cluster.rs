//! A model of the ResourceManager and its nodes.

use std::collections::BTreeSet;

use newt_appmaster::coordinator::{ContainerName, Exit, Input};

use crate::faults::Fault;
use crate::workers::Worker;
use crate::world::{Millis, SECOND, World};

#[derive(Default)]
pub struct Cluster {
    pub capacity: usize,
    pub requested: usize,
    /// The containers that the job holds.
    pub held: BTreeSet<usize>,
    pub avoided: BTreeSet<String>,
    is_allocating: bool,
    /// When the cluster's last message to the master arrives.
    last_arrival: Millis,
}

impl Cluster {
    pub fn new(capacity: usize) -> Cluster {
        Cluster { capacity, ..Cluster::default() }
    }

    pub fn forget_master(&mut self) {
        self.requested = 0;
        self.avoided.clear();
    }
}

impl World {
    pub fn address_of(&self, id: usize) -> (ContainerName, String) {
        (self.workers[id].name.clone(), self.workers[id].host.clone())
    }

    /// Tells the master something, after all that the cluster has told it before.
    pub fn announce(&mut self, input: Input) {
        let master = self.newest();
        self.cluster.last_arrival = self.cluster.last_arrival.max(self.now + self.random.range(0..=30));
        self.after(self.cluster.last_arrival - self.now, move |world| world.tell(master, input));
    }

    pub fn want(&mut self, count: usize) {
        assert!(count <= self.setup.target(), "it asks for {count} containers");
        self.cluster.requested = count;
        if count > 0 && !std::mem::replace(&mut self.cluster.is_allocating, true) {
            let max_delay = if self.occurs(Fault::SlowAllocation) { 30 * SECOND } else { 500 };
            self.within(50..=max_delay, World::allocate);
        }
    }

    fn allocate(&mut self) {
        self.cluster.is_allocating = false;
        let mut count = self.cluster.requested as u64;
        if self.occurs(Fault::PartialAllocation) {
            count = self.random.range(0..=count);
        }
        if self.occurs(Fault::SurplusAllocation) {
            count += self.random.range(1..=3);
        }
        let count = (count as usize).min(self.cluster.capacity.saturating_sub(self.cluster.held.len()));
        let hosts = (0..self.setup.hosts).map(|host| format!("host{host}"));
        let hosts: Vec<_> = hosts.filter(|host| !self.cluster.avoided.contains(host)).collect();
        for id in (self.workers.len()..).take(count) {
            self.workers.push(Worker::new(id, hosts[id % hosts.len()].clone()));
            self.cluster.held.insert(id);
            let (name, host) = self.address_of(id);
            self.announce(Input::Granted { name, host });
        }
        self.want(self.cluster.requested.saturating_sub(count));
    }

    pub fn avoid(&mut self, hosts: BTreeSet<String>) {
        assert!((hosts.len() as u64) < self.setup.hosts, "every host is avoided");
        self.note(if hosts.is_empty() { "avoided hosts were tried again" } else { "a host was avoided" });
        self.cluster.avoided = hosts;
    }

    pub fn launch(&mut self, id: usize) {
        assert!(!std::mem::replace(&mut self.workers[id].was_launched, true), "{id} is launched twice");
        if self.workers[id].host == "host0" && self.occurs(Fault::BadHost) {
            self.within(10..=SECOND, move |world| world.fail(id, Exit::Crashed));
        } else if self.occurs(Fault::LaunchFailure) {
            self.injected.countable_failures += 1;
            self.announce(Input::LaunchFailed(self.address_of(id).0, "it could not be started".into()));
        } else if self.occurs(Fault::LaunchHang) {
            self.injected.countable_failures += 1;
        } else {
            self.within(50..=SECOND, move |world| world.start_worker(id));
        }
    }

    pub fn release(&mut self, id: usize) {
        if self.cluster.held.remove(&id) {
            // Until its node hears of it, the process runs on, and may wake up and speak.
            self.within(1..=2 * SECOND, move |world| {
                world.stop_worker(id);
                world.complete(id, Exit::Withdrawn);
            });
        }
    }

    pub fn preempt(&mut self, id: usize, grace: Millis) {
        self.announce(Input::PreemptionNotice(self.address_of(id).0));
        self.after(grace, move |world| world.end_container(id, Exit::Preempted));
    }

    /// Decommissions a node. The node is back at once afterwards, so the cluster does not shrink.
    pub fn decommission(&mut self, host: String, grace: Millis) {
        for id in self
            .cluster
            .held
            .clone()
            .into_iter()
            .filter(|&id| self.workers[id].host == host)
            .collect::<Vec<_>>()
        {
            self.after(grace, move |world| world.end_container(id, Exit::Withdrawn));
        }
        self.announce(Input::Decommissioning(host));
    }

    /// Ends a container in a way that may count against the job.
    pub fn fail(&mut self, id: usize, exit: Exit) {
        self.injected.countable_failures += 1;
        self.injected.went_over_memory |= matches!(exit, Exit::OverMemory | Exit::Sigkill);
        self.note_moment_of_loss(id);
        if exit == Exit::Crashed {
            self.injected.crashed.push(id);
        }
        self.end_container(id, exit);
    }

    pub fn end_container(&mut self, id: usize, exit: Exit) {
        self.stop_worker(id);
        if !self.cluster.held.remove(&id) {
            return;
        }
        let is_late = self.occurs(Fault::LateCompletion);
        // The coordinator cannot wait for ever to hear that a loss was nobody's fault.
        self.injected.countable_failures += u32::from(is_late);
        self.within(1..=if is_late { 20 * SECOND } else { 2 * SECOND }, move |w| w.complete(id, exit));
    }

    fn complete(&mut self, id: usize, exit: Exit) {
        let input = Input::Exited(self.address_of(id).0, exit, format!("it ended as {exit:?}"));
        self.announce(input.clone());
        if self.occurs(Fault::RepeatedCompletion) {
            self.within(0..=10 * SECOND, |world| world.announce(input));
        }
    }
}
