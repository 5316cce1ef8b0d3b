//! How a job's workers are started: their environment variables, their files, and any script.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ScriptSpec;

/// What every worker of a job starts with, on any machine and in any run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchSpec {
    /// The script that each rank runs in a process of its own, if the job's program is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<ScriptSpec>,
    /// The variables of `--env`.
    pub variables: Variables,
    /// The files, directories and archives of `--files` and `--archives`.
    pub files: Vec<ShippedFile>,
}

impl LaunchSpec {
    /// The size of all that a node may have to fetch and unpack before it can run a worker.
    pub fn shipped_bytes(&self) -> u64 {
        let environment = self.script.iter().filter_map(|script| Some(script.environment.as_ref()?.bytes));
        self.files.iter().map(|file| file.length).chain(environment).sum()
    }

    /// Whether a worker is only the job's executable, with nothing added.
    pub fn is_empty(&self) -> bool {
        self.script.is_none() && self.variables.0.is_empty() && self.files.is_empty()
    }
}

/// Environment variables by name. Their values may be secrets, so `Debug` shows only the names.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    /// The directories that the dynamic loader searches.
    pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
    /// The absolute path of the directory that holds the shipped files, if there are any.
    pub const FILES: &str = "NEWT_FILES";
    /// The directory in which YARN started the container, where that is not the worker's working directory.
    pub const CONTAINER_DIR: &str = "NEWT_CONTAINER_DIR";
    /// The variables that YARN or NEWT sets, and without which a worker would not find its job.
    pub const RESERVED: [&str; 5] =
        [Self::FILES, Self::CONTAINER_DIR, "CONTAINER_ID", "HADOOP_TOKEN_FILE_LOCATION", "NM_HOST"];

    /// The value of [`LIBRARY_PATH`](Self::LIBRARY_PATH), if it is among these variables.
    pub fn library_path(&self) -> Option<&str> {
        self.0.get(Self::LIBRARY_PATH).map(String::as_str)
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// A file, directory or archive of which the job directory holds a copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShippedFile {
    /// Its path within a worker's working directory.
    pub name: String,
    /// Where it was copied from.
    pub source: String,
    /// The copy's location, relative to the job directory.
    pub stored: String,
    /// The copy's length in bytes.
    pub length: u64,
    /// The copy's format, if it is to be unpacked. A directory is stored as a tar file.
    pub archive: Option<Archive>,
}

/// The format of an archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Archive {
    /// A zip or jar file.
    Zip,
    /// A tar file.
    Tar,
    /// A tar file that is compressed with gzip.
    GzippedTar,
    /// A tar file that is compressed with Zstandard, as a Python environment is.
    ZstdTar,
}

impl Archive {
    /// The format that a file's suffix names, among the suffixes that YARN unpacks.
    pub fn of_name(name: &str) -> Option<Archive> {
        const SUFFIXES: [(&str, Archive); 5] = [
            (".zip", Archive::Zip),
            (".jar", Archive::Zip),
            (".tar", Archive::Tar),
            (".tar.gz", Archive::GzippedTar),
            (".tgz", Archive::GzippedTar),
        ];
        let name = name.to_ascii_lowercase();
        SUFFIXES.iter().find(|(suffix, _)| name.ends_with(suffix)).map(|&(_, archive)| archive)
    }
}

#[test]
fn a_log_of_the_variables_has_no_values() {
    let variables = Variables([("TOKEN".into(), "hunter2".into())].into());
    assert_eq!(format!("{variables:?}"), r#"{"TOKEN"}"#);
}
