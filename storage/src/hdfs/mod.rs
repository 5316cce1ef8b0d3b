//! The HDFS file system. [`name_node`] makes all calls to the NameNode, and hdfs-native moves the data.

mod block_cache;
mod cluster;
mod config;
mod data_nodes;
mod exception;
mod identity;
mod messages;
mod name_node;
mod namespace;
mod open_files;
mod packets;
mod relay;
mod runtime;
mod sink;
mod source;
mod trash;
mod zones;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use hadoop_native::security::user::Token;

pub(crate) use self::block_cache::BlockCache;
pub(crate) use self::cluster::Hdfs;
use self::exception::describe;
use self::messages::{DataNodeInfo, FileStatus, LocatedBlock, RenameRequest};
use self::runtime::wait;
use self::sink::HdfsSink;
use self::source::HdfsSource;
use crate::error::FsError;
use crate::file_system::{FileSystem, FsResult, Sink, Source, is_a_directory, not_a_directory};
use crate::{Block, DataNode, Entry, Location};

/// The length of a file that is being written comes from its DataNodes. A listing asks for this many at once.
const MAX_CONCURRENT_LENGTH_QUERIES: usize = 16;

impl Hdfs {
    pub fn block_locations(&self, dir: &Location, after: &str) -> FsResult<BTreeMap<String, Vec<Block>>> {
        let listing = wait(self.cluster(dir)?.name_node().listing(dir.path(), after.as_bytes()))?;
        let node = |DataNodeInfo { id, .. }| DataNode { address: id.address, host: id.host };
        let block = |LocatedBlock { offset, nodes, .. }| Block {
            offset,
            data_nodes: nodes.into_iter().map(node).collect(),
        };
        let file = |status: FileStatus| {
            (name(&status), status.located.unwrap_or_default().blocks.into_iter().map(block).collect())
        };
        Ok(listing.entries.into_iter().map(file).collect())
    }

    pub fn open_cached(&self, at: &Location, cache: Arc<BlockCache>) -> FsResult<Box<dyn Source>> {
        Ok(Box::new(wait(HdfsSource::open_cached(self.cluster(at)?, at.path(), cache))?))
    }

    pub fn fill_cache(&self, cache: &BlockCache, dir: &Location, sample: &Location) -> FsResult<()> {
        wait(cache.fill(&*self.cluster(dir)?, dir.path(), sample.path()))
    }

    pub fn delegation_token(&self, root: &Location, renewer: &str) -> FsResult<Vec<Token>> {
        wait(self.cluster(root)?.name_node().delegation_token(renewer))
    }

    async fn move_entry(&self, from: &Location, to: &Location, overwrite: bool) -> FsResult<()> {
        if !self.is_same_name_space(from, to).await? {
            return Err(FsError::failed("they are on different file systems"));
        }
        let cluster = self.cluster(from)?;
        let source = cluster.name_node().status(from.path()).await?.ok_or(FsError::NotFound)?;
        if overwrite && source.is_dir() {
            return Err(is_a_directory());
        }
        let (from, to) = (from.path().to_owned(), to.path().to_owned());
        let request = RenameRequest { from, to, overwrite, to_trash: false };
        match cluster.name_node().rename(&request, source.id).await {
            Err(FsError::AlreadyExists) if overwrite => Err(is_a_directory()),
            outcome => outcome,
        }
    }
}

impl FileSystem for Hdfs {
    fn stat(&self, at: &Location) -> FsResult<Entry> {
        let cluster = self.cluster(at)?;
        wait(async {
            let status = cluster.name_node().located_status(at.path()).await?.ok_or(FsError::NotFound)?;
            Ok(cluster.entry(at.clone(), status).await)
        })
    }

    fn list(&self, dir: &Location) -> FsResult<Vec<Entry>> {
        let cluster = self.cluster(dir)?;
        let (mut entries, mut after) = (Vec::new(), Vec::new());
        wait(async {
            loop {
                let page = cluster.name_node().listing(dir.path(), &after).await?;
                match page.entries.last() {
                    Some(last) if last.name.is_empty() => return Err(not_a_directory()),
                    Some(last) => after.clone_from(&last.name),
                    None => return Ok(entries),
                }
                let measured = page.entries.into_iter().map(|it| cluster.entry(dir.join(name(&it)), it));
                let measured = stream::iter(measured).buffer_unordered(MAX_CONCURRENT_LENGTH_QUERIES);
                entries.extend(measured.collect::<Vec<_>>().await);
                if page.remaining == 0 {
                    return Ok(entries);
                }
            }
        })
    }

    fn open(&self, at: &Location) -> FsResult<Box<dyn Source>> {
        Ok(Box::new(wait(HdfsSource::open(self.cluster(at)?, at.path()))?))
    }

    fn create(&self, at: &Location, replication: Option<u32>) -> FsResult<Box<dyn Sink>> {
        Ok(Box::new(wait(HdfsSink::create(self.cluster(at)?, at.path(), replication))?))
    }

    fn create_dir(&self, at: &Location) -> FsResult<()> {
        wait(self.make_dir(at, 0o777, false))
    }

    fn create_dir_all(&self, at: &Location) -> FsResult<()> {
        wait(self.make_dir(at, 0o777, true))
    }

    fn create_private_dir(&self, at: &Location) -> FsResult<()> {
        wait(async {
            self.make_dir(at, 0o700, false).await?;
            self.cluster(at)?.client().await?.set_permission(at.path(), 0o700).await.map_err(describe)
        })
    }

    fn rename(&self, from: &Location, to: &Location) -> FsResult<()> {
        wait(self.move_entry(from, to, false))
    }

    fn replace(&self, from: &Location, to: &Location) -> FsResult<()> {
        wait(self.move_entry(from, to, true))
    }

    fn remove(&self, at: &Location) -> FsResult<()> {
        wait(async {
            self.cluster(at)?.client().await?.delete(at.path(), true).await.map(drop).map_err(describe)
        })
    }

    fn move_to_trash(&self, at: &Location, original: &Location) -> FsResult<bool> {
        wait(self.trash(at, original))
    }

    fn contains(&self, dir: &Location, at: &Location) -> FsResult<bool> {
        wait(self.is_within(at, dir))
    }

    fn is_same_file_system(&self, a: &Location, b: &Location) -> FsResult<bool> {
        wait(async { Ok(self.is_same_name_space(a, b).await? && self.zone(a).await? == self.zone(b).await?) })
    }

    fn holds_mount_point(&self, at: &Location) -> FsResult<bool> {
        let Some(parent) = at.parent() else { return Ok(true) };
        Ok(!self.is_same_file_system(at, &parent)?)
    }
}

fn name(status: &FileStatus) -> String {
    String::from_utf8_lossy(&status.name).into_owned()
}
