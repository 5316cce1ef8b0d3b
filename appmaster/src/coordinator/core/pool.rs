//! The job's containers: asking for them, starting them, and noticing their loss.
//!
//! A loss is reported in two steps. The container is *lost* as soon as the job cannot count on it, so that recovery
//! begins at once. Its *exit* follows when the cause is known, and decides whether the loss counts as a failure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use newt_protocol::{Event, Hello, WorkerCommand};

use super::container::{Container, ContainerExit, EpochRange, LossCause, Reclaim};
use super::hosts::Hosts;
use super::outbox::Outbox;
use crate::coordinator::{ClusterRequest, ContainerName, Exit};

/// How long a new worker may take to report. Its node may first have to fetch the executable.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(90);
/// A new worker has a further second for each so many bytes of shipped files, which it may have to fetch and unpack.
const MIN_FETCHED_BYTES_PER_SECOND: u64 = 1 << 20;
/// How long the cluster may take to say why a container's connection closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// After a preemption, the job asks for no containers for a time that doubles between these bounds.
const MIN_BACKOFF: Duration = Duration::from_secs(15);
const MAX_BACKOFF: Duration = Duration::from_secs(600);

/// What the pool has noticed since it was last asked.
#[derive(Default)]
pub struct PoolEvents {
    pub lost: Vec<ContainerName>,
    pub exits: Vec<ContainerExit>,
}

#[derive(Default)]
pub struct Pool {
    containers: BTreeMap<ContainerName, Container>,
    /// Disconnected containers, and since when. Releasing them now would hide the cluster's report of the cause.
    disconnected: BTreeMap<ContainerName, (Container, Duration)>,
    /// Containers that have ended or were released. Late messages about them are ignored.
    departed: BTreeSet<ContainerName>,
    /// Workers that connected before the cluster listed them as survivors, and when.
    unlisted: BTreeMap<ContainerName, (Hello, Duration)>,
    hosts: Hosts,
    /// How many requests for containers the driver has open, if that is known.
    requested: Option<usize>,
    backoff: Duration,
    backoff_until: Duration,
    /// When a worker last connected.
    pub last_arrival: Duration,
    events: PoolEvents,
}

impl Pool {
    pub fn get(&self, name: &ContainerName) -> Option<&Container> {
        self.containers.get(name)
    }

    /// The containers whose workers await commands.
    pub fn ready(&self) -> impl Iterator<Item = (&ContainerName, &Hello)> {
        self.containers.iter().filter_map(|(name, container)| Some((name, container.hello.as_ref()?)))
    }

    pub fn is_any_starting(&self) -> bool {
        self.containers.values().any(|container| container.hello.is_none())
    }

    pub fn has_new_losses(&self) -> bool {
        !self.events.lost.is_empty()
    }

    pub fn take_events(&mut self) -> PoolEvents {
        std::mem::take(&mut self.events)
    }

    pub fn is_backing_off(&self, now: Duration) -> bool {
        now < self.backoff_until
    }

    /// Asks for containers again at once, because the job cannot go on otherwise.
    pub fn stop_backing_off(&mut self) {
        self.backoff_until = Duration::ZERO;
    }

    /// Takes a granted or surviving container. A grant beyond `target` containers is released at once.
    pub fn add(
        &mut self,
        name: ContainerName,
        host: String,
        is_survivor: bool,
        target: usize,
        out: &mut Outbox,
    ) {
        self.requested = None;
        let is_held = self.containers.contains_key(&name) || self.disconnected.contains_key(&name);
        if is_held || self.departed.contains(&name) {
            return;
        }
        if !is_survivor && self.containers.len() >= target {
            return self.release(name, false, out);
        }
        self.hosts.note_grant(&host, out.now);
        let container = Container { host, last_heard: out.now, is_survivor, ..Container::default() };
        self.containers.insert(name.clone(), container);
        if !is_survivor {
            out.request(ClusterRequest::Launch(name));
        } else if let Some((hello, _)) = self.unlisted.remove(&name) {
            self.on_hello(name, hello, out);
        }
    }

    pub fn on_hello(&mut self, name: ContainerName, hello: Hello, out: &mut Outbox) {
        // Only the worker's connection failed. The exit that it is now told to make must not be taken for a crash.
        if let Some((container, _)) = self.disconnected.remove(&name) {
            return self.kill(name, container, LossCause::Reconnected, out);
        }
        match self.containers.get_mut(&name) {
            Some(container) if container.hello.is_none() => {
                let (pid, host, name) = (hello.pid, hello.host.clone(), name.to_string());
                out.log(match container.is_survivor {
                    true => Event::ContainerAdopted { container: name, pid, host },
                    false => Event::ContainerStarted { container: name, pid, host },
                });
                (container.hello, container.last_heard, self.last_arrival) = (Some(hello), out.now, out.now);
            }
            Some(_) => self.evict(&name, LossCause::Reconnected, out),
            None if self.departed.contains(&name) => out.send(&name, WorkerCommand::Exit),
            None => _ = self.unlisted.insert(name, (hello, out.now)),
        }
    }

