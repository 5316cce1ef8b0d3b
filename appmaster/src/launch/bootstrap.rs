//! The first process of a YARN container whose job has `--env`, `--files` or `--archives`. It sets them up, and then
//! becomes the worker.
//!
//! YARN's own means would not do. It writes variables and file names into a shell script, which it copies to the logs,
//! and it unpacks archives differently from version to version.

use std::convert::Infallible;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::{env, fs, io};

use newt_protocol::Variables;

use super::node_dirs::{application_dir, fill_once};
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
    // What a script leaves in its working directory is kept, and the container's own holds credentials.
    if !launch.files.is_empty() || launch.script.is_some() {
        let files = application_dir().unwrap_or(container.clone()).join(NODE_FILES);
        fill_once(&files, |empty| Ok(directory.fetch_shipped(&launch.files, empty)?))?;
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
