//! The job's containers: asking for them, starting them, and noticing their loss. It knows nothing of BSP.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use newt_protocol::{Event, Hello, WorkerCommand};

use super::hosts::Hosts;
use super::{Action, Exit, Name, Out};

/// How long a new worker may take to report. Its node may first have to fetch the executable.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(90);
/// How long the cluster may take to say why a container's connection closed.
const VERDICT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_BACKOFF: Duration = Duration::from_secs(15);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
const LOST_CONNECTION: &str = "it lost its connection to the coordinator";

/// A container that the job holds and counts on.
pub(super) struct Container {
    pub host: String,
    /// Its worker's introduction, once it has given one.
    pub hello: Option<Hello>,
    /// When it was granted, or last spoke.
    pub last_heard: Duration,
    pub is_survivor: bool,
    /// Why the cluster wants it back, if it does.
    pub reclaim: Option<Reclaim>,
    /// It was told to crash.
    pub is_chaos_victim: bool,
    /// The broken connections that it was an end of.
    pub quarrels: u32,
    /// The most ranks that it has run at once, which its peak memory is the measure of.
    pub most_ranks: usize,
    /// In bytes, as of its last heartbeat.
    pub peak_memory: u64,
    /// Those that it was given last.
    pub ranks: Vec<u32>,
    /// The attempts that its end may fall in, if it has been given ranks.
    pub attempts: Option<Attempts>,
}

/// Why the cluster has announced that it will take a container back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reclaim {
    Preemption,
    Decommissioning,
}

impl Reclaim {
    fn cause(self) -> &'static str {
        match self {
            Reclaim::Preemption => "it was preempted",
            Reclaim::Decommissioning => "its node is being decommissioned",
        }
    }
}

/// From the last attempt that a container is known to have been alive in, to the last that it was given.
#[derive(Clone, Copy)]
pub(super) struct Attempts {
    pub first: u32,
    pub last: u32,
}

/// A loss, with all that will be known of its cause.
pub(super) struct Verdict {
    pub exit: Exit,
    pub attempts: Option<Attempts>,
    pub description: String,
    pub most_ranks: usize,
    pub peak_memory: u64,
}

/// What the pool has noticed since it was last asked.
#[derive(Default)]
pub(super) struct News {
    pub lost: Vec<Name>,
    pub verdicts: Vec<Verdict>,
}

#[derive(Default)]
pub(super) struct Pool {
    pub containers: BTreeMap<Name, Container>,
    /// Lost, and since when, but not given back yet: that would hide the cluster's word on the cause.
    dying: BTreeMap<Name, (Container, Duration)>,
    departed: BTreeSet<Name>,
    /// Workers that reported before the cluster listed them as survivors.
    unlisted: BTreeMap<Name, (Hello, Duration)>,
    hosts: Hosts,
    /// The open asks as the driver has them, if that is known.
    asked: Option<usize>,
    /// After a preemption, nothing is asked for until then.
    quiet_until: Duration,
    backoff: Duration,
    pub last_arrival: Duration,
    pub news: News,
}

impl Pool {
    /// The containers whose workers await orders.
    pub fn ready(&self) -> impl Iterator<Item = (&Name, &Hello)> {
        self.containers.iter().filter_map(|(name, container)| Some((name, container.hello.as_ref()?)))
    }

    pub fn is_backing_off(&self, now: Duration) -> bool {
        now < self.quiet_until
    }

    /// Asks again at once, because the job cannot go on otherwise.
    pub fn stop_backing_off(&mut self) {
        self.quiet_until = Duration::ZERO;
    }

    pub fn add(&mut self, name: Name, host: String, is_survivor: bool, target: usize, out: &mut Out) {
        self.asked = None;
        if self.containers.contains_key(&name)
            || self.dying.contains_key(&name)
            || self.departed.contains(&name)
        {
            return;
        }
        if !is_survivor && self.containers.len() >= target {
            return self.give_back(name, false, out);
        }
        self.hosts.granted(&host, out.now);
        let container = Container {
            host,
            hello: None,
            last_heard: out.now,
            is_survivor,
            reclaim: None,
            is_chaos_victim: false,
            quarrels: 0,
            most_ranks: 0,
            peak_memory: 0,
            ranks: Vec::new(),
            attempts: None,
        };
        self.containers.insert(name.clone(), container);
        if !is_survivor {
            out.act(Action::Launch(name));
        } else if let Some((hello, _)) = self.unlisted.remove(&name) {
            self.greet(name, hello, out);
        }
    }

