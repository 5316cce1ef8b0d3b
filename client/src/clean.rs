//! The `clean` command, which removes what old jobs have left in the default locations.

use std::collections::BTreeSet;
use std::time::Duration;

use newt_appmaster::YarnAssignment;
use newt_jobdir::{JobDir, layout};
use newt_protocol::{Platform, unix_time};
use newt_storage::{Entry, Location, Storage};

use crate::cli::options::{CleanOptions, GeneralOptions};
use crate::environment::{Environment, conf_dir};
use crate::error::Result;
use crate::liveness::{abandoned, running_as};
use crate::outputs;
use crate::print::{print, print_object};
use crate::terminal::{Terminal, counted, printable};
use crate::yarn::{Cluster, EXECUTABLES, LINKS, base_dir, link, target_of};

/// A job directory without a summary is kept at least this long, since a client may still be uploading to it.
const MAX_SUBMISSION_TIME: Duration = Duration::from_secs(3600);

pub(crate) fn clean(options: &CleanOptions, general: &GeneralOptions, terminal: &Terminal) -> Result<()> {
    let has_cluster = conf_dir(general).is_some();
    let platform = if has_cluster { Platform::Yarn } else { Platform::Local };
    let environment = Environment::for_job(platform, general, [])?;
    let (storage, local_jobs) = (environment.storage.clone(), environment.local_jobs()?);
    let (old, needed) = Default::default();
    let mut cleaner = Cleaner { storage: &storage, general, terminal, options, old, needed };
    cleaner.job_directories(&local_jobs, "job-")?;
    if has_cluster {
        let base = base_dir(&storage)?;
        for (id, directory) in Cluster::new(environment)?.live_jobs()? {
            cleaner.needed.extend([link(&base, id), directory.location().clone()]);
            cleaner.needed.extend(YarnAssignment::stored_uploads(&directory)?);
        }
        cleaner.job_directories(&base, "application_")?;
        cleaner.links(&base.join(LINKS))?;
        for entry in cleaner.entries(&base.join(EXECUTABLES))? {
            if is_older(&entry, options.older_than) && !cleaner.needed.contains(&entry.location) {
                cleaner.old.push(entry.location);
            }
        }
    }
    for location in &cleaner.old {
        if !options.dry_run {
            storage.remove(location)?;
        }
        if !general.json {
            print(&printable(&format!("{location}\n")));
        }
    }
    let verb = if options.dry_run { "would remove" } else { "removed" };
    terminal.say(&format!("{verb} {}", counted(cleaner.old.len() as u64, "item")));
    if general.json {
        print_object(&serde_json::json!({ "dry_run": options.dry_run, "removed": cleaner.old }));
    }
    Ok(())
}

/// Collects the locations to remove in `old`, sparing those that running jobs use, which are in `needed`.
struct Cleaner<'a> {
    storage: &'a Storage,
    general: &'a GeneralOptions,
    terminal: &'a Terminal,
    options: &'a CleanOptions,
    old: Vec<Location>,
    needed: Vec<Location>,
}

