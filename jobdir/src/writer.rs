//! A coordinator's changes to a job's storage, from its claim to the job's end.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use newt_protocol::{
    Claim, Epoch, Execution, FinishedOutput, JobSpec, JournalPage, Manifest, RecoveredState, Status, Stored,
    Summary, TaskEntry, unix_time,
};
use newt_storage::Location;
use parking_lot::Mutex;

use crate::destination::Destination;
use crate::directory::JobDir;
use crate::error::{Error, Result};
use crate::fence::Fence;
use crate::layout;
use crate::output_file::OutputFile;

/// The only way to commit to a job's storage. A newer coordinator's writer makes all calls of this one fail.
///
/// After an error, any call may be repeated.
pub struct FencedWriter {
    pub(crate) directory: JobDir,
    /// The claim that this coordinator has published.
    pub claim: Claim,
    is_batch: bool,
    pub(crate) fence: Fence,
    pub(crate) destination: Option<Destination>,
    /// The spec's output files that lie outside the output directory.
    pub(crate) output_files: Vec<OutputFile>,
    /// The names of the spec's output files that lie within the output directory, by their index.
    pub(crate) files_within: BTreeMap<u32, String>,
    /// The output, once this coordinator has set it aside for its commit.
    pub(crate) finished: Mutex<Option<FinishedOutput>>,
    /// How many pages of a batch job's journal this coordinator has begun.
    pages: AtomicU64,
}

impl FencedWriter {
    /// Claims the next generation for a coordinator at `address`, and fences out all earlier generations.
    pub fn claim(directory: JobDir, spec: &JobSpec, address: SocketAddr) -> Result<FencedWriter> {
        let claim = publish_claim(&directory, spec, address)?;
        let fence =
            Fence::create(&directory.storage, directory.location.join(layout::STAGING), claim.generation)?;
        let destination = Destination::create(&directory, spec, claim.generation)?;
        let output_files = OutputFile::create_all(&directory, spec, claim.generation)?;
        let writer = FencedWriter {
            directory,
            claim,
            is_batch: spec.execution == Execution::Batch,
            fence,
            destination,
            output_files,
            files_within: (0..)
                .zip(&spec.output_files)
                .filter_map(|(index, file)| Some((index, file.name_within(spec.output.as_ref())?.into())))
                .collect(),
            finished: Mutex::default(),
            pages: 0.into(),
        };
        // A successor that made its claim before these staging directories existed could not remove them.
        if writer.is_superseded() {
            writer.remove_fences()?;
            return Err(Error::Superseded);
        }
        if writer.claim.generation > 1 {
            writer.fence.fence_out_predecessors(|_| Ok(()))?;
            writer.destination.iter().try_for_each(Destination::fence_out_predecessors)?;
            writer.output_files.iter().try_for_each(|file| file.fence.fence_out_predecessors(|_| Ok(())))?;
        }
        let directories = match spec.execution {
            Execution::Bsp => [layout::CHECKPOINTS, layout::FILES].map(|name| Some(writer.at(name))).to_vec(),
            Execution::Batch => {
                let staged_parts = writer.destination.as_ref().map(Destination::staged_parts);
                vec![Some(writer.at(layout::TASKS)), Some(writer.at(layout::JOURNAL)), staged_parts]
            }
        };
        directories
            .iter()
            .flatten()
            .try_for_each(|directory| writer.directory.storage.create_dir(directory))?;
        Ok(writer)
    }

    /// Whether storage shows that this coordinator is no longer the newest.
    pub fn is_superseded(&self) -> bool {
        let claims = self.directory.numbered(&self.at(layout::COORDINATORS));
        claims.is_ok_and(|claims| {
            claims.last().is_none_or(|(newest, _)| *newest != u64::from(self.claim.generation))
        })
    }

