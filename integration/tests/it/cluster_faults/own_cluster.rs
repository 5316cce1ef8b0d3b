//! A cluster that a test may fill up, and whose daemons it may kill.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Load, Sandbox, process, skip};

/// The exit status of `mini-hadoop up --hosts` where the system allows no namespaces.
const NO_NAMESPACES: i32 = 77;

/// A cluster of `scripts/mini-hadoop`, with NodeManagers of 8 GiB and by default blocks of 4 MiB. Dropping it takes it down.
pub struct OwnCluster {
    path: PathBuf,
    /// The cluster's directory, unless another process has started the cluster.
    owned: Option<TempDir>,
}

impl OwnCluster {
    /// Starts a cluster with these arguments, and with the environment variables that `adjust` sets.
    pub fn with(words: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> OwnCluster {
        OwnCluster::try_with(words, adjust).expect("a cluster")
    }

    /// Starts a cluster that needs namespaces. `None` means that the test should skip.
    pub fn try_with(words: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Option<OwnCluster> {
        let parent = std::env::temp_dir().canonicalize().unwrap();
        let directory = tempfile::Builder::new().prefix("newt-hadoop-").tempdir_in(parent).unwrap();
        let cluster = OwnCluster { path: directory.path().into(), owned: Some(directory) };
        let status = adjust(&mut cluster.command(words)).status().unwrap();
        if status.code() == Some(NO_NAMESPACES) {
            return skip("this system allows no network namespaces");
        }
        assert!(status.success(), "mini-hadoop {words} failed");
        Some(cluster)
    }

    /// A cluster that another process has started, and will take down.
    pub fn at(path: PathBuf) -> OwnCluster {
        OwnCluster { path, owned: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn sandbox(&self) -> Sandbox {
        Sandbox::on_cluster(self.path().join("conf"), Load::Light)
    }

    /// Runs `scripts/mini-hadoop`.
    #[track_caller]
    pub fn run(&self, words: &str) {
        assert!(self.command(words).status().unwrap().success(), "mini-hadoop {words} failed");
    }

    /// The DataNodes that were given the first block of the first file below a path.
    pub fn holders(&self, path: &str) -> Vec<&'static str> {
        let report = self.command(&format!("hdfs fsck {path} -files -blocks")).output().unwrap().stdout;
        let report = String::from_utf8(report).unwrap();
        let block = report.split([':', ' ']).find(|word| word.starts_with("blk_")).expect(&report);
        ["dn1", "dn2", "dn3"].into_iter().filter(|node| self.log(node).contains(block)).collect()
    }

    /// Whether a process is a container of this NodeManager.
    pub fn hosts(&self, node: &str, pid: u32) -> bool {
        process::works_in(pid, &self.path().join("data").join(node))
    }

    /// The K of the node `nodeK`, with `nmK` and `dnK`, on which a container's process runs.
    #[track_caller]
    pub fn node_of(&self, pid: u32) -> u32 {
        (1..=9).find(|node| self.hosts(&format!("nm{node}"), pid)).expect("a running container")
    }

    pub fn log(&self, daemon: &str) -> String {
        std::fs::read_to_string(self.path().join(format!("logs/{daemon}.log"))).unwrap()
    }

    /// `scripts/mini-hadoop` for this cluster.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/mini-hadoop"));
        command.args(words.split(' ')).env("MINI_HADOOP_DIR", self.path());
        command.env("MINI_HADOOP_BLOCK_SIZE", "4m");
        command
    }
}

impl Drop for OwnCluster {
    fn drop(&mut self) {
        let Some(mut directory) = self.owned.take() else { return };
        let _ = self.command("down").status();
        if std::thread::panicking() {
            directory.disable_cleanup(true);
            eprintln!("Hadoop's logs are kept in {}", self.path().display());
        }
    }
}
