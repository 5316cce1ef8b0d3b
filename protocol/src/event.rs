//! The lines of a job's event log.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::{Activity, Printed, Status};

/// The time now, in Unix seconds.
pub fn unix_time() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// An event with its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedEvent {
    /// Unix seconds.
    pub time: f64,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// Something that happened to a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// A coordinator took charge.
    CoordinatorStarted {
        /// The coordinator's process id.
        pid: u32,
        /// The coordinator's machine.
        host: String,
        /// Which of the job's coordinators this is, counting from 1.
        generation: u32,
    },
    /// YARN gave the job a container, for its coordinator or for a worker.
    ContainerGranted {
        /// The container.
        container: String,
        /// The container's machine.
        host: String,
        /// The URL of its NodeManager.
        node: String,
        /// The URL of the page with its logs.
        logs: String,
    },
    /// A new worker connected to the coordinator.
    ContainerStarted {
        /// The worker's container.
        container: String,
        /// The worker's process id.
        pid: u32,
        /// The worker's machine.
        host: String,
    },
    /// A worker of an earlier coordinator reported to this one.
    ContainerAdopted {
        /// The worker's container.
        container: String,
        /// The worker's process id.
        pid: u32,
        /// The worker's machine.
        host: String,
    },
    /// A container is gone.
    ContainerLost {
        /// The container.
        container: String,
        /// The container's machine.
        host: String,
        /// The first sign of the loss.
        cause: String,
    },
    /// The ranks are running on a new set of containers.
    EpochStarted {
        /// The containers that run ranks.
        containers: Vec<String>,
        /// The superstep that they go on from.
        superstep: u64,
    },
    /// A checkpoint is whole and durable.
    CheckpointCommitted {
        /// The checkpoint's number.
        number: u64,
        /// The number of supersteps before the checkpoint.
        superstep: u64,
        /// The size of all ranks' state.
        bytes: u64,
        /// The size of the fixed data, if that was written with it.
        fixed_bytes: u64,
        /// The longest that a rank was paused, in seconds.
        pause: f64,
        /// The longest that a rank's state took to store, in seconds.
        upload: f64,
    },
    /// The job runs again after a loss.
    Recovered {
        /// The superstep that it went back to.
        superstep: u64,
        /// The number of containers that it runs on.
        containers: u32,
        /// The time from noticing the loss to the next superstep.
        seconds: f64,
        /// In a batch job, the finished tasks that need not run again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kept_tasks: Option<u64>,
    },
    /// A batch job has reached a task set. Only the first thousand of these events are logged.
    StageStarted {
        /// The task set's name.
        name: String,
        /// The number of its tasks.
        tasks: u32,
        /// How many of them were done already.
        done: u32,
    },
    /// The job is to stop, after a last checkpoint if it can take one.
    StopRequested {
        /// Why the job is to stop.
        reason: String,
    },
    /// Something for the user to read.
    Notice {
        /// The text.
        message: String,
    },
    /// Rank 0 of a script has printed something on a cluster.
    Printed(Printed),
    /// The coordinator's measurements so far, in place of its earlier ones.
    Measured(Box<Activity>),
    /// The job is over.
    JobEnded {
        /// How the job ended.
        status: Status,
    },
    /// An event that only a later release knows.
    #[serde(other)]
    Unknown,
}
