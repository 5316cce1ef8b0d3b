//! The control messages between a coordinator and its workers.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    BlockedRank, CheckpointId, Digest, Epoch, Failure, Idle, Printed, Progress, RankFiles, SavedFiles,
    TaskCommand, TaskReport,
};

/// A message from the coordinator to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WorkerCommand {
    /// Leave any earlier epoch and run ranks in this one.
    Begin(Box<EpochAssignment>),
    /// The address of every rank's process, in the order of the ranks, in a job that runs a script.
    Peers(Epoch, Arc<[SocketAddr]>),
    /// Stop the epoch's ranks, keep their snapshots in memory, and wait for the next epoch.
    Halt,
    /// Take a checkpoint at the end of a coming stage.
    Checkpoint(Epoch, CheckpointRequest),
    /// This checkpoint is committed, so the snapshots of older ones can be freed.
    Committed(CheckpointId),
    /// Say whether all ranks are still blocked, and in which calls.
    Probe(Epoch),
    /// A command for a worker of a batch job.
    Tasks(TaskCommand),
    /// The coordinator is alive.
    Heartbeat,
    /// The job no longer needs the worker.
    Exit,
}

/// What one container is to do in an epoch. The containers that run ranks are the epoch's members.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EpochAssignment {
    /// The epoch.
    pub epoch: Epoch,
    /// The address at which each member accepts connections from the others.
    pub members: Arc<[SocketAddr]>,
    /// For each rank, the index of the member that runs it.
    pub placement: Arc<[u32]>,
    /// The index of the member that receives this assignment.
    pub member: u32,
    /// The checkpoint to restore. Without one, the program runs from its start.
    pub restore: Option<Restore>,
    /// The first checkpoint to take.
    pub checkpoint: Option<CheckpointRequest>,
    /// The directory in which the ranks stage their part files.
    pub output: Option<String>,
    /// The superstep at which this container kills itself, under `--chaos`.
    pub crash_at: Option<u64>,
}

/// The part of a manifest that one container needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restore {
    /// The checkpoint.
    pub id: CheckpointId,
    /// The files of the container's own ranks.
    pub files: BTreeMap<u32, RankFiles>,
    /// The files that those ranks had saved for the output when the checkpoint was taken.
    pub saved_files: BTreeMap<u32, SavedFiles>,
}

/// A request for a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointRequest {
    /// The checkpoint's number, from 1.
    pub number: u64,
    /// The checkpoint is taken at the first stage end after at least this many supersteps.
    pub not_before: u64,
    /// Whether the ranks also store their fixed data.
    pub with_fixed: bool,
}

/// A message from a worker to the coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// The first report on a connection.
    Hello(Hello),
    /// The worker is alive.
    Heartbeat(Heartbeat),
    /// The process of this rank of a script has started, and listens at this address.
    Listening(Epoch, u32, SocketAddr),
    /// All ranks of the epoch have their state and have passed their first barrier.
    Running(Epoch),
    /// A rank's part of a checkpoint is in the staging directory.
    Saved(SavedRank),
    /// A checkpoint's upload has failed in this epoch, and the worker is retrying it.
    UploadFailed(Epoch, StorageFailure),
    /// All of the container's ranks have finished and written their output.
    Finished {
        /// The epoch.
        epoch: Epoch,
        /// The job's supersteps.
        supersteps: u64,
        /// The result as JSON, with the lowest of the container's ranks that gave one.
        result: Option<(u32, String)>,
        /// The counters, summed over the container's ranks.
        counters: BTreeMap<String, u64>,
    },
    /// The program failed.
    Failed(Epoch, Failure),
    /// The epoch cannot go on, through no fault of the program.
    Interrupted(Epoch, Interruption),
    /// The answer to a probe: the container's state and its ranks' calls, if all of them are blocked.
    Probed(Epoch, Option<(Idle, Vec<BlockedRank>)>),
    /// A report from a worker of a batch job. The epoch identifies the worker's pass through the program.
    Tasks(Epoch, TaskReport),
    /// A message for the user.
    Notice(String),
    /// What rank 0 of a script has printed on a cluster.
    Printed(Printed),
}

