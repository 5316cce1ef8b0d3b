//! The fields that NEWT uses of HDFS's protobuf messages (`hdfs.proto`, `Client*Protocol.proto`).
//!
//! [`LocatedBlocks`] is passed on to hdfs-native, so it has all the fields that its reader needs.

use std::fmt::Debug;

use bytes::Bytes;
use hadoop_native::proto::common::TokenProto;
use prost::Message;

/// A message whose first field is a path or a name.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Text {
    #[prost(string, required, tag = "1")]
    pub text: String,
}

impl From<&str> for Text {
    fn from(text: &str) -> Text {
        Text { text: text.to_owned() }
    }
}

/// A message whose first field is a number, a truth value or an enumeration.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Number {
    #[prost(uint64, required, tag = "1")]
    pub number: u64,
}

/// A message whose first field is another message.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Wrapped<T: Message + Default + Debug> {
    #[prost(message, optional, tag = "1")]
    pub inner: Option<T>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FileStatus {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(bytes = "vec", required, tag = "2")]
    pub name: Vec<u8>,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
    #[prost(uint64, required, tag = "7")]
    pub modified_ms: u64,
    #[prost(uint64, required, tag = "11")]
    pub block_size: u64,
    #[prost(message, optional, tag = "12")]
    pub located: Option<LocatedBlocks>,
    #[prost(uint64, required, tag = "13")]
    pub id: u64,
    #[prost(bytes = "bytes", optional, tag = "15")]
    pub encryption: Option<Bytes>,
    #[prost(message, optional, tag = "17")]
    pub erasure_coding: Option<ErasureCodingPolicy>,
    #[prost(uint32, required, tag = "18")]
    pub flags: u32,
}

impl FileStatus {
    pub fn is_dir(&self) -> bool {
        self.kind == 1
    }

    /// Whether the file lies in an encryption zone.
    pub fn is_encrypted(&self) -> bool {
        self.flags & 2 != 0
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ErasureCodingPolicy {
    /// The schema, whose first field is the codec's name. Hadoop's built-in policies come without a schema.
    #[prost(message, optional, tag = "2")]
    pub schema: Option<Text>,
    #[prost(uint32, required, tag = "4")]
    pub id: u32,
}

impl ErasureCodingPolicy {
    pub fn is_reed_solomon(&self) -> bool {
        // These are the ids of RS-6-3, RS-3-2 and RS-10-4.
        self.schema.as_ref().map_or([1, 2, 5].contains(&self.id), |codec| codec.text == "rs")
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ListingRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(bytes = "vec", required, tag = "2")]
    pub after: Vec<u8>,
    #[prost(bool, required, tag = "3")]
    pub wants_locations: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Listing {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<FileStatus>,
    #[prost(uint32, required, tag = "2")]
    pub remaining: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct LocationsRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(uint64, required, tag = "2")]
    pub offset: u64,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct LocatedBlocks {
    /// The file's length without the block that is being written.
    #[prost(uint64, required, tag = "1")]
    pub length: u64,
    #[prost(message, repeated, tag = "2")]
    pub blocks: Vec<LocatedBlock>,
    #[prost(bool, required, tag = "3")]
    pub is_open: bool,
    #[prost(message, optional, tag = "4")]
    pub last: Option<LocatedBlock>,
    #[prost(bool, required, tag = "5")]
    pub is_last_complete: bool,
    #[prost(bytes = "bytes", optional, tag = "6")]
    pub encryption: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "7")]
    pub erasure_coding: Option<Bytes>,
}

impl LocatedBlocks {
    /// The block that holds the byte at `offset`.
    pub fn block_at(&self, offset: u64) -> Option<&LocatedBlock> {
        self.blocks.iter().rfind(|block| block.offset <= offset)
    }

