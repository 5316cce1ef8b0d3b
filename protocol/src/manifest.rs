//! The records by which coordinators publish themselves and their checkpoints.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{Epoch, Stored, Summary};

/// The record by which a coordinator takes charge of a job. The claim with the highest generation is in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// Which of the job's coordinators this is, counting from 1.
    pub generation: u32,
    /// The address at which workers reach the coordinator.
    pub address: SocketAddr,
    /// The coordinator's machine.
    pub host: String,
    /// The coordinator's process id.
    pub pid: u32,
    /// The coordinator's YARN application.
    pub application_id: Option<String>,
}

impl Stored for Claim {
    const FORMAT: u32 = 1;
}

/// A checkpoint's identity. A number may be tried in several epochs, but is committed in only one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CheckpointId {
    /// The checkpoint's number, which rises with each checkpoint.
    pub number: u64,
    /// The epoch that took it.
    pub epoch: Epoch,
}

/// The description of a whole checkpoint, against which its files are verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Which checkpoint it is.
    pub id: CheckpointId,
    /// The number of supersteps before the checkpoint.
    pub superstep: u64,
    /// The digests of each rank's files.
    pub ranks: Vec<RankFiles>,
    /// What the ranks had saved for the output by then, by rank.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub saved_files: BTreeMap<u32, SavedFiles>,
}

/// The `Fingerprint` of each file as text, by the file's name in the output.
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

/// The record that a job has computed its whole output, and of where that waits for its commit. The locations are
/// absolute, or relative to the job directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedOutput {
    /// The summary that the job ends with.
    pub summary: Summary,
    /// The directory that the commit renames to the output directory.
    pub directory: Option<String>,
    /// The fingerprint of each file below that directory, by its relative path.
    pub contents: BTreeMap<String, String>,
    /// The names of the spec's output files within that directory, by their index in the spec.
    pub files_within: BTreeMap<u32, String>,
    /// The spec's other output files, by their index in the spec.
    pub files: BTreeMap<u32, FinishedFile>,
}

impl Stored for FinishedOutput {
    const FORMAT: u32 = 1;
}

/// One file of a [`FinishedOutput`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedFile {
    /// Where the file waits.
    pub location: String,
    /// The file's `Fingerprint` as text.
    pub fingerprint: String,
}

/// The length and checksum of a file's contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    /// The length of the contents.
    pub bytes: u64,
    /// Their CRC-32.
    pub crc32: u32,
}
