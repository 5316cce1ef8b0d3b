//! The HDFS clusters that this process uses, and the connections to each.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use hdfs_native::Client;
use hdfs_native::file::FileReader;
use newt_yarn_xml::Settings;
use tokio::sync::OnceCell;

use super::data_nodes::DataNodes;
use super::exception::describe;
use super::messages::{FileStatus, LocatedBlocks};
use super::name_node::NameNode;
use super::open_files::OpenFiles;
use super::packets::Packets;
use super::relay;
use crate::file_system::FsResult;
use crate::{Entry, Location, Stamp};

pub(crate) struct Hdfs {
    pub settings: Option<Settings>,
    pub user: String,
    /// By authority, added on first use. The standard `Mutex` keeps `Storage` and `Input` unwind safe.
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

    /// The one spelling of an authority, by which locations compare and connections are shared.
    pub fn canonical_authority<'a>(&self, authority: &'a str) -> &'a str {
        self.settings.as_ref().map_or(authority, |settings| settings.without_ignored_port(authority))
    }

    pub(super) fn cluster(&self, at: &Location) -> FsResult<Arc<Cluster>> {
        let authority = self.canonical_authority(at.authority().unwrap_or_default());
        let mut clusters = self.clusters.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cluster) = clusters.get(authority) {
            return Ok(cluster.clone());
        }
        let cluster =
            Arc::new(Cluster::new(self.settings.clone().unwrap_or_default(), authority, &self.user)?);
        clusters.insert(authority.to_owned(), cluster.clone());
        Ok(cluster)
    }

    /// Creates a directory. The umask, or else a default ACL, may clear bits of `mode`.
    pub(super) async fn make_dir(&self, at: &Location, mode: u32, parents: bool) -> FsResult<()> {
        self.cluster(at)?.client().await?.mkdirs(at.path(), mode, parents).await.map_err(describe)
    }
}

/// The connections to one HDFS.
pub(super) struct Cluster {
    pub files: Arc<OpenFiles>,
    pub settings: Settings,
    user: String,
    /// By [`Packets`].
    clients: [OnceCell<Client>; 2],
    needs_standard_packets: AtomicBool,
}

impl Cluster {
    pub fn new(settings: Settings, authority: &str, user: &str) -> FsResult<Cluster> {
        let files = OpenFiles::new(NameNode::new(&settings, authority, user)?, DataNodes::new(&settings)?);
        // SASL wraps at most 64 KiB at a time, and hdfs-native wraps a packet's payload whole.
        let needs_standard_packets = settings.get_trimmed("dfs.data.transfer.protection").is_some().into();
        let clients = Default::default();
        Ok(Cluster {
            files: Arc::new(files),
            settings,
            user: user.to_owned(),
            clients,
            needs_standard_packets,
        })
    }

    pub fn name_node(&self) -> &NameNode {
        &self.files.name_node
    }

    pub fn data_nodes(&self) -> &DataNodes {
        &self.files.data_nodes
    }

    pub async fn client(&self) -> FsResult<&Client> {
        self.client_with(self.packets()).await
    }

    pub async fn client_with(&self, packets: Packets) -> FsResult<&Client> {
        let start = || relay::client(&self.settings, &self.user, self.files.clone(), packets);
        self.clients[packets as usize].get_or_try_init(start).await
    }

    /// The packets for a new file.
    pub fn packets(&self) -> Packets {
        if self.needs_standard_packets.load(Ordering::Relaxed) { Packets::Standard } else { Packets::Large }
    }

    /// Has all later files written in standard packets, because one has turned out to need them.
    pub fn use_standard_packets(&self) {
        self.needs_standard_packets.store(true, Ordering::Relaxed);
    }

    /// A reader of these blocks. It tries each block's DataNodes in order, so the dead ones are put last.
    pub async fn reader(&self, file: &mut LocatedBlocks) -> FsResult<FileReader> {
        if file.erasure_coding.is_none() {
            for block in &mut file.blocks {
                block.nodes.sort_by_cached_key(|node| self.data_nodes().is_dead(node));
            }
        }
        let alias = self.files.alias_to_read(file.clone());
        self.client().await?.read(&alias.name).await.map_err(describe)
    }

    /// Converts a status that includes the file's blocks. A file that is being written gets the length that a
    /// reader would find, or the NameNode's length if the DataNodes do not answer.
    pub async fn entry(&self, location: Location, status: FileStatus) -> Entry {
        let mut length = status.length;
        if status.located.as_ref().is_some_and(|file| file.is_open && !file.is_last_complete)
            && let Ok(mut file) = self.name_node().blocks(location.path()).await
            && self.data_nodes().add_open_block(&mut file).await.is_ok()
        {
            length = file.length;
        }
        let (is_dir, stamp) = (status.is_dir(), stamp(&status));
        Entry { location, length, is_dir, modified_ms: status.modified_ms, stamp }
    }
}

pub(super) fn stamp(status: &FileStatus) -> Stamp {
    Stamp { id: status.id, changed_ns: status.modified_ms.saturating_mul(1_000_000) }
}
