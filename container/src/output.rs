//! [`Output`], through which a rank writes its part file, further files, arrays and the job's result.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use newt_jobdir::layout;
use newt_protocol::{Epoch, SavedFiles};
use newt_storage::{Location, Writer};
use serde::Serialize;

use crate::OutputPath;
use crate::context::Context;
use crate::error::StoredDataError;
use crate::job::Job;
use crate::saved_files::{self, with_parents};
use crate::zarr::{self, Group};

const MAX_RESULT_BYTES: usize = 16 << 20;
const TEMPORARY_PREFIX: &str = ".newt-draft-";

/// One rank's access to the job's output. Writing to it writes the rank's own part file, such as
/// `part-00003`, through a buffer.
///
/// The output directory appears under its name only when every rank has finished.
pub struct Output {
    job: Arc<Job>,
    epoch: Epoch,
    rank: usize,
    /// The staging directory of the output, if the job has `--output`.
    directory: Option<Location>,
    part: Option<Writer>,
    part_suffix: String,
    /// The arrays that all ranks have written together.
    pub(crate) arrays: Group,
    pub(crate) result: Option<String>,
}

impl Output {
    pub(crate) fn open(context: &Context, rank: usize) -> Result<Output> {
        let (job, epoch) = (context.job.clone(), context.assignment.epoch);
        let files = context.assignment.output.as_ref().map(|directory| {
            let directory: Location = directory.parse()?;
            let part = job.storage.create(&directory.join(layout::part_file(rank as u32)))?;
            anyhow::Ok((directory, part))
        });
        let (directory, part) = files.transpose()?.unzip();
        let (part_suffix, arrays, result) = Default::default();
        Ok(Output { directory, part, part_suffix, arrays, job, epoch, rank, result })
    }

    /// Whether the job has an output directory. If not, all writes are dropped, so formatting can be skipped.
    pub fn wanted(&self) -> bool {
        self.directory.is_some()
    }

    /// Appends `suffix`, such as `.parquet`, to the name of this rank's part file, for tools that recognise a
    /// format by the name. The suffix must be empty or start with a dot.
    pub fn set_part_suffix(&mut self, suffix: &str) -> Result<()> {
        check_part_suffix(suffix)?;
        self.part_suffix = suffix.into();
        Ok(())
    }

    /// Writes another file into the output directory. It is an error if any rank has used `name` before.
    /// Start the name with `_` if tools that read the part files should skip the file.
    pub fn file(&mut self, name: &str, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        check_file_name(name)?;
        let Some(directory) = &self.directory else { return Ok(()) };
        self.add(directory, name, |temporary| self.fill(temporary, write))
    }

    /// Writes the file that one of the program's options names, with or without an output directory. Only one
    /// rank may do so. The file appears whole, and replaces any older file, once every rank has finished.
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
                self.add(&staging, &layout::output_file(index), |temporary| self.fill(temporary, write))
            }
        };
        written.with_context(|| format!("--{} {path}", file.option))
    }

    /// Sets the `result` in the job's summary, of at most 16 MiB as JSON. If several ranks set one, the
    /// lowest rank's is used. The result is reported even if this rank's `finish` then fails.
    pub fn result(&mut self, result: &impl Serialize) -> Result<()> {
        self.result = Some(result_json(result)?);
        Ok(())
    }

    /// Completes the part file, and copies in the files that this rank's stages saved. Returns the error for
    /// the first damaged one, which the caller raises after the last barrier.
    pub(crate) fn close(&mut self, saved: &SavedFiles) -> Result<Option<StoredDataError>> {
        let Some(directory) = self.directory.take() else { return Ok(None) };
        self.part.take().map(Writer::finish).transpose()?;
        let name = layout::part_file(self.rank as u32);
        let part = directory.join(&name);
        if !self.arrays.is_empty() && self.job.storage.stat(&part)?.is_some_and(|part| part.length == 0) {
            self.job.storage.remove(&part)?;
        } else if !self.part_suffix.is_empty() {
            self.job.storage.rename(&part, &directory.join(name + &self.part_suffix))?;
        }
        let mut damaged = None;
        for (name, fingerprint) in saved {
            self.add(&directory, name, |temporary| {
                damaged = damaged.take().or(saved_files::copy(&self.job, name, fingerprint, temporary)?);
                Ok(())
            })?;
        }
        if self.rank == 0 && damaged.is_none() {
            self.write_group(&directory, saved)?;
        }
        Ok(damaged)
    }

    /// Makes the output a Zarr group, if it has arrays. Those that stages saved are known only by their files.
    fn write_group(&mut self, directory: &Location, saved: &SavedFiles) -> Result<()> {
        for file in saved.keys() {
            if let Some((name, zarr::METADATA)) = file.split_once('/') {
                self.arrays.add_stored(name, &self.job.storage.read(&directory.join(file))?);
            }
        }
        if self.arrays.is_empty() {
            return Ok(());
        }
        let metadata = serde_json::to_vec_pretty(&self.arrays.metadata())?;
        self.add(directory, zarr::METADATA, |temporary| Ok(self.job.storage.write(temporary, &metadata)?))
    }

    fn fill(&self, file: &Location, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut writer = self.job.storage.create(file)?;
        write(&mut writer)?;
        Ok(writer.finish()?)
    }

    /// Has `make` write a temporary file, and renames it. If two ranks use one name, one rename fails.
    fn add(
        &self,
        directory: &Location,
        name: &str,
        make: impl FnOnce(&Location) -> Result<()>,
    ) -> Result<()> {
        let temporary = directory.join(format!("{TEMPORARY_PREFIX}{}", self.rank));
        let added = make(&temporary).and_then(|()| {
            match self.job.storage.rename(&temporary, &with_parents(&self.job.storage, directory, name)?) {
                Err(error) if error.is_already_exists() => {
                    bail!("the file name {name:?} is used twice; give each rank's files names of their own")
                }
                outcome => Ok(outcome?),
            }
        });
        // The program may go on after the error, so the temporary file must not stay in the output.
        added.inspect_err(|_| _ = self.job.storage.remove(&temporary))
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

/// Takes a rank's part file, which the caller then has to finish.
pub fn take_part(output: &mut Output) -> Option<Writer> {
    output.part.take()
}

/// Removes a rank's part file, and returns the directory, if any, in which the caller writes its own parts.
pub fn remove_part(output: &mut Output) -> Result<Option<Location>> {
    if let Some((directory, part)) = output.directory.as_ref().zip(output.part.take()) {
        part.finish_unsynced()?;
        output.job.storage.remove(&directory.join(layout::part_file(output.rank as u32)))?;
    }
    Ok(output.directory.clone())
}

/// A program's result as JSON, unless it is too large.
pub fn result_json(result: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(result).context("the result cannot be written as JSON")?;
    ensure!(
        json.len() <= MAX_RESULT_BYTES,
        "the result is {} bytes; write over 16 MiB as output",
        json.len()
    );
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
            && !name.starts_with(TEMPORARY_PREFIX)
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
