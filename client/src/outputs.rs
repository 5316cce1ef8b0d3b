//! The job's output directory and output files: finding their locations, and checking before the job starts
//! that they can be committed without destroying anything.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use newt_jobdir::layout;
use newt_protocol::{JobSpec, OUTPUT_MARKER, OutputFileSpec, OutputSpec, Stored, Summary};
use newt_storage::{Bare, Location, Storage};
use rustix::fs::{Access, access};

use crate::error::{ClientError, Result};
use crate::inputs::marked_paths;

/// The locations of a job's output directory and output files.
pub(crate) fn paths(spec: &JobSpec) -> impl Iterator<Item = &String> {
    spec.output.iter().map(|it| &it.location).chain(spec.output_files.iter().map(|it| &it.location))
}

/// Refuses outputs that could not be committed, or whose commit would destroy something.
pub(crate) fn check(storage: &Storage, spec: &JobSpec, job_dir: &Location) -> Result<()> {
    check_directory(storage, spec, job_dir).and_then(|()| check_files(storage, spec, job_dir))
}

/// Refuses an output directory that already exists, cannot be committed, or would replace something still
/// needed.
fn check_directory(storage: &Storage, spec: &JobSpec, job_dir: &Location) -> Result<()> {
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
        // The job's coordinator died just after the commit, so its successor only has to record the success.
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
        // Renaming a directory needs write access to it, because its entry `..` is rewritten.
        Some(_)
            if !is_link && target.as_local().is_some_and(|path| access(path, Access::WRITE_OK).is_err()) =>
        {
            return refuse("cannot be replaced, since you may not write to it");
        }
        Some(_) => {}
    }
    probe(storage, &target, &spec.job_id).or_else(|error| refuse(&format!("cannot be written: {error}")))
}

/// Finds the output files that a program's serialised options name.
pub(crate) fn find_files(storage: &Storage, options: &str, bare: Bare) -> Result<Vec<OutputFileSpec>> {
    let describe = |(option, given): (String, String)| {
        let location = storage.resolve(&given, bare)?.to_string();
        Ok(OutputFileSpec { option, given, location, download: false })
    };
    marked_paths(options, OUTPUT_MARKER)?.into_iter().map(describe).collect()
}

/// Updates a resumed job's output files from `new_paths`, and removes the paths that it used from there. A
/// file inside `old_output` that has no new path moves with the output directory.
pub(crate) fn find_files_again(
    storage: &Storage,
    spec: &mut JobSpec,
    old_output: Option<&OutputSpec>,
    new_paths: &mut BTreeMap<String, Vec<String>>,
    bare: Bare,
) -> Result<()> {
    for file in &mut spec.output_files {
        file.download = false;
        if let Some(paths) = new_paths.get_mut(&file.option).filter(|paths| !paths.is_empty()) {
            file.location = storage.resolve(&paths.remove(0), bare)?.to_string();
        } else if let Some((name, output)) = file.name_within(old_output).zip(spec.output.as_ref()) {
            file.location = output.location.parse::<Location>()?.join(name).to_string();
        }
    }
    new_paths.retain(|_, paths| !paths.is_empty());
    Ok(())
}

/// Refuses a file that cannot be written, or that would take the place of something that the job needs.
fn check_files(storage: &Storage, spec: &JobSpec, job_dir: &Location) -> Result<()> {
    let output: Option<Location> = spec.output.as_ref().map(|output| output.location.parse()).transpose()?;
    let mut earlier = Vec::new();
    for file in &spec.output_files {
        let target: Location = file.location.parse()?;
        let refuse = |why: &str| Err(ClientError::Refused(format!("--{} {} {why}", file.option, file.given)));
        if file.name_within(spec.output.as_ref()).is_none() {
            let existing = storage.stat(&target).ok().flatten();
            if existing.as_ref().is_some_and(|entry| entry.is_dir) {
                return refuse("is a directory");
            } else if existing.is_some() && holds_input(storage, &target, spec)? {
                return refuse("is one of the job's inputs");
            } else if existing.is_some() && storage.holds_mount_point(&target)? {
                return refuse("is a mount point, which cannot be replaced");
            } else if overlap(storage, &target, job_dir)? {
                return refuse("clashes with the job directory");
            } else if output.as_ref().map_or(Ok(false), |output| overlap(storage, &target, output))? {
                return refuse("clashes with --output");
            } else if let Err(error) = probe(storage, &target, &spec.job_id) {
                return refuse(&format!("cannot be written: {error}"));
            }
        }
        for other in &earlier {
            if overlap(storage, &target, other)? {
                return refuse("clashes with another file that the job writes");
            }
        }
        earlier.push(target);
    }
    Ok(())
}

/// Whether one of the two locations equals the other or lies within it.
fn overlap(storage: &Storage, one: &Location, other: &Location) -> Result<bool> {
    Ok(storage.contains(one, other)? || storage.contains(other, one)?)
}

/// Whether any of a job's input files or shipped files is `place` or lies below it, however the two are spelled.
fn holds_input(storage: &Storage, place: &Location, spec: &JobSpec) -> Result<bool> {
    for source in spec.launch.files.iter().filter_map(|file| file.source.parse::<Location>().ok()) {
        if storage.contains(place, &source)? {
            return Ok(true);
        }
    }
    let is_directory = storage.stat(place)?.is_some_and(|entry| entry.is_dir);
    // An uploaded file's original location survives only in its name, so names are checked too.
    let files =
        spec.inputs.iter().flat_map(|input| &input.files).flat_map(|file| [&file.location, &file.name]);
    let files = files.filter_map(|file| file.parse::<Location>().ok());
    // Checking each file's directory instead of the file is much cheaper. Only a symbolic link needs its own
    // check.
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

/// Checks for permission and free space, by writing a file in the nearest existing directory above `target`.
fn probe(storage: &Storage, target: &Location, job_id: &str) -> Result<()> {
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
