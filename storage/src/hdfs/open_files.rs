//! Amends hdfs-native's NameNode calls about the files that this process has open.
//!
//! hdfs-native is given an alias in place of a file's path, which tells the calls of each reader and writer
//! apart. A request is amended by adding fields to its end, where protobuf lets them replace or extend
//! earlier ones.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::time::sleep;

use super::call::lock;
use super::data_nodes::DataNodes;
use super::exception::Exception;
use super::messages::*;
use super::name_node::NameNode;
use crate::file_system::Outcome;

/// The first of the doubling waits for DataNodes to report a block to the NameNode.
const FIRST_REPORT_WAIT: Duration = Duration::from_millis(2);
const MAX_ADD_BLOCK_WAIT: Duration = Duration::from_secs(10);
/// hdfs-native goes on waiting after this, in longer steps.
const MAX_COMPLETE_WAIT: Duration = Duration::from_millis(300);
/// HDFS counts as full when it refuses a block and less than one part in this many is free.
const FULL_BELOW_ONE_IN: u64 = 20;
/// It does so too with less room than this many blocks.
const FULL_BELOW_BLOCKS: u64 = 3;
/// In `CreateFlagProto`.
const SHOULD_REPLICATE: u32 = 0x80;

pub(super) struct OpenFiles {
    pub name_node: NameNode,
    pub data_nodes: DataNodes,
    by_alias: Mutex<HashMap<String, OpenFile>>,
    next_alias: AtomicU64,
}

#[derive(Clone)]
enum OpenFile {
    /// With the answer to `getBlockLocations`.
    Read(Bytes),
    Written(Arc<Mutex<Written>>),
}

/// What the calls of a writer have shown.
#[derive(Clone, Default)]
pub(super) struct Written {
    pub path: String,
    /// The bytes in the blocks before the one that is being written.
    pub finished_bytes: u64,
    /// Living nodes that the next block should do without.
    pub avoided: Vec<DataNodeInfo>,
    /// As of its creation.
    status: Option<Bytes>,
    last_request: AddBlockRequest,
    first_block_id: Option<u64>,
}

/// The name under which hdfs-native knows a file, until this is dropped.
pub(super) struct Alias {
    pub name: String,
    files: Arc<OpenFiles>,
}

impl Drop for Alias {
    fn drop(&mut self) {
        lock(&self.files.by_alias).remove(&self.name);
    }
}

impl OpenFiles {
    pub fn new(name_node: NameNode, data_nodes: DataNodes) -> OpenFiles {
        OpenFiles { name_node, data_nodes, by_alias: Mutex::default(), next_alias: AtomicU64::new(0) }
    }

    /// Reading the alias gives these blocks, without a call to the NameNode.
    pub fn alias_to_read(self: &Arc<Self>, blocks: LocatedBlocks) -> Alias {
        self.alias(OpenFile::Read(encoded(&Wrapped { inner: Some(blocks) })))
    }

    /// Creating the alias creates `path`. Appending to it goes on after the finished blocks, while the
    /// file stays open.
    pub fn alias_to_write(self: &Arc<Self>, path: &str) -> (Alias, Arc<Mutex<Written>>) {
        let written = Arc::new(Mutex::new(Written { path: path.to_owned(), ..Written::default() }));
        (self.alias(OpenFile::Written(written.clone())), written)
    }

    fn alias(self: &Arc<Self>, file: OpenFile) -> Alias {
        // No real path holds a colon.
        let name = format!("/:{}", self.next_alias.fetch_add(1, Ordering::Relaxed));
        lock(&self.by_alias).insert(name.clone(), file);
        Alias { name, files: self.clone() }
    }

    /// Takes the block that is being written out of its file.
    pub async fn abandon(&self, file: &Written, block: ExtendedBlock) -> Outcome<()> {
        let AddBlockRequest { client, file_id, .. } = file.last_request.clone();
        let request = AbandonBlockRequest {
            block,
            path: file.path.clone(),
            client: client.unwrap_or_default(),
            file_id,
        };
        Ok(self.name_node.call("abandonBlock", &request).await?)
    }

    /// The reply to a call of hdfs-native. Both are length-delimited.
    pub async fn answer(&self, method: &str, mut request: Bytes) -> Result<Bytes, Exception> {
        let first_field = Text::decode_length_delimited(request.clone());
        let file = match first_field.ok().and_then(|path| lock(&self.by_alias).get(&path.text).cloned()) {
            None => return self.name_node.call_encoded(method, &request).await,
            Some(OpenFile::Read(blocks)) => return Ok(blocks),
            Some(OpenFile::Written(file)) => file,
        };
        prost::decode_length_delimiter(&mut request)?;
        let request = [&request, &*Text::from(&*lock(&file).path).encode_to_vec()].concat();
        match method {
            "create" => self.create(&file, &request).await,
            "append" => {
                let Written { status, last_request, .. } = lock(&file).clone();
                let last = last_request.previous.map(|block| LocatedBlock { block, ..Default::default() });
                Ok(encoded(&AppendResponse { last, status }))
            }
            "addBlock" => self.add_block(&file, &request).await,
            "getAdditionalDatanode" => self.send(method, &request, self.data_nodes.dead()).await,
            "complete" => self.complete(&request).await,
            _ => self.send(method, &request, Vec::new()).await,
        }
    }

