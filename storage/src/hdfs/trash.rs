//! The trash of HDFS, laid out as by Hadoop's shell so that the NameNode empties it.

use std::time::{SystemTime, UNIX_EPOCH};

use super::cluster::Hdfs;
use super::messages::RenameRequest;
use crate::Location;
use crate::error::FsError;
use crate::file_system::FsResult;

const MAX_NAMES: u32 = 10;

impl Hdfs {
    pub(super) async fn trash(&self, at: &Location, original: &Location) -> FsResult<bool> {
        let cluster = self.cluster(at)?;
        let name_node = cluster.name_node();
        let own_minutes = cluster.settings.get_trimmed("fs.trash.interval").and_then(|it| it.parse().ok());
        if name_node.server_defaults().await?.trash_minutes == 0 && own_minutes.unwrap_or(0.0) <= 0.0 {
            return Ok(false);
        }
        let id = name_node.status(at.path()).await?.ok_or(FsError::NotFound)?.id;
        let root = Location::root(at.authority());
        // Nothing can be renamed out of an encryption zone.
        let trash = match self.zone(&at.join("..")).await? {
            Some(zone) => root.join(zone.path).join(".Trash").join(&self.user),
            None => self.home(&root).join(".Trash"),
        };
        if root.join(original.path()).starts_with(&trash) {
            return Ok(false);
        }
        if trash.starts_with(at) {
            return Err(FsError::failed("it holds the trash"));
        }

        // As in Hadoop's shell, the time is appended to a name that is taken, or to a parent that is a file.
        let mut target = trash.join("Current").join(original.path());
        for _ in 0..MAX_NAMES {
            let taken = self.existing(&target).await?;
            if taken.location == target || !taken.status.is_dir() {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
                let (start, rest) = target.path().split_at(taken.location.path().len());
                target = root.join(format!("{start}{now}{rest}"));
            }
            self.make_dir(&target.join(".."), 0o700, true).await?;
            let (from, to) = (at.path().to_owned(), target.path().to_owned());
            match name_node.rename(&RenameRequest { from, to, overwrite: false, to_trash: true }, id).await {
                // Another client has taken the name, or the NameNode has just renamed `Current`.
                Err(FsError::AlreadyExists | FsError::NotFound) => {}
                outcome => return outcome.map(|()| true),
            }
        }
        Err(FsError::Unavailable(format!("no free name was found in {trash}")))
    }
}
