//! Amends hdfs-native's NameNode calls about the files that this process has open.
//!
//! hdfs-native is given an alias in place of a file's path, which tells the calls of each reader and writer
//! apart. A request is amended by adding fields to its end, where protobuf lets them replace or extend
//! earlier ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use tokio::time::sleep;

use super::data_nodes::DataNodes;
use super::exception::{Exception, FULL};
use super::messages::*;
use super::name_node::NameNode;
use crate::file_system::FsResult;

/// The delays while DataNodes report a block to the NameNode: 2 ms, 8 ms, 32 ms and so on.
const REPORT_DELAYS: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(2)).with_factor(4.0);
const MAX_ADD_BLOCK_DELAYS: usize = 7;
/// After these delays, hdfs-native goes on waiting in longer steps.
const MAX_COMPLETE_DELAYS: usize = 4;
/// HDFS counts as full when it refuses a block and less than 1/N of its capacity is free.
const FULL_BELOW_ONE_IN: u64 = 20;
/// HDFS also counts as full when it refuses a block and has room for fewer than this many.
const FULL_BELOW_BLOCKS: u64 = 3;
/// The flag in `CreateFlagProto` that asks for replication in place of erasure coding.
const SHOULD_REPLICATE: u32 = 0x80;

/// The length-delimited reply to a call, or the exception that takes its place.
pub(super) type Reply = Result<Bytes, Exception>;

pub(super) struct OpenFiles {
    pub name_node: NameNode,
    pub data_nodes: DataNodes,
    by_alias: Mutex<HashMap<String, OpenFile>>,
    next_alias: AtomicU64,
}

#[derive(Clone)]
enum OpenFile {
    /// A file that is being read, with the prepared reply to `getBlockLocations`.
    Read(Bytes),
    Written(Arc<Mutex<WriteState>>),
}

/// The state of a file that is being written, as learned from hdfs-native's calls.
#[derive(Clone, Default)]
pub(super) struct WriteState {
    pub path: String,
    /// The bytes in the blocks before the one that is being written.
    pub finished_bytes: u64,
    /// Live nodes to exclude from the next block.
    pub avoided: Vec<DataNodeInfo>,
    /// The file's encoded status, as of its creation.
    status: Option<Bytes>,
    last_request: AddBlockRequest,
    first_block_id: Option<u64>,
}

/// The name under which hdfs-native knows a file. Dropping the alias unregisters the name.
pub(super) struct Alias {
    pub name: String,
    files: Arc<OpenFiles>,
}

impl Drop for Alias {
    fn drop(&mut self) {
        self.files.by_alias.lock().remove(&self.name);
    }
}

impl OpenFiles {
    pub fn new(name_node: NameNode, data_nodes: DataNodes) -> OpenFiles {
        OpenFiles { name_node, data_nodes, by_alias: Mutex::default(), next_alias: AtomicU64::new(0) }
    }

    /// An alias for reading these blocks, which hdfs-native can open without a call to the NameNode.
    pub fn alias_to_read(self: &Arc<Self>, blocks: LocatedBlocks) -> Alias {
        self.alias(OpenFile::Read(encoded(&Wrapped { inner: Some(blocks) })))
    }

    /// An alias for writing. Creating the alias creates `path`. Appending to the alias continues after the
    /// finished blocks, while the NameNode still sees the file as open.
    pub fn alias_to_write(self: &Arc<Self>, path: &str) -> (Alias, Arc<Mutex<WriteState>>) {
        let written = Arc::new(Mutex::new(WriteState { path: path.to_owned(), ..WriteState::default() }));
        (self.alias(OpenFile::Written(written.clone())), written)
    }

    fn alias(self: &Arc<Self>, file: OpenFile) -> Alias {
        // No real path holds a colon.
        let name = format!("/:{}", self.next_alias.fetch_add(1, Ordering::Relaxed));
        self.by_alias.lock().insert(name.clone(), file);
        Alias { name, files: self.clone() }
    }

    /// Takes the block that is being written out of its file.
    pub async fn abandon(&self, file: &WriteState, block: ExtendedBlock) -> FsResult<()> {
        let AddBlockRequest { client, file_id, .. } = file.last_request.clone();
        let (path, client) = (file.path.clone(), client.unwrap_or_default());
        let request = AbandonBlockRequest { block, path, client, file_id };
        Ok(self.name_node.call("abandonBlock", &request).await?)
    }

    /// The reply to a call of hdfs-native. Both are length-delimited.
    pub async fn answer(&self, method: &str, mut request: Bytes) -> Reply {
        let first_field = Text::decode_length_delimited(request.clone());
        let file = match first_field.ok().and_then(|path| self.by_alias.lock().get(&path.text).cloned()) {
            None => return self.name_node.call_encoded(method, &request).await,
            Some(OpenFile::Read(blocks)) => return Ok(blocks),
            Some(OpenFile::Written(file)) => file,
        };
        prost::decode_length_delimiter(&mut request)?;
        let request = [&request, &*Text::from(&*file.lock().path).encode_to_vec()].concat();
        match method {
            "create" => self.create(&file, &request).await,
            "append" => {
                let WriteState { status, last_request, .. } = file.lock().clone();
                let last = last_request.previous.map(|block| LocatedBlock { block, ..Default::default() });
                Ok(encoded(&AppendResponse { last, status }))
            }
            "addBlock" => self.add_block(&file, &request).await,
            "getAdditionalDatanode" => self.send(method, &request, self.data_nodes.dead()).await,
            "complete" => self.complete(&request).await,
            _ => self.send(method, &request, Vec::new()).await,
        }
    }

