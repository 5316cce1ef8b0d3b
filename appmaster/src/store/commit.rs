//! The last commit of a job.
//!
//! The output is first set aside and recorded in the job directory, and only then given its names. So whatever stops
//! the commit, a later coordinator or `resume` can finish it without computing again.

use std::collections::BTreeMap;

use newt_protocol::{
    Draft, DraftTarget, Epoch, FinishedFile, FinishedOutput, Status, Stored, Summary, layout,
};
use newt_storage::{Entry, Fingerprint, Location};

use super::Tenure;
use crate::error::{Error, Result};

/// What a coordinator makes of the output that earlier ones have left.
pub(crate) enum Inherited {
    /// The job has yet to compute it.
    Nothing,
    /// It was finished, but has to be computed again. This is the notice.
    Damaged(String),
    /// The job is over: its output is committed, or the commit has failed again.
    Ended(Box<Summary>),
}

impl Tenure {
    /// Commits what an epoch's ranks have written, and a batch job's drafts. After an error, the call may be repeated.
    pub(super) fn commit_output(&self, epoch: Epoch, drafts: &[Draft], summary: &Summary) -> Result<()> {
        if self.destination.is_none() && self.output_files.is_empty() {
            return Ok(());
        }
        let mut known = self.finished.lock();
        let finished = match &*known {
            Some(finished) => finished,
            None => known.insert(self.set_aside(epoch, drafts, summary)?),
        };
        // A full job directory must not hold up an output that has room.
        let recorded = self.publish(layout::FINISHED_RECORD, &finished.to_json());
        self.commit_finished(finished, summary).map_err(|error| {
            let is_recorded = recorded.is_ok() || self.record_in_place_of_spare_checkpoint(finished).is_ok();
            if is_recorded { Error::Commit(Box::new(error)) } else { error }
        })
    }

    fn record_in_place_of_spare_checkpoint(&self, finished: &FinishedOutput) -> Result<()> {
        let newest = self.directory.numbered(&self.at(layout::CHECKPOINTS))?.pop();
        self.discard_checkpoints_but(&[newest.map(|(number, _)| number)])?;
        self.publish(layout::FINISHED_RECORD, &finished.to_json())
    }

