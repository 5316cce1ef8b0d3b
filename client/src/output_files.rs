//! The files that a program's options ask for: finding and checking their places before a job.

use std::collections::BTreeMap;

use newt_protocol::{JobSpec, OUTPUT_MARKER, OutputFileSpec, OutputSpec};
use newt_storage::{Bare, Location, Storage};

use crate::error::{ClientError, Result};
use crate::inputs::marked_paths;
use crate::output::{holds_input, overlap, probe};

/// The files that a program's serialised options ask for.
pub(crate) fn find(storage: &Storage, options: &str, bare: Bare) -> Result<Vec<OutputFileSpec>> {
    let describe = |(option, given): (String, String)| {
        let location = storage.resolve(&given, bare)?.to_string();
        Ok(OutputFileSpec { option, given, location, download: false })
    };
    marked_paths(options, OUTPUT_MARKER)?.into_iter().map(describe).collect()
}

/// Prepares a resumed job's files, and takes out of `new_paths` those that send one elsewhere. A file within the
/// output directory otherwise moves with that, from `old_output` to the spec's.
pub(crate) fn find_again(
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
pub(crate) fn check(storage: &Storage, spec: &JobSpec, job_dir: &Location) -> Result<()> {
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
