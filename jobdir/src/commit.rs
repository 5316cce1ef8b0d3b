//! The commit of a job's output.
//!
//! The output is first set aside and recorded in the job directory, and only then renamed to its final places. So
//! whatever stops the commit, a later coordinator or `resume` can finish it without computing again.

use std::collections::BTreeMap;
use std::io;

use newt_protocol::{Epoch, FinishedOutput, StagedFile, StagedTarget, Status, Stored, Summary};
use newt_storage::Location;

use crate::error::{Error, Result};
use crate::layout;
use crate::writer::FencedWriter;

/// The state in which a coordinator finds the output that earlier coordinators have left.
pub enum RecoveredOutput {
    /// The job has yet to compute its output.
    Nothing,
    /// The output was finished but has to be computed again, as this notice explains.
    Damaged(String),
    /// The job is over: its output is committed, or the commit has failed again.
    Ended(Box<Summary>),
}

impl FencedWriter {
    /// Commits what an epoch's ranks have written, and the files that a batch job's tasks have staged.
    pub fn commit_output(&self, epoch: Epoch, staged_files: &[StagedFile], summary: &Summary) -> Result<()> {
        if self.destination.is_none() && self.output_files.is_empty() {
            return Ok(());
        }
        let (mut known, mut outdated) = (self.finished.lock(), None);
        let finished = match &mut *known {
            Some(finished) => finished,
            none => {
                outdated = self.recovered_record()?.and_then(|record| record.directory);
                none.insert(self.set_aside(epoch, staged_files, summary)?)
            }
        };
        self.record_and_commit(finished, summary)?;
        outdated.inspect(|kept| self.remove_kept_elsewhere(&self.directory.absolute(kept)));
        Ok(())
    }

    fn recovered_record(&self) -> Result<Option<FinishedOutput>> {
        if self.claim.generation > 1 { self.directory.finished_output() } else { Ok(None) }
    }

    fn record_and_commit(&self, finished: &mut FinishedOutput, summary: &Summary) -> Result<()> {
        // A full job directory must not hold up an output that has room.
        let mut is_recorded = self.publish(layout::FINISHED_RECORD, &finished.to_json()).is_ok();
        let Err(error) = self.commit_finished(finished, summary) else { return Ok(()) };
        if !error.is_outage() {
            let _ = self
                .directory
                .add_checksums(finished, self.destination.as_ref().map(|it| it.finished()).as_ref());
            is_recorded |= self.publish(layout::FINISHED_RECORD, &finished.to_json()).is_ok();
            is_recorded = is_recorded || self.record_in_place_of_spare_checkpoint(finished).is_ok();
        }
        Err(if is_recorded { Error::Commit(Box::new(error)) } else { error })
    }

    /// Removes the finished output that a commit to another place had kept. This removal is not fenced, which is safe
    /// because the job no longer needs that copy.
    fn remove_kept_elsewhere(&self, kept: &Location) {
        if self.destination.as_ref().is_some_and(|it| it.kept() != *kept) && !self.is_superseded() {
            let _ = self.directory.remove_kept(kept);
        }
    }

    fn record_in_place_of_spare_checkpoint(&self, finished: &FinishedOutput) -> Result<()> {
        let newest = self.directory.numbered(&self.at(layout::CHECKPOINTS))?.pop();
        self.discard_checkpoints_but(&[newest.map(|(number, _)| number)])?;
        self.publish(layout::FINISHED_RECORD, &finished.to_json())
    }

    /// Moves the output out of the epoch's directories, which a successor would remove.
    fn set_aside(
        &self,
        epoch: Epoch,
        staged_files: &[StagedFile],
        summary: &Summary,
    ) -> Result<FinishedOutput> {
        let storage = &self.directory.storage;
        for StagedFile { name, target, .. } in staged_files {
            if let StagedTarget::OutputFile(index) = target {
                let staged = self.at(&layout::staged_output_file(epoch, *index));
                // An earlier call, cut short by an outage, may have moved the file once or twice already.
                if storage.stat(&self.at(layout::TASKS).join(name))?.is_some() {
                    storage.rename(&self.at(layout::TASKS).join(name), &staged)?;
                } else if storage.stat(&staged)?.is_none() && self.directory.finished_file(*index)?.is_none()
                {
                    return Err(io::Error::other(format!("the staged file {name} has disappeared")).into());
                }
            }
        }
        let mut files = BTreeMap::new();
        for index in self.output_files.iter().map(|file| file.index) {
            let staged = self.at(&layout::staged_output_file(epoch, index));
            if storage.stat(&staged)?.is_some() {
                storage.replace(&staged, &self.at(&layout::finished_file(index)))?;
            }
            files.extend(self.directory.finished_file(index)?);
        }
        let (summary, files_within) = (summary.clone(), self.files_within.clone());
        let mut finished =
            FinishedOutput { summary, directory: None, contents: BTreeMap::new(), files_within, files };
        if let Some(destination) = &self.destination {
            for StagedFile { name, target, .. } in staged_files {
                if let StagedTarget::Output(target) = target {
                    destination.add_staged_part(epoch, name, target)?;
                }
            }
            destination.finish(epoch)?;
            self.describe_directory(&mut finished)?;
        }
        Ok(finished)
    }

