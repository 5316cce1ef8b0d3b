//! The job directory and the output: reading them, and changing them so that only one coordinator can.

mod commit;
mod destination;
mod fence;
mod finished;
mod journal;
mod output_file;
mod replaced;
mod tenure;

use std::net::Ipv4Addr;

use newt_protocol::{
    Claim, Event, FormatError, JobSpec, LoggedEvent, Manifest, Status, Stored, Summary, layout, unix_time,
};
use newt_storage::{Entry, Location, Storage};

pub(crate) use self::commit::Inherited;
pub use self::replaced::settle_replaced;
pub(crate) use self::tenure::Tenure;
use crate::YarnAssignment;
use crate::error::{Error, Result};

/// A job's directory.
#[derive(Clone)]
pub struct JobDir {
    storage: Storage,
    location: Location,
}

impl JobDir {
    /// The directory at `location`, which need not exist yet.
    pub fn new(storage: Storage, location: Location) -> JobDir {
        JobDir { storage, location }
    }

    /// The file system that it is on.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The job's spec. It is gone once the job has succeeded.
    pub fn spec(&self) -> Result<Option<JobSpec>> {
        unless_missing(self.document(&self.location.join(layout::SPEC)))
    }

    /// Stores the job's spec, whole or not at all.
    pub fn store_spec(&self, spec: &JobSpec) -> Result<()> {
        let draft = self.location.join(format!(".{}", layout::SPEC));
        self.storage.write(&draft, &spec.to_json())?;
        Ok(self.storage.replace(&draft, &self.location.join(layout::SPEC))?)
    }

    /// The last summary that a coordinator wrote.
    pub fn summary(&self) -> Result<Option<Summary>> {
        twice(|| unless_missing(self.document(&self.location.join(layout::SUMMARY))))
    }

    /// The uploaded executable that the job's last application was given.
    pub fn executable(&self) -> Result<Option<Location>> {
        let json =
            unless_missing(self.storage.read(&self.location.join(layout::LAUNCH)).map_err(Error::from))?;
        Ok(json.and_then(|json| {
            serde_json::from_slice::<YarnAssignment>(&json).ok()?.executable.url.parse().ok()
        }))
    }

    /// The event log so far.
    pub fn events(&self) -> Result<Vec<LoggedEvent>> {
        Ok(events_in(&self.event_log()?).collect())
    }

    /// The claim of the coordinator that is in charge, or was last.
    pub fn newest_claim(&self) -> Result<Option<Claim>> {
        let newest = self.numbered(&self.location.join(layout::COORDINATORS))?.pop();
        newest.map(|(_, entry)| self.document(&entry.location)).transpose()
    }

    /// Whether a checkpoint or a journal of finished tasks exists to resume from.
    pub fn has_checkpoint(&self) -> Result<bool> {
        Ok(!self.numbered(&self.location.join(layout::CHECKPOINTS))?.is_empty()
            || !self.journal_pages()?.is_empty())
    }

    /// Asks the coordinator of an application to take a last checkpoint and stop.
    pub fn request_stop(&self, application_id: &str) -> Result<()> {
        self.storage.create_dir(&self.location.join(layout::STOP_REQUESTS))?;
        Ok(self.storage.write(&self.location.join(layout::stop_request(application_id)), &[])?)
    }

    /// Fails if a later release wrote the summary or a checkpoint. Damage is left for the coordinator to find.
    pub fn check_formats(&self) -> Result<()> {
        let checkpoints = self.numbered(&self.location.join(layout::CHECKPOINTS))?;
        let manifests = checkpoints.iter().map(|(_, entry)| entry.location.join(layout::MANIFEST));
        let errors = manifests.filter_map(|file| self.document::<Manifest>(&file).err());
        errors
            .chain(self.summary().err())
            .find(|error| matches!(error, Error::Format { cause: FormatError::TooNew { .. }, .. }))
            .map_or(Ok(()), Err)
    }

    /// Closes the books of a job whose coordinator ended without doing so, and gives the final summary. That
    /// is `fallback`, unless the job turns out to have committed its output.
    pub fn wind_up(&self, spec: &JobSpec, fallback: Summary) -> Result<Summary> {
        let tenure = self.claim_without_workers(spec).inspect_err(|error| {
            // With no room for a claim there is none for a summary, and no summary is better than a false one.
            if error.is_full() {
                let _ = self.storage.remove(&self.location.join(layout::SUMMARY));
            }
        })?;
        // A commit that has begun to show is finished. One that has not is left for `resume`.
        let inherited = tenure.committed_summary()?.map(|_| tenure.commit_inherited()).transpose()?;
        self.close(&tenure, if let Some(Inherited::Ended(summary)) = inherited { *summary } else { fallback })
    }

