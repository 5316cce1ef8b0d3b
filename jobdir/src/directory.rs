//! Reading a job directory, and the few changes to it that need no fence.

use newt_protocol::{Claim, FormatError, JobSpec, LoggedEvent, Manifest, Status, Stored, Summary};
use newt_storage::{Entry, Location, Storage};

use crate::error::{Error, Result, unless_missing};
use crate::layout;

/// A job's directory.
#[derive(Clone)]
pub struct JobDir {
    pub(crate) storage: Storage,
    pub(crate) location: Location,
}

impl JobDir {
    /// The directory at `location`, which need not exist yet.
    pub fn new(storage: Storage, location: Location) -> JobDir {
        JobDir { storage, location }
    }

    /// The storage that holds the directory.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The directory's location.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The job's spec. It is gone once the job has succeeded.
    pub fn spec(&self) -> Result<Option<JobSpec>> {
        unless_missing(self.document(&self.location.join(layout::SPEC)))
    }

    /// Stores the job's spec, whole or not at all.
    pub fn store_spec(&self, spec: &JobSpec) -> Result<()> {
        let temporary = self.location.join(format!(".{}", layout::SPEC));
        self.storage.write(&temporary, &spec.to_json())?;
        Ok(self.storage.replace(&temporary, &self.location.join(layout::SPEC))?)
    }

    /// The last summary that a coordinator wrote.
    pub fn summary(&self) -> Result<Option<Summary>> {
        retry_once(|| unless_missing(self.document(&self.location.join(layout::SUMMARY))))
    }

    /// The event log so far.
    pub fn events(&self) -> Result<Vec<LoggedEvent>> {
        Ok(events_in(&self.event_log()?).collect())
    }

    /// The claim of the coordinator that is in charge, or was last.
    pub fn newest_claim(&self) -> Result<Option<Claim>> {
        self.claim_after(0)
    }

    /// The newest claim, if it is of a later generation than this one. Otherwise the cost is one listing.
    pub fn claim_after(&self, generation: u32) -> Result<Option<Claim>> {
        let newest = self.numbered(&self.location.join(layout::COORDINATORS))?.pop();
        let newer = newest.filter(|(number, _)| *number > generation.into());
        newer.map(|(_, entry)| self.document(&entry.location)).transpose()
    }

    /// The bytes of the file that tells the containers of the job's last YARN application their job.
    pub fn launch_json(&self) -> Result<Option<Vec<u8>>> {
        unless_missing(self.storage.read(&self.location.join(layout::LAUNCH)))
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

    /// The bytes of the event log. A log that is missing or damaged counts as empty.
    pub fn event_log(&self) -> Result<Vec<u8>> {
        let log = self.location.join(layout::EVENTS);
        match retry_once(|| Ok(self.storage.read(&log)?)) {
            // The job can go on without its earlier events.
            Err(error) if error.is_damage() => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    /// Removes the files that a job needs no more once it has ended with `status`.
    pub fn tidy(&self, status: Status) -> Result<()> {
        if status != Status::Succeeded {
            return Ok(());
        }
        let entries = self.storage.list(&self.location)?;
        // Output that awaits its download needs the spec, which names the place to download to.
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
    pub(crate) fn relative(&self, location: &Location) -> String {
        let (text, prefix) = (location.to_string(), format!("{}/", self.location));
        text.strip_prefix(&prefix).unwrap_or(&text).into()
    }

    /// The location that a stored one, absolute or relative, stands for.
    pub fn absolute(&self, stored: &str) -> Location {
        stored.parse().unwrap_or_else(|_| self.location.join(stored))
    }

    /// Removes a finished output that is no longer needed, and the hidden directory around it if that is then empty.
    pub(crate) fn remove_kept(&self, kept: &Location) -> Result<()> {
        self.storage.remove(kept)?;
        let around = kept.join("..");
        if unless_missing(self.storage.list(&around))?.is_some_and(|rest| rest.is_empty()) {
            self.storage.remove(&around)?;
        }
        Ok(())
    }

    pub(crate) fn document<T: Stored>(&self, file: &Location) -> Result<T> {
        T::from_json(&self.storage.read(file)?).map_err(|cause| Error::Format { file: file.clone(), cause })
    }

    /// The journal's pages, oldest first.
    pub(crate) fn journal_pages(&self) -> Result<Vec<Entry>> {
        Ok(unless_missing(self.storage.list(&self.location.join(layout::JOURNAL)))?.unwrap_or_default())
    }

    /// The entries of a directory whose names are numbers, ascending.
    pub(crate) fn numbered(&self, directory: &Location) -> Result<Vec<(u64, Entry)>> {
        let entries = unless_missing(self.storage.list(directory))?.unwrap_or_default();
        let mut numbered: Vec<_> = entries
            .into_iter()
            .filter_map(|entry| Some((entry.location.name().parse().ok()?, entry)))
            .collect();
        numbered.sort_by_key(|(number, _)| *number);
        Ok(numbered)
    }
}

/// The events in the bytes of an event log, up to the first that is torn.
pub fn events_in(log: &[u8]) -> impl Iterator<Item = LoggedEvent> {
    serde_json::Deserializer::from_slice(log).into_iter().map_while(Result::ok)
}

/// Adds an event to the bytes of an event log.
pub fn append_event(log: &mut Vec<u8>, event: &LoggedEvent) {
    serde_json::to_writer(&mut *log, event).expect("events have only string keys");
    log.push(b'\n');
}

/// Tries a read twice. The coordinator replaces some files every second, which can make one read fail.
fn retry_once<T>(read: impl Fn() -> Result<T>) -> Result<T> {
    read().or_else(|_| read())
}
