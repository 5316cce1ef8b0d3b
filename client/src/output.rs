//! The output directory from the client's side: checking its place before a job.

use std::collections::BTreeSet;
use std::io::Write;

use newt_jobdir::layout;
use newt_protocol::{JobSpec, Stored, Summary};
use newt_storage::{Bare, Location, Storage};
use rustix::fs::{Access, access};

use crate::error::{ClientError, Result};

/// Refuses an output that is in the way, that could not be committed, or whose replacement would take with it what the
/// user still needs.
pub(crate) fn check(storage: &Storage, spec: &JobSpec, job_dir: &Location) -> Result<()> {
    let Some(output) = &spec.output else { return Ok(()) };
    let target: Location = output.location.parse()?;
    let refuse = |why: &str| Err(ClientError::Refused(format!("--output {target} {why}")));
    if overlap(storage, &target, job_dir)? {
        return refuse(&format!("and the job directory {job_dir} must not lie inside one another"));
    }
    let is_link = target.as_local().is_some_and(|path| path.is_symlink());
    match storage.stat(&target)? {
        None if is_link => return refuse("is a symbolic link to nothing"),
        None => {}
        Some(entry) if !entry.is_dir => return refuse("already exists, and is a file"),
        // Its coordinator died just after the commit, and a successor only has to close the books.
        Some(_) if !output.download && is_output_of(storage, &target, &spec.job_id) => return Ok(()),
        Some(_) if !is_link && storage.holds_mount_point(&target)? => {
            return refuse(
                "is a mount point or holds one, and cannot be replaced; name a directory within it",
            );
        }
        Some(_) if !output.overwrite => return refuse("already exists; give --overwrite to replace it"),
        Some(_) if holds_input(storage, &target, spec)? => {
            return refuse("holds the job's input, which --overwrite would delete");
        }
        Some(_) if holds_home(storage, &target)? => {
            return refuse("holds your home or working directory, which --overwrite would delete");
        }
        // A directory that moves has its entry `..` rewritten.
        Some(_)
            if !is_link && target.as_local().is_some_and(|path| access(path, Access::WRITE_OK).is_err()) =>
        {
            return refuse("cannot be replaced, since you may not write to it");
        }
        Some(_) => {}
    }
    probe(storage, &target, &spec.job_id).or_else(|error| refuse(&format!("cannot be written: {error}")))
}

/// Whether one of two places is the other or lies within it.
pub(crate) fn overlap(storage: &Storage, one: &Location, other: &Location) -> Result<bool> {
    Ok(storage.contains(one, other)? || storage.contains(other, one)?)
}

/// Whether any of a job's input files is `place` or lies below it, however the two are spelled.
pub(crate) fn holds_input(storage: &Storage, place: &Location, spec: &JobSpec) -> Result<bool> {
    let is_directory = storage.stat(place)?.is_some_and(|entry| entry.is_dir);
    // The name is all that tells where an uploaded file came from.
    let files =
        spec.inputs.iter().flat_map(|input| &input.files).flat_map(|file| [&file.location, &file.name]);
    let files = files.filter_map(|file| file.parse::<Location>().ok());
    // Files are many, and their directories few. Only a link can lead elsewhere than its directory does.
    let stand_in = |file: Location| {
        let is_special = file.as_local().is_some_and(|path| path.is_symlink());
        match is_directory {
            _ if is_special => Some(file),
            true => file.parent(),
            false => (file.name() == place.name() || file.as_local().is_some()).then_some(file),
        }
    };
    for candidate in files.filter_map(stand_in).collect::<BTreeSet<_>>() {
        if storage.contains(place, &candidate)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn holds_home(storage: &Storage, place: &Location) -> Result<bool> {
    let local_home = dirs::home_dir().and_then(|home| home.to_str()?.parse().ok());
    for home in [storage.resolve(".", Bare::Local).ok(), storage.home().ok(), local_home].iter().flatten() {
        if storage.contains(place, home)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_output_of(storage: &Storage, output: &Location, job_id: &str) -> bool {
    let json = storage.read(&output.join(layout::OUTPUT_SUMMARY)).unwrap_or_default();
    Summary::from_json(&json).is_ok_and(|summary| summary.job_id.as_deref() == Some(job_id))
}

/// Writes and removes a file in the nearest directory above `target` that exists, which shows that the user may write
/// there and that there is room.
pub(crate) fn probe(storage: &Storage, target: &Location, job_id: &str) -> Result<()> {
    let Some(parent) = target.parent() else { return Ok(()) };
    match storage.stat(&parent)? {
        Some(entry) if entry.is_dir => {
            let trial = parent.join(format!("{}-trial", layout::hidden_prefix(job_id)));
            let written = storage.create(&trial).map_err(ClientError::from).and_then(|mut file| {
                file.write_all(b"\n")?;
                Ok(file.finish_unsynced()?)
            });
            written.and(storage.remove(&trial).map_err(Into::into))
        }
        Some(_) => Err(ClientError::Refused(format!("{parent} is not a directory"))),
        None => probe(storage, &parent, job_id),
    }
}
