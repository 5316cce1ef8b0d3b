//! A batch job's journal: pages that are each written once, and read in the order of their names.

use std::collections::BTreeMap;

use newt_protocol::{JournalPage, StagedTarget, TaskEntry, TaskOutcome};
use newt_storage::Location;

use crate::directory::JobDir;
use crate::error::Result;
use crate::layout;

impl JobDir {
    /// The entries that earlier coordinators recorded. The tasks of a damaged page run again, and so do tasks whose
    /// staged files are missing or changed. `staged_parts` is where part files are staged, if the job has an output.
    pub(crate) fn journal(
        &self,
        staged_parts: Option<Location>,
        notices: &mut Vec<String>,
    ) -> Result<Vec<TaskEntry>> {
        let mut found = BTreeMap::new();
        for directory in staged_parts.iter().chain([&self.location.join(layout::TASKS)]) {
            let entries = self.storage.list(directory)?.into_iter();
            found.extend(entries.map(|entry| (entry.location.name().to_owned(), entry)));
        }
        let mut entries = Vec::new();
        for page in self.journal_pages()? {
            match self.document::<JournalPage>(&page.location) {
                Err(error) if error.is_damage() => {}
                page => entries.extend(page?.entries),
            }
        }
        for entry in &mut entries {
            let TaskEntry::Done(id, TaskOutcome { staged_file: Some(staged_file), .. }) = entry else {
                continue;
            };
            let is_usable = match (found.get(&staged_file.name), &staged_file.fingerprint) {
                (None, _) => staged_parts.is_none() && matches!(staged_file.target, StagedTarget::Output(_)),
                (Some(_), None) => true,
                (Some(file), Some(fingerprint)) => {
                    let damage = self.storage.describe_change(file, &fingerprint.parse()?)?;
                    let notice =
                        |how| format!("{} is damaged ({how}), so its task runs again", file.location);
                    notices.extend(damage.as_ref().map(notice));
                    // The task will stage a new file, and removing the damaged one saves checking it again.
                    damage.iter().try_for_each(|_| self.storage.remove(&file.location))?;
                    damage.is_none()
                }
            };
            if !is_usable {
                *entry = TaskEntry::Forgotten(*id);
            }
        }
        Ok(entries)
    }
}
