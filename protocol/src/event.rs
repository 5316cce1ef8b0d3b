//! The lines of a job's event log.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::{Activity, Status};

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
        /// Its process.
        pid: u32,
        /// Its machine.
        host: String,
        /// Counts the job's coordinators from 1.
        generation: u32,
    },
    /// YARN gave the job a container, for its coordinator or for a worker.
    ContainerGranted {
        /// The container.
        container: String,
        /// Its machine.
        host: String,
        /// The URL of its NodeManager.
        node: String,
        /// The URL of the page with its logs.
        logs: String,
    },
    /// A new worker reported for duty.
    ContainerStarted {
        /// Its container.
        container: String,
        /// Its process.
        pid: u32,
        /// Its machine.
        host: String,
    },
    /// A worker of an earlier coordinator reported to this one.
    ContainerAdopted {
        /// Its container.
        container: String,
        /// Its process.
        pid: u32,
        /// Its machine.
        host: String,
    },
    /// A container is gone.
    ContainerLost {
        /// The container.
        container: String,
        /// Its machine.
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
        /// Its number.
        number: u64,
        /// How many supersteps lie before it.
        superstep: u64,
        /// The size of all ranks' state.
        bytes: u64,
        /// The size of the fixed data, if that was written with it.
        fixed_bytes: u64,
        /// The longest that a rank stood still, in seconds.
        pause: f64,
        /// The longest that a rank's state took to store, in seconds.
        upload: f64,
    },
    /// The job runs again after a loss.
    Recovered {
        /// The superstep that it went back to.
        superstep: u64,
        /// On how many containers.
        containers: u32,
        /// The time from noticing the loss to the next superstep.
        seconds: f64,
        /// In a batch job, the finished tasks that need not run again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kept_tasks: Option<u64>,
    },
    /// A batch job has come to a set of maps or reduces. Only the first thousand are logged.
    StageStarted {
        /// Its name.
        name: String,
        /// Its tasks.
        tasks: u32,
        /// Those that are done already.
        done: u32,
    },
    /// The job is to stop, after a last checkpoint if it can take one.
    StopRequested {
        /// Why.
        reason: String,
    },
    /// Something for the user to read.
    Notice {
        /// The text.
        message: String,
    },
    /// The coordinator's measurements so far, in place of its earlier ones.
    Measured(Box<Activity>),
    /// The job is over.
    JobEnded {
        /// How.
        status: Status,
    },
    /// An event that only a later release knows.
    #[serde(other)]
    Unknown,
}
