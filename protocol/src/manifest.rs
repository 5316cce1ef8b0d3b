//! The records by which coordinators publish themselves and their checkpoints.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{Epoch, Stored, Summary};

/// A coordinator's hold on a job. The highest generation is the one in charge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// Counts the job's coordinators from 1.
    pub generation: u32,
    /// Where workers reach it.
    pub address: SocketAddr,
    /// Its machine.
    pub host: String,
    /// Its process.
    pub pid: u32,
    /// Its YARN application.
    pub application_id: Option<String>,
}

impl Stored for Claim {
    const FORMAT: u32 = 1;
}

/// Names a checkpoint. A number may be tried in several epochs, but commits in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CheckpointId {
    /// Rises with each checkpoint.
    pub number: u64,
    /// The epoch that took it.
    pub epoch: Epoch,
}

/// Describes a whole checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Which checkpoint it is.
    pub id: CheckpointId,
    /// How many supersteps lie before it.
    pub superstep: u64,
    /// By rank.
    pub ranks: Vec<RankFiles>,
    /// What the ranks had saved for the output by then, by rank.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub saved_files: BTreeMap<u32, SavedFiles>,
}

/// The fingerprints of files, as storage writes them, by the files' names in the output.
pub type SavedFiles = BTreeMap<String, String>;

impl Stored for Manifest {
    const FORMAT: u32 = 1;
}

/// The two files that restore a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankFiles {
    /// State, next stage and inbox.
    pub state: Digest,
    /// Fixed data, which all checkpoints share.
    pub fixed: Digest,
}

/// Says that a job has computed all, and where its output waits for the commit. Its locations are absolute, or
/// relative to the job directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedOutput {
    /// The summary that the job ends with.
    pub summary: Summary,
    /// What becomes the output directory.
    pub directory: Option<String>,
    /// The fingerprint of each file below that directory, by its relative path.
    pub contents: BTreeMap<String, String>,
    /// The names of the spec's output files within that directory, by their index in the spec.
    pub files_within: BTreeMap<u32, String>,
    /// What becomes each of the others.
    pub files: BTreeMap<u32, FinishedFile>,
}

impl Stored for FinishedOutput {
    const FORMAT: u32 = 1;
}

/// One file of a [`FinishedOutput`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedFile {
    /// Where it waits.
    pub location: String,
    /// As storage writes it.
    pub fingerprint: String,
}

/// Identifies the contents of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    /// The length of the contents.
    pub bytes: u64,
    /// Their CRC-32.
    pub crc32: u32,
}