    /// Commits the output that the job has finished to the places that `spec` names, and gives the final summary.
    /// If the output has to be computed again, it gives `None`.
    pub fn commit_finished(&self, spec: &JobSpec) -> Result<Option<Summary>> {
        let tenure = self.claim_without_workers(spec)?;
        match tenure.commit_inherited()? {
            Inherited::Ended(summary) => self.close(&tenure, *summary).map(Some),
            Inherited::Damaged(_) | Inherited::Nothing => tenure.lower_fences().map(|()| None),
        }
    }

    fn claim_without_workers(&self, spec: &JobSpec) -> Result<Tenure> {
        // Nothing can listen on port 0, so a worker that is left over finds no coordinator.
        Tenure::claim(self.clone(), spec, (Ipv4Addr::LOCALHOST, 0).into())
    }

    fn close(&self, tenure: &Tenure, summary: Summary) -> Result<Summary> {
        let mut log = self.event_log()?;
        append_event(
            &mut log,
            &LoggedEvent { time: unix_time(), event: Event::JobEnded { status: summary.status } },
        );
        // The summary matters more than the log, and has ways to get room.
        tenure
            .publish(layout::EVENTS, &log)
            .or_else(|error| if error.is_full() { Ok(()) } else { Err(error) })?;
        tenure.close(&summary)?;
        Ok(summary)
    }

    pub(crate) fn event_log(&self) -> Result<Vec<u8>> {
        let log = self.location.join(layout::EVENTS);
        match twice(|| Ok(self.storage.read(&log)?)) {
            // The job can do without its history.
            Err(error) if error.is_damage() => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    /// Removes all that a job which ended so needs no more.
    pub fn tidy(&self, status: Status) -> Result<()> {
        if status != Status::Succeeded {
            return Ok(());
        }
        let entries = self.storage.list(&self.location)?;
        // Output that awaits its download needs the spec, which says where to.
        let keeps_spec = entries.iter().any(|entry| layout::awaits_download(entry.location.name()));
        for entry in &entries {
            let name = entry.location.name();
            if layout::is_temporary(name) && !(keeps_spec && name == layout::SPEC) {
                self.storage.remove(&entry.location)?;
            }
        }
        Ok(())
    }

    /// A location as the job directory stores it: relative if it lies within, so that the directory can be copied.
    fn relative(&self, location: &Location) -> String {
        let (text, own) = (location.to_string(), format!("{}/", self.location));
        text.strip_prefix(&own).unwrap_or(&text).into()
    }

    /// The location that a stored one, absolute or relative, stands for.
    pub fn absolute(&self, stored: &str) -> Location {
        stored.parse().unwrap_or_else(|_| self.location.join(stored))
    }

    /// Removes a finished output that is no longer needed, and the hidden directory around it if that is then empty.
    fn remove_kept(&self, kept: &Location) -> Result<()> {
        self.storage.remove(kept)?;
        let around = kept.join("..");
        if unless_missing(self.storage.list(&around).map_err(Error::from))?
            .is_some_and(|rest| rest.is_empty())
        {
            self.storage.remove(&around)?;
        }
        Ok(())
    }

    fn document<T: Stored>(&self, file: &Location) -> Result<T> {
        T::from_json(&self.storage.read(file)?).map_err(|cause| Error::Format { file: file.clone(), cause })
    }

    /// The entries of a directory whose names are numbers, ascending.
    fn numbered(&self, directory: &Location) -> Result<Vec<(u64, Entry)>> {
        let entries = unless_missing(self.storage.list(directory).map_err(Error::from))?.unwrap_or_default();
        let mut numbered: Vec<_> = entries
            .into_iter()
            .filter_map(|entry| Some((entry.location.name().parse().ok()?, entry)))
            .collect();
        numbered.sort_by_key(|(number, _)| *number);
        Ok(numbered)
    }
}

pub(crate) fn events_in(log: &[u8]) -> impl Iterator<Item = LoggedEvent> {
    serde_json::Deserializer::from_slice(log).into_iter().map_while(Result::ok)
}

pub(crate) fn append_event(log: &mut Vec<u8>, event: &LoggedEvent) {
    serde_json::to_writer(&mut *log, event).expect("events have only string keys");
    log.push(b'\n');
}

/// For a file that the coordinator replaces every second, which can take it away from under a reader.
fn twice<T>(read: impl Fn() -> Result<T>) -> Result<T> {
    read().or_else(|_| read())
}

fn unless_missing<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Storage(error)) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
