//! What the workers of a local job start with.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, io};

use newt_jobdir::{JobDir, layout};
use newt_protocol::LaunchSpec;
use tempfile::{Builder, TempDir};

use super::role::Role;
use super::worker_command::{HUGE_PAGES, WorkerSetup};
use crate::error::Result;

/// The variables that may name a file by which a worker logs in to HDFS.
const LOGIN_FILES: [&str; 3] = ["HADOOP_TOKEN_FILE_LOCATION", "KRB5CCNAME", "KRB5_CONFIG"];

/// Makes the commands for a local job's workers. Dropping it removes their copy of the shipped files.
pub struct LocalWorkers {
    setup: WorkerSetup,
    files: Option<TempDir>,
    /// Whether the workers print to this process's standard output, which is otherwise for the job's result alone.
    pub shares_stdout: bool,
}

impl LocalWorkers {
    /// Fetches the job's shipped files. `library_dirs` are the absolute paths of those directories of this process's
    /// `LD_LIBRARY_PATH` that the executable cannot start without.
    pub fn new(directory: &JobDir, launch: &LaunchSpec, library_dirs: Vec<PathBuf>) -> Result<LocalWorkers> {
        let mut files = None;
        if !launch.files.is_empty() {
            let made = files.insert(match directory.location().as_local() {
                Some(parent) => {
                    // A client that was killed has left its copy behind.
                    directory.storage().remove(&directory.location().join(layout::WORK))?;
                    Builder::new().prefix(layout::WORK).rand_bytes(0).tempdir_in(parent)?
                }
                None => Builder::new().prefix("newt-work-").tempdir()?,
            });
            fs::set_permissions(&made, Permissions::from_mode(0o700))?;
            directory.fetch_shipped(&launch.files, made.path())?;
        }
        let files_and_work = files.as_ref().map(|files| (files.path().into(), files.path().into()));
        let setup = WorkerSetup {
            launch: launch.clone(),
            executable: this_executable()?,
            files_and_work,
            library_dirs,
        };
        Ok(LocalWorkers { setup, files, shares_stdout: false })
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = self.setup.command(Role::LocalWorker.argument());
        if !self.shares_stdout {
            command.stdout(io::stderr());
        }
        let is_given = |name: &str| self.setup.launch.variables.0.contains_key(name);
        if env::var_os(HUGE_PAGES.0).is_none() && !is_given(HUGE_PAGES.0) {
            command.env(HUGE_PAGES.0, HUGE_PAGES.1);
        }
        // In another working directory, a relative path would name another file.
        for name in LOGIN_FILES.into_iter().filter(|name| self.files.is_some() && !is_given(name)) {
            let Ok(value) = env::var(name) else { continue };
            let file = Path::new(value.strip_prefix("FILE:").unwrap_or(&value));
            if let Some(file) = path::absolute(file).ok().filter(|file| file.is_file()) {
                command.env(name, file);
            }
        }
        command
    }
}

/// The executable that is running, even if a rebuild has since put another file in its place.
pub fn this_executable() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}