    /// Reads what earlier coordinators left. Also gives a notice for each checkpoint or part file that is damaged.
    pub fn recover(&self, spec: &JobSpec) -> Result<(RecoveredState, Vec<String>)> {
        let mut recovered = RecoveredState {
            generation: self.claim.generation,
            previous: self.previous_summary()?,
            ..RecoveredState::default()
        };
        let mut notices = Vec::new();
        if self.is_batch && self.claim.generation > 1 {
            let staged_parts = self.destination.as_ref().map(Destination::staged_parts);
            recovered.tasks = self.directory.journal(staged_parts, &mut notices)?;
        }
        for (number, entry) in self.directory.numbered(&self.at(layout::CHECKPOINTS))? {
            recovered.last_number = number;
            let fault = match self.directory.document::<Manifest>(&entry.location.join(layout::MANIFEST)) {
                Ok(manifest)
                    if manifest.id.number == number && manifest.ranks.len() == spec.ranks as usize =>
                {
                    recovered.checkpoints.push(manifest);
                    continue;
                }
                Ok(_) => "its manifest belongs to another checkpoint".into(),
                Err(error) if error.is_damage() => error.to_string(),
                Err(error) => return Err(error),
            };
            notices.push(format!(
                "checkpoint {number} is damaged ({fault}); falling back to an older one if there is one"
            ));
        }
        // Clocks on two machines may disagree.
        recovered.elapsed = (unix_time() - spec.submitted).max(0.0);
        Ok((recovered, notices))
    }

    /// A damaged summary counts as none: it is written without a sync, so a crash of the machine may have torn it.
    fn previous_summary(&self) -> Result<Option<Summary>> {
        match self.directory.summary() {
            Err(error) if error.is_damage() => Ok(None),
            other => other,
        }
    }

    /// The job's final summary, if a predecessor got as far as committing the output.
    pub fn committed_summary(&self) -> Result<Option<Summary>> {
        let destination = self.destination.as_ref().filter(|_| self.claim.generation > 1);
        destination.map_or(Ok(None), Destination::committed_summary)
    }

    /// Where an epoch's workers put their part files.
    pub fn output_staging(&self, epoch: Epoch) -> Option<String> {
        Some(self.destination.as_ref()?.fence.epoch_dir(epoch).to_string())
    }

    /// Where the tasks of a batch job put their part files.
    pub fn staged_parts(&self) -> Option<String> {
        Some(self.destination.as_ref()?.staged_parts().to_string())
    }

    /// Makes an epoch's staging directories, and removes those of the epoch before, which fences out its workers.
    pub fn open_epoch(&self, epoch: Epoch) -> Result<()> {
        self.fence.open_epoch(epoch)?;
        self.destination.iter().try_for_each(|destination| destination.fence.open_epoch(epoch))
    }

    /// Adds a page to a batch job's journal, and then deletes the files that the entries discard.
    pub fn record_tasks(&self, entries: &[TaskEntry]) -> Result<()> {
        let page = layout::journal_page(self.claim.generation, self.pages.fetch_add(1, Ordering::Relaxed));
        self.publish(&page, &JournalPage { entries: entries.to_vec() }.to_json())?;
        for entry in entries {
            if let TaskEntry::Discarded(task_set) = entry {
                // Files that cannot be deleted now are deleted at the job's end.
                let _ = self.fence.discard(&self.at(&layout::task_set(*task_set)));
            }
        }
        Ok(())
    }

    /// Commits a staged checkpoint, and deletes all others but `predecessor`. A checkpoint without a predecessor
    /// brings the fixed data with it.
    pub fn commit_checkpoint(&self, manifest: &Manifest, predecessor: Option<u64>) -> Result<()> {
        let (storage, id) = (&self.directory.storage, manifest.id);
        let (staged, target) = (
            self.at(&layout::staged_checkpoint(id.epoch, id.number)),
            self.at(&layout::checkpoint(id.number)),
        );
        let staged_fixed = self.at(&layout::staged_fixed(id.epoch));
        if predecessor.is_none() && storage.stat(&staged_fixed)?.is_some() {
            // Older checkpoints are damaged or incomplete, and must never be restored with the new fixed data.
            self.discard_checkpoints_but(&[])?;
            self.fence.discard(&self.at(layout::FIXED))?;
            self.fence.commit(&staged_fixed, &self.at(layout::FIXED))?;
        }
        if !self.fence.has_committed(&staged, &target)? {
            storage.write(&staged.join(layout::MANIFEST), &manifest.to_json())?;
            self.fence.commit(&staged, &target)?;
        }
        // The commit stands even if this fails, and the next commit deletes what is left.
        let _ = self.discard_checkpoints_but(&[Some(id.number), predecessor]);
        Ok(())
    }

