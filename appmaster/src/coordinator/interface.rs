//! What goes into the coordinator and what comes out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use newt_protocol::{
    Epoch, Event, Manifest, Report, StagedFile, StorageFailure, Summary, TaskEntry, WorkerCommand,
};

/// A container's name, which is never used twice in a job.
pub type ContainerName = Arc<str>;

/// The places that the coordinator names in its commands and its summary.
pub struct JobPaths {
    /// The job directory.
    pub job_dir: String,
    /// Where an epoch's ranks put their part files, if the job has an output directory.
    pub epoch_parts: Box<dyn Fn(Epoch) -> Option<String>>,
    /// Where the tasks of a batch job put their part files, if the job has an output directory.
    pub task_parts: Option<String>,
}

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Input {
    /// Time has passed. A tick must come at least once per heartbeat interval.
    Tick,
    /// The cluster has granted an empty container.
    Granted {
        /// The container.
        name: ContainerName,
        /// The container's machine.
        host: String,
    },
    /// A container of an earlier coordinator is still running.
    Survived {
        /// The container.
        name: ContainerName,
        /// The container's machine.
        host: String,
    },
    /// A worker could not be started, for this reason. The job still holds the container.
    LaunchFailed(ContainerName, String),
    /// The cluster will not serve this job, for this reason.
    Refused(String),
    /// A worker has sent a report.
    Report(ContainerName, Report),
    /// A worker's connection has closed.
    Disconnected(ContainerName),
    /// The cluster says that a container has ended, with these diagnostics.
    Exited(ContainerName, Exit, String),
    /// The cluster will soon take back this container, which may be the coordinator's own.
    PreemptionNotice(ContainerName),
    /// This host, which may be the coordinator's own, is about to leave the cluster.
    Decommissioning(String),
    /// The oldest unanswered [`StoreOp`] is done, or has failed for good.
    Stored(Result<(), StorageFailure>),
    /// The summary and the event log cannot be written, for this reason, or can be written again.
    LogFailure(Option<StorageFailure>),
    /// The job is to stop after a last checkpoint. After a second signal, the job stops without one.
    Stop(StopReason),
}

/// Why a job stops before its end. The text becomes the summary's error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StopReason {
    /// The process has received the signal of this name.
    #[error("stopped by {0}")]
    Signal(&'static str),
    /// A user has run the `kill` command.
    #[error("stopped with the kill command")]
    KillCommand,
    /// The job has run for as long as `--time-limit` allows.
    #[error("stopped at --time-limit {}", humantime::format_duration(*.0))]
    TimeLimit(Duration),
    /// The job has run for as long as its delegation tokens allow.
    #[error("stopped because its HDFS tokens are about to expire; `resume` gets new ones")]
    TokenLimit(Duration),
}

/// How a container ended, as far as that matters for what comes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The cluster's scheduler took the container back.
    Preempted,
    /// The cluster ended the container for another reason of its own.
    Withdrawn,
    /// Something killed the process, or the process never ran.
    Killed,
    /// A cluster reports SIGKILL, which is also how cgroups enforce a memory limit.
    Sigkill,
    /// The process ended itself: a bad signal, an abort or an exit.
    Crashed,
    /// The container used more memory than the job had asked for.
    OverMemory,
}

/// Something for the driver to do, in order.
#[derive(Clone, Debug)]
pub enum Action {
    /// Ask something of whatever provides the containers.
    Cluster(ClusterRequest),
    /// Send a command to a worker.
    Send(ContainerName, WorkerCommand),
    /// Change storage, after all earlier such changes, and answer with [`Input::Stored`].
    Store(StoreOp),
    /// Add to the event log.
    Log(Event),
    /// The job is over. No action follows.
    End(Box<Summary>),
}

/// A request to YARN, or to what stands in for YARN on one machine.
#[derive(Clone, Debug)]
pub enum ClusterRequest {
    /// Keep this many requests for containers open. A grant closes one request.
    Want(usize),
    /// Start a worker in a granted container.
    Launch(ContainerName),
    /// Give a container back.
    Release {
        /// The container.
        name: ContainerName,
        /// Whether the process must be killed, because it may not exit by itself.
        kill: bool,
    },
    /// Ask for no containers on these hosts.
    Avoid(BTreeSet<String>),
}

/// A change to storage, which only the newest coordinator can make.
#[derive(Clone, Debug)]
pub enum StoreOp {
    /// Make this epoch's staging directories, and take away those of earlier epochs.
    OpenEpoch(Epoch),
    /// Commit a staged checkpoint, and delete all others but one.
    CommitCheckpoint {
        /// The checkpoint.
        manifest: Manifest,
        /// The number of the checkpoint to keep as well. Without one, the fixed data is committed too.
        predecessor: Option<u64>,
    },
    /// Delete all checkpoints but the one of this number, if there is one, to make room.
    KeepOnlyCheckpoint(u64),
    /// Add a page to a batch job's journal, and then delete the files that the page discards.
    RecordTasks(Vec<TaskEntry>),
    /// Commit as the output what an epoch's ranks wrote, or a batch job's staged files, with this summary.
    CommitOutput(Epoch, Vec<StagedFile>, Box<Summary>),
}
