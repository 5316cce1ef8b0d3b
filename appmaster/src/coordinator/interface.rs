//! What goes into the coordinator and what comes out.

use std::collections::BTreeSet;
use std::sync::Arc;

use newt_protocol::{
    Epoch, Event, Manifest, Report, StagedFile, StorageFailure, Summary, TaskEntry, WorkerCommand,
};

/// A container's name, which is never used twice in a job.
pub type Name = Arc<str>;

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Input {
    /// Time has passed. It must come at least once per heartbeat interval.
    Tick,
    /// The cluster answered an ask with an empty container.
    Granted {
        /// The container.
        name: Name,
        /// Its machine.
        host: String,
    },
    /// A container of an earlier coordinator is still running.
    Survived {
        /// The container.
        name: Name,
        /// Its machine.
        host: String,
    },
    /// A worker could not be started, for this reason. The job still holds the container.
    LaunchFailed(Name, String),
    /// The cluster will not serve this job, for this reason.
    Refused(String),
    /// A worker has spoken.
    Report(Name, Report),
    /// A worker's connection has closed.
    Disconnected(Name),
    /// The cluster says that a container has ended, and in its own words how.
    Exited(Name, Exit, String),
    /// The cluster will soon take this container back. It may be the coordinator's own.
    PreemptionNotice(Name),
    /// This machine is about to leave the cluster. It may be the coordinator's own.
    Decommissioning(String),
    /// The oldest open [`StoreOp`] is done, or has failed for good.
    Stored(Result<(), StorageFailure>),
    /// The summary and the event log cannot be written, for this reason, or can be again.
    LogFailure(Option<StorageFailure>),
    /// A signal asks the job to stop, for this reason. The second time, it stops without a checkpoint.
    Stop(String),
    /// The `kill` command asks the job to stop.
    Kill,
}

/// How a container ended, as far as it matters for what comes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The scheduler took it back.
    Preempted,
    /// The cluster ended it for reasons of its own.
    Withdrawn,
    /// Something killed it, or it never ran.
    Killed,
    /// A cluster reports SIGKILL, which is also how cgroups enforce a memory limit.
    Sigkill,
    /// The process ended itself: a bad signal, an abort or an exit.
    Crashed,
    /// It used more memory than it had asked for.
    OverMemory,
}

/// Something for the driver to do, in order.
#[derive(Clone, Debug)]
pub enum Action {
    /// Keep this many asks for containers open. A grant closes one.
    Want(usize),
    /// Start a worker in a granted container.
    Launch(Name),
    /// Give a container back.
    Release {
        /// The container.
        name: Name,
        /// Its process may not leave by itself.
        kill: bool,
    },
    /// Ask for no containers on these hosts.
    Avoid(BTreeSet<String>),
    /// Give a worker an order.
    Send(Name, WorkerCommand),
    /// Change storage, after all earlier such changes, and answer with [`Input::Stored`].
    Store(StoreOp),
    /// Add to the event log.
    Log(Event),
    /// The job is over. Nothing follows.
    End(Box<Summary>),
}

/// A change to storage, which only the newest coordinator can make.
#[derive(Clone, Debug)]
pub enum StoreOp {
    /// Make this epoch's staging directories, and take away those of earlier epochs.
    OpenEpoch(Epoch),
    /// Commit a staged checkpoint, and drop all others but one.
    CommitCheckpoint {
        /// The checkpoint.
        manifest: Manifest,
        /// The number of the one to keep beside it. Without one, its fixed data is committed too.
        predecessor: Option<u64>,
    },
    /// Delete all checkpoints but the one of this number, if there is one, to make room.
    KeepOnlyCheckpoint(u64),
    /// Commit the epoch's output, with this summary in it.
    CommitOutput(Epoch, Box<Summary>),
    /// Add a page to a batch job's journal, and then delete the files that it discards.
    RecordTasks(Vec<TaskEntry>),
    /// Make these drafts the epoch's output, and commit that.
    CommitDrafts(Epoch, Vec<StagedFile>, Box<Summary>),
}