    pub fn greet(&mut self, name: Name, hello: Hello, out: &mut Out) {
        // It lives, so only its connection failed. Its exit on dismissal must not be taken for a crash.
        if let Some((container, _)) = self.dying.remove(&name) {
            self.judge(&name, &container, Exit::Killed, LOST_CONNECTION, out);
            return self.give_back(name, true, out);
        }
        match self.containers.get_mut(&name) {
            Some(container) if container.hello.is_none() => {
                let (pid, host, name) = (hello.pid, hello.host.clone(), name.to_string());
                out.log(match container.is_survivor {
                    true => Event::ContainerAdopted { container: name, pid, host },
                    false => Event::ContainerStarted { container: name, pid, host },
                });
                container.most_ranks = hello.ranks.len();
                (container.hello, container.last_heard, self.last_arrival) = (Some(hello), out.now, out.now);
            }
            Some(_) => self.evict(&name, LOST_CONNECTION.into(), out),
            None if self.departed.contains(&name) => out.send(&name, WorkerCommand::Exit),
            None => _ = self.unlisted.insert(name, (hello, out.now)),
        }
    }

    pub fn disconnected(&mut self, name: &Name, out: &mut Out) {
        self.unlisted.remove(name);
        if let Some(container) = self.lose(name, "its connection closed", out) {
            self.dying.insert(name.clone(), (container, out.now));
        }
    }

    pub fn exited(&mut self, name: Name, exit: Exit, how: &str, out: &mut Out) {
        let first_line = how.lines().next().unwrap_or_default();
        let container = self.lose(&name, first_line, out).or_else(|| Some(self.dying.remove(&name)?.0));
        if let Some(container) = container {
            self.judge(&name, &container, exit, how, out);
        }
        self.departed.insert(name);
    }

    /// Ends a container that still seems to run, and counts it as failed.
    pub fn evict(&mut self, name: &Name, why: String, out: &mut Out) {
        if let Some(container) = self.lose(name, &why, out) {
            self.judge(name, &container, Exit::Killed, &why, out);
            self.give_back(name.clone(), true, out);
        }
    }

    /// Gives back the containers that the scheduler wants, except those to keep.
    pub fn yield_doomed(&mut self, keep: impl Fn(&Name) -> bool, out: &mut Out) {
        let reclaimed = self.containers.iter().filter_map(|(name, it)| Some((it.reclaim?, name.clone())));
        for (reclaim, name) in reclaimed.filter(|(_, name)| !keep(name)).collect::<Vec<_>>() {
            self.evict(&name, reclaim.cause().into(), out);
        }
    }

    /// Leaves out of the count a time in which the coordinator itself was not running.
    pub fn excuse(&mut self, pause: Duration, now: Duration) {
        let heard = self.containers.values_mut().map(|container| &mut container.last_heard);
        let lost = self.dying.values_mut().map(|(_, since)| since);
        let greeted = self.unlisted.values_mut().map(|(_, since)| since);
        heard.chain(lost).chain(greeted).for_each(|time| *time = now.min(*time + pause));
    }

    /// Notes that a container was alive in this attempt.
    pub fn seen_in(&mut self, name: &Name, attempt: u32) {
        if let Some(container) = self.containers.get_mut(name) {
            container.attempts = Some(Attempts { first: attempt, last: attempt });
        }
    }

    /// Gives up on whatever has been silent too long.
    pub fn enforce_deadlines(&mut self, heartbeat_timeout: Duration, out: &mut Out) {
        let now = out.now;
        let overdue = self.containers.iter().filter_map(|(name, container)| {
            let (limit, what) = match &container.hello {
                Some(_) => (heartbeat_timeout, "it was silent for {} (--heartbeat-timeout)"),
                None if container.is_survivor => {
                    (heartbeat_timeout.saturating_mul(2), "it did not find the new coordinator in {}")
                }
                None => (LAUNCH_TIMEOUT, "its worker did not report within {}"),
            };
            let is_overdue = now.saturating_sub(container.last_heard) > limit;
            is_overdue
                .then(|| (name.clone(), what.replace("{}", &humantime::format_duration(limit).to_string())))
        });
        for (name, why) in overdue.collect::<Vec<_>>() {
            self.evict(&name, why, out);
        }
        let unexplained: Vec<_> =
            self.dying.extract_if(.., |_, (_, since)| now - *since > VERDICT_TIMEOUT).collect();
        for (name, (container, _)) in unexplained {
            self.judge(
                &name,
                &container,
                Exit::Killed,
                "its connection closed, and its node does not say why",
                out,
            );
            self.give_back(name, true, out);
        }
        let strangers: Vec<_> =
            self.unlisted.extract_if(.., |_, (_, since)| now - *since > heartbeat_timeout).collect();
        for (name, _) in strangers {
            self.give_back(name, true, out);
        }
    }