    /// Deletes all checkpoints but those with the given numbers.
    pub fn discard_checkpoints_but(&self, kept: &[Option<u64>]) -> Result<()> {
        let all = self.directory.numbered(&self.at(layout::CHECKPOINTS))?;
        all.iter()
            .filter(|(number, _)| !kept.contains(&Some(*number)))
            .try_for_each(|(_, entry)| self.fence.discard(&entry.location))
    }

    /// Replaces a small file of the job directory, so that readers see the old or the new one whole.
    pub fn publish(&self, name: &str, contents: &[u8]) -> Result<()> {
        let (storage, target) = (&self.directory.storage, self.at(name));
        let temporary = self.fence.staging().join(target.name());
        let mut writer = storage.create(&temporary)?;
        writer.write_all(contents)?;
        writer.finish_unsynced()?;
        Ok(storage.replace(&temporary, &target)?)
    }

    /// Records how the job ended, and deletes what is no longer needed.
    pub fn close(&self, summary: &Summary) -> Result<()> {
        // Staged part files are deleted first, since they may have filled the disk. Only a job that was stopped keeps
        // them, for `resume`. Deleting by a rename also fences out the tasks that are still writing.
        let mut places =
            self.destination.iter().filter(|_| self.is_batch && summary.status != Status::Killed);
        let discarded =
            places.try_for_each(|destination| destination.fence.discard(&destination.staged_parts()));
        let published = self.publish_last_summary(summary);
        if !published.as_ref().is_err_and(Error::is_full) {
            published.and(discarded)?;
        }
        if summary.status == Status::Succeeded {
            self.destination.iter().try_for_each(|it| it.fence.discard(&it.kept()))?;
            if self.is_batch {
                self.fence.discard(&self.at(layout::TASKS))?;
            }
        }
        self.remove_fences()?;
        self.directory.tidy(summary.status)
    }

    /// Stores the final summary. On full storage, it first deletes what is no longer needed. If that is not enough,
    /// the job is left without a summary rather than with one that calls it running.
    fn publish_last_summary(&self, summary: &Summary) -> Result<()> {
        match self.publish(layout::SUMMARY, &summary.to_json()) {
            Err(error) if error.is_full() => {}
            outcome => return outcome,
        }
        let staged =
            self.directory.storage.list(&self.fence.staging())?.into_iter().map(|entry| entry.location);
        let saved = [layout::CHECKPOINTS, layout::FIXED, layout::TASKS].map(|name| self.at(name));
        let saved = saved.into_iter().filter(|_| summary.status == Status::Succeeded);
        for needless in staged.chain(saved).chain([self.at(layout::SUMMARY)]) {
            self.fence.discard(&needless)?;
        }
        self.publish(layout::SUMMARY, &summary.to_json())
    }

    pub(crate) fn remove_fences(&self) -> Result<()> {
        self.destination.iter().try_for_each(Destination::close)?;
        self.output_files.iter().try_for_each(|file| file.fence.remove())?;
        self.fence.remove()
    }

    pub(crate) fn at(&self, relative: &str) -> Location {
        self.directory.location.join(relative)
    }
}

fn publish_claim(directory: &JobDir, spec: &JobSpec, address: SocketAddr) -> Result<Claim> {
    let (storage, claims) = (&directory.storage, directory.location.join(layout::COORDINATORS));
    storage.create_dir(&claims)?;
    let temporary = claims.join(format!(".draft-{:016x}", rand::random::<u64>()));
    loop {
        let generation = directory.numbered(&claims)?.last().map_or(1, |(newest, _)| *newest as u32 + 1);
        let (host, pid) = (whoami::hostname().unwrap_or_default(), std::process::id());
        let claim = Claim { generation, address, host, pid, application_id: spec.application_id.clone() };
        storage.write(&temporary, &claim.to_json())?;
        match storage.rename(&temporary, &claims.join(layout::numbered(generation))) {
            Err(error) if error.is_already_exists() => {}
            outcome => return Ok(outcome.map(|()| claim)?),
        }
    }
}
