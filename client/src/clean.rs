//! `clean`: removing what old jobs have left in the default places.

use std::collections::BTreeSet;
use std::time::Duration;

use newt_appmaster::YarnAssignment;
use newt_jobdir::{JobDir, layout};
use newt_protocol::unix_time;
use newt_storage::{Entry, Location, Storage};

use crate::cli::options::{CleanOptions, General};
use crate::environment::{Environment, conf_dir};
use crate::error::Result;
use crate::print::{print, print_object};
use crate::resume::{abandoned, runner};
use crate::terminal::{Terminal, counted, printable};
use crate::yarn::{Cluster, EXECUTABLES, LINKS, base_of, link, target_of};

/// A directory that no coordinator has written to yet may be one that a client is still filling.
const SUBMISSION_TIME: Duration = Duration::from_secs(3600);

pub(crate) fn clean(options: &CleanOptions, general: &General, terminal: &Terminal) -> Result<()> {
    let has_cluster = conf_dir(general).is_some();
    let environment = if has_cluster {
        Environment::with_cluster(general)
    } else {
        Environment::local(general, [].iter())
    }?;
    let (storage, local_jobs) = (environment.storage.clone(), environment.local_jobs()?);
    let mut sweep = Sweep {
        storage: &storage,
        general,
        terminal,
        age: options.older_than,
        is_dry_run: options.dry_run,
        old: Vec::new(),
        needed: Vec::new(),
    };
    sweep.job_directories(&local_jobs, "job-")?;
    if has_cluster {
        let base = base_of(&storage)?;
        for (id, directory) in Cluster::new(environment)?.live_jobs()? {
            sweep.needed.extend([link(&base, id), directory.location().clone()]);
            sweep.needed.extend(YarnAssignment::stored_executable(&directory)?);
        }
        sweep.job_directories(&base, "application_")?;
        sweep.links(&base.join(LINKS))?;
        for entry in sweep.entries(&base.join(EXECUTABLES))? {
            if is_older(&entry, sweep.age) && !sweep.needed.contains(&entry.location) {
                sweep.old.push(entry.location);
            }
        }
    }
    for location in &sweep.old {
        if !options.dry_run {
            storage.remove(location)?;
        }
        if !general.json {
            print(&printable(&format!("{location}\n")));
        }
    }
    let verb = if options.dry_run { "would remove" } else { "removed" };
    terminal.say(&format!("{verb} {}", counted(sweep.old.len() as u64, "item")));
    if general.json {
        print_object(&serde_json::json!({ "dry_run": options.dry_run, "removed": sweep.old }));
    }
    Ok(())
}

struct Sweep<'a> {
    storage: &'a Storage,
    general: &'a General,
    terminal: &'a Terminal,
    age: Duration,
    is_dry_run: bool,
    old: Vec<Location>,
    needed: Vec<Location>,
}

impl Sweep<'_> {
    fn entries(&self, directory: &Location) -> Result<Vec<Entry>> {
        match self.storage.list(directory) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            entries => Ok(entries?),
        }
    }

    /// Whether a job's finished output has yet to be committed or downloaded. In doubt, it has.
    fn holds_output(&self, job_dir: &Location) -> bool {
        let is_output = |name: &str| layout::awaits_download(name) || name == layout::FINISHED_RECORD;
        self.entries(job_dir)
            .map_or(true, |entries| entries.iter().any(|entry| is_output(entry.location.name())))
    }

    /// Finds the links that are old or lead nowhere. The directories that they name are the user's, and stay.
    fn links(&mut self, parent: &Location) -> Result<()> {
        for link in self.entries(parent)? {
            let target = target_of(self.storage, &link.location);
            let is_dangling = target.as_ref().is_some_and(|at| matches!(self.storage.stat(at), Ok(None)));
            // `wait` and `resume` find a job's directory by its link.
            let is_of_use = target.as_ref().is_some_and(|at| self.holds_output(at));
            if self.needed.contains(&link.location)
                || is_of_use
                || !(is_dangling || is_older(&link, self.age))
            {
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

    /// Clears up after a coordinator that was lost. That removes its staging, but puts back an old output first.
    fn finalize(&self, directory: &JobDir) -> Result<()> {
        let summary = directory.summary()?.filter(|summary| !summary.status.is_over() && !self.is_dry_run);
        if let Some((summary, spec)) = summary.zip(directory.spec()?)
            && !self.is_shared_with_copy(directory)?
            && runner(directory, &spec, Some(&summary), self.general)?.is_none()
        {
            directory.finalize(&spec, abandoned(summary))?;
        }
        Ok(())
    }

    /// The hidden entries that a job has left beside its output and its output files.
    fn staging(&self, directory: &JobDir) -> Result<Vec<Location>> {
        let Some(spec) = directory.spec()? else { return Ok(Vec::new()) };
        let outputs = spec.output.iter().map(|it| &it.location);
        let outputs = outputs.chain(spec.output_files.iter().map(|it| &it.location));
        let parents: BTreeSet<_> = outputs.filter_map(|at| at.parse::<Location>().ok()?.parent()).collect();
        let (prefix, mut found) = (layout::hidden_prefix(&spec.job_id), Vec::new());
        for parent in parents {
            let entries = self.entries(&parent)?.into_iter().map(|entry| entry.location);
            found.extend(entries.filter(|entry| entry.name().starts_with(&prefix)));
        }
        Ok(found)
    }

    /// Whether a copy of a job directory has gone on with the job, and so has the same staging in use.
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

    /// What goes with a job directory, itself last.
    fn remains(&self, directory: &JobDir) -> Result<Vec<Location>> {
        let mut remains = Vec::new();
        if !self.is_shared_with_copy(directory)? {
            self.finalize(directory)?;
            remains = self.staging(directory)?;
        }
        remains.push(directory.location().clone());
        Ok(remains)
    }

    fn job_directories(&mut self, parent: &Location, prefix: &str) -> Result<()> {
        for entry in self.entries(parent)? {
            if !entry.is_dir
                || !entry.location.name().starts_with(prefix)
                || self.needed.contains(&entry.location)
            {
                continue;
            }
            let directory = JobDir::new(self.storage.clone(), entry.location.clone());
            let is_done = self.is_done_with(&entry, &directory);
            match is_done.and_then(|is_done| is_done.then(|| self.remains(&directory)).transpose()) {
                Ok(Some(remains)) => self.old.extend(remains),
                Ok(None) if directory.summary().is_ok_and(|summary| summary.is_none()) => {
                    self.needed.extend(YarnAssignment::stored_executable(&directory)?)
                }
                Ok(None) => {}
                Err(error) => self.terminal.say(&format!("keeping {}: {error}", entry.location)),
            }
        }
        Ok(())
    }

    fn is_done_with(&self, entry: &Entry, directory: &JobDir) -> Result<bool> {
        let (contents, summary) = (self.entries(&entry.location)?, directory.summary()?);
        let age = if summary.is_some() { self.age } else { self.age.max(SUBMISSION_TIME) };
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
        Ok(runner(directory, &spec, summary.as_ref(), self.general)?.is_none())
    }
}

fn is_older(entry: &Entry, age: Duration) -> bool {
    unix_time() - entry.modified_ms as f64 / 1e3 >= age.as_secs_f64()
}