impl Cleaner<'_> {
    fn entries(&self, directory: &Location) -> Result<Vec<Entry>> {
        match self.storage.list(directory) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            entries => Ok(entries?),
        }
    }

    /// Whether a job's finished output has yet to be committed or downloaded. An unreadable directory counts
    /// too.
    fn holds_output(&self, job_dir: &Location) -> bool {
        let is_output = |name: &str| layout::awaits_download(name) || name == layout::FINISHED_RECORD;
        self.entries(job_dir)
            .map_or(true, |entries| entries.iter().any(|entry| is_output(entry.location.name())))
    }

    /// Collects the links that are old or dangling. Their targets are directories that the user chose, and
    /// stay.
    fn links(&mut self, parent: &Location) -> Result<()> {
        for link in self.entries(parent)? {
            let target = target_of(self.storage, &link.location);
            let is_dangling = target.as_ref().is_some_and(|at| matches!(self.storage.stat(at), Ok(None)));
            // `wait` and `resume` find a job's directory by its link.
            let is_of_use = target.as_ref().is_some_and(|at| self.holds_output(at));
            let is_old = is_dangling || is_older(&link, self.options.older_than);
            if self.needed.contains(&link.location) || is_of_use || !is_old {
                continue;
            }
            if let Some(target) = target.filter(|_| !is_dangling)
                && let Err(error) = self.finalize(&JobDir::new(self.storage.clone(), target))
            {
                self.terminal.say(&format!("keeping {}: {error}", link.location));
                continue;
            }
            self.old.push(link.location);
        }
        Ok(())
    }

    /// Finalizes a job whose coordinator was lost. That restores any old output which the coordinator had
    /// moved aside, and removes the job's staging directories.
    fn finalize(&self, directory: &JobDir) -> Result<()> {
        let summary =
            directory.summary()?.filter(|summary| !summary.status.is_over() && !self.options.dry_run);
        if let Some((summary, spec)) = summary.zip(directory.spec()?)
            && !self.is_shared_with_copy(directory)?
            && running_as(directory, &spec, Some(&summary), self.general)?.is_none()
        {
            directory.finalize(&spec, abandoned(summary))?;
        }
        Ok(())
    }

    /// Lists the hidden staging entries that a job has left beside its output directory and output files.
    fn staging(&self, directory: &JobDir) -> Result<Vec<Location>> {
        let Some(spec) = directory.spec()? else { return Ok(Vec::new()) };
        let parent = |path: &String| path.parse::<Location>().ok()?.parent();
        let parents: BTreeSet<_> = outputs::paths(&spec).filter_map(parent).collect();
        let (prefix, mut found) = (layout::hidden_prefix(&spec.job_id), Vec::new());
        for parent in parents {
            let entries = self.entries(&parent)?.into_iter().map(|entry| entry.location);
            found.extend(entries.filter(|entry| entry.name().starts_with(&prefix)));
        }
        Ok(found)
    }

    /// Whether the job was resumed from a copy of this directory, in which case that run uses the same
    /// staging.
    fn is_shared_with_copy(&self, directory: &JobDir) -> Result<bool> {
        let ours = directory.newest_claim()?.map_or(0, |claim| claim.generation);
        let is_theirs = |name: &str| name == layout::FINISHED || name.parse().is_ok_and(|it: u32| it > ours);
        for staging in self.staging(directory)? {
            let is_dir = self.storage.stat(&staging)?.is_some_and(|entry| entry.is_dir);
            if is_dir && self.entries(&staging)?.iter().any(|entry| is_theirs(entry.location.name())) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Finalizes a job, and lists what to remove: its staging entries, and then the job directory itself.
    fn leftovers(&self, directory: &JobDir) -> Result<Vec<Location>> {
        let mut leftovers = Vec::new();
        if !self.is_shared_with_copy(directory)? {
            self.finalize(directory)?;
            leftovers = self.staging(directory)?;
        }
        leftovers.push(directory.location().clone());
        Ok(leftovers)
    }

    fn job_directories(&mut self, parent: &Location, prefix: &str) -> Result<()> {
        for entry in self.entries(parent)? {
            let is_job = entry.is_dir && entry.location.name().starts_with(prefix);
            if !is_job || self.needed.contains(&entry.location) {
                continue;
            }
            let directory = JobDir::new(self.storage.clone(), entry.location.clone());
            let is_done = self.is_done_with(&entry, &directory);
            match is_done.and_then(|is_done| is_done.then(|| self.leftovers(&directory)).transpose()) {
                Ok(Some(leftovers)) => self.old.extend(leftovers),
                Ok(None) if directory.summary().is_ok_and(|summary| summary.is_none()) => {
                    self.needed.extend(YarnAssignment::stored_uploads(&directory)?)
                }
                Ok(None) => {}
                Err(error) => self.terminal.say(&format!("keeping {}: {error}", entry.location)),
            }
        }
        Ok(())
    }

    fn is_done_with(&self, entry: &Entry, directory: &JobDir) -> Result<bool> {
        let (contents, summary) = (self.entries(&entry.location)?, directory.summary()?);
        let age =
            self.options.older_than.max(if summary.is_some() { Duration::ZERO } else { MAX_SUBMISSION_TIME });
        if !contents.iter().chain([entry]).all(|entry| is_older(entry, age)) {
            return Ok(false);
        } else if self.holds_output(&entry.location) {
            self.terminal.say(&format!(
                "keeping {}: its output is still there, for `wait` to download or `resume` to commit",
                entry.location
            ));
            return Ok(false);
        }
        let Some(spec) = directory.spec()? else { return Ok(true) };
        Ok(running_as(directory, &spec, summary.as_ref(), self.general)?.is_none())
    }
}

fn is_older(entry: &Entry, age: Duration) -> bool {
    unix_time() - entry.modified_ms as f64 / 1e3 >= age.as_secs_f64()
}