    /// Takes the output out of the epoch's directories, which go with this coordinator.
    fn set_aside(&self, epoch: Epoch, drafts: &[Draft], summary: &Summary) -> Result<FinishedOutput> {
        let storage = &self.directory.storage;
        for Draft { name, target, .. } in drafts {
            if let DraftTarget::OutputFile(index) = target {
                let staged = self.at(&layout::staged_output_file(epoch, *index));
                storage.copy(&self.at(layout::TASKS).join(name), &staged)?;
            }
        }
        let mut files = BTreeMap::new();
        for index in self.output_files.iter().map(|file| file.index) {
            let staged = self.at(&layout::staged_output_file(epoch, index));
            if storage.stat(&staged)?.is_some() {
                storage.replace(&staged, &self.at(&layout::finished_file(index)))?;
            }
            files.extend(self.finished_file(index)?);
        }
        let (summary, files_within) = (summary.clone(), self.files_within.clone());
        let mut finished =
            FinishedOutput { summary, directory: None, contents: BTreeMap::new(), files_within, files };
        if let Some(destination) = &self.destination {
            for Draft { name, target, .. } in drafts {
                if let DraftTarget::Output(target) = target {
                    destination.stage_draft(epoch, name, target)?;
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
        finished.contents = self.contents(&destination.finished())?;
        Ok(())
    }

    /// The fingerprints of the files below a directory, but for those that the commit itself writes.
    fn contents(&self, directory: &Location) -> Result<BTreeMap<String, String>> {
        let (mut contents, mut directories) = (BTreeMap::new(), vec![directory.clone()]);
        while let Some(next) = directories.pop() {
            for entry in self.directory.storage.list(&next)? {
                let name = &entry.location.path()[directory.path().len() + 1..];
                if entry.is_dir {
                    directories.push(entry.location);
                } else if ![layout::OUTPUT_SUMMARY, layout::SUCCESS].contains(&name) {
                    contents.insert(name.into(), fingerprint(&entry));
                }
            }
        }
        Ok(contents)
    }

    /// All that can fail for lack of room comes before the first rename, and the directory before the files. So a
    /// commit that fails has, as a rule, replaced nothing.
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
    pub fn commit_inherited(&self) -> Result<Inherited> {
        let committed = self.committed_summary()?;
        let recorded = if self.claim.generation > 1 { self.directory.finished_output()? } else { None };
        let Some(mut finished) = recorded else {
            return Ok(committed.map_or(Inherited::Nothing, |summary| Inherited::Ended(Box::new(summary))));
        };
        let kept = finished.directory.as_deref().map(|directory| self.directory.absolute(directory));
        if let Some(flaw) = self.flaw_in(&finished, kept.as_ref().filter(|_| committed.is_none()))? {
            self.fence.discard(&self.at(layout::FINISHED_RECORD))?;
            kept.iter().try_for_each(|kept| self.directory.remove_kept(kept))?;
            return Ok(Inherited::Damaged(format!("the finished output is made again, because {flaw}")));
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
            let recorded = self.publish(layout::FINISHED_RECORD, &finished.to_json());
            let outcome = self.commit_finished(&finished, &summary);
            if recorded.is_ok() || outcome.is_ok() {
                // What is left there is at most the original of a copy, which the commit does not depend on.
                kept.iter().for_each(|kept| _ = self.directory.remove_kept(kept));
            }
            outcome
        };
        Ok(Inherited::Ended(Box::new(match commit() {
            Ok(()) => summary,
            Err(error) if error.is_outage() => return Err(error),
            Err(error) => {
                let error = Some(Error::Commit(Box::new(error)).to_string());
                Summary { status: Status::Failed, error, ..summary }
            }
        })))
    }

    /// Moves output files out of the finished directory and into it, where `resume` has given them other places.
    fn rearrange_files(&self, finished: &mut FinishedOutput, directory: &Location) -> Result<()> {
        let storage = &self.directory.storage;
        for (index, name) in std::mem::replace(&mut finished.files_within, self.files_within.clone()) {
            if self.files_within.get(&index) != Some(&name) && finished.contents.contains_key(&name) {
                storage.copy(&directory.join(&name), &self.at(&layout::finished_file(index as usize)))?;
                storage.remove(&directory.join(&name))?;
                finished.files.extend(self.finished_file(index as usize)?);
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

    fn finished_file(&self, index: usize) -> Result<Option<(u32, FinishedFile)>> {
        let location = layout::finished_file(index);
        let entry = self.directory.storage.stat(&self.at(&location))?;
        Ok(entry.map(|entry| (index as u32, FinishedFile { location, fingerprint: fingerprint(&entry) })))
    }

    /// Why a finished output cannot be committed as it is. `kept` is its directory, if that is still needed.
    fn flaw_in(&self, finished: &FinishedOutput, kept: Option<&Location>) -> Result<Option<String>> {
        if self.destination.is_some() && finished.directory.is_none() {
            return Ok(Some("the job had no --output".into()));
        }
        for FinishedFile { location, fingerprint: recorded } in finished.files.values() {
            let location = self.directory.absolute(location);
            if self.directory.storage.stat(&location)?.is_none_or(|entry| fingerprint(&entry) != *recorded) {
                return Ok(Some(format!("{location} has changed")));
            }
        }
        let Some(kept) = kept else { return Ok(None) };
        let Some(now) = super::unless_missing(self.contents(kept))? else {
            return Ok(Some(format!("{kept} is missing")));
        };
        let mut names = now.keys().chain(finished.contents.keys());
        let changed = names.find(|name| now.get(*name) != finished.contents.get(*name));
        Ok(changed.map(|name| format!("{} has changed", kept.join(name))))
    }
}

fn fingerprint(entry: &Entry) -> String {
    Fingerprint::of(entry, None).to_string()
}
