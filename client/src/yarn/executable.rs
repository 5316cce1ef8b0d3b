//! Checks that the cluster's nodes can run a job's executable, and uploads it to a cache on HDFS.

use std::path::Path;

use newt_appmaster::this_executable;
use newt_storage::{Location, Storage};
use newt_yarn_xml::Settings;
use object::{Architecture, Object, ObjectSection};
use sha2::{Digest, Sha256};

use crate::error::{ClientError, Result};

/// Reads the `chosen` executable or the running one. Refuses it if the site's settings say that the nodes
/// have another architecture or an older glibc.
pub(super) fn read(chosen: Option<&Path>, settings: &Settings) -> Result<Vec<u8>> {
    let name = chosen.map_or("this executable".into(), |path| format!("--executable {}", path.display()));
    let refuse = |why| {
        ClientError::Refused(format!("{name} {why}; give --executable a build for the cluster's nodes"))
    };
    let path = chosen.map_or_else(this_executable, |path| Ok(path.into()))?;
    let contents = std::fs::read(path).map_err(|error| refuse(format!("cannot be read: {error}")))?;
    let file = object::File::parse(&*contents).map_err(|_| refuse("is no Linux executable".into()))?;
    let names: &[_] = match file.architecture() {
        Architecture::X86_64 => &["x86_64", "amd64"],
        Architecture::Aarch64 => &["aarch64", "arm64"],
        Architecture::PowerPc64 => &["ppc64le"],
        _ => &["another architecture"],
    };
    if let Some(theirs) =
        settings.get_trimmed("newt.node-arch").filter(|it| !names.contains(&&*it.to_lowercase()))
    {
        return Err(refuse(format!("is for {}, and the nodes are {theirs} (newt.node-arch)", names[0])));
    }
    let strings = file.section_by_name(".dynstr").and_then(|section| section.data().ok()).unwrap_or_default();
    let versions = strings
        .split(|&byte| byte == 0)
        .filter_map(|name| str::from_utf8(name.strip_prefix(b"GLIBC_")?).ok());
    if let Some((needed, theirs)) =
        versions.max_by_key(|it| numbers(it)).zip(settings.get_trimmed("newt.node-glibc"))
        && numbers(needed) > numbers(theirs)
    {
        return Err(refuse(format!("needs glibc {needed}, and the nodes have {theirs} (newt.node-glibc)")));
    }
    Ok(contents)
}

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map_while(|number| number.parse().ok()).collect()
}

/// Uploads an executable into `cache` under the hash of its contents, unless it is already there.
pub(super) fn upload(storage: &Storage, cache: &Location, contents: &[u8]) -> Result<Location> {
    let target = cache.join(hex::encode(Sha256::digest(contents)));
    if storage.stat(&target)?.is_some() {
        return Ok(target);
    }
    let staged = cache.join(format!(".upload-{:016x}", getrandom::u64().map_err(std::io::Error::other)?));
    storage.create_dir_all(cache)?;
    storage.write(&staged, contents)?;
    match storage.rename(&staged, &target) {
        // Another submission was first. Replacing its file would break its job, as YARN checks the file's
        // time.
        Err(error) if error.is_already_exists() => storage.remove(&staged)?,
        other => other?,
    }
    Ok(target)
}