    async fn send(&self, method: &str, request: &[u8], excluded: Vec<DataNodeInfo>) -> Reply {
        let addition = AddBlockRequest { excluded, ..Default::default() }.encode_to_vec();
        let mut amended = Vec::new();
        prost::encoding::encode_varint((request.len() + addition.len()) as u64, &mut amended);
        amended.extend(request.iter().chain(&addition));
        self.name_node.call_encoded(method, &amended).await
    }

    async fn create(&self, file: &Mutex<WriteState>, request: &[u8]) -> Reply {
        let mut reply = self.send("create", request, Vec::new()).await?;
        // hdfs-native writes Reed-Solomon parity under any policy, from which Hadoop would rebuild wrong
        // bytes. Under another policy, the file is therefore created again with plain replication.
        let status = Wrapped::<FileStatus>::decode_length_delimited(reply.clone())?.inner;
        if status.and_then(|status| status.erasure_coding).is_some_and(|policy| !policy.is_reed_solomon()) {
            let flags = CreateFlags { flags: CreateFlags::decode(request)?.flags | SHOULD_REPLICATE };
            reply = self.send("create", &[request, &flags.encode_to_vec()].concat(), Vec::new()).await?;
        }
        file.lock().status = CreateResponse::decode_length_delimited(reply.clone())?.status;
        Ok(reply)
    }

    async fn add_block(&self, file: &Mutex<WriteState>, request: &[u8]) -> Reply {
        let mut avoided = file.lock().record(AddBlockRequest::decode(request)?);
        let mut delays = REPORT_DELAYS.with_max_times(MAX_ADD_BLOCK_DELAYS).build();
        let mut has_probed = false;
        loop {
            let dead = self.data_nodes.dead();
            let exception = match self.send("addBlock", request, [&*dead, &*avoided].concat()).await {
                Ok(reply) => {
                    let added = Wrapped::<LocatedBlock>::decode_length_delimited(reply.clone())?.inner;
                    if let Some(first) = added.filter(|added| added.offset == 0) {
                        file.lock().first_block_id = Some(first.block.id);
                    }
                    return Ok(reply);
                }
                Err(exception) => exception,
            };
            if exception.name() == "NotReplicatedYetException"
                && let Some(delay) = delays.next()
            {
                sleep(delay).await;
            } else if !exception.is_lack_of_data_nodes() {
                return Err(exception);
            } else if !avoided.is_empty() {
                avoided.clear();
            } else if !has_probed && self.data_nodes.is_any_alive(&dead).await {
                has_probed = true;
            } else {
                return Err(self.lack_of_space(file).await.unwrap_or(exception));
            }
        }
    }

    /// Checks whether HDFS is full, since the NameNode gives one message for dead, busy and full DataNodes.
    async fn lack_of_space(&self, file: &Mutex<WriteState>) -> Option<Exception> {
        let block_size = FileStatus::decode(file.lock().status.clone()?).ok()?.block_size;
        let Space { capacity, remaining } = self.name_node.space().await.ok()?;
        let min_bytes = (capacity / FULL_BELOW_ONE_IN).max(block_size.saturating_mul(FULL_BELOW_BLOCKS));
        let message = || format!("the DataNodes' disks are full, with {} MiB left in all", remaining >> 20);
        (capacity > 0 && remaining < min_bytes).then(|| Exception::new(FULL, message()))
    }

    /// A file closes once a DataNode has reported its last block, which takes milliseconds. hdfs-native
    /// would wait half a second before it asks again.
    async fn complete(&self, request: &[u8]) -> Reply {
        for delay in REPORT_DELAYS.with_max_times(MAX_COMPLETE_DELAYS).build() {
            let reply = self.send("complete", request, Vec::new()).await?;
            if Number::decode_length_delimited(reply.clone())?.number != 0 {
                return Ok(reply);
            }
            sleep(delay).await;
        }
        self.send("complete", request, Vec::new()).await
    }
}

impl WriteState {
    /// Whether these are the blocks of this file, and not of one that has taken its path.
    pub fn owns(&self, file: &LocatedBlocks) -> bool {
        file.first_block_id().is_none_or(|id| Some(id) == self.first_block_id)
    }

    /// Whether the file's bytes are encrypted or striped on their way to the DataNodes.
    pub fn is_transformed(&self) -> bool {
        let status = self.status.clone().and_then(|status| FileStatus::decode(status).ok());
        status.is_some_and(|status| status.encryption.is_some() || status.erasure_coding.is_some())
    }

    /// Records a request for a block, and returns the nodes to exclude from that block.
    fn record(&mut self, request: AddBlockRequest) -> Vec<DataNodeInfo> {
        if request.previous != self.last_request.previous {
            self.finished_bytes += request.previous.as_ref().map_or(0, |block| block.length);
        }
        self.last_request = request;
        std::mem::take(&mut self.avoided)
    }
}

fn encoded(message: &impl Message) -> Bytes {
    message.encode_length_delimited_to_vec().into()
}
