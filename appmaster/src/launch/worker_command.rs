//! Turns a job's [`LaunchSpec`] into the command that starts a worker, on this machine or in a YARN container.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use newt_protocol::{LaunchSpec, Variables};

/// Has glibc 2.35 or later ask for huge pages for a worker's large allocations, which speeds up access to them.
pub(super) const HUGE_PAGES: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");

/// What a machine adds to a job's [`LaunchSpec`]. All paths are absolute.
pub(super) struct WorkerSetup {
    pub launch: LaunchSpec,
    pub executable: PathBuf,
    /// The directory of the shipped files, and the worker's working directory, in which they appear.
    pub files_and_work: Option<(PathBuf, PathBuf)>,
    /// The directories that the executable needs on its library path, whatever `--env` says.
    pub library_dirs: Vec<PathBuf>,
}

impl WorkerSetup {
    /// The command for a worker whose role is `argument`. No shell sees it, and no value is among its arguments.
    pub fn command(&self, argument: &str) -> Command {
        let mut command = Command::new(&self.executable);
        command.arg0(env::args_os().next().unwrap_or_default()).arg(argument).env_remove(Variables::FILES);
        if let Some((files, work)) = &self.files_and_work {
            command.current_dir(work).env("PWD", work).env(Variables::FILES, files);
        }
        command.envs(&self.launch.variables.0);
        if !self.library_dirs.is_empty() {
            command.env(Variables::LIBRARY_PATH, self.library_path());
        }
        command
    }

    /// The path of `--env`, or else this process's, followed by the executable's directories that it lacks.
    fn library_path(&self) -> OsString {
        let given = self.launch.variables.library_path().map(OsString::from);
        let mut path = given.or_else(|| env::var_os(Variables::LIBRARY_PATH)).unwrap_or_default();
        for directory in &self.library_dirs {
            if !env::split_paths(&path).any(|listed| listed == *directory) {
                path.push(if path.is_empty() { "" } else { ":" });
                path.push(directory);
            }
        }
        path
    }
}
