//! The shipped files that commands find in their working directory.

use std::convert::Infallible;
use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::{env, io};

use anyhow::Context;
use newt::mapreduce::Jobs;
use newt::{InputPath, Result, bail, ensure};
use serde::{Deserialize, Serialize};

/// The directory of `--files` and `--archives`, if the job has any.
pub fn directory() -> Option<PathBuf> {
    env::var_os("NEWT_FILES").map(Into::into)
}

/// A file that a job of version 0.1.0 has stored as one of its inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredFile {
    file: InputPath,
    /// The file's path within the working directory.
    name: String,
}

impl FromStr for StoredFile {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (path, name) = text.rsplit_once('#').unwrap_or((text, text.rsplit('/').next().unwrap_or(text)));
        Ok(StoredFile { file: path.into(), name: name.into() })
    }
}

impl StoredFile {
    /// Copies the file into `directory`, executable and read-only, unless it was named twice and is there already.
    pub fn fetch(&self, jobs: &Jobs, directory: &Path) -> Result<()> {
        let (StoredFile { file: path, name }, target) = (self, directory.join(&self.name));
        let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_plain, "{path} cannot be shipped as {name:?}");
        if target.is_file() {
            return Ok(());
        }
        let input = jobs.input(path)?;
        let [file] = input.files() else { bail!("{path} is several files; ship each by its name") };
        let copy = || -> Result<u64> {
            fs::create_dir_all(target.parent().unwrap_or(directory))?;
            let mut copy = OpenOptions::new().write(true).create_new(true).mode(0o500).open(&target)?;
            Ok(io::copy(&mut jobs.open_stored(file)?, &mut copy)?)
        };
        copy().map(drop).with_context(|| format!("cannot copy {path} to {}", target.display()))
    }
}
