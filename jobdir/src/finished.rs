//! The record of a finished output: describing its files, and checking later that they are still the same.

use std::collections::BTreeMap;

use newt_protocol::{FinishedFile, FinishedOutput};
use newt_storage::{Entry, Fingerprint, Location};

use crate::directory::JobDir;
use crate::error::{Result, unless_missing};
use crate::layout;

/// How much of an output whose commit has failed is read for checksums. The remaining files are checked by their
/// metadata alone.
const MAX_CHECKSUMMED_BYTES: u64 = 1 << 30;

impl JobDir {
    /// The record of an output that is finished and awaits its commit, unless there is none that can be read.
    pub fn finished_output(&self) -> Result<Option<FinishedOutput>> {
        match self.document(&self.location.join(layout::FINISHED_RECORD)) {
            Err(error) if error.is_damage() => Ok(None),
            other => other.map(Some),
        }
    }

    /// The record of one of the spec's output files, if it was written.
    pub(crate) fn finished_file(&self, index: usize) -> Result<Option<(u32, FinishedFile)>> {
        let location = layout::finished_file(index);
        let entry = self.storage.stat(&self.location.join(&location))?;
        Ok(entry
            .map(|entry| (index as u32, FinishedFile { location, fingerprint: without_checksum(&entry) })))
    }

    /// The record of the files below a finished directory.
    pub(crate) fn finished_contents(&self, directory: &Location) -> Result<BTreeMap<String, String>> {
        Ok(self
            .files_below(directory)?
            .into_iter()
            .map(|(name, file)| (name, without_checksum(&file)))
            .collect())
    }

    /// Adds checksums to the record, so that the output still passes its check after `chmod` or a copy. `directory`
    /// is where the finished directory is now.
    pub(crate) fn add_checksums(
        &self,
        finished: &mut FinishedOutput,
        directory: Option<&Location>,
    ) -> Result<()> {
        let files =
            finished.files.values_mut().map(|file| (self.absolute(&file.location), &mut file.fingerprint));
        let contents =
            finished.contents.iter_mut().filter_map(|(name, text)| Some((directory?.join(name), text)));
        let mut budget = MAX_CHECKSUMMED_BYTES;
        for (location, text) in files.chain(contents) {
            let fingerprint: Fingerprint = text.parse()?;
            let Some(left) = budget.checked_sub(fingerprint.length) else { continue };
            budget = left;
            let crc32 = Some(self.storage.crc32(&location, fingerprint.length)?);
            *text = Fingerprint { crc32, ..fingerprint }.to_string();
        }
        Ok(())
    }

    /// How a finished output differs from its record, if it does. `kept` is its directory, if that is still needed.
    pub(crate) fn damage_to_output(
        &self,
        finished: &FinishedOutput,
        kept: Option<&Location>,
    ) -> Result<Option<String>> {
        let mut files = Vec::new();
        for FinishedFile { location, fingerprint } in finished.files.values() {
            let location = self.absolute(location);
            files.push((self.storage.stat(&location)?, location, fingerprint));
        }
        if let Some(kept) = kept {
            let Some(mut found) = unless_missing(self.files_below(kept))? else {
                return Ok(Some(format!("{kept} is missing")));
            };
            files.extend(
                finished.contents.iter().map(|(name, text)| (found.remove(name), kept.join(name), text)),
            );
            if let Some(added) = found.values().next() {
                return Ok(Some(format!("{} was added", added.location)));
            }
        }
        for (file, location, fingerprint) in files {
            let Some(file) = file else { return Ok(Some(format!("{location} is missing"))) };
            if let Some(how) = self.storage.describe_change(&file, &fingerprint.parse()?)? {
                return Ok(Some(format!("{location} is damaged ({how})")));
            }
        }
        Ok(None)
    }

    /// The files below `directory` by their relative paths, without those that the commit itself writes.
    fn files_below(&self, directory: &Location) -> Result<BTreeMap<String, Entry>> {
        let (mut files, mut directories) = (BTreeMap::new(), vec![directory.clone()]);
        while let Some(next) = directories.pop() {
            for entry in self.storage.list(&next)? {
                let name = entry.location.path()[directory.path().len() + 1..].to_owned();
                if entry.is_dir {
                    directories.push(entry.location);
                } else if ![layout::OUTPUT_SUMMARY, layout::SUCCESS].contains(&name.as_str()) {
                    files.insert(name, entry);
                }
            }
        }
        Ok(files)
    }
}

fn without_checksum(file: &Entry) -> String {
    Fingerprint::of(file, None).to_string()
}