/// The message with which a worker introduces itself to a coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The name that its launcher gave the container.
    pub container: String,
    /// The worker's machine.
    pub host: String,
    /// The worker's process id.
    pub pid: u32,
    /// The address at which other workers reach this worker.
    pub address: SocketAddr,
    /// The ranks that the worker ran last, whose snapshots it may still hold.
    pub ranks: Vec<u32>,
}

/// The periodic report of a worker's progress.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The epoch that the other fields describe.
    pub epoch: Epoch,
    /// The number of supersteps that the container's slowest rank has begun.
    pub superstep: u64,
    /// The number of the last checkpoint that the slowest rank took, or 0.
    pub checkpoint: u64,
    /// Where the slowest rank is in the program.
    pub phase: RankPhase,
    /// The ranks that have waited in one call for about a minute, each with the name of its call.
    pub waiting: Vec<(u32, String)>,
    /// Present if all of the container's ranks are blocked.
    pub idle: Option<Idle>,
    /// Rank 0's progress, if this container runs rank 0.
    pub progress: Option<Progress>,
    /// The most memory that the container's processes have held, in bytes.
    pub peak_memory: u64,
    /// The seconds since the epoch began in this container.
    pub seconds: f64,
    /// For each rank, how many of those seconds it has spent waiting.
    pub waited: Vec<(u32, f64)>,
    /// The bytes that the container has sent to others in this epoch.
    pub bytes_sent: u64,
    /// The counters of the container's ranks, as of a recent stage end.
    pub counters: BTreeMap<String, u64>,
}

/// Where a rank is in its program. It is displayed as the name that messages give to the stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RankPhase {
    /// The rank's thread has not begun.
    #[default]
    NotStarted,
    /// The rank is in `Program::start`.
    Start,
    /// The rank runs a script that has not reached a loop, and so can take no checkpoint.
    Script,
    /// The rank is loading a checkpoint.
    Restore,
    /// The rank is in `Program::step`, in the stage of this name.
    Stage(String),
    /// The rank is in `Program::finish`.
    Finish,
}

impl fmt::Display for RankPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            RankPhase::NotStarted => "",
            RankPhase::Start => "start",
            RankPhase::Script => "main",
            RankPhase::Restore => "restore",
            RankPhase::Stage(name) => name,
            RankPhase::Finish => "finish",
        })
    }
}

/// One rank's uploaded part of a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedRank {
    /// The checkpoint.
    pub id: CheckpointId,
    /// The rank.
    pub rank: u32,
    /// The number of supersteps before the checkpoint.
    pub superstep: u64,
    /// The digest of the state file.
    pub state: Digest,
    /// The digest of the fixed data's file, if the request asked for that file.
    pub fixed: Option<Digest>,
    /// The files that the rank has saved for the output so far.
    pub saved_files: SavedFiles,
    /// How long the rank was paused to copy its state.
    pub pause: Duration,
    /// How long storing the state then took, not counting the fixed data.
    pub upload: Duration,
}

/// A write to storage that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageFailure {
    /// The error message of the storage.
    pub message: String,
    /// Whether a disk or a quota is used up.
    pub is_full: bool,
}

/// Why an epoch cannot go on, although the program is not at fault.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Interruption {
    /// The connection to another member closed, fell silent or could not be made.
    Peer {
        /// The index of the other member.
        member: u32,
        /// The connection's error message.
        detail: String,
    },
    /// Storage is unavailable for now.
    Storage(String),
    /// The checkpoint to restore is unavailable for now.
    Unreachable(String),
    /// The checkpoint to restore does not match its manifest.
    Damaged(String),
    /// A file that a stage saved for the output is no longer what was saved.
    DamagedFile {
        /// The file's name in the output.
        name: String,
        /// What is wrong with the file.
        detail: String,
    },
    /// A disk or a quota is used up. The job ends with this failure unless the coordinator can free space.
    Full(Failure),
}
