//! Downloads the output of a YARN job to this machine, when the user gave a `file://` path for it.

use std::fs::File;

use newt_jobdir::{JobDir, layout, settle_replaced};
use newt_protocol::{JobSpec, Status};
use newt_storage::{Location, Storage};

use crate::error::{ClientError, Result};

/// Whether a job directory holds output that has yet to be fetched.
pub(crate) fn is_due(directory: &JobDir) -> Result<bool> {
    let entries = directory.storage().list(directory.location())?;
    Ok(entries.iter().any(|entry| layout::awaits_download(entry.location.name())))
}

/// One output that waits in the job directory. It is copied into `workspace`, a hidden directory beside
/// `target`, and then renamed, so that it appears atomically.
struct Download {
    waiting: Location,
    workspace: Location,
    target: Location,
    /// For a directory, whether it may replace an existing one. `None` for a file, which always may.
    overwrite: Option<bool>,
}

/// Downloads the outputs of a job that has succeeded. After an error, they remain on the cluster.
pub(crate) fn fetch(directory: &JobDir) -> Result<()> {
    let (storage, Some(spec)) = (directory.storage(), directory.spec()?) else { return Ok(()) };
    // `submit` and `wait` may both be following the job. Whichever gets the lock second finds nothing to do.
    let _lock = downloads(directory, &spec)?.first().and_then(|first| lock_parent(&first.target));
    let downloads = downloads(directory, &spec)?;
    // All copies are made before the first rename, so that a full disk leaves the old files unchanged.
    let outcome = downloads.iter().try_for_each(|download| download.copy(storage, &spec.job_id));
    let outcome = outcome.and_then(|()| downloads.iter().try_for_each(|download| download.commit(storage)));
    let cleared = downloads.iter().try_for_each(|download| download.clear(storage, &spec.job_id));
    outcome.map_err(|error| {
        ClientError::Refused(format!(
            "the job succeeded, but its output could not be downloaded: {error}. It is still in {}, and `resume` only \
             downloads it, to other places if you name them",
            directory.location()
        ))
    })?;
    cleared?;
    Ok(directory.tidy(Status::Succeeded)?)
}

/// Takes an advisory lock on the parent directory of a local `target`, if its file system supports locks.
fn lock_parent(target: &Location) -> Option<File> {
    let parent = target.as_local()?.parent()?;
    std::fs::create_dir_all(parent).ok()?;
    File::open(parent).ok().filter(|directory| directory.lock().is_ok())
}

fn downloads(directory: &JobDir, spec: &JobSpec) -> Result<Vec<Download>> {
    let output = spec.output.iter().map(|it| (layout::OUTPUT.to_owned(), &it.location, Some(it.overwrite)));
    let files = spec.output_files.iter().enumerate();
    let mut downloads = Vec::new();
    for (name, target, overwrite) in
        output.chain(files.map(|(at, it)| (layout::output_file(at), &it.location, None)))
    {
        let (waiting, target) = (directory.location().join(&name), target.parse::<Location>()?);
        if directory.storage().stat(&waiting)?.is_some() {
            let workspace = target.join(format!("../{}-{name}", layout::hidden_prefix(&spec.job_id)));
            downloads.push(Download { waiting, workspace, target, overwrite });
        }
    }
    Ok(downloads)
}

impl Download {
    fn fetched(&self) -> Location {
        self.workspace.join("fetched")
    }

    fn replaced(&self) -> Location {
        self.workspace.join("replaced")
    }

    fn copy(&self, storage: &Storage, job_id: &str) -> newt_storage::Result<()> {
        self.clear(storage, job_id)?;
        storage.create_dir_all(&self.workspace)?;
        storage.copy(&self.waiting, &self.fetched())
    }

    fn commit(&self, storage: &Storage) -> newt_storage::Result<()> {
        match self.overwrite {
            None => storage.replace(&self.fetched(), &self.target)?,
            Some(overwrite) => {
                if overwrite && storage.stat(&self.target)?.is_some() {
                    storage.rename(&self.target, &self.replaced())?;
                }
                storage.rename(&self.fetched(), &self.target)?;
            }
        }
        storage.remove(&self.waiting)
    }

    fn clear(&self, storage: &Storage, job_id: &str) -> newt_storage::Result<()> {
        settle_replaced(storage, &self.replaced(), &self.target, job_id)?;
        storage.remove(&self.workspace)
    }
}
