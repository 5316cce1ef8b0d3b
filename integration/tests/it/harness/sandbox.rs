//! A test's own directories, on local disk and on HDFS.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use newt_jobdir::layout;
use newt_protocol::{Event, LoggedEvent};
use newt_storage::{Bare, Location, Storage};
use tempfile::TempDir;

use super::cluster::Cluster;
use super::load::Permit;
use super::{Invocation, Load};

thread_local! {
    static IS_OVER_TCP: Cell<bool> = const { Cell::new(false) };
}

/// Runs a test so that the containers of its local jobs talk over TCP, instead of sharing memory.
pub fn over_tcp(test: impl FnOnce()) {
    IS_OVER_TCP.set(true);
    test();
    IS_OVER_TCP.set(false);
}

/// The working directory of a test's commands. Dropping it removes the test's files and applications.
pub struct Sandbox {
    directory: TempDir,
    storage: Storage,
    pub(super) cluster: Option<Cluster>,
    commands: Cell<u32>,
    _permit: Permit,
}

impl Sandbox {
    /// A sandbox without Hadoop.
    pub fn local(load: Load) -> Sandbox {
        Sandbox::new(load, None)
    }

    /// A sandbox on the cluster of `HADOOP_CONF_DIR`. `None` means that the test should skip.
    pub fn on_shared_cluster() -> Option<Sandbox> {
        Some(Sandbox::on_cluster(newt_test_support::hadoop()?, Load::Cluster))
    }

    /// A sandbox on the cluster with these settings.
    pub fn on_cluster(conf_dir: PathBuf, load: Load) -> Sandbox {
        Sandbox::new(load, Some(Cluster::at(conf_dir)))
    }

    fn new(load: Load, cluster: Option<Cluster>) -> Sandbox {
        let permit = load.admit();
        let parent = std::env::temp_dir().canonicalize().unwrap();
        let directory = tempfile::Builder::new().prefix("newt-test-").tempdir_in(parent).unwrap();
        let storage = match &cluster {
            Some(cluster) => Storage::new(Some(cluster.settings.clone()), &cluster.user),
            None => Storage::new(None, ""),
        };
        Sandbox { directory, storage, cluster, commands: Cell::new(0), _permit: permit }
    }

    /// Any command. `words` are split at spaces.
    pub fn newt(&self, words: &str) -> Invocation<'_> {
        self.commands.set(self.commands.get() + 1);
        Invocation::new(self, self.commands.get()).words(words)
    }

    /// `run --json`, with a job directory of its own.
    pub fn run(&self, words: &str) -> Invocation<'_> {
        let transport = if IS_OVER_TCP.get() { "--shared-memory=false" } else { "" };
        let invocation = self.newt("run").words(words).words(transport).arg("--json");
        invocation.job_dir(self.file(&format!("jobs/{}", self.commands.get())))
    }

    /// `resume --json`.
    pub fn resume(&self, job_dir: &Location, words: &str) -> Invocation<'_> {
        self.newt("resume").resuming(job_dir).words(words).arg("--json")
    }

    /// `submit --json`, with a job directory of its own.
    pub fn submit(&self, words: &str) -> Invocation<'_> {
        self.submit_plain(words).arg("--json").job_dir(self.hdfs(&format!("jobs/{}", self.commands.get())))
    }

    /// `submit` with only the name by which the sandbox finds its applications.
    pub fn submit_plain(&self, words: &str) -> Invocation<'_> {
        self.newt("submit").words(words).arg("--name").arg(self.name())
    }

    pub fn cluster(&self) -> &Cluster {
        self.cluster.as_ref().expect("a sandbox on a cluster")
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn name(&self) -> &str {
        self.path().file_name().unwrap().to_str().unwrap()
    }

    /// A place in the sandbox's local directory.
    pub fn file(&self, relative: &str) -> Location {
        self.path().to_str().unwrap().parse::<Location>().unwrap().join(relative)
    }

    /// A place in the sandbox's HDFS directory.
    pub fn hdfs(&self, relative: &str) -> Location {
        self.storage.resolve("hdfs:///tmp", Bare::Local).unwrap().join(self.name()).join(relative)
    }

    /// Writes a file and its parents.
    pub fn write(&self, at: &Location, bytes: impl AsRef<[u8]>) {
        self.storage.create_dir_all(&at.parent().unwrap()).unwrap();
        self.storage.write(at, bytes.as_ref()).unwrap();
    }

    #[track_caller]
    pub fn read(&self, at: &Location) -> String {
        String::from_utf8(self.storage.read(at).unwrap()).unwrap()
    }

    pub fn exists(&self, at: &Location) -> bool {
        self.storage.stat(at).unwrap().is_some()
    }

    /// The sorted names in a directory, hidden ones included.
    #[track_caller]
    pub fn list(&self, directory: &Location) -> Vec<String> {
        self.storage.list(directory).unwrap().iter().map(|entry| entry.location.name().into()).collect()
    }

    /// The part files of a whole output directory, in rank order.
    #[track_caller]
    pub fn parts(&self, output: &Location) -> Vec<String> {
        let names = self.list(output);
        assert!(names.iter().any(|name| name == layout::SUCCESS), "{output} is not whole: {names:?}");
        names
            .iter()
            .filter(|name| name.starts_with("part-"))
            .map(|name| self.read(&output.join(name)))
            .collect()
    }

    /// A job's events so far. There are none while the log cannot be read.
    pub fn events(&self, job_dir: &Location) -> Vec<Event> {
        let log = self.storage.read(&job_dir.join(layout::EVENTS)).unwrap_or_default();
        let whole_lines = log.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        whole_lines.map(|line| serde_json::from_slice::<LoggedEvent>(line).unwrap().event).collect()
    }

    /// The process ids of all workers that a job has had, in the order of their start.
    pub fn workers(&self, job_dir: &Location) -> Vec<u32> {
        let pid = |event| if let Event::ContainerStarted { pid, .. } = event { Some(pid) } else { None };
        self.events(job_dir).into_iter().filter_map(pid).collect()
    }

    /// Lets this sandbox's `hold` jobs finish.
    pub fn release(&self) {
        self.write(&self.file("released"), "");
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let Some(cluster) = &self.cluster {
            for id in cluster.kill_named(self.name()) {
                let _ = self
                    .storage
                    .home()
                    .and_then(|home| self.storage.remove(&home.join(".newt/links").join(id)));
            }
            let _ = self.storage.remove(&self.hdfs(""));
        }
    }
}
