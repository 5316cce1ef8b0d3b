//! A batch job's journal: pages that are each written once, and read in the order of their names.

use std::collections::BTreeMap;

use newt_protocol::{DraftTarget, JournalPage, TaskEntry, TaskOutcome, layout};
use newt_storage::Location;

use super::{JobDir, unless_missing};
use crate::error::{Error, Result};

impl JobDir {
    /// The journal's pages, oldest first.
    pub(super) fn journal_pages(&self) -> Result<Vec<newt_storage::Entry>> {
        let pages = self.storage.list(&self.location.join(layout::JOURNAL)).map_err(Error::from);
        Ok(unless_missing(pages)?.unwrap_or_default())
    }

    /// What earlier coordinators recorded. The tasks of a damaged page run again, and so do those whose drafts are
    /// gone or changed. Those for the output should be in `output_drafts`, if the job has one.
    pub(super) fn journal(
        &self,
        output_drafts: Option<Location>,
        notices: &mut Vec<String>,
    ) -> Result<Vec<TaskEntry>> {
        let mut drafts = BTreeMap::new();
        for directory in output_drafts.iter().chain([&self.location.join(layout::TASKS)]) {
            let entries = self.storage.list(directory)?.into_iter();
            drafts.extend(entries.map(|entry| (entry.location.name().to_owned(), entry)));
        }
        let mut entries = Vec::new();
        for page in self.journal_pages()? {
            match self.document::<JournalPage>(&page.location) {
                Err(error) if error.is_damage() => {}
                page => entries.extend(page?.entries),
            }
        }
        for entry in &mut entries {
            let TaskEntry::Done(id, TaskOutcome { draft: Some(draft), .. }) = entry else { continue };
            let is_usable = match (drafts.get(&draft.name), &draft.fingerprint) {
                (None, _) => output_drafts.is_none() && matches!(draft.target, DraftTarget::Output(_)),
                (Some(_), None) => true,
                (Some(file), Some(fingerprint)) => {
                    let damage = self.storage.describe_change(file, &fingerprint.parse()?)?;
                    let notice =
                        |how| format!("{} is damaged ({how}), so its task runs again", file.location);
                    notices.extend(damage.as_ref().map(notice));
                    // Only its task's new draft counts from now on, so this one need not be read again.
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
