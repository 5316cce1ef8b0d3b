//! Which of one stage's tasks runs where and when.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::coordinator::Name;

/// A task is a straggler once it has taken twice the usual time, and at least this much more.
const LEAST_DELAY: Duration = Duration::from_secs(2);

pub(super) struct Attempt {
    pub task: u32,
    pub on: Name,
    /// Whether its input is on its machine, if that is known.
    pub is_local: Option<bool>,
    since: Duration,
}

pub(super) struct Schedule {
    pub task_set: u64,
    /// The machines that hold each task's input.
    hosts: Vec<Vec<String>>,
    waiting: BTreeSet<u32>,
    /// May still name tasks that have been started.
    waiting_near: BTreeMap<String, BTreeSet<u32>>,
    /// Oldest first.
    pub attempts: BTreeMap<u64, Attempt>,
    load: BTreeMap<Name, u32>,
    /// How many attempts each task has under way.
    rivals: BTreeMap<u32, u32>,
    /// Of the finished tasks, ascending.
    durations: Vec<Duration>,
}

impl Schedule {
    pub fn new(task_set: u64, hosts: Vec<Vec<String>>, tasks: impl Iterator<Item = u32>) -> Schedule {
        let (waiting, waiting_near, attempts, load, rivals, durations) = Default::default();
        let mut schedule =
            Schedule { task_set, hosts, waiting, waiting_near, attempts, load, rivals, durations };
        tasks.for_each(|task| schedule.enqueue(task));
        schedule
    }

    pub fn load(&self, container: &Name) -> u32 {
        self.load.get(container).copied().unwrap_or(0)
    }

    /// Takes a waiting task whose input is on this machine.
    pub fn take_near(&mut self, host: &str) -> Option<u32> {
        let near = self.waiting_near.get_mut(host)?;
        std::iter::from_fn(|| near.pop_first()).find(|task| self.waiting.remove(task))
    }

    /// Takes any waiting task. Where machines have tasks of their own, it is the one that they would come to last.
    pub fn take_any(&mut self) -> Option<u32> {
        if self.waiting_near.is_empty() { self.waiting.pop_first() } else { self.waiting.pop_last() }
    }

    /// A task that deserves a second attempt in this container.
    pub fn straggler(&self, container: &Name, now: Duration) -> Option<u32> {
        let usual = *self.durations.get(self.durations.len() / 2)?;
        let late =
            self.attempts.values().take_while(|attempt| now - attempt.since > usual + usual.max(LEAST_DELAY));
        late.filter(|attempt| attempt.on != *container)
            .map(|attempt| attempt.task)
            .find(|task| self.rivals[task] == 1)
    }

    pub fn start(&mut self, number: u64, task: u32, on: &Name, host: &str, now: Duration) {
        let hosts = self.hosts.get(task as usize).filter(|hosts| !hosts.is_empty());
        let is_local = hosts.map(|hosts| hosts.iter().any(|holder| holder == host));
        self.attempts.insert(number, Attempt { task, on: on.clone(), is_local, since: now });
        *self.load.entry(on.clone()).or_default() += 1;
        *self.rivals.entry(task).or_default() += 1;
    }

    /// Ends an attempt that succeeded, if it is still wanted. Gives it, and the twin that has lost.
    pub fn finish(&mut self, number: u64, now: Duration) -> Option<(Attempt, Option<(u64, Name)>)> {
        let winner = self.remove(number)?;
        let duration = now - winner.since;
        self.durations.insert(self.durations.partition_point(|&other| other <= duration), duration);
        let has_twin = self.rivals[&winner.task] > 0;
        let twin =
            self.attempts.iter().take_while(|_| has_twin).find(|(_, attempt)| attempt.task == winner.task);
        let twin = twin.map(|(&number, _)| number).and_then(|number| Some((number, self.remove(number)?.on)));
        Some((winner, twin))
    }

    /// Ends an attempt that did not succeed. Its task waits again, unless a twin is at it.
    pub fn give_up(&mut self, number: u64) {
        if let Some(Attempt { task, .. }) = self.remove(number)
            && self.rivals[&task] == 0
        {
            self.enqueue(task);
        }
    }

    /// Gives up all attempts in a container, and says how many they were.
    pub fn give_up_on(&mut self, container: &Name) -> u64 {
        let there = self.attempts.iter().filter(|(_, attempt)| attempt.on == *container);
        let numbers: Vec<_> = there.map(|(&number, _)| number).collect();
        numbers.iter().for_each(|&number| self.give_up(number));
        numbers.len() as u64
    }

    fn remove(&mut self, number: u64) -> Option<Attempt> {
        let attempt = self.attempts.remove(&number)?;
        self.load.entry(attempt.on.clone()).and_modify(|load| *load -= 1);
        self.rivals.entry(attempt.task).and_modify(|rivals| *rivals -= 1);
        Some(attempt)
    }

    fn enqueue(&mut self, task: u32) {
        self.waiting.insert(task);
        for host in self.hosts.get(task as usize).into_iter().flatten() {
            self.waiting_near.entry(host.clone()).or_default().insert(task);
        }
    }
}