    /// Records what the finished directory holds, and where it is kept if its commit fails.
    fn describe_directory(&self, finished: &mut FinishedOutput) -> Result<()> {
        let Some(destination) = &self.destination else { return Ok(()) };
        finished.directory = Some(self.directory.relative(&destination.kept()));
        finished.contents = self.directory.finished_contents(&destination.finished())?;
        Ok(())
    }

    /// Renames the finished output to its places. Every step that can fail for lack of space comes before the first
    /// rename, and the directory is renamed before the files. So a commit that fails has, as a rule, replaced
    /// nothing.
    fn commit_finished(&self, finished: &FinishedOutput, summary: &Summary) -> Result<()> {
        let (storage, mut prepared) = (&self.directory.storage, Vec::new());
        for file in &self.output_files {
            if let Some(source) = finished.files.get(&(file.index as u32)) {
                file.prepare(storage, &self.directory.absolute(&source.location))?;
                prepared.push(file);
            }
        }
        self.destination.iter().try_for_each(|destination| destination.commit(summary))?;
        prepared.iter().try_for_each(|file| file.commit(storage))
    }

    /// Finishes a commit that an earlier coordinator began, possibly to other places.
    pub fn commit_recovered(&self) -> Result<RecoveredOutput> {
        let committed = self.committed_summary()?;
        let Some(mut finished) = self.recovered_record()? else {
            return Ok(committed
                .map_or(RecoveredOutput::Nothing, |summary| RecoveredOutput::Ended(Box::new(summary))));
        };
        let kept = finished.directory.as_deref().map(|directory| self.directory.absolute(directory));
        let damage = match (&self.destination, &kept) {
            (Some(_), None) => Some("the job had no --output".into()),
            _ => self.directory.damage_to_output(&finished, kept.as_ref().filter(|_| committed.is_none()))?,
        };
        // The damaged output stays until a new one exists, since the job may turn out unable to compute that.
        if let Some(damage) = damage {
            return Ok(RecoveredOutput::Damaged(format!(
                "the finished output is made again, because {damage}"
            )));
        }
        let summary = Summary {
            application_id: self.claim.application_id.clone(),
            job_dir: Some(self.directory.location.to_string()),
            ..finished.summary.clone()
        };
        let mut commit = || {
            if let Some((destination, kept)) = self.destination.as_ref().zip(kept.as_ref())
                && committed.is_none()
            {
                destination.adopt(kept)?;
                self.rearrange_files(&mut finished, &destination.finished())?;
                self.describe_directory(&mut finished)?;
            }
            let outcome = self.record_and_commit(&mut finished, &summary);
            if matches!(outcome, Ok(()) | Err(Error::Commit(_))) {
                kept.iter().for_each(|kept| self.remove_kept_elsewhere(kept));
            }
            outcome
        };
        Ok(RecoveredOutput::Ended(Box::new(match commit() {
            Ok(()) => summary,
            Err(error) if error.is_outage() => return Err(error),
            Err(error) => Summary { status: Status::Failed, error: Some(error.to_string()), ..summary },
        })))
    }

    /// Moves output files out of the finished directory and into it, where `resume` has given them other places.
    fn rearrange_files(&self, finished: &mut FinishedOutput, directory: &Location) -> Result<()> {
        let storage = &self.directory.storage;
        for (index, name) in std::mem::replace(&mut finished.files_within, self.files_within.clone()) {
            if self.files_within.get(&index) != Some(&name) && finished.contents.contains_key(&name) {
                storage.copy(&directory.join(&name), &self.at(&layout::finished_file(index as usize)))?;
                storage.remove(&directory.join(&name))?;
                finished.files.extend(self.directory.finished_file(index as usize)?);
            }
        }
        for (index, name) in &self.files_within {
            if let Some(file) = finished.files.remove(index) {
                storage.create_dir_all(&directory.join(name).join(".."))?;
                storage.copy(&self.directory.absolute(&file.location), &directory.join(name))?;
            }
        }
        Ok(())
    }
}
