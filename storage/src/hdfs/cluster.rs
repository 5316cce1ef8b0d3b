//! The connections to one HDFS.

use std::sync::Arc;

use hdfs_native::Client;
use hdfs_native::file::FileReader;
use newt_yarn_xml::Settings;
use tokio::sync::OnceCell;

use super::data_nodes::DataNodes;
use super::exception::describe;
use super::messages::{FileStatus, LocatedBlocks};
use super::name_node::NameNode;
use super::open_files::OpenFiles;
use super::relay;
use crate::file_system::Outcome;
use crate::{Entry, Location, Stamp};

pub(super) struct Cluster {
    pub files: Arc<OpenFiles>,
    pub settings: Settings,
    user: String,
    client: OnceCell<Client>,
}

impl Cluster {
    pub fn new(settings: Settings, authority: &str, user: &str) -> Outcome<Cluster> {
        let files = OpenFiles::new(NameNode::new(&settings, authority, user)?, DataNodes::new(&settings)?);
        Ok(Cluster { files: Arc::new(files), settings, user: user.to_owned(), client: OnceCell::new() })
    }

    pub fn name_node(&self) -> &NameNode {
        &self.files.name_node
    }

    pub fn data_nodes(&self) -> &DataNodes {
        &self.files.data_nodes
    }

    pub async fn client(&self) -> Outcome<&Client> {
        self.client.get_or_try_init(|| relay::client(&self.settings, &self.user, self.files.clone())).await
    }

    /// A reader of these blocks, which tries their holders in order. Dead ones are put last.
    pub async fn reader(&self, file: &mut LocatedBlocks) -> Outcome<FileReader> {
        if file.erasure_coding.is_none() {
            for block in &mut file.blocks {
                block.holders.sort_by_cached_key(|node| self.data_nodes().is_dead(node));
            }
        }
        let alias = self.files.alias_to_read(file.clone());
        self.client().await?.read(&alias.name).await.map_err(describe)
    }

    /// The entry of a status that has its blocks. A file that is being written has the length that a reader
    /// would find, or the NameNode's if it cannot be read now.
    pub async fn entry(&self, location: Location, status: FileStatus) -> Entry {
        let mut length = status.length;
        if status.located.as_ref().is_some_and(|file| file.is_open && !file.is_last_complete)
            && let Ok(mut file) = self.name_node().blocks(location.path()).await
            && self.data_nodes().add_open_block(&mut file).await.is_ok()
        {
            length = file.length;
        }
        Entry {
            location,
            length,
            is_dir: status.is_dir(),
            modified_ms: status.modified_ms,
            stamp: stamp(&status),
        }
    }
}

pub(super) fn stamp(status: &FileStatus) -> Stamp {
    Stamp { id: status.id, changed_ns: status.modified_ms.saturating_mul(1_000_000) }
}
