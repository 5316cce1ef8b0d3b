//! The control messages of batch jobs, and the entries of their journal.
//!
//! Every worker runs the program, and stops at each *task set*: the maps or the reduces of one MapReduce job, which
//! can run in parallel. The coordinator assigns the tasks without knowing what they do. Stored JSON keys call a task
//! set a stage.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Epoch, Stored};

/// The most tasks in one task set. The coordinator and every worker hold the output descriptors of all of them.
pub const MAX_TASKS: u32 = 40_000;
/// A message of output descriptors ends with the one that reaches this size.
const FULL_MESSAGE_BYTES: usize = 6 << 10;

/// The output descriptors of consecutive tasks. Clones share the text.
pub type Descriptors = Arc<[Arc<str>]>;

/// A task's place in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskId {
    /// The number of the task set within the program, from 0.
    #[serde(rename = "stage")]
    pub task_set: u64,
    /// The number of the task within its set, from 0.
    pub task: u32,
}

/// A message from the coordinator to a worker of a batch job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskCommand {
    /// Leave any earlier pass through the program, and run it from its start.
    Replay {
        /// The epoch, with which the worker labels the reports of this pass.
        epoch: Epoch,
        /// The directory in which tasks stage their part files.
        staging: Option<String>,
    },
    /// Report the hosts of the task set that the worker has reached.
    Locate,
    /// Start a task of the task set that the worker has reached.
    Run {
        /// The task's number.
        task: u32,
        /// The attempt's id, which this coordinator gives only once.
        attempt: u64,
        /// When the container kills itself, under `--chaos`.
        crash: Option<Crash>,
    },
    /// This attempt is no longer needed.
    Cancel(u64),
    /// The next output descriptors of the task set that the worker has reached. More follow.
    Outputs(Descriptors),
    /// The task set that the worker has reached is done. These are the output descriptors that no
    /// [`Outputs`](Self::Outputs) has brought.
    Complete(Descriptors),
}

impl TaskCommand {
    /// Messages of a few KiB that together mean `Complete(descriptors)`. Each is made only when it is asked for, so
    /// a connection need not hold its own copy of the descriptors.
    pub fn complete_in_pieces(descriptors: &[Arc<str>]) -> impl Iterator<Item = TaskCommand> {
        let mut unsent = Some(descriptors);
        std::iter::from_fn(move || {
            let (all, mut bytes) = (unsent?, 0);
            let is_full = |descriptor: &Arc<str>| {
                bytes += descriptor.len() + size_of_val(descriptor);
                bytes >= FULL_MESSAGE_BYTES
            };
            let (piece, rest) = all.split_at(all.iter().position(is_full).map_or(all.len(), |last| last + 1));
            unsent = (!rest.is_empty()).then_some(rest);
            Some(if rest.is_empty() { Self::Complete(piece.into()) } else { Self::Outputs(piece.into()) })
        })
    }
}

/// The moment of a deliberate crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Crash {
    /// Before the task starts.
    Before,
    /// After the task has written everything, but before the worker reports that.
    After,
}

/// A message from a worker of a batch job to the coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskReport {
    /// The program has reached a task set.
    Reached(TaskSet),
    /// The answer to [`TaskCommand::Locate`]: the machines that hold each task's input, as far as they are known.
    Hosts(Vec<Vec<String>>),
    /// This attempt has succeeded.
    Done(u64, TaskOutcome),
    /// Something failed through no fault of the program.
    RetryableFailure(RetryableFailure),
    /// The program failed.
    Failed {
        /// The attempt that failed, or `None` if the program failed between task sets.
        attempt: Option<u64>,
        /// The program's error message, with the place of the failure.
        message: String,
        /// The JSON of the result that the program had given by then.
        result: Option<String>,
    },
    /// The program has ended.
    Ended {
        /// The JSON of the program's result.
        result: Option<String>,
    },
}

/// The maps or the reduces of one MapReduce job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskSet {
    /// The number of the task set within the program.
    pub task_set: u64,
    /// The name that users see.
    pub name: String,
    /// The number of tasks.
    pub tasks: u32,
    /// Whether the worker knows machines that hold the tasks' input. The coordinator asks only one worker for them.
    pub has_hosts: bool,
    /// Earlier task sets whose files the program will not read again.
    pub unused: Vec<u64>,
}

/// A failure that running a task again may cure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RetryableFailure {
    /// The attempt that failed, or `None` if the failure came between task sets.
    pub attempt: Option<u64>,
    /// The finished task whose data could not be read.
    pub lost_task: Option<TaskId>,
    /// Whether storage was unavailable. Otherwise the data was damaged or missing.
    pub is_outage: bool,
    /// What happened.
    pub detail: String,
}

/// What a successful task has produced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskOutcome {
    /// The output descriptor, which tells workers where the task's data is. The coordinator does not read it.
    #[serde(rename = "receipt")]
    pub descriptor: Arc<str>,
    /// Whether some of that data is in a file in the task set's directory.
    pub has_file: bool,
    /// The file that the task wrote for the user, if any.
    #[serde(rename = "draft")]
    pub staged_file: Option<StagedFile>,
    /// The task's counters.
    pub counters: BTreeMap<String, u64>,
}

/// A file that a task wrote for the user, and that is committed at the job's end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StagedFile {
    /// The file's name until the commit.
    pub name: String,
    /// Where the commit puts the file.
    pub target: StagedTarget,
    /// The file's `Fingerprint` as text, by which a resumed job detects damage.
    #[serde(default)]
    pub fingerprint: Option<String>,
}

/// Where a staged file is committed to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StagedTarget {
    /// The file of this name in the output directory. It is staged beside that directory.
    Output(String),
    /// The spec's output file with this index. It is staged in the job directory.
    OutputFile(usize),
}

/// One entry of a batch job's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskEntry {
    /// The program has reached a new task set.
    Opened {
        /// The task set's number.
        #[serde(rename = "stage")]
        task_set: u64,
        /// The task set's name.
        name: String,
        /// The number of its tasks.
        tasks: u32,
    },
    /// The task is done, and later tasks read the output of this attempt.
    Done(TaskId, TaskOutcome),
    /// The task has to run again.
    Forgotten(TaskId),
    /// The files of this task set have been deleted.
    Discarded(u64),
}

/// One file of a batch job's journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalPage {
    /// The entries, oldest first.
    pub entries: Vec<TaskEntry>,
}

impl Stored for JournalPage {
    const FORMAT: u32 = 1;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_are_small_and_hold_every_descriptor_in_order() {
        for (count, width) in [(0, 0), (1, 10_000), (5, 1400), (2000, 0), (2000, 1400)] {
            let all = Vec::from_iter((0..count).map(|task| Arc::from(format!("{task:width$}"))));
            let (mut pieces, mut joined) = (TaskCommand::complete_in_pieces(&all), Vec::new());
            let last = loop {
                match pieces.next().unwrap() {
                    TaskCommand::Outputs(piece) => {
                        assert!(piece.concat().len() < FULL_MESSAGE_BYTES + width);
                        joined.extend_from_slice(&piece);
                    }
                    TaskCommand::Complete(piece) => break piece,
                    other => panic!("{other:?}"),
                }
            };
            assert!([&joined, &*last].concat() == all && pieces.next().is_none(), "{count} of {width}");
        }
    }
}
