//! Where HDFS keeps the pieces of a file.

/// A piece of a file.
#[derive(Clone, Debug)]
pub struct Block {
    /// Where it starts in its file. It ends where the next one starts.
    pub offset: u64,
    /// The machines that hold it.
    pub data_nodes: Vec<DataNode>,
}

/// A machine, as HDFS knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DataNode {
    /// Its IP address.
    pub address: String,
    /// What it calls itself.
    pub host: String,
}
