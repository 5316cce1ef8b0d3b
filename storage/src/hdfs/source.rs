//! Reads an HDFS file as a stream of packets, and tells a lost block from an outage.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use futures_util::stream::{BoxStream, StreamExt};
use hdfs_native::file::FileReader;
use tokio::time::sleep;

use super::block_cache::BlockCache;
use super::cluster::{Cluster, stamp};
use super::data_nodes::{STALL_TIME, TRANSFER_TIMEOUT};
use super::exception::{all_data_nodes_failed, describe, is_transfer_error};
use super::messages::{LocatedBlock, LocatedBlocks};
use super::runtime::wait;
use crate::Stamp;
use crate::error::FsError;
use crate::file_system::{FsResult, Source};

const MAX_OPEN_ATTEMPTS: u32 = 5;
/// How often a block is looked up and tried again. DataNodes report to the NameNode every 3 s.
const MAX_RETRIES: u32 = 4;
const RETRY_INTERVAL: Duration = Duration::from_millis(1200);

pub(super) struct HdfsSource {
    cluster: Arc<Cluster>,
    path: String,
    stamp: Stamp,
    length: u64,
    blocks: LocatedBlocks,
    file: FileReader,
    transfer: Option<Transfer>,
    /// Where `blocks` came from, if not straight from the NameNode.
    cache: Option<Arc<BlockCache>>,
}

struct Transfer {
    packets: BoxStream<'static, hdfs_native::Result<Bytes>>,
    /// What is left of the last packet.
    packet: Bytes,
    /// The range that has not been returned to the reader yet, which starts with the bytes in `packet`.
    remaining: Range<u64>,
}

impl HdfsSource {
    pub async fn open(cluster: Arc<Cluster>, path: &str) -> FsResult<HdfsSource> {
        let name_node = cluster.name_node();
        for _ in 0..MAX_OPEN_ATTEMPTS {
            // Only the first call checks the right to read, and only the second gives the file's id.
            let (mut blocks, status) =
                tokio::try_join!(name_node.blocks(path), name_node.located_status(path))?;
            let status = status.ok_or(FsError::NotFound)?;
            if status.located.as_ref().is_some_and(|file| file.first_block_id() == blocks.first_block_id()) {
                cluster.data_nodes().add_open_block(&mut blocks).await?;
                let (file, length) = (cluster.reader(&mut blocks).await?, blocks.length);
                let (path, stamp) = (path.to_owned(), stamp(&status));
                return Ok(HdfsSource {
                    cluster,
                    path,
                    stamp,
                    length,
                    blocks,
                    file,
                    transfer: None,
                    cache: None,
                });
            }
        }
        Err(FsError::Unavailable("it is replaced again and again".to_owned()))
    }

    /// Opens a file that never changes, with one call to the NameNode or none. The file has no stamp.
    pub async fn open_cached(
        cluster: Arc<Cluster>,
        path: &str,
        cache: Arc<BlockCache>,
    ) -> FsResult<HdfsSource> {
        let mut blocks = cache.blocks(&cluster, path).await?;
        cluster.data_nodes().add_open_block(&mut blocks).await?;
        let (file, length) = (cluster.reader(&mut blocks).await?, blocks.length);
        let (path, stamp) = (path.to_owned(), Stamp { id: 0, changed_ns: 0 });
        Ok(HdfsSource { cluster, path, stamp, length, blocks, file, transfer: None, cache: Some(cache) })
    }

    /// Starts or continues a transfer of `wanted` until it has a packet ready, and retries if DataNodes fail.
    async fn fetch(&mut self, wanted: Range<u64>, mut transfer: Option<Transfer>) -> FsResult<Transfer> {
        let mut is_confirmed = false;
        for retry in 0..=MAX_RETRIES {
            let mut current = transfer.take().unwrap_or_else(|| {
                let packets =
                    self.file.read_range_stream(wanted.start as usize, (wanted.end - wanted.start) as usize);
                Transfer { packets: packets.boxed(), packet: Bytes::new(), remaining: wanted.clone() }
            });
            // hdfs-native may panic on a DataNode's malformed reply. That transfer is then dropped.
            let next = AssertUnwindSafe(current.packets.next()).catch_unwind();
            let was_refused = tokio::select! {
                biased;
                next = next => match next {
                    Ok(Some(Ok(packet))) => return Ok(Transfer { packet, ..current }),
                    Ok(Some(Err(error))) if !is_transfer_error(&error) => return Err(describe(error)),
                    _ => true,
                },
                outcome = self.stalled(wanted.start) => outcome.map(|()| false)?,
            };
            if retry == MAX_RETRIES {
                is_confirmed &= was_refused;
                break;
            }
            if was_refused && retry > 0 {
                sleep(RETRY_INTERVAL).await;
            }
            // Replicas move, and the tokens to read them expire.
            self.look_up_again(wanted.end).await?;
            if retry == MAX_RETRIES - 1 {
                is_confirmed = self.should_be_readable(wanted.start).await;
            }
        }
        Err(self.diagnose(wanted.start, is_confirmed).await?)
    }

