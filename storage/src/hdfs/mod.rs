//! HDFS. [`name_node`] makes all calls to the NameNode, and hdfs-native moves the data.

mod call;
mod cluster;
mod config;
mod data_nodes;
mod exception;
mod identity;
mod messages;
mod name_node;
mod namespace;
mod open_files;
mod relay;
mod sink;
mod source;
mod trash;
mod zones;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use hadoop_native::security::user::Token;
use newt_yarn_xml::Settings;

use self::call::{lock, wait};
use self::cluster::Cluster;
pub(crate) use self::config::without_ignored_port;
use self::exception::describe;
use self::messages::{FileStatus, LocatedBlock, RenameRequest};
use self::sink::HdfsSink;
use self::source::HdfsSource;
use crate::error::Fault;
use crate::file_system::{FileSystem, Outcome, Sink, Source, is_a_directory, not_a_directory};
use crate::{Block, DataNode, Entry, Location};

/// How many files of a listing that are being written are measured at once.
const MAX_MEASURED_AT_ONCE: usize = 16;

pub(crate) struct Hdfs {
    pub settings: Option<Settings>,
    pub user: String,
    /// By authority.
    clusters: Mutex<HashMap<String, Arc<Cluster>>>,
}

impl Hdfs {
    pub fn new(settings: Option<Settings>, user: &str) -> Hdfs {
        Hdfs { settings, user: user.to_owned(), clusters: Mutex::default() }
    }

    /// The user's home on the HDFS that has this root.
    pub fn home(&self, root: &Location) -> Location {
        let prefix =
            self.settings.as_ref().and_then(|settings| settings.get_trimmed("dfs.user.home.dir.prefix"));
        root.join(prefix.unwrap_or("/user")).join(&self.user)
    }

    pub fn block_locations(&self, dir: &Location, after: &str) -> Outcome<BTreeMap<String, Vec<Block>>> {
        let listing = wait(self.cluster(dir)?.name_node().listing(dir.path(), after.as_bytes()))?;
        let block = |LocatedBlock { offset, holders, .. }| Block {
            offset,
            data_nodes: holders
                .into_iter()
                .map(|it| DataNode { address: it.id.address, host: it.id.host })
                .collect(),
        };
        let file = |status: FileStatus| {
            (name(&status), status.located.unwrap_or_default().blocks.into_iter().map(block).collect())
        };
        Ok(listing.entries.into_iter().map(file).collect())
    }

    pub fn delegation_token(&self, root: &Location, renewer: &str) -> Outcome<Vec<Token>> {
        wait(self.cluster(root)?.name_node().delegation_token(renewer))
    }

    pub fn check_usable_in_containers(&self, at: &Location) -> Outcome<()> {
        wait(self.check_keys_for_containers(at))
    }

    fn cluster(&self, at: &Location) -> Outcome<Arc<Cluster>> {
        let authority = at.authority().unwrap_or_default();
        let authority = self.settings.as_ref().map_or(authority, |it| without_ignored_port(it, authority));
        let mut clusters = lock(&self.clusters);
        if let Some(cluster) = clusters.get(authority) {
            return Ok(cluster.clone());
        }
        let cluster =
            Arc::new(Cluster::new(self.settings.clone().unwrap_or_default(), authority, &self.user)?);
        clusters.insert(authority.to_owned(), cluster.clone());
        Ok(cluster)
    }

    /// The umask, or else a default ACL, takes its bits from `mode`.
    async fn make_dir(&self, at: &Location, mode: u32, parents: bool) -> Outcome<()> {
        self.cluster(at)?.client().await?.mkdirs(at.path(), mode, parents).await.map_err(describe)
    }

    async fn move_entry(&self, from: &Location, to: &Location, overwrite: bool) -> Outcome<()> {
        if !self.is_same_name_space(from, to).await? {
            return Err(Fault::failed("they are on different file systems"));
        }
        let cluster = self.cluster(from)?;
        let source = cluster.name_node().status(from.path()).await?.ok_or(Fault::NotFound)?;
        if overwrite && source.is_dir() {
            return Err(is_a_directory());
        }
        let (from, to) = (from.path().to_owned(), to.path().to_owned());
        match cluster
            .name_node()
            .rename(&RenameRequest { from, to, overwrite, to_trash: false }, source.id)
            .await
        {
            Err(Fault::AlreadyExists) if overwrite => Err(is_a_directory()),
            outcome => outcome,
        }
    }
}

impl FileSystem for Hdfs {
    fn stat(&self, at: &Location) -> Outcome<Entry> {
        let cluster = self.cluster(at)?;
        wait(async {
            let status = cluster.name_node().located_status(at.path()).await?.ok_or(Fault::NotFound)?;
            Ok(cluster.entry(at.clone(), status).await)
        })
    }

    fn list(&self, dir: &Location) -> Outcome<Vec<Entry>> {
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
                entries.extend(
                    stream::iter(measured).buffer_unordered(MAX_MEASURED_AT_ONCE).collect::<Vec<_>>().await,
                );
                if page.remaining == 0 {
                    return Ok(entries);
                }
            }
        })
    }

    fn open(&self, at: &Location) -> Outcome<Box<dyn Source>> {
        Ok(Box::new(wait(HdfsSource::open(self.cluster(at)?, at.path()))?))
    }

    fn create(&self, at: &Location, replication: Option<u32>) -> Outcome<Box<dyn Sink>> {
        Ok(Box::new(wait(HdfsSink::create(self.cluster(at)?, at.path(), replication))?))
    }

    fn create_dir(&self, at: &Location) -> Outcome<()> {
        wait(self.make_dir(at, 0o777, false))
    }

    fn create_dir_all(&self, at: &Location) -> Outcome<()> {
        wait(self.make_dir(at, 0o777, true))
    }

    fn create_private_dir(&self, at: &Location) -> Outcome<()> {
        wait(async {
            self.make_dir(at, 0o700, false).await?;
            self.cluster(at)?.client().await?.set_permission(at.path(), 0o700).await.map_err(describe)
        })
    }

    fn rename(&self, from: &Location, to: &Location) -> Outcome<()> {
        wait(self.move_entry(from, to, false))
    }

    fn replace(&self, from: &Location, to: &Location) -> Outcome<()> {
        wait(self.move_entry(from, to, true))
    }

    fn remove(&self, at: &Location) -> Outcome<()> {
        wait(async {
            self.cluster(at)?.client().await?.delete(at.path(), true).await.map(drop).map_err(describe)
        })
    }

    fn move_to_trash(&self, at: &Location, original: &Location) -> Outcome<bool> {
        wait(self.trash(at, original))
    }

    fn contains(&self, dir: &Location, at: &Location) -> Outcome<bool> {
        wait(self.lies_in(at, dir))
    }

    fn is_same_file_system(&self, a: &Location, b: &Location) -> Outcome<bool> {
        wait(async { Ok(self.is_same_name_space(a, b).await? && self.zone(a).await? == self.zone(b).await?) })
    }

    fn holds_mount_point(&self, at: &Location) -> Outcome<bool> {
        let Some(parent) = at.parent() else { return Ok(true) };
        Ok(!self.is_same_file_system(at, &parent)?)
    }
}

fn name(status: &FileStatus) -> String {
    String::from_utf8_lossy(&status.name).into_owned()
}
