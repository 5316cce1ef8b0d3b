//! Which tasks of a batch job are done, and with what outcome. Every change also goes into the job's journal.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use newt_protocol::{Descriptors, StagedFile, TaskEntry, TaskId, TaskOutcome};

/// When this many files of a task set have proved unreadable, the others are not tried one by one.
const LOSSES_TO_DISTRUST: u32 = 3;

/// A [`TaskOutcome`] in little memory, since a job keeps one for every task that it has run.
#[derive(Clone)]
pub struct Outcome {
    descriptor: Arc<str>,
    has_file: bool,
    pub staged_file: Option<Box<StagedFile>>,
    counters: Box<[(Arc<str>, u64)]>,
}

impl Outcome {
    pub fn counters(&self) -> BTreeMap<String, u64> {
        self.counters.iter().map(|(name, amount)| (name.to_string(), *amount)).collect()
    }
}

/// How far the maps or the reduces of one job have come.
pub struct TaskSetState {
    pub name: String,
    /// By task, for the tasks that are done.
    pub outcomes: Vec<Option<Outcome>>,
    /// How many tasks are not done.
    pub missing: usize,
    /// Whether the tasks' files were deleted, because the program will not read them again.
    pub is_discarded: bool,
    /// The files that this coordinator has lost since it last gave up on all of them.
    losses: u32,
    /// The descriptors of the present outcomes, once a worker has needed them.
    descriptors: OnceCell<Descriptors>,
}

impl TaskSetState {
    /// What workers need to find each task's data. All workers share one list.
    pub fn descriptors(&self) -> Descriptors {
        let list = || self.outcomes.iter().flatten().map(|outcome| outcome.descriptor.clone()).collect();
        self.descriptors.get_or_init(list).clone()
    }
}

#[derive(Default)]
pub struct History {
    pub task_sets: BTreeMap<u64, TaskSetState>,
    /// The entries that the journal has yet to get.
    pub unwritten: Vec<TaskEntry>,
    counter_names: BTreeSet<Arc<str>>,
}

impl History {
    pub fn from_journal(entries: Vec<TaskEntry>) -> History {
        let mut history = History::default();
        entries.into_iter().for_each(|entry| history.apply(entry));
        history
    }

    pub fn record(&mut self, entry: TaskEntry) {
        self.unwritten.push(entry.clone());
        self.apply(entry);
    }

    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.task_sets.values().flat_map(|task_set| task_set.outcomes.iter().flatten())
    }

    /// Opens the task set `number` unless it is known, and discards the files of the `unused` task sets.
    pub fn reach(&mut self, number: u64, name: &str, tasks: u32, unused: Vec<u64>) -> &TaskSetState {
        if !self.task_sets.contains_key(&number) {
            self.record(TaskEntry::Opened { task_set: number, name: name.into(), tasks });
        }
        for unused in unused {
            if self.task_sets.get(&unused).is_some_and(|task_set| !task_set.is_discarded) {
                self.record(TaskEntry::Discarded(unused));
            }
        }
        &self.task_sets[&number]
    }

    /// Marks a task whose file is lost as not done. If the task set's files were discarded or are distrusted, the
    /// same goes for all of its tasks that had a file. Gives the number of tasks that have to run again.
    pub fn forget(&mut self, lost: TaskId) -> u64 {
        let Some(set) = self.task_sets.get_mut(&lost.task_set) else { return 0 };
        set.losses = if set.is_discarded { 0 } else { (set.losses + 1) % LOSSES_TO_DISTRUST };
        let is_gone =
            |outcome: &Option<Outcome>| set.losses == 0 && outcome.as_ref().is_some_and(|it| it.has_file);
        let tasks = (0..).zip(&set.outcomes).filter(|&(task, outcome)| task == lost.task || is_gone(outcome));
        let tasks: Vec<_> = tasks.map(|(task, _)| TaskId { task, ..lost }).collect();
        tasks.iter().for_each(|&task| self.record(TaskEntry::Forgotten(task)));
        tasks.len() as u64
    }

    /// Ignores an entry for an unknown task. Such an entry follows a damaged page, and its task simply runs again.
    fn apply(&mut self, entry: TaskEntry) {
        match entry {
            TaskEntry::Opened { task_set, name, tasks } => {
                let (outcomes, missing) = (vec![None; tasks as usize], tasks as usize);
                let descriptors = OnceCell::new();
                self.task_sets.insert(
                    task_set,
                    TaskSetState { name, outcomes, missing, is_discarded: false, losses: 0, descriptors },
                );
            }
            TaskEntry::Done(id, outcome) => {
                let outcome = self.compact(outcome);
                self.set(id, Some(outcome));
            }
            TaskEntry::Forgotten(id) => self.set(id, None),
            TaskEntry::Discarded(number) => {
                _ = self.task_sets.entry(number).and_modify(|it| it.is_discarded = true)
            }
        }
    }

    fn compact(
        &mut self,
        TaskOutcome { descriptor, has_file, staged_file, counters }: TaskOutcome,
    ) -> Outcome {
        let share_name = |(name, amount): (String, u64)| {
            let name = self.counter_names.get(&*name).cloned().unwrap_or_else(|| name.into());
            self.counter_names.insert(name.clone());
            (name, amount)
        };
        let counters = counters.into_iter().map(share_name).collect();
        Outcome { descriptor, has_file, staged_file: staged_file.map(Box::new), counters }
    }

    fn set(&mut self, id: TaskId, outcome: Option<Outcome>) {
        let Some(task_set) = self.task_sets.get_mut(&id.task_set) else { return };
        let Some(slot) = task_set.outcomes.get_mut(id.task as usize) else { return };
        task_set.missing = task_set.missing + usize::from(outcome.is_none()) - usize::from(slot.is_none());
        (*slot, task_set.is_discarded) = (outcome, false);
        task_set.descriptors.take();
    }
}
