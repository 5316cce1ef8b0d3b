//! Directories that the containers on one node share.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::Result;

/// A directory that the application's containers on this node share, and that YARN removes when the application ends.
pub(super) fn application_dir() -> Option<PathBuf> {
    env::var("LOCAL_DIRS").ok()?.split(',').map(PathBuf::from).filter(|dir| dir.is_dir()).min()
}

/// Makes the directory `whole` and has it filled, unless another container has. Its files appear all at once, so a
/// container that dies meanwhile leaves the work to the next.
pub(super) fn fill_once(whole: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let lock = File::create(whole.with_extension("lock"))?;
    lock.lock()?;
    if !whole.exists() {
        let partial = whole.with_extension("partial");
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        fill(&partial)?;
        fs::rename(partial, whole)?;
    }
    Ok(())
}
