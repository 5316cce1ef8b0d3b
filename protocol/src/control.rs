//! What a coordinator and a worker say to each other.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CheckpointId, Digest, RankFiles, SavedFiles, TaskOrder, TaskReport};

/// A span of time with one coordinator and one set of containers. Later epochs compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch {
    /// The coordinator's generation.
    pub generation: u32,
    /// Counts that coordinator's epochs from 1.
    pub number: u32,
}

/// From the coordinator to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    /// Leave any earlier epoch and run ranks in this one.
    Begin(Box<Plan>),
    /// Leave the epoch, keep its snapshots and wait.
    Halt,
    /// Take a checkpoint at a coming stage end.
    Checkpoint(Epoch, Ticket),
    /// No rollback will go behind this checkpoint.
    Committed(CheckpointId),
    /// Something for a worker of a batch job.
    Tasks(TaskOrder),
    /// The coordinator is alive.
    Heartbeat,
    /// Exit.
    Dismiss,
}

/// One container's part in an epoch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The epoch.
    pub epoch: Epoch,
    /// Each member's data address.
    pub members: Arc<[SocketAddr]>,
    /// The member that runs each rank.
    pub placement: Arc<[u32]>,
    /// The receiver's place among the members.
    pub member: u32,
    /// The checkpoint to go on from. Without one, the program starts.
    pub restore: Option<Restore>,
    /// The first checkpoint to take.
    pub checkpoint: Option<Ticket>,
    /// The directory for part files.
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
    /// What those ranks had saved for the output by then.
    pub saved_files: BTreeMap<u32, SavedFiles>,
}

/// A request for a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// The checkpoint's number, from 1.
    pub number: u64,
    /// It falls at the first stage end with at least this many supersteps behind it.
    pub not_before: u64,
    /// Whether the fixed data goes with it.
    pub with_fixed: bool,
}

/// From a worker to the coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// The first report on a connection.
    Hello(Hello),
    /// The worker is alive.
    Heartbeat(Heartbeat),
    /// The ranks of all containers have met in this epoch, with their state in place.
    Running(Epoch),
    /// A rank's part of a checkpoint is in the staging directory.
    Saved(SavedRank),
    /// An upload of this epoch has failed, and is tried again.
    UploadFailed(Epoch, StorageFailure),
    /// All of the container's ranks have finished and written their output.
    Finished {
        /// The epoch.
        epoch: Epoch,
        /// The job's supersteps.
        supersteps: u64,
        /// The lowest rank here that gave a result, and its JSON.
        result: Option<(u32, String)>,
        /// Summed over the container's ranks.
        counters: BTreeMap<String, u64>,
    },
    /// The program failed.
    Failed(Epoch, Failure),
    /// The epoch cannot go on, through no fault of the program.
    Interrupted(Epoch, Interruption),
    /// Something from a worker of a batch job, in this pass through the program.
    Tasks(Epoch, TaskReport),
    /// Something for the user to read.
    Notice(String),
}

/// A worker's introduction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The name that its launcher gave the container.
    pub container: String,
    /// Its machine.
    pub host: String,
    /// Its process.
    pub pid: u32,
    /// Where other workers reach it.
    pub address: SocketAddr,
    /// The ranks that it ran last, and may have snapshots of.
    pub ranks: Vec<u32>,
}

/// How a worker is getting on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The epoch that the other fields speak of.
    pub epoch: Epoch,
    /// The supersteps that its slowest rank has begun.
    pub superstep: u64,
    /// The last checkpoint that this rank took, or 0.
    pub checkpoint: u64,
    /// Its stage.
    pub stage: String,
    /// The ranks that are asleep in a collective, and which one.
    pub waiting: Vec<(u32, String)>,
    /// Rank 0's progress, if it runs here.
    pub progress: Option<Progress>,
    /// The most memory that the process has held, in bytes.
    pub peak_memory: u64,
    /// The seconds since the epoch began here.
    pub seconds: f64,
    /// Each rank, and for how many of those seconds it has waited.
    pub waited: Vec<(u32, f64)>,
    /// What the container has sent to others in this epoch.
    pub bytes_sent: u64,
    /// Its ranks' counters, as of a recent stage's end.
    pub counters: BTreeMap<String, u64>,
}

/// How far a program says that it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// From 0 to 1.
    pub done: f64,
    /// The name of the figure to watch, such as "residual".
    pub figure: String,
    /// Its value, if that is finite.
    pub value: Option<f64>,
}

/// One rank's uploaded part of a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedRank {
    /// The checkpoint.
    pub id: CheckpointId,
    /// The rank.
    pub rank: u32,
    /// How many supersteps lie before the checkpoint.
    pub superstep: u64,
    /// The state file.
    pub state: Digest,
    /// The fixed data's file, if the ticket asked for it.
    pub fixed: Option<Digest>,
    /// What it has saved for the output so far.
    pub saved_files: SavedFiles,
    /// How long the rank stood still to copy its state.
    pub pause: Duration,
    /// How long it took from then until the state was stored, without the fixed data's share.
    pub upload: Duration,
}

/// A program's error or panic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// Where it happened.
    pub rank: u32,
    /// In which stage.
    pub stage: String,
    /// After how many supersteps.
    pub superstep: u64,
    /// What the program said.
    pub message: String,
    /// The JSON of the result that the rank had given by then.
    pub result: Option<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} failed in stage {}: {}", self.rank, self.stage, self.message)
    }
}

/// A write that storage did not take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageFailure {
    /// What storage said.
    pub message: String,
    /// Whether a disk or a quota is used up.
    pub is_full: bool,
}

/// Why an epoch broke.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Interruption {
    /// The connection to another member closed, fell silent or could not be made.
    Peer {
        /// That member.
        member: u32,
        /// What the connection said.
        detail: String,
    },
    /// Storage is out of reach for now.
    Storage(String),
    /// The checkpoint to restore is out of reach for now.
    Unreachable(String),
    /// The checkpoint to restore does not match its manifest.
    Damaged(String),
    /// A file that a stage saved for the output is no longer what was saved.
    DamagedFile {
        /// Its name in the output.
        name: String,
        /// What is wrong with it.
        detail: String,
    },
    /// A disk or a quota is used up. Unless room can be made, this is how the program has failed.
    Full(Failure),
}
