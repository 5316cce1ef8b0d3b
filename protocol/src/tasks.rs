//! Batch jobs: what a coordinator and a worker say to each other, and what the journal keeps of it.
//!
//! Every worker runs the program, and stops at each *stage*: a set of tasks that can run side by side. The
//! coordinator knows nothing of what tasks do.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Epoch, Stored};

/// The most tasks in one stage. Their receipts then fit into one control message.
pub const MOST_TASKS: u32 = 40_000;

/// A task's place in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskId {
    /// Counts the program's stages from 0.
    pub stage: u64,
    /// Counts the stage's tasks from 0.
    pub task: u32,
}

/// From the coordinator to a worker of a batch job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskOrder {
    /// Leave any earlier pass through the program, and run it from its start.
    Replay {
        /// Marks the reports of this pass.
        epoch: Epoch,
        /// The directory for drafts of output.
        drafts: Option<String>,
    },
    /// Start a task of the stage that the worker has reached.
    Run {
        /// Its number.
        task: u32,
        /// A number that this coordinator gives only once.
        attempt: u64,
        /// When the container kills itself, under `--chaos`.
        crash: Option<Crash>,
    },
    /// This attempt is no longer needed.
    Cancel(u64),
    /// The stage that the worker has reached is done, and these are its tasks' receipts.
    Complete(Arc<[String]>),
}

/// The moment of a deliberate crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Crash {
    /// Before the task starts.
    Before,
    /// When it has written everything, and not yet said so.
    After,
}

/// From a worker of a batch job to the coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskReport {
    /// The program has come to a stage.
    Reached(Reached),
    /// This attempt has succeeded.
    Done(u64, TaskOutcome),
    /// Something failed through no fault of the program.
    Setback(Setback),
    /// The program failed.
    Failed {
        /// Unless it was between stages.
        attempt: Option<u64>,
        /// What it said, and where.
        message: String,
        /// The JSON of the result that it had given by then.
        result: Option<String>,
    },
    /// The program has ended.
    Ended {
        /// The JSON of its result.
        result: Option<String>,
    },
}

/// A stage, as a worker meets it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reached {
    /// Its number.
    pub stage: u64,
    /// For people.
    pub name: String,
    /// How many tasks it has.
    pub tasks: u32,
    /// The machines that hold each task's input, as far as that is known.
    pub hosts: Vec<Vec<String>>,
    /// Earlier stages whose files the program will not read again.
    pub unused: Vec<u64>,
}

/// Trouble that trying again may cure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    /// Unless it was between stages.
    pub attempt: Option<u64>,
    /// The finished task whose data could not be read.
    pub culprit: Option<TaskId>,
    /// Storage was out of reach, rather than the data wrong or missing.
    pub is_outage: bool,
    /// What happened.
    pub detail: String,
}

/// What a task has left.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskOutcome {
    /// What workers need to find its data.
    pub receipt: String,
    /// Whether some of that is in its stage's directory.
    pub has_file: bool,
    /// Its file for the user.
    pub draft: Option<Draft>,
    /// Its counters.
    pub counters: BTreeMap<String, u64>,
}

/// A file for the user that awaits the job's end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    /// Its name until then.
    pub name: String,
    /// What it becomes.
    pub target: DraftTarget,
    /// As storage writes it, if the draft was written.
    #[serde(default)]
    pub fingerprint: Option<String>,
}

/// What a draft becomes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DraftTarget {
    /// This file in the output directory. The draft is beside that directory.
    Output(String),
    /// This one of the spec's output files. The draft is in the job directory.
    OutputFile(usize),
}

/// One step of a batch job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskEntry {
    /// The program has come to a new stage.
    Opened {
        /// Its number.
        stage: u64,
        /// Its name.
        name: String,
        /// How many tasks it has.
        tasks: u32,
    },
    /// This attempt at the task is the one that counts.
    Done(TaskId, TaskOutcome),
    /// The task has to run again.
    Forgotten(TaskId),
    /// This stage's files are gone.
    Discarded(u64),
}

/// One file of a batch job's journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalPage {
    /// Oldest first.
    pub entries: Vec<TaskEntry>,
}

impl Stored for JournalPage {
    const FORMAT: u32 = 1;
}