    /// Returns if the byte at `offset` is awaited from a dead DataNode while another is alive, or fails late.
    async fn stalled(&self, offset: u64) -> FsResult<()> {
        // An erasure-coded block is read from many nodes at once, and their order means nothing.
        let block = self.blocks.block_at(offset).filter(|block| block.indices.is_none());
        let nodes = block.map_or(&[][..], |block| &block.nodes);
        sleep(STALL_TIME).await;
        let data_nodes = self.cluster.data_nodes();
        if data_nodes.count_dead(nodes).await < nodes.len() && data_nodes.is_dead(&nodes[0]) {
            return Ok(());
        }
        sleep(TRANSFER_TIMEOUT).await;
        Err(FsError::Unavailable(format!("its DataNodes sent nothing for {} s", TRANSFER_TIMEOUT.as_secs())))
    }

    async fn look_up_again(&mut self, end: u64) -> FsResult<()> {
        self.cache.iter().for_each(|cache| cache.forget(&self.path));
        let mut blocks = self.cluster.name_node().blocks(&self.path).await?;
        if blocks.first_block_id() != self.blocks.first_block_id() {
            return Err(FsError::Unavailable("it was replaced while it was read".to_owned()));
        }
        self.cluster.data_nodes().add_open_block(&mut blocks).await?;
        if blocks.length < end {
            return Err(FsError::failed("it became shorter while it was read"));
        }
        self.length = self.length.min(blocks.length);
        self.file = self.cluster.reader(&mut blocks).await?;
        self.blocks = blocks;
        Ok(())
    }

    /// Whether nothing but damage to all replicas can explain a failure to read the byte at `offset`.
    /// hdfs-native does not say why a replica failed.
    async fn should_be_readable(&self, offset: u64) -> bool {
        let Some(block) = self.blocks.block_at(offset) else { return false };
        !self.may_lack_protection(block) && self.cluster.data_nodes().all_have_replica(block).await
    }

    /// Whether DataNodes may be hanging up because this client does not authenticate to them.
    fn may_lack_protection(&self, block: &LocatedBlock) -> bool {
        let settings = &self.cluster.settings;
        settings.is_secure()
            && settings.get_trimmed("dfs.data.transfer.protection").is_none()
            && !settings.has_value("dfs.encrypt.data.transfer", "true")
            && block.nodes.iter().any(|node| node.id.transfer_port >= 1024)
    }

    async fn diagnose(&self, offset: u64, is_confirmed: bool) -> FsResult<FsError> {
        let name_node = self.cluster.name_node();
        let cause = match self.blocks.block_at(offset) {
            Some(block) if block.nodes.is_empty() => "no DataNode has",
            Some(block) if block.is_corrupt || is_confirmed => "every DataNode has a damaged copy of",
            _ => return Ok(all_data_nodes_failed()),
        };
        let cause = format!("{cause} the block at byte {offset}");
        Ok(if name_node.is_settling() || name_node.is_in_safe_mode().await? {
            FsError::Unavailable(format!("{cause}, as far as the NameNode knows so far"))
        } else if name_node.space().await?.capacity == 0 {
            FsError::Unavailable("the NameNode knows of no living DataNode".to_owned())
        } else {
            FsError::Lost(cause)
        })
    }
}

impl Source for HdfsSource {
    fn length(&self) -> u64 {
        self.length
    }

    fn stamp(&self) -> FsResult<Stamp> {
        Ok(self.stamp)
    }

    fn read(&mut self, wanted: Range<u64>, buffer: &mut [u8]) -> FsResult<usize> {
        // hdfs-native panics on a read past the end, and a new lookup may have found the file shorter.
        if wanted.end > self.length {
            return Ok(0);
        }
        let mut open = self.transfer.take().filter(|open| open.remaining == wanted);
        let mut transfer = loop {
            match open {
                Some(transfer) if !transfer.packet.is_empty() => break transfer,
                _ => open = Some(wait(self.fetch(wanted.clone(), open))?),
            }
        };
        let count = buffer.len().min(transfer.packet.len());
        transfer.packet.copy_to_slice(&mut buffer[..count]);
        transfer.remaining.start += count as u64;
        self.transfer = Some(transfer);
        Ok(count)
    }
}
