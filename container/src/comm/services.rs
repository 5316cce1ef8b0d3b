//! What a rank gets besides communication: input, random numbers, counters, and a line to the user.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use newt_jobdir::layout;
use newt_protocol::Report;
use newt_storage::Input;
use rand::Rng;

use super::Comm;
use crate::output::check_file_name;
use crate::runtime::note_progress;
use crate::{InputPath, NetworkUse, saved_files};

impl Comm {
    /// The files behind one of the program's path options.
    /// [`share(comm.rank(), comm.ranks())`](Input::share) gives this rank's lines.
    pub fn input(&self, path: &InputPath) -> Result<Input> {
        self.context.job.input(path)
    }

    /// The job's `--seed`, the same on every rank.
    pub fn seed(&self) -> u64 {
        self.context.job.spec.seed
    }

    /// This rank's random stream: xoshiro256++, seeded from `--seed` by SplitMix64 and jumped once per rank.
    /// It rolls back with the state.
    pub fn random(&mut self) -> &mut impl Rng {
        &mut self.ledger.random
    }

    /// This rank's even share of a container's memory in bytes, where containers have a limit. Use it to refuse
    /// work early, not to steer a result: it changes with `--containers`. A job that has fewer for a time still gets
    /// the planned share, since it can wait for the others.
    pub fn memory_limit(&self) -> Option<u64> {
        let spec = &self.context.job.spec;
        Some((spec.run.memory_mb? << 20) / u64::from(spec.planned_ranks_per_container()))
    }

    /// A directory on this machine for temporary files. Other ranks may share it, and recovery does not restore it.
    pub fn scratch(&self) -> &Path {
        &self.context.job.scratch
    }

    /// What this rank's container has sent so far. Use it to measure, not to steer a result: it changes with the
    /// number of containers.
    pub fn network_use(&self) -> NetworkUse {
        self.fabric.network_use()
    }

    /// Adds to a counter. The summary shows each counter's sum over the ranks. Counters roll back with the state.
    pub fn count(&mut self, name: &str, amount: u64) {
        match self.ledger.counters.get_mut(name) {
            Some(total) => *total = total.saturating_add(amount),
            None => _ = self.ledger.counters.insert(name.into(), amount),
        }
    }

    /// Tells the user how much is `done`, from 0 to 1, and a figure to watch, such as a residual. Rank 0's is
    /// shown. It is cheap enough to call at every iteration.
    pub fn progress(&self, done: f64, figure: &str, value: f64) {
        if self.rank == 0 {
            note_progress(&self.context.progress, done, figure, value);
        }
    }

    /// Shows the user a line, also from a cluster. The same text is shown once, however many ranks give it.
    pub fn notice(&self, text: impl Into<String>) {
        (self.context.job.report)(Report::Notice(text.into()));
    }

    /// Whether the job has an output directory.
    pub fn has_output(&self) -> bool {
        self.context.plan.output.is_some()
    }

    /// Saves a whole file, such as a snapshot, that becomes `name` in the output directory. Until then it is
    /// under `files` in the job directory. Only one rank may use a name, and only once, or the job fails,
    /// at the latest when it writes its output. Without an output directory nothing is written.
    pub fn save_file(&mut self, name: &str, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.check()?;
        check_file_name(name)?;
        if !self.has_output() {
            return Ok(());
        }
        anyhow::ensure!(!self.ledger.saved_files.contains(name), "the file {name:?} was saved before");
        let job = &self.context.job;
        let staging = job.directory.join(layout::epoch_staging(self.context.plan.epoch));
        let fingerprint = saved_files::save(job, &staging.join(format!("file-{}", self.rank)), name, write)?;
        self.ledger.saved_files.insert(name.into());
        self.ledger.fingerprints.insert(name.into(), fingerprint);
        Ok(())
    }
}
