//! Where a rank's output and result go.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use newt_jobdir::layout;
use newt_protocol::{Epoch, SavedFiles};
use newt_storage::{Location, Storage, Writer};
use serde::Serialize;

use crate::context::{Context, Job};
use crate::saved_files::DamagedFile;
use crate::{OutputPath, saved_files};

const MAX_RESULT: usize = 16 << 20;
const DRAFT_PREFIX: &str = ".newt-draft-";

/// One rank's part of the output. Writing to it writes the rank's part file, buffered.
///
/// The directory appears under its name only when every rank has finished.
pub struct Output {
    job: Arc<Job>,
    epoch: Epoch,
    rank: usize,
    /// If the user asked for output.
    directory: Option<Location>,
    pub(crate) part: Option<Writer>,
    part_suffix: String,
    pub(crate) result: Option<String>,
}

impl Output {
    pub(crate) fn open(context: &Context, rank: usize) -> Result<Output> {
        let (job, epoch) = (context.job.clone(), context.plan.epoch);
        let files = context.plan.output.as_ref().map(|directory| {
            let directory: Location = directory.parse()?;
            let part = job.storage.create(&directory.join(layout::part_file(rank as u32)))?;
            anyhow::Ok((directory, part))
        });
        let (directory, part) = files.transpose()?.unzip();
        Ok(Output { directory, part, part_suffix: String::new(), job, epoch, rank, result: None })
    }

    /// Whether the job has an output directory. If not, what is written is dropped, so skip the formatting.
    pub fn wanted(&self) -> bool {
        self.directory.is_some()
    }

    /// Ends the name of this rank's part file with `suffix`, such as `.parquet`, for tools that tell a format by
    /// the name. A suffix is empty or starts with a dot.
    pub fn set_part_suffix(&mut self, suffix: &str) -> Result<()> {
        check_part_suffix(suffix)?;
        self.part_suffix = suffix.into();
        Ok(())
    }

    /// Writes a further file of the output. A name that any rank has used before is an error. Start it with
    /// `_` if tools that read the parts should pass over it.
    pub fn file(&mut self, name: &str, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        check_file_name(name)?;
        let Some(directory) = &self.directory else { return Ok(()) };
        self.add(directory, name, |draft| self.fill(draft, write))
    }

    /// Writes the file that one of the program's options names, with or without an output directory. Only
    /// one rank may do so. The file appears whole, in place of an older one, once every rank has finished.
    pub fn write_to(
        &mut self,
        path: &OutputPath,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let job = self.job.clone();
        let (index, file) = job.output_file(path)?;
        let written = match file.name_within(job.spec.output.as_ref()) {
            Some(name) => self.file(name, write),
            None => {
                let staging = job.directory.join(layout::epoch_staging(self.epoch));
                self.add(&staging, &layout::output_file(index), |draft| self.fill(draft, write))
            }
        };
        written.with_context(|| format!("--{} {path}", file.option))
    }

    /// Gives the summary's `result`, of at most 16 MiB as JSON. If several ranks give one, the lowest rank's
    /// counts. It is reported even if this rank's `finish` then fails.
    pub fn result(&mut self, result: &impl Serialize) -> Result<()> {
        self.result = Some(result_json(result)?);
        Ok(())
    }

    /// Completes the part file, and brings in the files that this rank's stages saved. Gives one that is
    /// damaged, if any is.
    pub(crate) fn close(&mut self, saved: &SavedFiles) -> Result<Option<DamagedFile>> {
        let Some(directory) = self.directory.take() else { return Ok(None) };
        self.part.take().map(Writer::finish).transpose()?;
        if !self.part_suffix.is_empty() {
            let name = layout::part_file(self.rank as u32);
            self.job.storage.rename(&directory.join(&name), &directory.join(name + &self.part_suffix))?;
        }
        let mut damaged = None;
        for (name, fingerprint) in saved {
            self.add(&directory, name, |draft| {
                damaged = damaged.take().or(saved_files::copy(&self.job, name, fingerprint, draft)?);
                Ok(())
            })?;
        }
        Ok(damaged)
    }

    /// Removes the rank's part file, and gives the directory in which the caller then makes parts of its own.
    pub(crate) fn remove_part(&mut self) -> Result<Option<Location>> {
        if let Some((directory, part)) = self.directory.as_ref().zip(self.part.take()) {
            part.finish_unsynced()?;
            self.job.storage.remove(&directory.join(layout::part_file(self.rank as u32)))?;
        }
        Ok(self.directory.clone())
    }

    fn fill(&self, file: &Location, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut writer = self.job.storage.create(file)?;
        write(&mut writer)?;
        Ok(writer.finish()?)
    }

    /// Has `make` write a draft, and names that by a rename, which only one of two rivals can win.
    fn add(
        &self,
        directory: &Location,
        name: &str,
        make: impl FnOnce(&Location) -> Result<()>,
    ) -> Result<()> {
        let draft = directory.join(format!("{DRAFT_PREFIX}{}", self.rank));
        let added = make(&draft).and_then(|()| {
            match self.job.storage.rename(&draft, &with_parents(&self.job.storage, directory, name)?) {
                Err(error) if error.is_already_exists() => {
                    bail!("the file name {name:?} is used twice; give each rank's files names of their own")
                }
                outcome => Ok(outcome?),
            }
        });
        // The program may go on after the error.
        added.inspect_err(|_| _ = self.job.storage.remove(&draft))
    }
}

impl Write for Output {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.part.as_mut().map_or(Ok(bytes.len()), |part| part.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A program's result as JSON, unless it is too large.
pub fn result_json(result: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(result).context("the result cannot be written as JSON")?;
    ensure!(json.len() <= MAX_RESULT, "the result is {} bytes; write over 16 MiB as output", json.len());
    Ok(json)
}

/// Refuses a name that would leave the output directory or clash with what the runtime puts there.
pub fn check_file_name(name: &str) -> Result<()> {
    ensure!(
        name.split('/').all(|part| !matches!(part, "" | "." | "..")),
        "the file name {name:?} must be a relative path without `.` or `..`"
    );
    let is_part = name.strip_prefix("part-").is_some_and(|number| number.parse::<u32>().is_ok());
    ensure!(
        !is_part
            && !name.starts_with(DRAFT_PREFIX)
            && ![layout::SUCCESS, layout::OUTPUT_SUMMARY].contains(&name),
        "the file name {name:?} is taken by the runtime"
    );
    Ok(())
}

/// Refuses a suffix that would change a part's number or its directory.
pub fn check_part_suffix(suffix: &str) -> Result<()> {
    ensure!(
        suffix.is_empty() || (suffix.starts_with('.') && !suffix.contains('/')),
        "the suffix {suffix:?} of the part files must start with a dot and have no slash"
    );
    Ok(())
}

/// The file `name` below `base`, with the directories between them made. `base` itself is never made: its
/// absence is what stops a worker of an ended epoch.
pub(crate) fn with_parents(storage: &Storage, base: &Location, name: &str) -> newt_storage::Result<Location> {
    for (slash, _) in name.match_indices('/') {
        storage.create_dir(&base.join(&name[..slash]))?;
    }
    Ok(base.join(name))
}
