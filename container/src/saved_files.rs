//! The files that stages save for the output. They wait in the job directory, where anything may happen to them.

use std::io::{self, Write};

use anyhow::Result;
use newt_jobdir::layout;
use newt_protocol::SavedFiles;
use newt_storage::{Fingerprint, Location};

use crate::checkpoint::Damage;
use crate::context::Job;
use crate::output::with_parents;

/// A saved file is no longer what its stage saved.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct DamagedFile {
    pub name: String,
    pub detail: String,
}

/// Writes a file by way of `draft`, and gives its fingerprint.
pub(crate) fn save(
    job: &Job,
    draft: &Location,
    name: &str,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<String> {
    let mut writer = job.storage.create(draft)?;
    write(&mut writer)?;
    let crc32 = writer.finish_with_crc32()?;
    let file = with_parents(&job.storage, &job.directory.join(layout::FILES), name)?;
    job.storage.replace(draft, &file)?;
    Ok(job.storage.fingerprint(&file, crc32)?.to_string())
}

/// Checks the files that a rank had saved by the time of a checkpoint, and gives their fingerprints.
pub(crate) fn check<'a>(
    job: &Job,
    names: impl Iterator<Item = &'a String>,
    recorded: Option<&SavedFiles>,
) -> Result<SavedFiles> {
    let check = |name: &String| {
        let at = location(job, name);
        let (file, recorded) = (job.storage.stat(&at)?, recorded.and_then(|recorded| recorded.get(name)));
        let fingerprint = match (file, recorded) {
            (Some(file), Some(recorded)) => match job.storage.describe_change(&file, &recorded.parse()?)? {
                Some(how) => return Err(damaged(name, format!("{at}: {how}"))),
                None => recorded.clone(),
            },
            (None, Some(_)) => return Err(damaged(name, format!("{at} is missing"))),
            // The manifests of version 0.1.0 have no fingerprints.
            (Some(file), None) => {
                Fingerprint::of(&file, Some(job.storage.crc32(&at, file.length)?)).to_string()
            }
            (None, None) => return Err(Damage(format!("{at} is missing")).into()),
        };
        Ok((name.clone(), fingerprint))
    };
    names.map(check).collect()
}

/// Copies a saved file into the output, as far as it can be read, and says whether it is damaged.
pub(crate) fn copy(job: &Job, name: &str, fingerprint: &str, to: &Location) -> Result<Option<DamagedFile>> {
    let (from, was) = (location(job, name), fingerprint.parse::<Fingerprint>()?);
    let mut writer = job.storage.create(to)?;
    let copied =
        job.storage.open(&from).map_err(io::Error::from).and_then(|mut it| io::copy(&mut it, &mut writer));
    let crc32 = writer.finish_with_crc32()?;
    let detail = match copied {
        Ok(length) if (length, Some(crc32)) == (was.length, was.crc32) => return Ok(None),
        Ok(_) => format!("{from}: its contents have changed"),
        Err(error) => match newt_storage::Error::find(&error) {
            Some(cause) if cause.is_not_found() || cause.is_lost() => cause.to_string(),
            _ => return Err(error.into()),
        },
    };
    Ok(Some(DamagedFile { name: name.into(), detail }))
}

fn location(job: &Job, name: &str) -> Location {
    job.directory.join(layout::FILES).join(name)
}

fn damaged(name: &str, detail: String) -> anyhow::Error {
    DamagedFile { name: name.into(), detail }.into()
}
