//! What a file system reports about a file: its entry, its stamp, and on HDFS its blocks.

use serde::{Deserialize, Serialize};

use crate::Location;

/// A file or directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The location of the file or directory.
    pub location: Location,
    /// The size in bytes, which is 0 for a directory.
    pub length: u64,
    /// Whether the entry is a directory.
    pub is_dir: bool,
    /// The modification time, in milliseconds since 1970.
    pub modified_ms: u64,
    /// The file's identity and version.
    pub stamp: Stamp,
}

/// Identifies one version of one file. The stamp changes when the file is written to or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The inode number, or the file id on HDFS. A rename keeps the id.
    pub id: u64,
    /// In nanoseconds since 1970: when a local inode last changed, or when an HDFS file was last closed.
    pub changed_ns: u64,
}

/// One block of an HDFS file.
#[derive(Clone, Debug)]
pub struct Block {
    /// The block's offset in its file. The block ends where the next one starts.
    pub offset: u64,
    /// The DataNodes that store the block.
    pub data_nodes: Vec<DataNode>,
}

/// A host that stores blocks for HDFS.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DataNode {
    /// The DataNode's IP address.
    pub address: String,
    /// The host name that the DataNode reports.
    pub host: String,
}
