//! The ApplicationMaster's process: the real coordinator in a model of its driver.

use std::collections::BTreeSet;
use std::time::Duration;

use newt_appmaster::coordinator::{Action, ClusterRequest, ContainerName, Coordinator, Input};
use newt_protocol::{Epoch, RecoveredState, Report, Summary, WorkerCommand};

use crate::faults::Fault;
use crate::setup::paths;
use crate::world::{Millis, SECOND, World};

pub struct Master {
    pub coordinator: Coordinator,
    pub started: Millis,
    pub is_alive: bool,
    /// While the process is paused, the inputs that it has yet to get.
    backlog: Option<Vec<Input>>,
    /// When the coordinator's last change to storage will be done.
    pub commits_done_at: Millis,
    /// The last epoch that the coordinator began, and the containers that it has not halted since.
    pub epoch: Epoch,
    pub members: BTreeSet<usize>,
    /// The containers that the cluster has told the coordinator of.
    pub known: BTreeSet<usize>,
    /// Whether a member has told the coordinator how much memory ranks take.
    pub knows_memory: bool,
}

pub fn id_of(name: &ContainerName) -> usize {
    name.parse().expect("a name that the cluster gave")
}

impl World {
    /// The index of the master in charge.
    pub fn newest(&self) -> usize {
        self.masters.len() - 1
    }

    pub fn summary(&self) -> Summary {
        self.masters[self.newest()].coordinator.summary()
    }

    pub fn start_master(&mut self) {
        if let Some(summary) = self.storage.output.clone() {
            self.note("a successor found the output committed");
            self.outcome = Some(summary);
            return;
        }
        let master = self.masters.len();
        let recovered = RecoveredState {
            generation: master as u32 + 1,
            elapsed: self.now as f64 / 1000.0,
            checkpoints: self.storage.committed.clone(),
            last_number: self.storage.committed.last().map_or(0, |manifest| manifest.id.number),
            tasks: Vec::new(),
            previous: self.storage.summary.clone(),
        };
        self.masters.push(Master {
            coordinator: Coordinator::new(&self.setup.spec(), paths("job"), recovered),
            started: self.now,
            is_alive: true,
            backlog: None,
            commits_done_at: 0,
            epoch: Epoch::default(),
            members: BTreeSet::new(),
            known: BTreeSet::new(),
            knows_memory: false,
        });
        self.storage.open_epoch = None;
        self.register_master();
        self.tick(master);
    }

    fn tick(&mut self, master: usize) {
        if self.masters[master].is_alive {
            if self.masters[master].backlog.is_none() {
                self.tell(master, Input::Tick);
            }
            self.after(self.setup.options.heartbeat_interval().as_millis() as u64, move |w| w.tick(master));
        }
    }

    pub fn is_master_awake(&self) -> bool {
        self.masters.last().is_some_and(|master| master.is_alive && master.backlog.is_none())
    }

    pub fn pause_master(&mut self, pause: Millis) -> bool {
        if !self.is_master_awake() {
            return false;
        }
        let master = self.newest();
        self.masters[master].backlog = Some(Vec::new());
        self.after(pause, move |world| {
            // As in the driver, the overdue tick comes first.
            let backlog = world.masters[master].backlog.take().unwrap_or_default();
            [Input::Tick].into_iter().chain(backlog).for_each(|input| world.tell(master, input));
        });
        true
    }

    /// Starts the next attempt. A zombie stands still for a while, and then runs beside its successor.
    pub fn replace_master(&mut self, leaves_zombie: bool) -> bool {
        if !self.is_master_awake() {
            return false;
        }
        let (master, gap) = (self.newest(), self.random.range(100..=5 * SECOND));
        if leaves_zombie {
            let pause = gap + self.random.range(1..=25 * SECOND);
            self.pause_master(pause);
            self.within(pause..=pause + 2 * SECOND, move |world| world.kill_master(master));
        } else {
            self.kill_master(master);
        }
        self.after(gap, World::start_master);
        true
    }

    pub fn kill_master(&mut self, master: usize) {
        self.masters[master].is_alive = false;
    }

    fn register_master(&mut self) {
        self.cluster.forget_master();
        let master = self.newest();
        for id in self.cluster.held.clone() {
            // A successor cannot know what a lost coordinator had done to a container.
            self.injected.countable_failures += 1;
            if self.occurs(Fault::SilentSurvivor) {
                self.freeze(id, 60 * SECOND);
            }
            let delay = if self.occurs(Fault::LateSurvivor) { 25 * SECOND } else { 0 };
            self.within(0..=delay, move |world| {
                if world.newest() == master && world.cluster.held.contains(&id) {
                    let (name, host) = world.address_of(id);
                    world.announce(Input::Survived { name, host });
                }
            });
        }
    }

    pub fn tell_newest(&mut self, input: Input) {
        self.tell(self.newest(), input);
    }

    pub fn tell(&mut self, master: usize, input: Input) {
        let Master { is_alive, backlog, started, .. } = &mut self.masters[master];
        if !*is_alive || self.outcome.is_some() {
            return;
        }
        if let Some(backlog) = backlog {
            return backlog.push(input);
        }
        let now = Duration::from_millis(self.now - *started);
        let is_tick = matches!(input, Input::Tick);
        if !is_tick && !matches!(input, Input::Report(_, Report::Heartbeat(_))) {
            self.trace(format_args!("master {master} <- {input:?}"));
        }
        self.observe_input(master, &input);
        let actions = self.masters[master].coordinator.handle(now, input);
        self.check_actions(master, &actions);
        let has_news = actions.iter().any(|action| matches!(action, Action::Log(_)));
        actions.into_iter().for_each(|action| self.carry_out(master, action));
        if has_news && master == self.newest() {
            self.storage.summary = Some(self.summary());
        }
    }

    fn carry_out(&mut self, master: usize, action: Action) {
        if !matches!(action, Action::Send(_, WorkerCommand::Heartbeat)) {
            self.trace(format_args!("master {master} -> {action:?}"));
        }
        match action {
            Action::Send(name, command) => self.send_command(master, id_of(&name), command),
            Action::Store(op) => self.store(master, op),
            // The cluster and the job directory heed only the newest attempt.
            _ if master != self.newest() => self.note("a zombie acted"),
            Action::Cluster(ClusterRequest::Want(count)) => self.want(count),
            Action::Cluster(ClusterRequest::Launch(name)) => self.launch(id_of(&name)),
            Action::Cluster(ClusterRequest::Release { name, .. }) => self.release(id_of(&name)),
            Action::Cluster(ClusterRequest::Avoid(hosts)) => self.avoid(hosts),
            Action::Log(event) => self.log.push((self.now, event)),
            Action::End(summary) => {
                self.check_end(&summary);
                self.outcome = Some(*summary);
            }
        }
    }
}