    /// The id of the first block, which identifies the file because no two files share a block.
    pub fn first_block_id(&self) -> Option<u64> {
        self.blocks.first().or(self.last.as_ref()).map(|first| first.block.id)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct LocatedBlock {
    #[prost(message, required, tag = "1")]
    pub block: ExtendedBlock,
    #[prost(uint64, required, tag = "2")]
    pub offset: u64,
    #[prost(message, repeated, tag = "3")]
    pub nodes: Vec<DataNodeInfo>,
    /// Whether every replica is known to be corrupt.
    #[prost(bool, required, tag = "4")]
    pub is_corrupt: bool,
    #[prost(message, required, tag = "5")]
    pub token: TokenProto,
    /// Under erasure coding, the index of the internal block on each of the nodes.
    #[prost(bytes = "vec", optional, tag = "9")]
    pub indices: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "10")]
    pub internal_tokens: Vec<TokenProto>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ExtendedBlock {
    #[prost(string, required, tag = "1")]
    pub pool: String,
    #[prost(uint64, required, tag = "2")]
    pub id: u64,
    #[prost(uint64, required, tag = "3")]
    pub generation: u64,
    #[prost(uint64, required, tag = "4")]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DataNodeInfo {
    #[prost(message, required, tag = "1")]
    pub id: DataNodeId,
    #[prost(string, optional, tag = "8")]
    pub rack: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DataNodeId {
    #[prost(string, required, tag = "1")]
    pub address: String,
    #[prost(string, required, tag = "2")]
    pub host: String,
    #[prost(string, required, tag = "3")]
    pub uuid: String,
    #[prost(uint32, required, tag = "4")]
    pub transfer_port: u32,
    #[prost(uint32, required, tag = "5")]
    pub web_port: u32,
    #[prost(uint32, required, tag = "6")]
    pub ipc_port: u32,
}

/// `addBlock`'s request without its path. That of `getAdditionalDatanode` has `excluded` under the same tag.
#[derive(Clone, PartialEq, Message)]
pub(super) struct AddBlockRequest {
    #[prost(string, optional, tag = "2")]
    pub client: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub previous: Option<ExtendedBlock>,
    #[prost(message, repeated, tag = "4")]
    pub excluded: Vec<DataNodeInfo>,
    #[prost(uint64, optional, tag = "5")]
    pub file_id: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct AbandonBlockRequest {
    #[prost(message, required, tag = "1")]
    pub block: ExtendedBlock,
    #[prost(string, required, tag = "2")]
    pub path: String,
    #[prost(string, required, tag = "3")]
    pub client: String,
    #[prost(uint64, optional, tag = "4")]
    pub file_id: Option<u64>,
}

/// The flags in the request to create a file.
#[derive(Clone, PartialEq, Message)]
pub(super) struct CreateFlags {
    #[prost(uint32, required, tag = "4")]
    pub flags: u32,
}

/// The reply to `create`. The status stays encoded, so that all its fields can be passed on to hdfs-native.
#[derive(Clone, PartialEq, Message)]
pub(super) struct CreateResponse {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub status: Option<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct AppendResponse {
    #[prost(message, optional, tag = "1")]
    pub last: Option<LocatedBlock>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub status: Option<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct RenameRequest {
    #[prost(string, required, tag = "1")]
    pub from: String,
    #[prost(string, required, tag = "2")]
    pub to: String,
    #[prost(bool, required, tag = "3")]
    pub overwrite: bool,
    /// Makes the NameNode also check the permission to delete.
    #[prost(bool, required, tag = "4")]
    pub to_trash: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ServerDefaults {
    #[prost(uint64, required, tag = "7")]
    pub trash_minutes: u64,
    #[prost(string, required, tag = "9")]
    pub key_provider: String,
}

/// The fields of the server's defaults that shape the transfer of a block.
#[derive(Clone, PartialEq, Message)]
pub(super) struct TransferDefaults {
    /// The bytes that one checksum covers.
    #[prost(uint32, required, tag = "2")]
    pub chunk_bytes: u32,
    #[prost(uint32, required, tag = "3")]
    pub packet_bytes: u32,
    #[prost(bool, required, tag = "6")]
    pub is_encrypted: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct EncryptionZone {
    #[prost(int64, required, tag = "1")]
    pub id: i64,
    #[prost(string, required, tag = "2")]
    pub path: String,
}

/// The disk space of all live DataNodes, in bytes.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Space {
    #[prost(uint64, required, tag = "1")]
    pub capacity: u64,
    #[prost(uint64, required, tag = "3")]
    pub remaining: u64,
}
