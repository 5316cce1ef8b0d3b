//! Detects dead DataNodes, remembers them for a while, and asks live ones about their replicas.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::future::{join_all, select_ok};
use futures_util::stream::{FuturesUnordered, StreamExt};
use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use newt_yarn_xml::Settings;
use parking_lot::Mutex;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::config;
use super::messages::{DataNodeInfo, LocatedBlock, LocatedBlocks, Number, Wrapped};
use crate::error::FsError;
use crate::file_system::FsResult;

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol";
/// After a transfer has stood still for this long, its DataNodes are probed.
pub(super) const STALL_TIME: Duration = Duration::from_secs(3);
/// The limit for one transfer while its DataNodes answer probes. hdfs-native gives up on a node after 60 s.
pub(super) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// A longer wait for a probe of a node that no other can replace, and that may only be pausing.
const LAST_RESORT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_EXCLUSION_TIME: Duration = Duration::from_secs(600);

pub(super) struct DataNodes {
    uses_host_names: bool,
    exclusion_time: Duration,
    configuration: Configuration,
    /// The dead nodes by UUID, each with the time at which it was found dead.
    dead: Mutex<HashMap<String, (DataNodeInfo, Instant)>>,
}

impl DataNodes {
    pub fn new(settings: &Settings) -> FsResult<DataNodes> {
        let expiry = settings.get_trimmed("dfs.client.write.exclude.nodes.cache.expiry.interval.millis");
        let expiry = expiry.and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
        Ok(DataNodes {
            uses_host_names: settings.has_value("dfs.client.use.datanode.hostname", "true"),
            exclusion_time: expiry.unwrap_or(DEFAULT_EXCLUSION_TIME),
            configuration: config::configuration(settings)?,
            dead: Mutex::default(),
        })
    }

    /// The nodes that were found dead within the exclusion time.
    pub fn dead(&self) -> Vec<DataNodeInfo> {
        let mut dead = self.dead.lock();
        dead.retain(|_, (_, since)| since.elapsed() < self.exclusion_time);
        dead.values().map(|(node, _)| node.clone()).collect()
    }

    pub fn is_dead(&self, node: &DataNodeInfo) -> bool {
        self.dead.lock().get(&node.id.uuid).is_some_and(|(_, since)| since.elapsed() < self.exclusion_time)
    }

    /// Probes these nodes, and gives the number of dead ones. A probe makes a DataNode log an error, so
    /// this is done only after a failure or a stall.
    pub async fn count_dead(&self, nodes: &[DataNodeInfo]) -> usize {
        let answers = join_all(nodes.iter().map(|node| self.probe(node, PROBE_TIMEOUT))).await;
        answers.into_iter().filter(|answered| !answered).count()
    }

    /// Probes nodes that were found dead, with a longer timeout, and returns whether any answers.
    pub async fn is_any_alive(&self, nodes: &[DataNodeInfo]) -> bool {
        let probe = async |node| self.probe(node, LAST_RESORT_TIMEOUT).await.then_some(()).ok_or(());
        !nodes.is_empty() && select_ok(nodes.iter().map(|node| Box::pin(probe(node)))).await.is_ok()
    }

    async fn probe(&self, node: &DataNodeInfo, limit: Duration) -> bool {
        // The kernel accepts connections for a frozen process too, but only a running one closes them.
        let closed = async {
            let mut stream = TcpStream::connect(self.address(node, node.id.transfer_port)).await?;
            if stream.shutdown().await.is_ok() {
                let _ = stream.read(&mut [0]).await;
            }
            std::io::Result::Ok(())
        };
        let answered = matches!(timeout(limit, closed).await, Ok(Ok(())));
        match answered {
            true => self.dead.lock().remove(&node.id.uuid),
            false => self.dead.lock().insert(node.id.uuid.clone(), (node.clone(), Instant::now())),
        };
        answered
    }

    /// Adds to a file what can be read of the block that is being written, as Hadoop's client does. The
    /// NameNode knows that block's length only as of some earlier flush.
    pub async fn add_open_block(&self, file: &mut LocatedBlocks) -> FsResult<()> {
        // An erasure-coded block cannot be flushed.
        let is_readable = !file.is_last_complete && file.erasure_coding.is_none();
        let Some(mut last) = file.last.clone().filter(|_| is_readable) else { return Ok(()) };
        if !last.nodes.is_empty() {
            let unknown =
                || FsError::Unavailable("it is being written, and its DataNodes do not answer".into());
            last.block.length = self.flushed_length(&last).await.ok_or_else(unknown)?.max(last.block.length);
        }
        file.length = last.offset + last.block.length;
        file.blocks.retain(|block| block.offset < last.offset);
        file.blocks.push(last);
        Ok(())
    }

    /// The flushed length of an open block. Each of its DataNodes knows that, unless it has lost its replica.
    async fn flushed_length(&self, block: &LocatedBlock) -> Option<u64> {
        let mut answers =
            FuturesUnordered::from_iter(block.nodes.iter().map(|it| self.visible_length(it, block)));
        let mut longest = None;
        while let Some(length) = answers.next().await {
            longest = longest.max(length);
            if longest > Some(0) {
                break;
            }
        }
        longest
    }

    /// Whether all of the block's DataNodes are alive and say that they have their replicas.
    pub async fn all_have_replica(&self, block: &LocatedBlock) -> bool {
        let holds = async |node| self.visible_length(node, block).await.is_some_and(|length| length > 0);
        self.count_dead(&block.nodes).await == 0
            && (block.indices.is_some() || join_all(block.nodes.iter().map(holds)).await.iter().all(|it| *it))
    }

    /// The readable length of a node's replica: 0 if the node has none, and `None` if it does not answer.
    async fn visible_length(&self, node: &DataNodeInfo, block: &LocatedBlock) -> Option<u64> {
        let address = self.address(node, node.id.ipc_port);
        let options = RpcConnectionSettings {
            protocol: PROTOCOL,
            token_kind: &block.token.kind,
            token_service: &address,
            token_service_aliases: &[],
            effective_user: None,
            auth: None,
            token: (self.configuration.security_enabled() && !block.token.identifier.is_empty())
                .then(|| block.token.clone().into()),
            server_principal: None,
        };
        let request = Wrapped { inner: Some(block.block.clone()) }.encode_length_delimited_to_vec();
        let asking = async {
            let (configuration, runtime) = (&self.configuration, Handle::current());
            let rpc = RpcConnection::<()>::connect(&address, options, None, configuration, &runtime).await?;
            rpc.call("getReplicaVisibleLength", &request).await.map_err(|error| error.into_error())
        };
        match timeout(STALL_TIME + PROBE_TIMEOUT, asking).await.ok()? {
            Ok(reply) => Number::decode_length_delimited(reply).ok().map(|length| length.number),
            Err(hadoop_native::HadoopError::RPCError(class, _))
                if class.ends_with("ReplicaNotFoundException") =>
            {
                Some(0)
            }
            Err(_) => None,
        }
    }

    fn address(&self, node: &DataNodeInfo, port: u32) -> String {
        format!("{}:{port}", if self.uses_host_names { &node.id.host } else { &node.id.address })
    }
}
