//! Compares HDFS paths by the files that they name, whichever way their NameNodes are spelled.

use super::cluster::Hdfs;
use super::messages::{EncryptionZone, FileStatus};
use crate::Location;
use crate::error::FsError;
use crate::file_system::FsResult;

const RAW: &str = "/.reserved/raw";
const BY_ID: &str = "/.reserved/.inodes";

/// The nearest ancestor of a location that exists, or the location itself.
pub(super) struct Existing {
    pub location: Location,
    pub status: FileStatus,
    /// The names in the rest of the path, which do not exist.
    missing: Vec<String>,
}

impl Hdfs {
    pub(super) async fn is_within(&self, at: &Location, dir: &Location) -> FsResult<bool> {
        let (at, dir) = (without_raw(at), without_raw(dir));
        // HDFS has no links, so within one file system an ordinary path is an identity.
        if at.starts_with(&dir) || at.authority() == dir.authority() && !is_by_id(&at) && !is_by_id(&dir) {
            return Ok(at.starts_with(&dir));
        }
        let (dir, mut at) = (self.existing(&dir).await?, self.existing(&at).await?);
        if !dir.missing.is_empty() {
            return Ok(at.missing.starts_with(&dir.missing) && self.is_same_file(&dir, &at).await?);
        }
        while !self.is_same_file(&dir, &at).await? {
            match self.parent(&at).await? {
                Some(parent) => at = parent,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    pub(super) async fn is_same_name_space(&self, a: &Location, b: &Location) -> FsResult<bool> {
        if a.authority() == b.authority() {
            return Ok(true);
        }
        let root = async |of: &Location| self.existing(&Location::root(of.authority())).await;
        self.is_same_file(&root(a).await?, &root(b).await?).await
    }

    /// The encryption zone in which a location lies, or would lie if it existed.
    pub(super) async fn zone(&self, at: &Location) -> FsResult<Option<EncryptionZone>> {
        let Existing { location, status, .. } = self.existing(&without_raw(at)).await?;
        self.cluster(at)?.name_node().zone(location.path(), &status).await
    }

    pub(super) async fn existing(&self, at: &Location) -> FsResult<Existing> {
        let (mut location, mut missing) = (at.clone(), Vec::new());
        loop {
            if let Some(status) = self.cluster(at)?.name_node().status(location.path()).await? {
                return Ok(Existing { location, status, missing });
            }
            missing.insert(0, location.name().to_owned());
            location = location.parent().ok_or(FsError::NotFound)?;
        }
    }

    /// File ids repeat across file systems, so the modification times must agree too. `a` was looked up
    /// first, and the time may have advanced since, so `b`'s must lie between `a`'s then and now.
    async fn is_same_file(&self, a: &Existing, b: &Existing) -> FsResult<bool> {
        if a.status.id != b.status.id || a.status.modified_ms == b.status.modified_ms {
            return Ok(a.status.id == b.status.id);
        }
        let after = self.existing(&a.location).await?.status;
        Ok((a.status.modified_ms..=after.modified_ms).contains(&b.status.modified_ms))
    }

    async fn parent(&self, of: &Existing) -> FsResult<Option<Existing>> {
        let parent = match of.location.parent() {
            Some(parent) if parent.path() == BY_ID => parent,
            Some(parent) => return self.existing(&parent).await.map(Some),
            None => return Ok(None),
        };
        // The NameNode resolves `..` after an id, and takes the root for its own parent.
        let status = self.cluster(&parent)?.name_node().status(&format!("{}/..", of.location.path())).await?;
        let found = |status: FileStatus| Existing {
            location: parent.join(status.id.to_string()),
            status,
            missing: Vec::new(),
        };
        Ok(status.filter(|status| status.id != of.status.id).map(found))
    }
}

/// Strips `/.reserved/raw`, the prefix that asks for a file's undecrypted bytes.
fn without_raw(at: &Location) -> Location {
    let root = Location::root(at.authority());
    if at.starts_with(&root.join(RAW)) { root.join(&at.path()[RAW.len()..]) } else { at.clone() }
}

fn is_by_id(at: &Location) -> bool {
    at.starts_with(&Location::root(at.authority()).join(BY_ID))
}
