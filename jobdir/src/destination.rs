//! The output directory, which appears by one rename or not at all.

use newt_protocol::{Epoch, JobSpec, Stored, Summary};
use newt_storage::{Location, Storage};

use crate::directory::JobDir;
use crate::error::{Error, Result, unless_missing};
use crate::fence::Fence;
use crate::layout;

/// Where an old output waits in the staging directory while the new output takes its place.
const REPLACED: &str = "replaced";
/// Where a finished output from another file system is copied to in the staging directory.
const COPY: &str = "copy";

/// The place of a job's output directory, with the staging directory beside it.
pub(crate) struct Destination {
    storage: Storage,
    job_id: String,
    target: Location,
    overwrite: bool,
    /// The staging directory is beside the target, since a rename cannot cross file systems.
    pub fence: Fence,
}

impl Destination {
    /// The job's destination, if it has output.
    pub fn create(directory: &JobDir, spec: &JobSpec, generation: u32) -> Result<Option<Destination>> {
        let Some(output) = &spec.output else { return Ok(None) };
        let target = if output.download {
            directory.location.join(layout::OUTPUT)
        } else {
            output.location.parse()?
        };
        let root = target.join("..").join(layout::hidden_prefix(&spec.job_id));
        let fence = Fence::create(&directory.storage, root, generation)?;
        Ok(Some(Destination {
            storage: directory.storage.clone(),
            job_id: spec.job_id.clone(),
            target,
            overwrite: output.overwrite,
            fence,
        }))
    }

    pub fn fence_out_predecessors(&self) -> Result<()> {
        self.fence.fence_out_predecessors(|fenced| self.salvage(fenced))
    }

    /// Rescues two things from a generation's staging directory before its removal: a replaced output and a finished
    /// one.
    fn salvage(&self, generation: &Location) -> Result<()> {
        crate::settle_replaced(&self.storage, &generation.join(REPLACED), &self.target, &self.job_id)?;
        let finished = generation.join(layout::FINISHED);
        if self.storage.stat(&finished)?.is_some() {
            self.fence.discard(&self.kept())?;
            self.fence.commit(&finished, &self.kept())?;
        }
        Ok(())
    }

    /// The summary in the output, if this very job has committed it.
    pub fn committed_summary(&self) -> Result<Option<Summary>> {
        if !self.storage.stat(&self.target)?.is_some_and(|entry| entry.is_dir) {
            return Ok(None);
        }
        let json = unless_missing(self.storage.read(&self.target.join(layout::OUTPUT_SUMMARY)))?;
        let summary = json.and_then(|json| Summary::from_json(&json).ok());
        Ok(summary.filter(|summary| summary.job_id.as_ref() == Some(&self.job_id)))
    }

    /// Where the staged part files of a batch job wait. A change of coordinator keeps them.
    pub fn staged_parts(&self) -> Location {
        self.fence.shared_location(layout::TASKS)
    }

    /// Where a finished output waits while this generation commits it.
    pub fn finished(&self) -> Location {
        self.fence.staging().join(layout::FINISHED)
    }

    /// Where a finished output waits between generations.
    pub fn kept(&self) -> Location {
        self.fence.shared_location(layout::FINISHED)
    }

    /// Moves a task's staged file into the epoch's output, as the file `target`.
    pub fn add_staged_part(&self, epoch: Epoch, temporary: &str, target: &str) -> Result<()> {
        let staged = self.fence.epoch_dir(epoch);
        let mut parents = target.match_indices('/').map(|(slash, _)| staged.join(&target[..slash]));
        let moved = parents.try_for_each(|parent| self.storage.create_dir(&parent)).map_err(Error::from);
        match moved
            .and_then(|()| self.fence.commit(&self.staged_parts().join(temporary), &staged.join(target)))
        {
            Err(_) if self.fence.has_committed(&staged, &self.finished())? => Ok(()),
            outcome => outcome,
        }
    }

    /// Sets an epoch's output aside as the finished output.
    pub fn finish(&self, epoch: Epoch) -> Result<()> {
        self.fence.commit(&self.fence.epoch_dir(epoch), &self.finished())
    }

    /// Takes over the finished output that an earlier generation has kept, which may be on another file system.
    pub fn adopt(&self, kept: &Location) -> Result<()> {
        match self.fence.commit(kept, &self.finished()) {
            Err(error) if !error.is_outage() => {
                let copy = self.fence.staging().join(COPY);
                self.storage.copy(kept, &copy)?;
                self.fence.commit(&copy, &self.finished())
            }
            outcome => outcome,
        }
    }

    /// Renames the finished output to the target. Repeating the call is harmless.
    pub fn commit(&self, summary: &Summary) -> Result<()> {
        if self.committed_summary()?.is_some() {
            return Ok(self.storage.remove(&self.finished())?);
        }
        let finished = self.finished();
        self.storage.write(&finished.join(layout::OUTPUT_SUMMARY), &summary.to_json())?;
        self.storage.write(&finished.join(layout::SUCCESS), &[])?;
        if self.overwrite {
            unless_missing(self.storage.rename(&self.target, &self.fence.staging().join(REPLACED)))?;
        }
        self.fence.commit(&finished, &self.target)
    }

    pub fn close(&self) -> Result<()> {
        self.salvage(&self.fence.staging())?;
        self.fence.remove()
    }
}
