//! Remembers where the blocks of a directory's files are, so that opening one again needs no call to the NameNode.

use std::collections::HashMap;
use std::net::UdpSocket;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;

use super::cluster::Cluster;
use super::messages::{DataNodeInfo, LocatedBlocks};
use crate::file_system::FsResult;

/// Enough for 40,000 files of one block with three replicas. A full cache takes no more files and drops none,
/// because its readers go through all files in turn, and would always need the one that was dropped.
const MAX_CACHE_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct BlockCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// The encoded [`LocatedBlocks`], by the file's path.
    by_path: HashMap<String, Bytes>,
    bytes: usize,
}

impl BlockCache {
    /// The blocks of a file, with the tokens to read them.
    pub(super) async fn blocks(&self, cluster: &Cluster, path: &str) -> FsResult<LocatedBlocks> {
        let known = self.0.lock().by_path.get(path).cloned();
        if let Some(file) = known.and_then(|encoded| LocatedBlocks::decode(encoded).ok()) {
            return Ok(file);
        }
        let file = cluster.name_node().blocks(path).await?;
        self.insert(path, &file);
        Ok(file)
    }

    /// Has the next reader of a file ask the NameNode, since replicas move and tokens expire.
    pub(super) fn forget(&self, path: &str) {
        let entries = &mut *self.0.lock();
        entries.bytes -= entries.by_path.remove(path).map_or(0, |encoded| path.len() + encoded.len());
    }

    /// Learns the blocks of a directory's files from its listing, which has hundreds of files a page. A listing has
    /// no tokens, so the file at `sample` is first looked up to see whether DataNodes want any.
    pub(super) async fn fill(&self, cluster: &Cluster, directory: &str, sample: &str) -> FsResult<()> {
        let sample = self.blocks(cluster, sample).await?;
        if sample.blocks.first().is_none_or(|block| !block.token.identifier.is_empty()) {
            return Ok(());
        }
        let (mut after, mut is_remote) = (Vec::new(), HashMap::new());
        loop {
            let page = cluster.name_node().listing(directory, &after).await?;
            let is_last = page.remaining == 0 || page.entries.is_empty();
            for status in page.entries {
                after = status.name;
                let Some(mut file) = status.located else { continue };
                // Unlike a file's own lookup, a listing does not put the nearest replica first.
                for block in file.blocks.iter_mut().filter(|block| block.indices.is_none()) {
                    block.nodes.sort_by_cached_key(|DataNodeInfo { id, .. }| {
                        *is_remote.entry(id.address.clone()).or_insert_with(|| !is_own_address(&id.address))
                    });
                }
                self.insert(&format!("{directory}/{}", String::from_utf8_lossy(&after)), &file);
            }
            if is_last || self.0.lock().bytes >= MAX_CACHE_BYTES {
                return Ok(());
            }
        }
    }

    fn insert(&self, path: &str, file: &LocatedBlocks) {
        let entries = &mut *self.0.lock();
        if !file.is_open && entries.bytes < MAX_CACHE_BYTES && !entries.by_path.contains_key(path) {
            let encoded = LocatedBlocks { last: None, ..file.clone() }.encode_to_vec();
            entries.bytes += path.len() + encoded.len();
            entries.by_path.insert(path.to_owned(), encoded.into());
        }
    }
}

/// Whether an IP address is one of this machine's, which are those that a socket can be bound to.
fn is_own_address(address: &str) -> bool {
    address.parse().is_ok_and(|address: std::net::IpAddr| UdpSocket::bind((address, 0)).is_ok())
}
