//! The first process of a YARN container whose job has `--env`, `--files` or `--archives`. It sets them up, and then
//! becomes the worker.
//!
//! YARN's own means would not do. It writes variables and file names into a shell script, which it copies to the logs,
//! and it unpacks archives differently from version to version.

use std::convert::Infallible;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use newt_jobdir::JobDir;
use newt_protocol::{ShippedFile, Variables};

use super::role::Role;
use super::worker_command::WorkerSetup;
use super::yarn::{EXECUTABLE_LINK, LIBRARY_LINKS, YarnAssignment};
use crate::error::{Error, Result};

/// The worker's working directory, within the container's. Shipped names cannot clash there with YARN's or NEWT's.
const WORK: &str = "work";
/// The shipped files, within the application's directory on a node.
const NODE_FILES: &str = "newt-files";

/// Replaces this process with the worker of the YARN container that it runs in. It returns only if that fails.
pub fn bootstrap_worker() -> Result<Infallible> {
    let (assignment, container) = (YarnAssignment::of_this_container()?, env::current_dir()?);
    let directory = assignment.job.open();
    let launch = directory.spec()?.ok_or(Error::Launch("its job directory"))?.launch;
    let mut files_and_work = None;
    if !launch.files.is_empty() {
        let files = fetch_once(&directory, &launch.files, &application_dir().unwrap_or(container.clone()))?;
        let work = container.join(WORK);
        fs::create_dir(&work)?;
        for entry in files.read_dir()? {
            let entry = entry?;
            symlink(entry.path(), work.join(entry.file_name()))?;
        }
        files_and_work = Some((files, work));
    }
    let library_dirs =
        Vec::from_iter((!assignment.libraries.is_empty()).then(|| container.join(LIBRARY_LINKS)));
    let setup =
        WorkerSetup { launch, executable: container.join(EXECUTABLE_LINK), files_and_work, library_dirs };
    let mut command = setup.command(Role::YarnWorker.argument());
    let error = command.env(Variables::CONTAINER_DIR, &container).exec();
    Err(io::Error::new(error.kind(), format!("cannot start {}: {error}", command.get_program().display()))
        .into())
}

/// A directory that the application's containers on this node share, and that YARN removes when the application ends.
fn application_dir() -> Option<PathBuf> {
    env::var("LOCAL_DIRS").ok()?.split(',').map(PathBuf::from).filter(|dir| dir.is_dir()).min()
}

/// Fetches the files into a directory within `parent`, unless another container has. They appear all at once, so a
/// container that dies meanwhile leaves the work to the next.
fn fetch_once(directory: &JobDir, files: &[ShippedFile], parent: &Path) -> Result<PathBuf> {
    let whole = parent.join(NODE_FILES);
    let lock = File::create(whole.with_extension("lock"))?;
    lock.lock()?;
    if !whole.exists() {
        let partial = whole.with_extension("partial");
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        directory.fetch_shipped(files, &partial)?;
        fs::rename(partial, &whole)?;
    }
    Ok(whole)
}