    pub fn on_disconnect(&mut self, name: &ContainerName, out: &mut Outbox) {
        self.unlisted.remove(name);
        if let Some(container) = self.lose(name, &LossCause::Disconnected, out) {
            self.disconnected.insert(name.clone(), (container, out.now));
        }
    }

    pub fn on_exit(&mut self, name: ContainerName, exit: Exit, diagnostics: String, out: &mut Outbox) {
        let cause = LossCause::Exited(diagnostics);
        let container = self.lose(&name, &cause, out).or_else(|| Some(self.disconnected.remove(&name)?.0));
        self.departed.insert(name.clone());
        if let Some(container) = container {
            self.record_exit(ContainerExit { name, container, exit, cause }, out);
        }
    }

    fn update(&mut self, name: &ContainerName, change: impl FnMut(&mut Container)) {
        self.containers.get_mut(name).into_iter().for_each(change);
    }

    pub fn note_heard(&mut self, name: &ContainerName, now: Duration) {
        self.update(name, |container| container.last_heard = now);
    }

    /// Says whether `bytes` is more than the container has used before.
    pub fn raise_peak_memory(&mut self, name: &ContainerName, bytes: u64) -> bool {
        let container = self.containers.get_mut(name).filter(|container| bytes > container.peak_memory);
        container.map(|container| container.peak_memory = bytes).is_some()
    }

    pub fn note_alive_in(&mut self, name: &ContainerName, epoch: u32) {
        self.update(name, |container| container.epochs = Some(EpochRange { first: epoch, last: epoch }));
    }

    pub fn note_assigned_in(&mut self, name: &ContainerName, epoch: u32) {
        self.update(name, |container| {
            container.epochs.get_or_insert(EpochRange { first: epoch, last: epoch }).last = epoch
        });
    }

    pub fn note_chaos_victim(&mut self, name: &ContainerName) {
        self.update(name, |container| container.is_chaos_victim = true);
    }

    pub fn clear_chaos_victims(&mut self) {
        self.containers.values_mut().for_each(|container| container.is_chaos_victim = false);
    }

    pub fn note_preemption(&mut self, name: &ContainerName) {
        self.update(name, |container| container.reclaim = Some(Reclaim::Preemption));
    }

    pub fn note_decommissioning(&mut self, host: &str) {
        let there = self.containers.values_mut().filter(|container| container.host == host);
        there.for_each(|container| container.reclaim = Some(Reclaim::Decommissioning));
    }

    /// Gives up on a container that still seems to run.
    pub fn evict(&mut self, name: &ContainerName, cause: LossCause, out: &mut Outbox) {
        if let Some(container) = self.lose(name, &cause, out) {
            self.kill(name.clone(), container, cause, out);
        }
    }

    /// Releases the containers that the cluster wants back, except those to keep.
    pub fn release_reclaimed(&mut self, keep: impl Fn(&ContainerName) -> bool, out: &mut Outbox) {
        let reclaimed = self.containers.iter().filter_map(|(name, it)| Some((it.reclaim?, name.clone())));
        for (reclaim, name) in reclaimed.filter(|(_, name)| !keep(name)).collect::<Vec<_>>() {
            self.evict(&name, LossCause::Reclaimed(reclaim), out);
        }
    }

    pub fn extend_deadlines(&mut self, by: Duration, now: Duration) {
        let heard = self.containers.values_mut().map(|container| &mut container.last_heard);
        let disconnected = self.disconnected.values_mut().map(|(_, since)| since);
        let unlisted = self.unlisted.values_mut().map(|(_, since)| since);
        heard.chain(disconnected).chain(unlisted).for_each(|time| *time = now.min(*time + by));
    }

