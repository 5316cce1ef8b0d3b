//! Fencing, which keeps a coordinator that has been replaced from changing storage.
//!
//! Each coordinator has a staging directory of its own. It commits a file by renaming it out of that directory, and
//! deletes one by renaming it into that directory first. A successor removes the directory and nothing recreates it,
//! so all these renames fail for a coordinator that does not yet know that it was replaced.

use newt_protocol::Epoch;
use newt_storage::{Location, Storage};

use crate::error::{Error, Result, unless_missing};
use crate::layout;

/// One coordinator's staging directory on one file system.
pub(crate) struct Fence {
    storage: Storage,
    /// The directory that holds the staging directory of each generation.
    root: Location,
    generation: u32,
}

impl Fence {
    /// Makes a generation's staging directory. The caller must then check that its generation is still the newest.
    pub fn create(storage: &Storage, root: Location, generation: u32) -> Result<Fence> {
        let fence = Fence { storage: storage.clone(), root, generation };
        storage.create_dir_all(&fence.staging())?;
        Ok(fence)
    }

    /// This generation's staging directory.
    pub fn staging(&self) -> Location {
        self.root.join(layout::numbered(self.generation))
    }

    /// The location of `name` beside the staging directories, where it outlasts a change of coordinator.
    pub fn shared_location(&self, name: &str) -> Location {
        self.root.join(name)
    }

    /// The directory, within its generation's staging directory, in which an epoch's workers stage their files.
    pub fn epoch_dir(&self, epoch: Epoch) -> Location {
        self.root.join(layout::epoch(epoch))
    }

    /// Removes the staging directories of earlier generations. `salvage` may first rescue files from each one, such
    /// as a finished output, after its owner has lost access.
    pub fn fence_out_predecessors(&self, salvage: impl Fn(&Location) -> Result<()>) -> Result<()> {
        for entry in self.storage.list(&self.root)? {
            let name = entry.location.name();
            let generation = name.trim_end_matches(".fenced");
            if generation.parse().is_ok_and(|generation: u32| generation < self.generation) {
                // A rename is atomic, and removing a tree on a local disk is not.
                let fenced = self.root.join(format!("{generation}.fenced"));
                if fenced != entry.location {
                    unless_missing(self.storage.rename(&entry.location, &fenced))?;
                }
                salvage(&fenced)?;
                self.storage.remove(&fenced)?;
            }
        }
        Ok(())
    }

    /// Makes an epoch's directory and removes that of the epoch before, which fences out that epoch's workers.
    pub fn open_epoch(&self, epoch: Epoch) -> Result<()> {
        self.storage.create_dir(&self.epoch_dir(epoch))?;
        if epoch.number > 1 {
            self.discard(&self.epoch_dir(Epoch { number: epoch.number - 1, ..epoch }))?;
        }
        Ok(())
    }

    /// Deletes `victim` if it exists and this generation is still in charge.
    pub fn discard(&self, victim: &Location) -> Result<()> {
        let trash = self.staging().join(format!("trash-{:016x}", rand::random::<u64>()));
        unless_missing(self.storage.rename(victim, &trash))?;
        // A worker that has not noticed yet may be adding to the tree. Any remains are removed with the staging
        // directory.
        let _ = self.storage.remove(&trash);
        Ok(())
    }

    /// Moves `staged` to `target`. Repeating the call is harmless, as is needed when the NameNode's reply is lost.
    pub fn commit(&self, staged: &Location, target: &Location) -> Result<()> {
        match self.storage.rename(staged, target) {
            Err(_) if self.has_committed(staged, target)? => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Whether an earlier rename of `staged` to `target` took effect, as opposed to a successor having removed
    /// `staged`.
    pub fn has_committed(&self, staged: &Location, target: &Location) -> Result<bool> {
        let exists = |location| Ok::<_, Error>(self.storage.stat(location)?.is_some());
        Ok(!exists(staged)? && exists(target)? && exists(&self.staging())?)
    }

    /// Removes this generation's directory, and the root too if no successor uses it.
    pub fn remove(&self) -> Result<()> {
        // A worker's last write can make the first removal fail.
        self.storage.remove(&self.staging()).or_else(|_| self.storage.remove(&self.staging()))?;
        if unless_missing(self.storage.list(&self.root))?.is_some_and(|rest| rest.is_empty()) {
            self.storage.remove(&self.root)?;
        }
        Ok(())
    }
}
