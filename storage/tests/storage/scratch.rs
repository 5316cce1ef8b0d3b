//! Scratch directories on either file system.

use std::path::Path;

use newt_storage::{Location, Storage};
use newt_yarn_xml::Settings;
use tempfile::TempDir;

/// An empty directory that is removed afterwards.
pub struct Scratch {
    pub storage: Storage,
    pub root: Location,
    _local: TempDir,
}

impl Scratch {
    pub fn local() -> Scratch {
        let dir = tempfile::tempdir().unwrap();
        Scratch {
            storage: Storage::new(None, "nobody"),
            root: dir.path().to_str().unwrap().parse().unwrap(),
            _local: dir,
        }
    }

    pub fn hdfs() -> Option<Scratch> {
        newt_test_support::hadoop().map(|conf_dir| Scratch::on_cluster(&conf_dir))
    }

    /// It acts as an ordinary user, since the superuser passes every permission check.
    pub fn on_cluster(conf_dir: &Path) -> Scratch {
        let storage = Storage::new(Some(Settings::load(conf_dir, &[]).unwrap()), USER);
        let dir = tempfile::Builder::new().prefix("storage-").tempdir().unwrap();
        let name = dir.path().file_name().unwrap().to_str().unwrap();
        let root = storage.resolve("hdfs:///tmp", newt_storage::Bare::Local).unwrap().join(name);
        storage.create_dir(&root).unwrap();
        Scratch { storage, root, _local: dir }
    }

    pub fn at(&self, relative: &str) -> Location {
        self.root.join(relative)
    }

    /// Writes a file and its parents.
    pub fn put(&self, relative: &str, bytes: impl AsRef<[u8]>) -> Location {
        let at = self.at(relative);
        self.storage.create_dir_all(&at.parent().unwrap()).unwrap();
        self.storage.write(&at, bytes.as_ref()).unwrap();
        at
    }

    pub fn text(&self, relative: &str) -> String {
        String::from_utf8(self.storage.read(&self.at(relative)).unwrap()).unwrap()
    }

    pub fn exists(&self, relative: &str) -> bool {
        self.storage.stat(&self.at(relative)).unwrap().is_some()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.storage.remove(&self.root);
    }
}

pub const USER: &str = "tester";

/// Bytes in which a misplaced piece shows.
pub fn pattern(length: usize) -> Vec<u8> {
    (0..length as u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

#[track_caller]
pub fn assert_says<T, E: std::fmt::Display>(result: Result<T, E>, part: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(part) && !message.contains('\n'), "{message}");
}
