//! A mount namespace in which a test may make small disks and bind mounts.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::harness::{Sandbox, skip};

/// It lasts while its first process does.
pub struct Mounts {
    process: Child,
    directory: PathBuf,
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

impl Mounts {
    /// Runs `script` in the sandbox's directory. `None` means that the test should skip.
    pub fn new(sandbox: &Sandbox, script: &str) -> Option<Mounts> {
        let mut unshare = Command::new("unshare");
        unshare.arg("--mount").args((!is_root()).then_some("--map-root-user")).current_dir(sandbox.path());
        unshare.args(["sh", "-ec", &format!("{script}; echo; exec cat")]);
        let process = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok();
        let ready = process.map(|process| Mounts { process, directory: sandbox.path().into() }).and_then(
            |mut mounts| {
                mounts.process.stdout.as_mut()?.read_exact(&mut [0]).ok()?;
                Some(mounts)
            },
        );
        ready.or_else(|| skip("a mount namespace needs unshare, and root or user namespaces"))
    }

    /// Starts a command within the namespace.
    pub fn launcher(&self) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--target", &self.process.id().to_string(), "--mount", "--wd"]);
        nsenter.args(["--user", "--preserve-credentials"].into_iter().filter(|_| !is_root()));
        nsenter
    }

    /// The way from outside to a place in the sandbox, as the namespace sees that.
    pub fn path(&self, relative: &str) -> PathBuf {
        let root = PathBuf::from(format!("/proc/{}/root", self.process.id()));
        root.join(self.directory.strip_prefix(Path::new("/")).unwrap()).join(relative)
    }

    /// Uses up the room on a disk with the file `relative`.
    pub fn fill(&self, relative: &str) {
        let mut file = std::fs::File::create(self.path(relative)).unwrap();
        let error = std::io::copy(&mut std::io::repeat(0), &mut file).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }
}

impl Drop for Mounts {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
