//! Which tasks are done, and with what outcome.

use std::collections::BTreeMap;
use std::sync::Arc;

use newt_protocol::{TaskEntry, TaskId, TaskOutcome};

/// When so many files of a stage have proved unreadable, the others are not tried one by one.
const LOSSES_TO_DISTRUST: u32 = 3;

pub(super) struct Stage {
    pub name: String,
    pub outcomes: Vec<Option<TaskOutcome>>,
    pub missing: usize,
    pub is_discarded: bool,
    /// Its files that this coordinator has lost.
    losses: u32,
}

impl Stage {
    pub fn descriptors(&self) -> Arc<[String]> {
        self.outcomes.iter().flatten().map(|outcome| outcome.descriptor.clone()).collect()
    }
}

#[derive(Default)]
pub(super) struct History {
    pub task_sets: BTreeMap<u64, Stage>,
    /// What the journal has yet to get.
    pub unwritten: Vec<TaskEntry>,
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

    pub fn outcomes(&self) -> impl Iterator<Item = &TaskOutcome> {
        self.task_sets.values().flat_map(|task_set| task_set.outcomes.iter().flatten())
    }

    /// Has a task run again. If its stage's files were discarded or are distrusted, so must all that had one.
    /// Says how many they are.
    pub fn forget(&mut self, lost_task: TaskId) -> u64 {
        let Some(task_set) = self.task_sets.get_mut(&lost_task.task_set) else { return 0 };
        task_set.losses = if task_set.is_discarded { 0 } else { (task_set.losses + 1) % LOSSES_TO_DISTRUST };
        let is_gone = |outcome: &Option<TaskOutcome>| {
            task_set.losses == 0 && outcome.as_ref().is_some_and(|it| it.has_file)
        };
        let lost = (0..)
            .zip(&task_set.outcomes)
            .filter(|&(task, outcome)| task == lost_task.task || is_gone(outcome));
        let lost: Vec<_> = lost.map(|(task, _)| TaskId { task, ..lost_task }).collect();
        lost.iter().for_each(|&task| self.record(TaskEntry::Forgotten(task)));
        lost.len() as u64
    }

    /// An entry that does not fit follows a damaged page of the journal. Its task simply runs again.
    fn apply(&mut self, entry: TaskEntry) {
        match entry {
            TaskEntry::Opened { task_set, name, tasks } => {
                let (outcomes, missing) = (vec![None; tasks as usize], tasks as usize);
                self.task_sets
                    .insert(task_set, Stage { name, outcomes, missing, is_discarded: false, losses: 0 });
            }
            TaskEntry::Done(id, outcome) => self.set(id, Some(outcome)),
            TaskEntry::Forgotten(id) => self.set(id, None),
            TaskEntry::Discarded(task_set) => {
                self.task_sets.get_mut(&task_set).into_iter().for_each(|it| it.is_discarded = true)
            }
        }
    }

    fn set(&mut self, id: TaskId, outcome: Option<TaskOutcome>) {
        let Some(task_set) = self.task_sets.get_mut(&id.task_set) else { return };
        let Some(slot) = task_set.outcomes.get_mut(id.task as usize) else { return };
        task_set.missing = task_set.missing + usize::from(outcome.is_none()) - usize::from(slot.is_none());
        (*slot, task_set.is_discarded) = (outcome, false);
    }
}
