//! What a container's ranks know of their job and their epoch.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use anyhow::{Context as _, Result};
use newt_protocol::{
    CheckpointRequest, EpochAssignment, FileSpec, InputSpec, JobSpec, OutputFileSpec, Progress, RankPhase,
    Report,
};
use newt_storage::{Baseline, Input, InputFile, Location, Storage};
use parking_lot::Mutex;

use crate::fabric::{Fabric, WaitClock};
use crate::{InputPath, OutputPath};

/// What stays the same for a worker's whole life.
pub struct Job {
    /// What the job is to do.
    pub spec: JobSpec,
    /// The way to its files.
    pub storage: Storage,
    /// The job directory.
    pub directory: Location,
    /// A directory on this machine for files that nobody else needs.
    pub scratch: PathBuf,
    /// Takes a report for the coordinator, without blocking.
    pub report: Box<dyn Fn(Report) + Send + Sync>,
}

impl Job {
    /// The files behind one of the program's path options.
    pub fn input(&self, path: &InputPath) -> Result<Input> {
        let input = self.spec.inputs.iter().find(|input| input.given == path.as_str());
        let input = input.with_context(|| not_an_option(path.as_str()))?;
        self.input_of(input)
    }

    /// The files behind one of the spec's inputs.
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

    /// The file that one of the program's options asks for, and its place among those.
    pub fn output_file(&self, path: &OutputPath) -> Result<(usize, &OutputFileSpec)> {
        let found = self.spec.output_files.iter().enumerate().find(|(_, file)| file.given == path.as_str());
        found.with_context(|| not_an_option(path.as_str()))
    }
}

fn not_an_option(path: &str) -> String {
    format!("{path} is not the value of one of the program's options")
}

/// What the ranks of one container share during one epoch.
pub(crate) struct Context {
    pub job: Arc<Job>,
    pub plan: EpochAssignment,
    pub fabric: Arc<Fabric>,
    /// The checkpoint that the coordinator asked for last.
    pub ticket: Mutex<Option<CheckpointRequest>>,
    pub progress: Mutex<Option<Progress>>,
    /// Whether the process is a test's, which must outlive the plan's crash.
    pub is_rehearsal: bool,
}

/// What a rank is doing, for heartbeats and error messages.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Activity {
    pub superstep: AtomicU64,
    /// The number of the last checkpoint that it took in this epoch.
    pub checkpoint: AtomicU64,
    pub phase: Mutex<RankPhase>,
    /// The collective in which it sleeps.
    pub waiting_in: Mutex<Option<&'static str>>,
    pub waited: Arc<WaitClock>,
    /// A copy, which the rank renews at a stage's end if it has been read since the last.
    pub counters: Mutex<BTreeMap<String, u64>>,
    pub wants_counters: AtomicBool,
}
