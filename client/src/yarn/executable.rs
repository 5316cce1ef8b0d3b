//! Checks that the cluster's nodes can run a job's executable, and uploads it and its shared libraries to a cache on
//! HDFS.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use newt_appmaster::{Uploads, this_executable};
use newt_protocol::Variables;
use newt_storage::{Location, Storage};
use newt_yarn_xml::Settings;
use object::elf::{EM_AARCH64, EM_PPC64, EM_X86_64};
use sha2::{Digest, Sha256};

use crate::error::{ClientError, Result};
use crate::libraries::{self, Elf, Library, Missing};

/// The setting that lists the libraries that the nodes have, and that are therefore not shipped.
const NODE_LIBRARIES: &str = "newt.node-libraries";

/// An executable for the cluster's nodes, and the shared libraries that go with it.
pub(super) struct Executable {
    contents: Vec<u8>,
    libraries: Vec<Library>,
}

impl Executable {
    /// Reads the `chosen` executable or the running one. Refuses it if one of its libraries cannot be found, or if the
    /// site's settings say that the nodes have another architecture or an older glibc.
    pub fn read(chosen: Option<&Path>, variables: &Variables, settings: &Settings) -> Result<Executable> {
        let name = chosen.map_or("this executable".into(), |path| format!("--executable {}", path.display()));
        let refuse = |why| {
            ClientError::Refused(format!("{name} {why}; give --executable a build for the cluster's nodes"))
        };
        let path = chosen.map_or_else(this_executable, |path| Ok(path.into()))?;
        let contents = fs::read(&path).map_err(|error| refuse(format!("cannot be read: {error}")))?;
        let elf = Elf::parse(&contents).ok_or_else(|| refuse("is no Linux executable".into()))?;
        if let Some(why) = other_architecture(&elf, settings).or_else(|| newer_glibc(&elf, settings)) {
            return Err(refuse(why));
        }

        let given_path = libraries::directories_in(variables.library_path().unwrap_or_default());
        let on_nodes = settings.get_list(NODE_LIBRARIES);
        let is_on_nodes = |library: &str| on_nodes.iter().any(|listed| *listed == "*" || *listed == library);
        let libraries =
            libraries::find(&path, &elf, &[given_path, libraries::own_library_path()].concat(), is_on_nodes)
                .map_err(|missing| explain(&name, missing, &on_nodes))?;
        for Library { name: library, path, elf } in &libraries {
            let is_plain = library.chars().all(|it| it.is_ascii_alphanumeric() || "+-._@,=".contains(it));
            let why = match newer_glibc(elf, settings) {
                Some(why) => format!("{why}; put a build for the nodes first in LD_LIBRARY_PATH"),
                None if !is_plain => "has a name that YARN cannot link; give it a plain soname".into(),
                None => continue,
            };
            let advice = leave_to_nodes(library, &on_nodes);
            return Err(ClientError::Refused(format!(
                "{name} needs {}, which {why}. {advice}",
                path.display()
            )));
        }
        Ok(Executable { contents, libraries })
    }

    /// Uploads those of the files that `cache` lacks.
    pub fn upload(self, storage: &Storage, cache: &Location) -> Result<Uploads> {
        let library = |it: Library| Ok((it.name, upload(storage, cache, &fs::read(it.path)?)?));
        Ok(Uploads {
            executable: upload(storage, cache, &self.contents)?,
            libraries: self.libraries.into_iter().map(library).collect::<Result<_>>()?,
            environment: None,
        })
    }
}

fn other_architecture(elf: &Elf, settings: &Settings) -> Option<String> {
    let names: &[_] = match elf.machine {
        (EM_X86_64, true) => &["x86_64", "amd64"],
        (EM_AARCH64, true) => &["aarch64", "arm64"],
        (EM_PPC64, true) => &["ppc64le"],
        _ => &["another architecture"],
    };
    let theirs = settings.get_trimmed("newt.node-arch").filter(|it| !names.contains(&&*it.to_lowercase()))?;
    Some(format!("is for {}, and the nodes are {theirs} (newt.node-arch)", names[0]))
}

fn newer_glibc(elf: &Elf, settings: &Settings) -> Option<String> {
    let numbers = |version: &str| Vec::from_iter(version.split('.').map_while(|it| it.parse::<u32>().ok()));
    let needed = elf.glibc_versions.iter().max_by_key(|it| numbers(it))?;
    let theirs =
        settings.get_trimmed("newt.node-glibc").filter(|theirs| numbers(needed) > numbers(theirs))?;
    Some(format!("needs glibc {needed}, and the nodes have {theirs} (newt.node-glibc)"))
}

fn explain(executable: &str, Missing { name, needed_by }: Missing, on_nodes: &[&str]) -> ClientError {
    let through = needed_by.map(|library| format!(" (for {})", library.display())).unwrap_or_default();
    let why = match name.contains('/') {
        true => "by its path, so it cannot be shipped; give the library a soname, and link again",
        false => {
            "for its architecture, and this machine has none; add the library's directory to LD_LIBRARY_PATH"
        }
    };
    let advice = leave_to_nodes(&name, on_nodes);
    ClientError::Refused(format!("{executable} needs the shared library {name}{through} {why}. {advice}"))
}

fn leave_to_nodes(library: &str, on_nodes: &[&str]) -> String {
    let list = [on_nodes, &[library]].concat().join(",");
    format!("If the nodes have it already, give -D {NODE_LIBRARIES}={list}")
}

/// Uploads a file into `cache` under the hash of its contents, unless it is already there.
fn upload(storage: &Storage, cache: &Location, contents: &[u8]) -> Result<Location> {
    upload_once(storage, cache, &hex::encode(Sha256::digest(contents)), |file| file.write_all(contents))
}

/// Has `write` fill the file `name` in `cache`, unless that exists. The file appears whole.
pub(super) fn upload_once(
    storage: &Storage,
    cache: &Location,
    name: &str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<Location> {
    let target = cache.join(name);
    if storage.stat(&target)?.is_some() {
        return Ok(target);
    }
    let staged = cache.join(format!(".upload-{:016x}", getrandom::u64().map_err(io::Error::other)?));
    storage.create_dir_all(cache)?;
    let mut file = storage.create(&staged)?;
    write(&mut file).inspect_err(|_| _ = storage.remove(&staged))?;
    file.finish()?;
    match storage.rename(&staged, &target) {
        // Another submission was first. Replacing its file would break its job, as YARN checks the file's
        // time.
        Err(error) if error.is_already_exists() => storage.remove(&staged)?,
        other => other?,
    }
    Ok(target)
}
