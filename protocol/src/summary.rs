//! A job's state and outcome, as `--json` prints it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Stored;

/// Where a job stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The job waits for its first containers.
    #[default]
    Pending,
    /// The job has started.
    Running,
    /// The job's output is committed.
    Succeeded,
    /// The job ended with an error.
    Failed,
    /// The job was told to stop.
    Killed,
}

impl Status {
    /// Whether the job has ended.
    pub fn is_over(self) -> bool {
        !matches!(self, Status::Pending | Status::Running)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Status::Pending => "pending",
            Status::Running => "running",
            Status::Succeeded => "succeeded",
            Status::Failed => "failed",
            Status::Killed => "killed",
        })
    }
}

/// A job's state or outcome. What does not apply is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// Where the job stands.
    pub status: Status,
    /// Why it failed or was stopped.
    pub error: Option<String>,
    /// What endangers a job that is running, such as a full disk.
    pub warning: Option<String>,
    /// The program's name.
    pub program: Option<String>,
    /// The id that the job keeps across restarts and resumes.
    pub job_id: Option<String>,
    /// The job's YARN application.
    pub application_id: Option<String>,
    /// The job directory.
    pub job_dir: Option<String>,
    /// The number of ranks.
    pub ranks: Option<u32>,
    /// The number of containers that run ranks, or ran them at the end.
    pub containers: Option<u32>,
    /// Supersteps, each counted once however often it was replayed.
    pub supersteps: Option<u64>,
    /// Checkpoints committed.
    pub checkpoints: Option<u64>,
    /// The seconds between checkpoints, as given or as `auto` chose them.
    pub checkpoint_interval: Option<f64>,
    /// How often the job went on after a loss.
    pub recoveries: Option<u64>,
    /// The losses that counted against `--max-failures`.
    pub failures: Option<u32>,
    /// The tasks of a batch job.
    pub tasks: Option<TaskCounts>,
    /// The program's counters, summed over the ranks or tasks.
    pub counters: BTreeMap<String, u64>,
    /// The most bytes of memory that each container's worker has held, since the last coordinator took charge.
    pub peak_memory: BTreeMap<String, u64>,
    /// Where the time went.
    pub seconds: Seconds,
    /// The progress that the program reported last.
    pub progress: Option<Progress>,
    /// The program's result.
    pub result: Option<serde_json::Value>,
}

impl Stored for Summary {
    const FORMAT: u32 = 1;
}

/// How far a program says that it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The fraction of the work that is done, from 0 to 1.
    pub done: f64,
    /// The name of the figure to watch, such as "residual".
    pub figure: String,
    /// The figure's value, if it is finite.
    pub value: Option<f64>,
}

/// The tasks of a batch job, since its last coordinator took charge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskCounts {
    /// The name of the task set that ran last.
    pub stage: String,
    /// The number of tasks in that set.
    pub stage_tasks: u64,
    /// How many of those tasks are done.
    pub stage_done: u64,
    /// The tasks that earlier coordinators had finished.
    pub inherited: u64,
    /// The tasks that have finished since.
    pub finished: u64,
    /// The attempts that were lost with their container, and the finished tasks whose data was lost.
    pub lost: u64,
    /// The speculative attempts, which are second attempts at slow tasks.
    #[serde(rename = "twins")]
    pub speculative: u64,
    /// The finished tasks whose input was on their own machine.
    pub local_reads: u64,
    /// The finished tasks whose input was known to be on other machines.
    pub remote_reads: u64,
}

/// Where a job's time went, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seconds {
    /// From the user's command to the first superstep.
    pub startup: Option<f64>,
    /// From there to the end.
    pub run: Option<f64>,
    /// The part of `run` in which ranks were paused for checkpoints.
    pub checkpoint_pause: Option<f64>,
    /// The part of `run` between a loss and the next superstep.
    pub recovery: Option<f64>,
    /// From the user's command to the end.
    pub total: Option<f64>,
}

/// Adds one rank's or container's counters to a total.
pub fn add_counters(totals: &mut BTreeMap<String, u64>, counters: BTreeMap<String, u64>) {
    for (name, amount) in counters {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(amount);
    }
}
