//! The methods of [`Comm`] that do not communicate: input, random numbers, counters, notices and saved files.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use newt_jobdir::layout;
use newt_protocol::Report;
use newt_storage::Input;
use rand::Rng;

use super::handle::Comm;
use crate::job::{add_to_counter, note_progress};
use crate::output::check_file_name;
use crate::{InputPath, NetworkUse, saved_files};

impl Comm {
    /// Opens the files that one of the program's options names.
    /// [`share(comm.rank(), comm.ranks())`](Input::share) then yields this rank's lines.
    pub fn input(&self, path: &InputPath) -> Result<Input> {
        self.context.job.input(path)
    }

    /// The job's `--seed`, the same on every rank.
    pub fn seed(&self) -> u64 {
        self.context.job.spec.seed
    }

    /// This rank's random number generator: xoshiro256++, seeded from `--seed` by SplitMix64 and jumped once
    /// per rank. Checkpoints include the generator, so a recovered job draws the same numbers.
    pub fn random(&mut self) -> &mut impl Rng {
        &mut self.state.random
    }

    /// This rank's even share of a container's memory in bytes, or `None` if containers have no limit. The
    /// share changes with `--containers`, so use it to refuse work early, and let no result depend on it. It
    /// is based on the planned number of containers, because a job that has fewer can wait for the others.
    pub fn memory_limit(&self) -> Option<u64> {
        let spec = &self.context.job.spec;
        Some((spec.run.memory_mb? << 20) / u64::from(spec.planned_ranks_per_container()))
    }

    /// A local directory for temporary files. Other ranks may share it, and recovery does not restore it.
    pub fn scratch(&self) -> &Path {
        &self.context.job.scratch
    }

    /// What this rank's container has sent so far. It varies with `--containers`, so use it only to measure.
    pub fn network_use(&self) -> NetworkUse {
        self.context.transport.network_use()
    }

    /// Adds to a counter. The summary shows each counter's sum over the ranks. Recovery rolls counters back.
    pub fn count(&mut self, name: &str, amount: u64) {
        add_to_counter(&mut self.state.counters, name, amount);
    }

    /// Reports how much is `done`, from 0 to 1, and the name and value of a figure to watch, such as a
    /// residual. Only rank 0's report is shown. The call is cheap enough for every iteration.
    pub fn progress(&self, done: f64, figure: &str, value: f64) {
        if self.job_rank == 0 {
            note_progress(&self.context.progress, done, figure, value);
        }
    }

    /// Shows the user a line of text, even from a cluster. Repeats of a text, by any rank, are dropped.
    pub fn notice(&self, text: impl Into<String>) {
        (self.context.job.report)(Report::Notice(text.into()));
    }

    /// Whether the job has an output directory.
    pub fn has_output(&self) -> bool {
        self.context.assignment.output.is_some()
    }

    /// Saves a whole file, such as a snapshot, that becomes `name` in the output directory. Until the job
    /// ends, the file is under `files` in the job directory. Without an output directory nothing is written.
    /// Each name may be used once, by one rank; otherwise the job fails, at the latest when it writes its
    /// output.
    pub fn save_file(&mut self, name: &str, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.check()?;
        check_file_name(name)?;
        if !self.has_output() {
            return Ok(());
        }
        anyhow::ensure!(!self.state.saved_files.contains(name), "the file {name:?} was saved before");
        let fingerprint = self.store_file(name, write)?;
        self.state.saved_files.insert(name.into());
        self.state.fingerprints.insert(name.into(), fingerprint);
        Ok(())
    }

    /// Writes a whole file as `name` under `files` in the job directory, and returns its path. The file is no part
    /// of the output, and outlasts the job only if that fails. So a program that is about to fail can keep what it
    /// has found. The name must not be that of a [saved file](Self::save_file).
    pub fn leave_file(
        &mut self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<String> {
        self.check()?;
        check_file_name(name)?;
        self.store_file(name, write)?;
        Ok(saved_files::location(&self.context.job, name).to_string())
    }

    /// Returns the file's fingerprint.
    fn store_file(&self, name: &str, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<String> {
        let job = &self.context.job;
        let staging = job.directory.join(layout::epoch_staging(self.context.assignment.epoch));
        saved_files::save(job, &staging.join(format!("file-{}", self.job_rank)), name, write)
    }
}