    /// Gives up on every container that has been silent too long.
    pub fn enforce_deadlines(&mut self, heartbeat_timeout: Duration, shipped_bytes: u64, out: &mut Outbox) {
        let now = out.now;
        let launch_timeout =
            LAUNCH_TIMEOUT + Duration::from_secs(shipped_bytes / MIN_FETCHED_BYTES_PER_SECOND);
        let overdue = self.containers.iter().filter_map(|(name, container)| {
            let (limit, cause): (_, fn(Duration) -> LossCause) = match &container.hello {
                Some(_) => (heartbeat_timeout, LossCause::Silent),
                None if container.is_survivor => {
                    (heartbeat_timeout.saturating_mul(2), LossCause::NeverAdopted)
                }
                None => (launch_timeout, LossCause::NeverStarted),
            };
            (now.saturating_sub(container.last_heard) > limit).then(|| (name.clone(), cause(limit)))
        });
        for (name, cause) in overdue.collect::<Vec<_>>() {
            self.evict(&name, cause, out);
        }
        let unexplained = self.disconnected.extract_if(.., |_, (_, since)| now - *since > EXIT_TIMEOUT);
        for (name, (container, _)) in unexplained.collect::<Vec<_>>() {
            self.kill(name, container, LossCause::Unexplained, out);
        }
        let never_listed = self.unlisted.extract_if(.., |_, (_, since)| now - *since > heartbeat_timeout);
        for (name, _) in never_listed.collect::<Vec<_>>() {
            self.release(name, true, out);
        }
    }

    /// Asks for or releases containers until there are `target`. Containers in use stay.
    pub fn balance(&mut self, target: usize, is_in_use: impl Fn(&ContainerName) -> bool, out: &mut Outbox) {
        if let Some(surplus @ 1..) = self.containers.len().checked_sub(target) {
            let mut idle: Vec<_> = self.containers.iter().filter(|(name, _)| !is_in_use(name)).collect();
            // Survivors go last, because they may have snapshots in memory.
            idle.sort_by_key(|(_, container)| (container.is_survivor, container.hello.is_some()));
            for name in idle.into_iter().take(surplus).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
                self.containers.remove(&name);
                self.release(name, true, out);
            }
        }
        let missing =
            if self.is_backing_off(out.now) { 0 } else { target.saturating_sub(self.containers.len()) };
        self.hosts.watch_starvation(missing > 0, out);
        if self.requested.replace(missing) != Some(missing) {
            out.request(ClusterRequest::Want(missing));
        }
    }

    /// Releases all containers, and asks for no more.
    pub fn close(&mut self, out: &mut Outbox) {
        let disconnected = std::mem::take(&mut self.disconnected).into_keys();
        let held = std::mem::take(&mut self.containers).into_keys().chain(disconnected);
        held.for_each(|name| self.release(name, false, out));
        self.balance(0, |_| false, out);
    }

    fn lose(&mut self, name: &ContainerName, cause: &LossCause, out: &mut Outbox) -> Option<Container> {
        let container = self.containers.remove(name)?;
        let cause = match (container.reclaim, cause) {
            (Some(reclaim), _) => reclaim.to_string(),
            (_, LossCause::Disconnected) if container.is_chaos_victim => "--chaos killed it".into(),
            (_, LossCause::Exited(diagnostics)) => diagnostics.lines().next().unwrap_or_default().into(),
            _ => cause.to_string(),
        };
        out.log(Event::ContainerLost { container: name.to_string(), host: container.host.clone(), cause });
        self.events.lost.push(name.clone());
        Some(container)
    }

    /// Ends a lost container without waiting for the cluster's report.
    fn kill(&mut self, name: ContainerName, container: Container, cause: LossCause, out: &mut Outbox) {
        self.record_exit(ContainerExit { name: name.clone(), container, exit: Exit::Killed, cause }, out);
        self.release(name, true, out);
    }

    fn record_exit(&mut self, mut ended: ContainerExit, out: &mut Outbox) {
        // A kill that the cluster had announced, or that `--chaos` had asked for, is nobody's failure.
        ended.exit = match (ended.exit, ended.container.reclaim) {
            (Exit::Killed | Exit::Sigkill, Some(Reclaim::Preemption)) => Exit::Preempted,
            (Exit::Killed | Exit::Sigkill, Some(Reclaim::Decommissioning)) => Exit::Withdrawn,
            (Exit::Killed | Exit::Sigkill, None) if ended.container.is_chaos_victim => Exit::Withdrawn,
            (exit, _) => exit,
        };
        match ended.exit {
            Exit::Preempted if !self.is_backing_off(out.now) => {
                let is_recent = out.now < self.backoff_until + MAX_BACKOFF;
                self.backoff = (self.backoff * if is_recent { 2 } else { 0 }).clamp(MIN_BACKOFF, MAX_BACKOFF);
                self.backoff_until = out.now + self.backoff;
            }
            Exit::Killed | Exit::Sigkill | Exit::Crashed => {
                self.hosts.note_failure(&ended.container.host, out)
            }
            _ => {}
        }
        self.events.exits.push(ended);
    }

    fn release(&mut self, name: ContainerName, kill: bool, out: &mut Outbox) {
        out.send(&name, WorkerCommand::Exit);
        out.request(ClusterRequest::Release { name: name.clone(), kill });
        self.departed.insert(name);
    }
}
