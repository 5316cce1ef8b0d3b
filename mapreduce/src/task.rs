//! The [`Task`] handle that map and reduce functions get, the sets in which tasks run, and cancellation.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Error, Result};
use newt_container::CommError;
use newt_container::runtime::{Job, add_to_counter};
use newt_protocol::Report;
use parking_lot::Mutex;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// Tasks that can run in parallel: the maps or the reduces of one job.
pub struct TaskSet {
    /// Seeds the tasks' random numbers, and so is the same on both engines.
    pub(crate) number: u64,
    pub(crate) name: String,
    pub(crate) tasks: usize,
    /// The hosts that hold each task's input, if they are known.
    pub(crate) hosts: Vec<Vec<String>>,
}

/// Tells the readers and writers of an attempt (one run of a task) whether it is cancelled or has failed.
pub(crate) struct AttemptControl {
    is_wanted: Box<dyn Fn() -> bool + Send + Sync>,
    /// An error that could not be returned where it arose, such as in an iterator.
    fault: Mutex<Option<Error>>,
}

impl AttemptControl {
    pub fn new(is_wanted: impl Fn() -> bool + Send + Sync + 'static) -> Arc<AttemptControl> {
        Arc::new(AttemptControl { is_wanted: Box::new(is_wanted), fault: Mutex::default() })
    }

    pub fn check(&self) -> Result<(), CommError> {
        if (self.is_wanted)() && self.fault.lock().is_none() { Ok(()) } else { Err(CommError::Interrupted) }
    }

    /// Fails the attempt with `fault` even if the program ignores errors, and returns a placeholder error.
    pub fn fail(&self, fault: Error) -> Error {
        self.fault.lock().get_or_insert(fault);
        CommError::Interrupted.into()
    }

    /// Returns the recorded fault if there is one, and otherwise the attempt's own outcome.
    pub fn resolve<T>(&self, outcome: Result<T>) -> Result<T> {
        self.fault.lock().take().map_or(outcome, Err)
    }
}

/// A running map or reduce task: its number, its random numbers, its counters and its notices to the user.
///
/// A task may run more than once: after a failure, or twice at the same time by speculative execution. Each
/// run is an *attempt*, and the results of only one attempt are used.
pub struct Task {
    pub(crate) job: Arc<Job>,
    pub(crate) control: Arc<AttemptControl>,
    pub(crate) counters: BTreeMap<String, u64>,
    index: usize,
    tasks: usize,
    random: Xoshiro256PlusPlus,
}

impl Task {
    pub(crate) fn new(job: Arc<Job>, control: Arc<AttemptControl>, task_set: &TaskSet, index: usize) -> Task {
        let identity = [job.spec.seed, task_set.number, index as u64].map(u64::to_le_bytes);
        let random = Xoshiro256PlusPlus::seed_from_u64(xxhash_rust::xxh3::xxh3_64(identity.as_flattened()));
        Task { job, control, counters: BTreeMap::new(), index, tasks: task_set.tasks, random }
    }

    /// The number of this task's split, or of its reducer, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many splits or reducers there are.
    pub fn tasks(&self) -> usize {
        self.tasks
    }

    /// The task's own random number generator. It is seeded from `--seed`, the job's position in the program
    /// and the task's number, so every attempt draws the same numbers.
    pub fn random(&mut self) -> &mut impl Rng {
        &mut self.random
    }

    /// Adds to a counter. The summary shows each counter's sum over the tasks, with one attempt for each.
    pub fn count(&mut self, name: &str, amount: u64) {
        add_to_counter(&mut self.counters, name, amount);
    }

    /// Shows the user a line of text. Repeats of the same text, by any task, are dropped.
    pub fn notice(&self, text: impl Into<String>) {
        (self.job.report)(Report::Notice(text.into()));
    }

    /// Fails if this attempt was cancelled. Call this regularly in a long computation that emits little.
    pub fn check(&self) -> Result<(), CommError> {
        self.control.check()
    }
}
