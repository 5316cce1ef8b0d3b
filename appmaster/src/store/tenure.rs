//! One coordinator's hold on a job's storage, from its claim to its close.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use newt_protocol::{
    Claim, Epoch, Execution, FinishedOutput, JobSpec, JournalPage, Manifest, Status, Stored, Summary,
    TaskEntry, layout, unix_time,
};
use newt_storage::Location;
use parking_lot::Mutex;

use super::JobDir;
use super::destination::Destination;
use super::fence::Fence;
use super::output_file::OutputFile;
use crate::coordinator::{Inheritance, StoreOp};
use crate::error::{Error, Result};

pub(crate) struct Tenure {
    pub(super) directory: JobDir,
    pub claim: Claim,
    is_batch: bool,
    pub(super) fence: Fence,
    pub(super) destination: Option<Destination>,
    /// The spec's output files outside the output directory, and the index and name of those within it.
    pub(super) output_files: Vec<OutputFile>,
    pub(super) files_within: BTreeMap<u32, String>,
    /// The output, once this coordinator has set it aside for its commit.
    pub(super) finished: Mutex<Option<FinishedOutput>>,
    /// How many it has begun of a batch job's journal.
    pages: AtomicU64,
}

impl Tenure {
    /// Claims the next generation for a coordinator at `address`, and shuts out all earlier ones.
    pub fn claim(directory: JobDir, spec: &JobSpec, address: SocketAddr) -> Result<Tenure> {
        let claim = publish_claim(&directory, spec, address)?;
        let fence =
            Fence::raise(&directory.storage, directory.location.join(layout::STAGING), claim.generation)?;
        let destination = Destination::raise(&directory, spec, claim.generation)?;
        let output_files = OutputFile::raise_all(&directory, spec, claim.generation)?;
        let tenure = Tenure {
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
        // A successor that came before our fences stood could not take them away.
        if tenure.is_superseded() {
            tenure.lower_fences()?;
            return Err(Error::Superseded);
        }
        if tenure.claim.generation > 1 {
            tenure.fence.shut_out_predecessors(|_| Ok(()))?;
            tenure.destination.iter().try_for_each(Destination::shut_out_predecessors)?;
            tenure.output_files.iter().try_for_each(|file| file.fence.shut_out_predecessors(|_| Ok(())))?;
        }
        let directories = match spec.execution {
            Execution::Bsp => [layout::CHECKPOINTS, layout::FILES].map(|name| Some(tenure.at(name))).to_vec(),
            Execution::Batch => {
                let drafts = tenure.destination.as_ref().map(Destination::drafts);
                vec![Some(tenure.at(layout::TASKS)), Some(tenure.at(layout::JOURNAL)), drafts]
            }
        };
        directories
            .iter()
            .flatten()
            .try_for_each(|directory| tenure.directory.storage.create_dir(directory))?;
        Ok(tenure)
    }

    /// Whether storage shows that this coordinator is no longer the newest.
    pub fn is_superseded(&self) -> bool {
        let claims = self.directory.numbered(&self.at(layout::COORDINATORS));
        claims.is_ok_and(|claims| {
            claims.last().is_none_or(|(newest, _)| *newest != u64::from(self.claim.generation))
        })
    }

    /// What earlier coordinators left, and a notice for each checkpoint or finished part that is damaged.
    pub fn inheritance(&self, spec: &JobSpec) -> Result<(Inheritance, Vec<String>)> {
        let mut inheritance = Inheritance {
            generation: self.claim.generation,
            previous: self.previous_summary()?,
            ..Inheritance::default()
        };
        let mut notices = Vec::new();
        if self.is_batch && self.claim.generation > 1 {
            let drafts = self.destination.as_ref().map(Destination::drafts);
            inheritance.tasks = self.directory.journal(drafts, &mut notices)?;
        }
        for (number, entry) in self.directory.numbered(&self.at(layout::CHECKPOINTS))? {
            inheritance.last_number = number;
            let fault = match self.directory.document::<Manifest>(&entry.location.join(layout::MANIFEST)) {
                Ok(manifest)
                    if manifest.id.number == number && manifest.ranks.len() == spec.ranks as usize =>
                {
                    inheritance.checkpoints.push(manifest);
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
        inheritance.elapsed = (unix_time() - spec.submitted).max(0.0);
        Ok((inheritance, notices))
    }

    /// The summary is rewritten without waiting for the disk, so a crash of the machine may have torn it.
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
        Some(self.destination.as_ref()?.fence.epoch(epoch).to_string())
    }

    /// Where the tasks of a batch job put their part files.
    pub fn drafts(&self) -> Option<String> {
        Some(self.destination.as_ref()?.drafts().to_string())
    }

    /// Makes a change. After an error, the same call may be repeated.
    pub fn perform(&self, op: &StoreOp) -> Result<()> {
        match op {
            StoreOp::OpenEpoch(epoch) => {
                self.fence.open_epoch(*epoch)?;
                self.destination.iter().try_for_each(|destination| destination.fence.open_epoch(*epoch))
            }
            StoreOp::CommitCheckpoint { manifest, predecessor } => {
                self.commit_checkpoint(manifest, *predecessor)
            }
            StoreOp::KeepOnlyCheckpoint(number) => self.discard_checkpoints_but(&[Some(*number)]),
            StoreOp::CommitOutput(epoch, summary) => self.commit_output(*epoch, &[], summary),
            StoreOp::RecordTasks(entries) => self.record_tasks(entries),
            StoreOp::CommitDrafts(epoch, drafts, summary) => self.commit_output(*epoch, drafts, summary),
        }
    }

    fn record_tasks(&self, entries: &[TaskEntry]) -> Result<()> {
        let page = layout::journal_page(self.claim.generation, self.pages.fetch_add(1, Ordering::Relaxed));
        self.publish(&page, &JournalPage { entries: entries.to_vec() }.to_json())?;
        for entry in entries {
            if let TaskEntry::Discarded(stage) = entry {
                // What is left goes at the job's end.
                let _ = self.fence.discard(&self.at(&layout::stage(*stage)));
            }
        }
        Ok(())
    }

    fn commit_checkpoint(&self, manifest: &Manifest, predecessor: Option<u64>) -> Result<()> {
        let (storage, id) = (&self.directory.storage, manifest.id);
        let (staged, target) = (
            self.at(&layout::staged_checkpoint(id.epoch, id.number)),
            self.at(&layout::checkpoint(id.number)),
        );
        let staged_fixed = self.at(&layout::staged_fixed(id.epoch));
        if predecessor.is_none() && storage.stat(&staged_fixed)?.is_some() {
            // Whatever is there is damaged, or was never completed, and must not meet the new fixed data.
            self.discard_checkpoints_but(&[])?;
            self.fence.discard(&self.at(layout::FIXED))?;
            self.fence.commit(&staged_fixed, &self.at(layout::FIXED))?;
        }
        if !self.fence.has_committed(&staged, &target)? {
            storage.write(&staged.join(layout::MANIFEST), &manifest.to_json())?;
            self.fence.commit(&staged, &target)?;
        }
        // The commit stands either way, and the next one tries again.
        let _ = self.discard_checkpoints_but(&[Some(id.number), predecessor]);
        Ok(())
    }

    pub(super) fn discard_checkpoints_but(&self, kept: &[Option<u64>]) -> Result<()> {
        let all = self.directory.numbered(&self.at(layout::CHECKPOINTS))?;
        all.iter()
            .filter(|(number, _)| !kept.contains(&Some(*number)))
            .try_for_each(|(_, entry)| self.fence.discard(&entry.location))
    }

    /// Replaces a small file of the job directory, so that readers see the old or the new one whole.
    pub fn publish(&self, name: &str, contents: &[u8]) -> Result<()> {
        let (storage, target) = (&self.directory.storage, self.at(name));
        let draft = self.fence.own().join(target.name());
        let mut writer = storage.create(&draft)?;
        writer.write_all(contents)?;
        writer.finish_unsynced()?;
        Ok(storage.replace(&draft, &target)?)
    }

    /// Records how the job ended, and clears up.
    pub fn close(&self, summary: &Summary) -> Result<()> {
        // A rename takes these from tasks that are still writing. Only a job that was stopped keeps its drafts.
        // They go first, since they may have filled the disk.
        let mut places =
            self.destination.iter().filter(|_| self.is_batch && summary.status != Status::Killed);
        let discarded = places.try_for_each(|destination| destination.fence.discard(&destination.drafts()));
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
        self.lower_fences()?;
        self.directory.tidy(summary.status)
    }

    /// On full storage, what is no longer needed makes room. If that is not enough, the job is left without a summary
    /// rather than with one that calls it running.
    fn publish_last_summary(&self, summary: &Summary) -> Result<()> {
        match self.publish(layout::SUMMARY, &summary.to_json()) {
            Err(error) if error.is_full() => {}
            outcome => return outcome,
        }
        let staged = self.directory.storage.list(&self.fence.own())?.into_iter().map(|entry| entry.location);
        let saved = [layout::CHECKPOINTS, layout::FIXED, layout::TASKS].map(|name| self.at(name));
        let saved = saved.into_iter().filter(|_| summary.status == Status::Succeeded);
        for needless in staged.chain(saved).chain([self.at(layout::SUMMARY)]) {
            self.fence.discard(&needless)?;
        }
        self.publish(layout::SUMMARY, &summary.to_json())
    }

    pub(super) fn lower_fences(&self) -> Result<()> {
        self.destination.iter().try_for_each(Destination::close)?;
        self.output_files.iter().try_for_each(|file| file.fence.lower())?;
        self.fence.lower()
    }

    pub(super) fn at(&self, relative: &str) -> Location {
        self.directory.location.join(relative)
    }
}

fn publish_claim(directory: &JobDir, spec: &JobSpec, address: SocketAddr) -> Result<Claim> {
    let (storage, claims) = (&directory.storage, directory.location.join(layout::COORDINATORS));
    storage.create_dir(&claims)?;
    let draft = claims.join(format!(".draft-{:016x}", rand::random::<u64>()));
    loop {
        let generation = directory.numbered(&claims)?.last().map_or(1, |(newest, _)| *newest as u32 + 1);
        let (host, pid) = (whoami::hostname().unwrap_or_default(), std::process::id());
        let claim = Claim { generation, address, host, pid, application_id: spec.application_id.clone() };
        storage.write(&draft, &claim.to_json())?;
        match storage.rename(&draft, &claims.join(layout::numbered(generation))) {
            Err(error) if error.is_already_exists() => {}
            outcome => return Ok(outcome.map(|()| claim)?),
        }
    }
}