    /// Asks for or gives back containers until there are `target`. Those in use stay.
    pub fn balance(&mut self, target: usize, is_in_use: impl Fn(&Name) -> bool, out: &mut Out) {
        if let Some(surplus @ 1..) = self.containers.len().checked_sub(target) {
            let mut idle: Vec<_> = self.containers.iter().filter(|(name, _)| !is_in_use(name)).collect();
            idle.sort_by_key(|(_, container)| (container.is_survivor, container.hello.is_some()));
            for name in idle.into_iter().take(surplus).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
                self.containers.remove(&name);
                self.give_back(name, true, out);
            }
        }
        let missing =
            if self.is_backing_off(out.now) { 0 } else { target.saturating_sub(self.containers.len()) };
        self.hosts.watch_starvation(missing > 0, out);
        if self.asked.replace(missing) != Some(missing) {
            out.act(Action::Want(missing));
        }
    }

    /// Gives everything back.
    pub fn close(&mut self, out: &mut Out) {
        let held = std::mem::take(&mut self.containers)
            .into_keys()
            .chain(std::mem::take(&mut self.dying).into_keys());
        held.for_each(|name| self.give_back(name, false, out));
        self.balance(0, |_| false, out);
    }

    fn lose(&mut self, name: &Name, cause: &str, out: &mut Out) -> Option<Container> {
        let container = self.containers.remove(name)?;
        let cause = match &container {
            Container { reclaim: Some(reclaim), .. } => reclaim.cause(),
            Container { is_chaos_victim: true, .. } if cause.contains("closed") => "--chaos killed it",
            _ => cause,
        };
        out.log(Event::ContainerLost {
            container: name.to_string(),
            host: container.host.clone(),
            cause: cause.into(),
        });
        self.news.lost.push(name.clone());
        Some(container)
    }

    fn judge(&mut self, name: &Name, container: &Container, exit: Exit, how: &str, out: &mut Out) {
        let exit = match (exit, container.reclaim) {
            (Exit::Killed | Exit::Sigkill, Some(Reclaim::Preemption)) => Exit::Preempted,
            (Exit::Killed | Exit::Sigkill, Some(Reclaim::Decommissioning)) => Exit::Withdrawn,
            (Exit::Killed | Exit::Sigkill, None) if container.is_chaos_victim => Exit::Withdrawn,
            _ => exit,
        };
        match exit {
            Exit::Preempted if !self.is_backing_off(out.now) => {
                let is_recent = out.now < self.quiet_until + LONGEST_BACKOFF;
                self.backoff =
                    (self.backoff * if is_recent { 2 } else { 0 }).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
                self.quiet_until = out.now + self.backoff;
            }
            Exit::Killed | Exit::Sigkill | Exit::Crashed => self.hosts.strike(&container.host, out),
            _ => {}
        }
        let ranks = match container.ranks[..] {
            [] => String::new(),
            [only] => format!(" (rank {only})"),
            [first, .., last] if (last - first) as usize + 1 == container.ranks.len() => {
                format!(" (ranks {first}-{last})")
            }
            [first, ref others @ ..] => format!(" (rank {first} and {} more)", others.len()),
        };
        let description = format!("container {name}{ranks} on {}: {how}", container.host);
        let &Container { attempts, most_ranks, peak_memory, .. } = container;
        self.news.verdicts.push(Verdict { exit, attempts, description, most_ranks, peak_memory });
    }

    fn give_back(&mut self, name: Name, kill: bool, out: &mut Out) {
        out.send(&name, WorkerCommand::Exit);
        out.act(Action::Release { name: name.clone(), kill });
        self.departed.insert(name);
    }
}
