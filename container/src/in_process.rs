//! Running a job inside this process, for `newt::testing`. A [`TestDriver`] stands in for the coordinator.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use newt_jobdir::{FencedWriter, JobDir, layout};
use newt_net::Secret;
use newt_protocol::{
    DeadlockDetector, Epoch, EpochAssignment, Interruption, JobSpec, Manifest, OutputSpec, RankFiles, Report,
    Restore, SavedRank, StagedFile, Summary, WorkerCommand, add_counters,
};
use newt_storage::{Bare, Location, Storage};

use crate::job::Job;
use crate::worker::{Executor, RankExecutor, WorkerConfig};
use crate::{Blocks, Engine};

/// How often the driver looks for ranks that all wait for each other.
const DEADLOCK_INTERVAL: Duration = Duration::from_millis(20);

/// How a job in this process ended.
#[derive(Debug, Default)]
pub struct TestOutcome {
    /// The program's error, with rank and stage.
    pub error: Option<String>,
    /// The program's result as JSON.
    pub result: Option<String>,
    /// The number of supersteps.
    pub supersteps: u64,
    /// The program's counters.
    pub counters: BTreeMap<String, u64>,
    /// The program's notices to the user, without repeats.
    pub notices: Vec<String>,
}

/// What the test runs of both engines need of a coordinator: opening epochs, taking reports and committing.
pub struct TestDriver {
    spec: JobSpec,
    config: WorkerConfig,
    output: Location,
    /// The coordinator's access to the job directory.
    pub writer: FencedWriter,
    /// The current epoch.
    pub epoch: Epoch,
    /// How many hosts the containers take turns on. Each host is an address of the loopback network.
    pub hosts: u8,
    /// What is known of the outcome so far.
    pub outcome: TestOutcome,
}

impl TestDriver {
    /// Claims the existing directory `job_dir` for a job whose output becomes the directory `output`.
    pub fn new(mut spec: JobSpec, job_dir: &Path, output: &Path) -> Result<TestDriver> {
        let (storage, scratch) = (Storage::new(None, ""), job_dir.into());
        let resolve = |path: &Path| storage.resolve(&path.to_string_lossy(), Bare::Local);
        let (job_dir, output) = (JobDir::new(storage.clone(), resolve(job_dir)?), resolve(output)?);
        spec.output = Some(OutputSpec { location: output.to_string(), overwrite: false, download: false });
        let writer = job_dir.claim_without_workers(&spec)?;
        let (secret, container, host) = (Secret::generate()?, String::new(), "127.0.0.1".into());
        let config = WorkerConfig { job_dir, secret, container, host, free_cores: 0, scratch };
        let epoch = Epoch { generation: writer.claim.generation, number: 0 };
        Ok(TestDriver { spec, config, output, writer, epoch, hosts: 1, outcome: TestOutcome::default() })
    }

    /// Opens the next epoch, and returns the job for its executors and the channel of their reports.
    pub fn open_epoch(&mut self) -> Result<(Arc<Job>, mpsc::Receiver<Report>)> {
        self.epoch.number += 1;
        self.writer.open_epoch(self.epoch)?;
        let (sender, reports) = mpsc::channel();
        Ok((self.config.job(self.spec.clone(), move |report| _ = sender.send(report)), reports))
    }

    /// Records notices in the outcome, and returns the next report of another kind.
    pub fn next_report(&mut self, reports: &mpsc::Receiver<Report>) -> Result<Report> {
        loop {
            if let Some(report) = self.unless_notice(reports.recv()?) {
                return Ok(report);
            }
        }
    }

    fn unless_notice(&mut self, report: Report) -> Option<Report> {
        match report {
            Report::Notice(text) if self.outcome.notices.contains(&text) => {}
            Report::Notice(text) => self.outcome.notices.push(text),
            report => return Some(report),
        }
        None
    }

    /// Unless the program failed, commits its output, and leaves only the program's own files there.
    pub fn finish(mut self, staged: &[StagedFile]) -> Result<TestOutcome> {
        if self.outcome.error.is_none() {
            self.writer.commit_output(self.epoch, staged, &Summary::default())?;
            for name in [layout::SUCCESS, layout::OUTPUT_SUMMARY] {
                self.config.job_dir.storage().remove(&self.output.join(name))?;
            }
        }
        Ok(std::mem::take(&mut self.outcome))
    }

