//! A worker's view of its job: the spec, the files that the options name, and reports to the coordinator.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use newt_protocol::{FileSpec, InputSpec, JobSpec, OutputFileSpec, Progress, Report};
use newt_storage::{Bare, Baseline, Entry, Input, InputFile, Location, Storage};
use parking_lot::Mutex;

use crate::{InputPath, OutputPath};

/// What stays the same for a worker's whole life.
pub struct Job {
    /// The program, its options and its inputs.
    pub spec: JobSpec,
    /// The file systems of the job's files.
    pub storage: Storage,
    /// The job directory.
    pub directory: Location,
    /// A directory on this machine for temporary files.
    pub scratch: PathBuf,
    /// Sends a report to the coordinator, without blocking.
    pub report: Box<dyn Fn(Report) + Send + Sync>,
}

impl Job {
    /// The files that one of the program's options names.
    pub fn input(&self, path: &InputPath) -> Result<Input> {
        let input = self.spec.inputs.iter().find(|input| input.given == path.as_str());
        match input {
            None if self.spec.launch.script.is_some() => self.find_input(path.as_str()),
            _ => self.input_of(input.with_context(|| not_an_option(path.as_str()))?),
        }
    }

    /// The files of a path that a script names while it runs. A shipped file comes before one on the cluster.
    fn find_input(&self, path: &str) -> Result<Input> {
        let is_shipped = self.spec.launch.files.iter().any(|file| Path::new(path).starts_with(&file.name));
        let bare = if self.spec.run.is_on_yarn() && !is_shipped { Bare::DefaultFs } else { Bare::Local };
        let (pattern, entries) = self.storage.list_input(path, bare, Storage::expand)?;
        let file = |Entry { location, length, .. }| {
            let name = Some(location.to_string()).filter(|name| *name != pattern).unwrap_or(path.into());
            InputFile { name, location, length }
        };
        Ok(Input::new(self.storage.clone(), entries.into_iter().map(file).collect()))
    }

    /// The files of one of the spec's inputs.
    pub fn input_of(&self, input: &InputSpec) -> Result<Input> {
        let baseline = |file: &FileSpec| {
            let fingerprint = file.fingerprint.as_deref().map(str::parse).transpose()?;
            anyhow::Ok(fingerprint.map(|fingerprint| Baseline { fingerprint, sample: file.sample() }))
        };
        let baselines = input.files.iter().map(baseline).collect::<Result<_>>()?;
        let files = input.files.iter().map(|file| {
            let location = file.location.parse().unwrap_or_else(|_| self.directory.join(&file.location));
            InputFile { name: file.name.clone(), location, length: file.length }
        });
        let blocks = input.blocks.iter().map(|block| (block.bytes.clone(), block.hosts.clone()));
        Ok(Input::new(self.storage.clone(), files.collect()).with_blocks(blocks).with_baselines(baselines))
    }

    /// The output file that one of the program's options names, and its index in the spec.
    pub fn output_file(&self, path: &OutputPath) -> Result<(usize, &OutputFileSpec)> {
        let found = self.spec.output_files.iter().enumerate().find(|(_, file)| file.given == path.as_str());
        found.with_context(|| not_an_option(path.as_str()))
    }
}

fn not_an_option(path: &str) -> String {
    format!("{path} is not the value of one of the program's options")
}

/// Stores a program's progress for the next heartbeat. An unchanged `figure` needs no allocation.
pub fn note_progress(progress: &Mutex<Option<Progress>>, done: f64, figure: &str, value: f64) {
    let mut progress = progress.lock();
    let figure =
        progress.take().map(|old| old.figure).filter(|old| old == figure).unwrap_or_else(|| figure.into());
    let done = if done.is_nan() { 0.0 } else { done.clamp(0.0, 1.0) };
    *progress = Some(Progress { done, figure, value: value.is_finite().then_some(value) });
}

/// Adds to a counter, and allocates only if the name is new.
#[inline]
pub fn add_to_counter(counters: &mut BTreeMap<String, u64>, name: &str, amount: u64) {
    match counters.get_mut(name) {
        Some(total) => *total = total.saturating_add(amount),
        None => _ = counters.insert(name.into(), amount),
    }
}