    async fn send(
        &self,
        method: &str,
        request: &[u8],
        excluded: Vec<DataNodeInfo>,
    ) -> Result<Bytes, Exception> {
        let addition = AddBlockRequest { excluded, ..Default::default() }.encode_to_vec();
        let mut amended = Vec::new();
        prost::encoding::encode_varint((request.len() + addition.len()) as u64, &mut amended);
        amended.extend(request.iter().chain(&addition));
        self.name_node.call_encoded(method, &amended).await
    }

    async fn create(&self, file: &Mutex<Written>, request: &[u8]) -> Result<Bytes, Exception> {
        let mut reply = self.send("create", request, Vec::new()).await?;
        // hdfs-native computes Reed-Solomon parity under any policy, from which Hadoop would rebuild wrong bytes.
        let status = Wrapped::<FileStatus>::decode_length_delimited(reply.clone())?.inner;
        if status.and_then(|status| status.erasure_coding).is_some_and(|policy| !policy.is_reed_solomon()) {
            let flags = CreateFlags { flags: CreateFlags::decode(request)?.flags | SHOULD_REPLICATE };
            reply = self.send("create", &[request, &flags.encode_to_vec()].concat(), Vec::new()).await?;
        }
        lock(file).status = CreateResponse::decode_length_delimited(reply.clone())?.status;
        Ok(reply)
    }

    async fn add_block(&self, file: &Mutex<Written>, request: &[u8]) -> Result<Bytes, Exception> {
        let mut avoided = lock(file).note(AddBlockRequest::decode(request)?);
        let (mut wait, mut has_revived) = (FIRST_REPORT_WAIT, false);
        loop {
            let dead = self.data_nodes.dead();
            let exception = match self.send("addBlock", request, [&*dead, &*avoided].concat()).await {
                Ok(reply) => {
                    let added = Wrapped::<LocatedBlock>::decode_length_delimited(reply.clone())?.inner;
                    if let Some(first) = added.filter(|added| added.offset == 0) {
                        lock(file).first_block_id = Some(first.block.id);
                    }
                    return Ok(reply);
                }
                Err(exception) => exception,
            };
            if exception.name() == "NotReplicatedYetException" && wait < MAX_ADD_BLOCK_WAIT {
                sleep(wait).await;
                wait *= 4;
            } else if !exception.is_lack_of_data_nodes() {
                return Err(exception);
            } else if !avoided.is_empty() {
                avoided.clear();
            } else if !has_revived && self.data_nodes.revive_any(&dead).await {
                has_revived = true;
            } else {
                return Err(self.lack_of_space(file).await.unwrap_or(exception));
            }
        }
    }

    /// The NameNode refuses a block in the same words whether its DataNodes are dead, busy or full.
    async fn lack_of_space(&self, file: &Mutex<Written>) -> Option<Exception> {
        let block_size = FileStatus::decode(lock(file).status.clone()?).ok()?.block_size;
        let Space { capacity, remaining } = self.name_node.space().await.ok()?;
        let least = (capacity / FULL_BELOW_ONE_IN).max(block_size.saturating_mul(FULL_BELOW_BLOCKS));
        let message = || format!("the DataNodes' disks are full, with {} MiB left in all", remaining >> 20);
        (capacity > 0 && remaining < least).then(|| Exception::full(message()))
    }

    /// A file closes once a DataNode has reported its last block, which takes milliseconds. hdfs-native
    /// would wait half a second before it asks again.
    async fn complete(&self, request: &[u8]) -> Result<Bytes, Exception> {
        let mut wait = FIRST_REPORT_WAIT;
        loop {
            let reply = self.send("complete", request, Vec::new()).await?;
            if Number::decode_length_delimited(reply.clone())?.number != 0 || wait > MAX_COMPLETE_WAIT {
                return Ok(reply);
            }
            sleep(wait).await;
            wait *= 4;
        }
    }
}

impl Written {
    /// Whether these are the blocks of this file, and not of one that has taken its path.
    pub fn owns(&self, file: &LocatedBlocks) -> bool {
        file.first_block_id().is_none_or(|id| Some(id) == self.first_block_id)
    }

    /// Notes a request for a block, and gives the nodes to avoid for it.
    fn note(&mut self, request: AddBlockRequest) -> Vec<DataNodeInfo> {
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
