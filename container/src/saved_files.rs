//! The files of `Comm::save_file`. They wait in the job directory until the job ends, and may be damaged or
//! overwritten there, so each is checked against its fingerprint before it is used.

use std::io::{self, Write};

use anyhow::Result;
use newt_jobdir::layout;
use newt_protocol::SavedFiles;
use newt_storage::{Fingerprint, Location, Storage};

use crate::error::StoredDataError::{self, DamagedCheckpoint, DamagedFile};
use crate::job::Job;

/// Writes `temporary`, renames it to the saved file `name`, and returns its fingerprint.
pub(crate) fn save(
    job: &Job,
    temporary: &Location,
    name: &str,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<String> {
    let mut writer = job.storage.create(temporary)?;
    write(&mut writer)?;
    let crc32 = writer.finish_with_crc32()?;
    let file = with_parents(&job.storage, &job.directory.join(layout::FILES), name)?;
    job.storage.replace(temporary, &file)?;
    Ok(job.storage.fingerprint(&file, crc32)?.to_string())
}

/// Checks the files that a rank had saved by the time of a checkpoint, and returns their fingerprints.
pub(crate) fn check<'a>(
    job: &Job,
    names: impl Iterator<Item = &'a String>,
    recorded: Option<&SavedFiles>,
) -> Result<SavedFiles> {
    let check = |name: &String| {
        let at = location(job, name);
        let damaged = |detail| anyhow::Error::new(DamagedFile { name: name.clone(), detail });
        let (file, recorded) = (job.storage.stat(&at)?, recorded.and_then(|recorded| recorded.get(name)));
        let fingerprint = match (file, recorded) {
            (Some(file), Some(recorded)) => match job.storage.describe_change(&file, &recorded.parse()?)? {
                Some(how) => return Err(damaged(format!("{at}: {how}"))),
                None => recorded.clone(),
            },
            (None, Some(_)) => return Err(damaged(format!("{at} is missing"))),
            // The manifests of version 0.1.0 have no fingerprints.
            (Some(file), None) => {
                Fingerprint::of(&file, Some(job.storage.crc32(&at, file.length)?)).to_string()
            }
            (None, None) => return Err(DamagedCheckpoint(format!("{at} is missing")).into()),
        };
        Ok((name.clone(), fingerprint))
    };
    names.map(check).collect()
}

/// Copies a saved file into the output, as far as it can be read, and returns the damage that it found.
pub(crate) fn copy(
    job: &Job,
    name: &str,
    fingerprint: &str,
    to: &Location,
) -> Result<Option<StoredDataError>> {
    let (from, expected) = (location(job, name), fingerprint.parse::<Fingerprint>()?);
    let mut writer = job.storage.create(to)?;
    let copied =
        job.storage.open(&from).map_err(io::Error::from).and_then(|mut it| io::copy(&mut it, &mut writer));
    let crc32 = writer.finish_with_crc32()?;
    let detail = match copied {
        Ok(length) if (length, Some(crc32)) == (expected.length, expected.crc32) => return Ok(None),
        Ok(_) => format!("{from}: its contents have changed"),
        Err(error) => match newt_storage::Error::find(&error) {
            Some(cause) if cause.is_not_found() || cause.is_lost() => cause.to_string(),
            _ => return Err(error.into()),
        },
    };
    Ok(Some(DamagedFile { name: name.into(), detail }))
}

pub(crate) fn location(job: &Job, name: &str) -> Location {
    job.directory.join(layout::FILES).join(name)
}

/// Creates the directories between `base` and its file `name`, and returns that file. `base` itself is never
/// created, because its absence is what stops a worker of an ended epoch.
pub(crate) fn with_parents(storage: &Storage, base: &Location, name: &str) -> newt_storage::Result<Location> {
    for (slash, _) in name.match_indices('/') {
        storage.create_dir(&base.join(&name[..slash]))?;
    }
    Ok(base.join(name))
}
