//! Deciding which task of one task set runs where and when.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::coordinator::ContainerName;

/// A task is a straggler once it has taken twice the median time, and at least this much more than the median.
const MIN_STRAGGLER_DELAY: Duration = Duration::from_secs(2);

pub struct Attempt {
    pub task: u32,
    /// Whether the task's input is on the container's host, if that is known.
    pub is_local: Option<bool>,
    on: ContainerName,
    since: Duration,
}

/// Whether the schedule knows where its tasks' input is. No task starts before it does.
#[derive(Default)]
pub enum Locality {
    /// No worker has been asked yet.
    Unknown,
    AskedOf(ContainerName),
    #[default]
    Known,
}

#[derive(Default)]
pub struct Schedule {
    /// The number of the task set.
    pub task_set: u64,
    pub locality: Locality,
    /// The hosts that hold each task's input.
    hosts: Vec<Vec<String>>,
    waiting: BTreeSet<u32>,
    /// The waiting tasks by the hosts of their input. Tasks that have been started are removed lazily.
    waiting_by_host: BTreeMap<String, BTreeSet<u32>>,
    /// The running attempts by number, and so oldest first.
    attempts: BTreeMap<u64, Attempt>,
    attempts_by_container: BTreeMap<ContainerName, u32>,
    attempts_by_task: BTreeMap<u32, u32>,
    /// How long the finished tasks took, ascending.
    durations: Vec<Duration>,
}

impl Schedule {
    pub fn new(task_set: u64, has_hosts: bool, tasks: impl Iterator<Item = u32>) -> Schedule {
        let locality = if has_hosts { Locality::Unknown } else { Locality::Known };
        Schedule { task_set, locality, waiting: tasks.collect(), ..Schedule::default() }
    }

    pub fn set_hosts(&mut self, hosts: Vec<Vec<String>>) {
        (self.hosts, self.locality) = (hosts, Locality::Known);
        std::mem::take(&mut self.waiting).into_iter().for_each(|task| self.enqueue(task));
    }

    pub fn is_busy(&self) -> bool {
        !self.attempts.is_empty()
    }

    pub fn is_running(&self, attempt: u64) -> bool {
        self.attempts.contains_key(&attempt)
    }

    /// How many attempts are running in a container.
    pub fn load(&self, container: &ContainerName) -> u32 {
        self.attempts_by_container.get(container).copied().unwrap_or(0)
    }

    /// Takes a waiting task whose input is on this host.
    pub fn take_local(&mut self, host: &str) -> Option<u32> {
        let local = self.waiting_by_host.get_mut(host)?;
        std::iter::from_fn(|| local.pop_first()).find(|task| self.waiting.remove(task))
    }

    /// Takes any waiting task. Hosts take their local tasks from the front, so if there are such, this takes the last.
    pub fn take_any(&mut self) -> Option<u32> {
        if self.waiting_by_host.is_empty() { self.waiting.pop_first() } else { self.waiting.pop_last() }
    }

    /// A task that deserves a speculative attempt in this container.
    pub fn straggler(&self, container: &ContainerName, now: Duration) -> Option<u32> {
        let median = *self.durations.get(self.durations.len() / 2)?;
        let limit = median + median.max(MIN_STRAGGLER_DELAY);
        let late = self.attempts.values().take_while(|attempt| now - attempt.since > limit);
        late.filter(|it| it.on != *container).map(|it| it.task).find(|task| self.attempts_by_task[task] == 1)
    }

    pub fn start(&mut self, number: u64, task: u32, on: &ContainerName, host: &str, now: Duration) {
        let hosts = self.hosts.get(task as usize).filter(|hosts| !hosts.is_empty());
        let is_local = hosts.map(|hosts| hosts.iter().any(|holder| holder == host));
        self.attempts.insert(number, Attempt { task, on: on.clone(), is_local, since: now });
        *self.attempts_by_container.entry(on.clone()).or_default() += 1;
        *self.attempts_by_task.entry(task).or_default() += 1;
    }

    /// Ends an attempt that succeeded, if it is still wanted. Gives the attempt, and the task's other one to cancel.
    pub fn finish(&mut self, number: u64, now: Duration) -> Option<(Attempt, Option<(u64, ContainerName)>)> {
        let winner = self.remove(number)?;
        let duration = now - winner.since;
        self.durations.insert(self.durations.partition_point(|&other| other <= duration), duration);
        let has_other = self.attempts_by_task[&winner.task] > 0;
        let loser = self.attempts.iter().take_while(|_| has_other).find(|(_, it)| it.task == winner.task);
        let loser = loser.map(|(&other, _)| other).and_then(|other| Some((other, self.remove(other)?.on)));
        Some((winner, loser))
    }

    /// Ends an attempt that did not succeed. Its task waits again, unless another attempt at the task is running.
    pub fn abandon(&mut self, number: u64) {
        if let Some(Attempt { task, .. }) = self.remove(number)
            && self.attempts_by_task[&task] == 0
        {
            self.enqueue(task);
        }
    }

    /// Abandons all attempts in a container, and says how many they were.
    pub fn abandon_all_in(&mut self, container: &ContainerName) -> u64 {
        let there = self.attempts.iter().filter(|(_, attempt)| attempt.on == *container);
        let numbers: Vec<_> = there.map(|(&number, _)| number).collect();
        numbers.iter().for_each(|&number| self.abandon(number));
        numbers.len() as u64
    }

    fn remove(&mut self, number: u64) -> Option<Attempt> {
        let attempt = self.attempts.remove(&number)?;
        self.attempts_by_container.entry(attempt.on.clone()).and_modify(|count| *count -= 1);
        self.attempts_by_task.entry(attempt.task).and_modify(|count| *count -= 1);
        Some(attempt)
    }

    fn enqueue(&mut self, task: u32) {
        self.waiting.insert(task);
        for host in self.hosts.get(task as usize).into_iter().flatten() {
            self.waiting_by_host.entry(host.clone()).or_default().insert(task);
        }
    }
}
