//! Testing a program: [`Job`] runs it on threads of the test's own process, and returns its [`Outcome`].

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use newt_container::{Program, TestDriver};
use newt_mapreduce::{Batch, Iterative};
use newt_protocol::{MAX_TASKS, MapReduceOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use crate::Failure;
use crate::engine::Runtime;
use crate::{Choice, Engine};

/// A builder for a test run of a program, whose ranks or tasks are threads of this process. The job commits
/// its checkpoints and output as a real job does, in a temporary directory. Paths without a scheme are local.
pub struct Job {
    /// The program's options as JSON, and the program on its engine.
    program: Result<(String, Engine)>,
    ranks: u32,
    containers: u32,
    hosts: u8,
    seed: u64,
    crash_at: Option<u64>,
    map_reduce: MapReduceOptions,
}

/// The result and output of a job that succeeded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The program's result, or null.
    pub result: Value,
    /// The contents of the part files, in the order of the ranks or tasks that wrote them.
    pub parts: Vec<Vec<u8>>,
    /// The output's other files, by name.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The number of supersteps, which is the range for [`Job::crash_at`].
    pub supersteps: u64,
    /// The program's counters.
    pub counters: BTreeMap<String, u64>,
    /// The program's notices to the user, in alphabetical order.
    pub notices: Vec<String>,
}

impl Outcome {
    /// Deserializes the program's result.
    pub fn result_as<R: DeserializeOwned>(&self) -> Result<R> {
        Ok(R::deserialize(&self.result)?)
    }
}

impl Job {
    /// A job that runs a BSP program, by default on one rank.
    pub fn new<P: Program>(program: P) -> Self {
        Job::of(program, Engine::bsp)
    }

    /// A job that runs a chain of MapReduce jobs on the batch engine.
    pub fn batch<P: Batch>(program: P) -> Self {
        Job::of(program, Engine::batch)
    }

    /// A job that runs repeating MapReduce jobs on the iterative engine.
    pub fn iterative<P: Iterative>(program: P) -> Self {
        Job::of(program, Engine::iterative)
    }

    /// A job that runs on the engine that the program's options choose.
    pub fn choice<P: Choice>(program: P) -> Self {
        Job::of(program, P::engine)
    }

    fn of<P: Serialize>(program: P, engine: fn(P) -> Result<Engine>) -> Self {
        let options = serde_json::to_string(&program);
        let program = engine(program).and_then(|engine| Ok((options?, engine)));
        Job {
            program,
            ranks: 1,
            containers: 1,
            hosts: 1,
            seed: 0,
            crash_at: None,
            map_reduce: Default::default(),
        }
    }

    /// Sets the number of ranks, at least one.
    pub fn ranks(self, ranks: usize) -> Self {
        Job { ranks: ranks.max(1) as u32, ..self }
    }

    /// Spreads the ranks over this many groups, which talk as containers do.
    pub fn containers(self, containers: usize) -> Self {
        Job { containers: containers.max(1) as u32, ..self }
    }

    /// Deals the containers out to this many hosts, by default one. Containers share memory within a host, and
    /// talk over TCP between hosts.
    pub fn hosts(self, hosts: usize) -> Self {
        Job { hosts: hosts.clamp(1, 254) as u8, ..self }
    }

    /// Sets `--seed`, which is 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Job { seed, ..self }
    }

    /// Tests recovery: every rank crashes at this superstep, counted from 1, and restores a checkpoint of the
    /// last finished stage. A correct program has the same outcome as without the crash. The run fails if the
    /// job has fewer supersteps.
    pub fn crash_at(self, superstep: u64) -> Self {
        Job { crash_at: Some(superstep.max(1)), ..self }
    }

    /// Sets `--split-size`, in bytes.
    pub fn split_size(mut self, bytes: u64) -> Self {
        self.map_reduce.split_size = Some(bytes);
        self
    }

    /// Sets `--reducers`.
    pub fn reducers(mut self, reducers: usize) -> Self {
        self.map_reduce.reducers = Some(reducers.clamp(1, MAX_TASKS as usize) as u32);
        self
    }

    /// Sets `--sort-memory`, in bytes.
    pub fn sort_memory(mut self, bytes: u64) -> Self {
        self.map_reduce.sort_memory = bytes.min(2 << 30);
        self
    }

    /// Runs the job to its end.
    pub fn run(self) -> Result<Outcome, Failure> {
        self.try_run()
            .map_err(|error| error.downcast().unwrap_or_else(|error| Failure::saying(format!("{error:#}"))))
    }

    fn try_run(self) -> Result<Outcome> {
        let (options, engine) = self.program?;
        let mut spec = newt_client::local_spec(options, self.ranks, self.containers)?;
        (spec.seed, spec.map_reduce, spec.execution) = (self.seed, self.map_reduce, engine.execution());
        let job_dir = tempfile::tempdir()?;
        let output = job_dir.path().join("output");
        let mut driver = TestDriver::new(spec, job_dir.path(), &output)?;
        driver.hosts = self.hosts;
        let ran = match (engine.runtime, self.crash_at) {
            (Runtime::Bsp(engine), crash_at) => newt_container::run_in_process(driver, engine, crash_at),
            (Runtime::Batch(engine), None) => newt_mapreduce::run_in_process(driver, engine),
            (Runtime::Batch(_), Some(_)) => bail!("a batch job has no supersteps to crash at; try --chaos"),
        }?;
        let result = serde_json::from_str(ran.result.as_deref().unwrap_or("null"))?;
        if let Some(message) = ran.error {
            return Err(Failure { message, result }.into());
        }
        let mut files = BTreeMap::new();
        read_tree(&output, "", &mut files)?;
        let parts = (0..).map_while(|part| take_part(&mut files, part)).collect();
        // Ranks send notices in any order, but the outcomes of two runs must be equal.
        let mut notices = ran.notices;
        notices.sort();
        Ok(Outcome { result, parts, files, supersteps: ran.supersteps, counters: ran.counters, notices })
    }
}

/// Takes out the part file with this number, whatever its suffix.
fn take_part(files: &mut BTreeMap<String, Vec<u8>>, part: usize) -> Option<Vec<u8>> {
    let stem = format!("part-{part:05}");
    let name = files.keys().find(|name| name.split('.').next() == Some(&stem) && !name.contains('/'))?;
    files.remove(&name.clone())
}

fn read_tree(directory: &Path, prefix: &str, files: &mut BTreeMap<String, Vec<u8>>) -> std::io::Result<()> {
    for entry in directory.read_dir()? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            read_tree(&entry.path(), &format!("{name}/"), files)?;
        } else {
            files.insert(name, std::fs::read(entry.path())?);
        }
    }
    Ok(())
}
