//! The outcome of a job: all that must be the same with and without faults.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use newt_jobdir::layout;

use crate::harness::{Ended, Sandbox};

pub type Tree = BTreeMap<PathBuf, Vec<u8>>;

/// The files below a directory, by relative path.
pub fn tree(directory: &Path) -> Tree {
    let mut files = Tree::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(tree(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

pub fn copy_tree(from: &Path, to: &Path) {
    for (path, bytes) in tree(from) {
        fs::create_dir_all(to.join(&path).parent().unwrap()).unwrap();
        fs::write(to.join(path), bytes).unwrap();
    }
}

pub struct Outcome {
    pub files: Tree,
    result: serde_json::Value,
    counters: BTreeMap<String, u64>,
    supersteps: Option<u64>,
}

impl Outcome {
    /// The outcome of a job that has succeeded.
    pub fn of(sandbox: &Sandbox, ended: &Ended, output: &str) -> Outcome {
        let (summary, mut files) = (ended.summary(), tree(&sandbox.path().join(output)));
        assert!(files.remove(Path::new(layout::OUTPUT_SUMMARY)).is_some());
        assert!(files.contains_key(Path::new(layout::SUCCESS)));
        assert!(!files[Path::new(&layout::part_file(0))].is_empty());
        let mut result = summary.result.expect("a result");
        if let Some(fields) = result.as_object_mut() {
            fields.retain(|name, _| name != "ms_per_iteration" && !name.ends_with("_seconds"));
        }
        Outcome { files, result, counters: summary.counters, supersteps: summary.supersteps }
    }

    /// The outcome of a run in one container, without checkpoints or faults.
    pub fn undisturbed(sandbox: &Sandbox, program: &str) -> Outcome {
        let ended = sandbox.run(program).words("--checkpoint-every never --output undisturbed").exits(0);
        assert_eq!(ended.summary().recoveries, Some(0));
        Outcome::of(sandbox, &ended, "undisturbed")
    }

    #[track_caller]
    pub fn assert_same_as(&self, expected: &Outcome) {
        assert_eq!(Vec::from_iter(self.files.keys()), Vec::from_iter(expected.files.keys()));
        for (name, bytes) in &self.files {
            assert!(*bytes == expected.files[name], "{} differs", name.display());
        }
        assert_eq!(
            (&self.result, &self.counters, self.supersteps),
            (&expected.result, &expected.counters, expected.supersteps)
        );
    }
}
