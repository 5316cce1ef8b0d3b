//! Ships the files of `-file`, `-files` and `-archives` from the user's disk to a container's.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::{self, OpenOptions};
use std::io::{self, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path};
use std::str::FromStr;

use anyhow::Context;
use newt::mapreduce::Jobs;
use newt::{InputPath, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::archives::Archive;

const MAX_FILES: usize = 10_000;

/// `PATH` or `PATH#NAME`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShippedFile {
    file: InputPath,
    /// The file's path within the working directory.
    name: String,
}

impl FromStr for ShippedFile {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (path, name) = path_and_name(text);
        Ok(ShippedFile { file: path.into(), name: name.into() })
    }
}

fn path_and_name(text: &str) -> (&str, &str) {
    let last_part = || text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    text.rsplit_once('#').unwrap_or_else(|| (text, last_part()))
}

/// Expands a local `PATH#NAME` into a `file://` URL for each file. A directory is listed here, since an input's listing
/// would leave out names like `__init__.py`.
pub fn local_files(text: &str) -> Result<Vec<String>> {
    let (path, name) = path_and_name(text);
    let Some(local) = as_local(path) else { return Ok(vec![text.into()]) };
    let mut files = Vec::new();
    list(&path::absolute(local)?, name, &mut files)?;
    Ok(files)
}

/// Whether `-archives` unpacks `PATH#NAME`. As on YARN, any other file is shipped unchanged.
pub fn is_archive(text: &str) -> bool {
    let (path, _) = path_and_name(text);
    Archive::of_name(path).is_some() && !as_local(path).is_some_and(Path::is_dir)
}

fn as_local(path: &str) -> Option<&Path> {
    let local = path.strip_prefix("file://").or_else(|| path.strip_prefix("file:"));
    local.or((!path.contains(":/")).then_some(path)).map(Path::new)
}

fn list(path: &Path, name: &str, files: &mut Vec<String>) -> Result<()> {
    ensure!(!name.contains('#'), "the name {name} has a #");
    if !fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?.is_dir() {
        ensure!(files.len() < MAX_FILES, "it holds more than {MAX_FILES} files");
        files.push(format!("file://{}#{name}", path.display()));
        return Ok(());
    }
    path.read_dir()?.try_for_each(|entry| {
        let entry = entry?;
        list(&entry.path(), &format!("{name}/{}", entry.file_name().display()), files)
    })
}

/// Refuses a name that leads out of the working directory, or that two files have.
pub fn check(files: &[ShippedFile], archives: &[ShippedFile]) -> Result<()> {
    let (files, archives) = (by_name(files)?, by_name(archives)?);
    for (name, archive) in &archives {
        let is_within = |other: &&&str| Path::new(other).starts_with(name);
        let other_archives = archives.keys().filter(|other| *other != name);
        if let Some(other) = files.keys().chain(other_archives).find(is_within) {
            bail!(
                "{archive} would be unpacked as {name}, where {other} is shipped; rename one, as in PATH#NAME"
            );
        }
    }
    Ok(())
}

fn by_name(files: &[ShippedFile]) -> Result<BTreeMap<&str, &InputPath>> {
    let mut named = BTreeMap::new();
    for ShippedFile { file, name } in files {
        let is_plain = name.split('/').all(|part| !matches!(part, "" | "." | ".."));
        ensure!(is_plain, "{file} cannot be shipped as {name:?}; give it a name, as in PATH#NAME");
        if let Some(other) = named.insert(name.as_str(), file).filter(|&other| other != file) {
            bail!("both {other} and {file} would be shipped as {name}; rename one, as in PATH#NAME");
        }
    }
    Ok(named)
}

/// Copies the files into `directory` and makes them executable, and unpacks the archives there.
pub fn fetch(jobs: &Jobs, files: &[ShippedFile], archives: &[ShippedFile], directory: &Path) -> Result<()> {
    for (name, path) in by_name(files)? {
        let target = directory.join(name);
        let copy = || {
            fs::create_dir_all(target.parent().unwrap_or(directory))?;
            // Tasks share the file, so it is read-only.
            let mut copy = OpenOptions::new().write(true).create_new(true).mode(0o500).open(&target)?;
            download(jobs, path, &mut copy)
        };
        copy().with_context(|| format!("cannot copy {path} to {}", target.display()))?;
    }
    for (name, path) in by_name(archives)? {
        let unpack = || {
            let archive =
                Archive::of_name(path.as_str()).context("expected .zip, .jar, .tar, .tar.gz or .tgz")?;
            // A zip file is read from its end, and with a local copy an outage cannot look like damage.
            let mut copy = tempfile::tempfile_in(directory)?;
            download(jobs, path, &mut copy)?;
            copy.rewind()?;
            fs::create_dir_all(directory.join(name))?;
            archive.unpack(copy, &directory.join(name))
        };
        unpack().with_context(|| format!("cannot unpack {path}"))?;
    }
    Ok(())
}

fn download(jobs: &Jobs, path: &InputPath, copy: &mut fs::File) -> Result<()> {
    let input = jobs.input(path)?;
    let [file] = input.files() else { bail!("{path} is several files; ship each by its name") };
    io::copy(&mut jobs.open_stored(file)?, copy)?;
    Ok(())
}