    /// Runs one epoch of a BSP job. After a crash, returns the ranks' snapshots, of which there may be none.
    fn run_epoch(
        &mut self,
        engine: Engine,
        restore: Option<Restore>,
        crash_at: Option<u64>,
    ) -> Result<Option<Vec<SavedRank>>> {
        let (job, reports) = self.open_epoch()?;
        let (ranks, containers) =
            (self.spec.ranks as usize, self.spec.run.containers.min(self.spec.ranks) as usize);
        let new_executor = |container: usize| {
            self.config.host = format!("127.0.0.{}", 1 + container % usize::from(self.hosts));
            RankExecutor::new(&self.config, job.clone(), Some(engine.clone()))
        };
        let mut executors = (0..containers).map(new_executor).collect::<Result<Vec<_>, _>>()?;
        let assignment = EpochAssignment {
            epoch: self.epoch,
            members: executors.iter().map(|executor| executor.introduction().0).collect(),
            placement: (0..ranks).map(|rank| Blocks::new(ranks, containers).owner(rank) as u32).collect(),
            member: 0,
            restore,
            checkpoint: None,
            output: self.writer.output_staging(self.epoch),
            crash_at,
        };
        for (member, executor) in (0..).zip(&mut executors) {
            executor
                .handle(WorkerCommand::Begin(Box::new(EpochAssignment { member, ..assignment.clone() })))?;
        }
        let (mut results, mut saved, mut finished) = (BTreeMap::new(), Vec::new(), 0);
        let mut deadlock = DeadlockDetector::default();
        while finished < containers && saved.len() < ranks {
            let Ok(report) = reports.recv_timeout(DEADLOCK_INTERVAL) else {
                if deadlock.suspect(executors.iter().map(|executor| executor.heartbeat().idle)) {
                    let mut answers = executors.iter().map(RankExecutor::probe).enumerate();
                    if let Some(failure) =
                        answers.find_map(|(member, answer)| deadlock.confirm(member, answer))
                    {
                        self.outcome.error = Some(failure.to_string());
                        return Ok(None);
                    }
                }
                continue;
            };
            let Some(report) = self.unless_notice(report) else { continue };
            match report {
                Report::Finished { supersteps, result, counters, .. } => {
                    finished += 1;
                    self.outcome.supersteps = supersteps;
                    results.extend(result);
                    add_counters(&mut self.outcome.counters, counters);
                }
                Report::Failed(_, failure) | Report::Interrupted(_, Interruption::Full(failure)) => {
                    (self.outcome.error, self.outcome.result) = (Some(failure.to_string()), failure.result);
                    return Ok(None);
                }
                Report::Saved(rank) => saved.push(rank),
                Report::Interrupted(..) if crash_at.is_some() => return Ok(Some(Vec::new())),
                Report::Interrupted(_, interruption) => bail!("the job was interrupted: {interruption:?}"),
                Report::UploadFailed(_, it) => bail!("the checkpoint cannot be stored: {}", it.message),
                _ => {}
            }
        }
        self.outcome.result = results.into_values().next();
        Ok((finished < containers).then_some(saved))
    }

    fn commit_checkpoint(&self, mut saved: Vec<SavedRank>) -> Result<Option<Restore>> {
        let Some(&SavedRank { id, superstep, .. }) = saved.first() else { return Ok(None) };
        saved.sort_by_key(|saved| saved.rank);
        let files = saved.iter().map(|saved| Some(RankFiles { state: saved.state, fixed: saved.fixed? }));
        let ranks = files.collect::<Option<_>>().context("a checkpoint lacks its fixed data")?;
        let saved_files = saved.into_iter().map(|saved| (saved.rank, saved.saved_files)).collect();
        let manifest = Manifest { id, superstep, ranks, saved_files };
        self.writer.commit_checkpoint(&manifest, None)?;
        Ok(Some(Restore {
            id,
            files: (0..).zip(manifest.ranks).collect(),
            saved_files: manifest.saved_files,
        }))
    }
}

impl Drop for TestDriver {
    fn drop(&mut self) {
        // Closing removes the hidden staging directories beside the files that the program's options name.
        let _ = self.writer.close(&Summary::default());
    }
}

/// Runs a BSP job with a group of threads for each container. The groups talk as containers do. At the superstep
/// `crash_at`, all ranks lose their memory, and new ranks restore a checkpoint of the last stage's end.
pub fn run_in_process(mut driver: TestDriver, engine: Engine, crash_at: Option<u64>) -> Result<TestOutcome> {
    let first = if crash_at.is_some() { engine.clone().with_fault_injector() } else { engine.clone() };
    if let Some(saved) = driver.run_epoch(first, None, crash_at)? {
        let restore = driver.commit_checkpoint(saved)?;
        driver.run_epoch(engine, restore, None)?;
    } else if let (Some(crash_at), TestOutcome { error: None, supersteps, .. }) = (crash_at, &driver.outcome)
    {
        bail!("the job has only {supersteps} supersteps, so it cannot crash at {crash_at}");
    }
    driver.finish(&[])
}
