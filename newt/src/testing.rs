//! Running a program inside a test, with no child process and no command line.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use newt_container::Program;
use newt_mapreduce::{Batch, Iterative};
use newt_protocol::{MAX_TASKS, MapReduceOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use crate::Failure;
use crate::engine::Runtime;
use crate::{Choice, Engine};

/// A job whose ranks or tasks are threads of this process. Bare paths are local, also those of files to write.
pub struct Job {
    /// With its options as JSON.
    program: Result<(String, Engine)>,
    ranks: u32,
    containers: u32,
    seed: u64,
    crash_at: Option<u64>,
    map_reduce: MapReduceOptions,
}

/// What a job that succeeded gave.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The program's result, or null.
    pub result: Value,
    /// Each rank's or task's part file.
    pub parts: Vec<Vec<u8>>,
    /// The output's other files, by name.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The job's supersteps.
    pub supersteps: u64,
    /// The program's counters.
    pub counters: BTreeMap<String, u64>,
    /// What the program told the user, in alphabetical order.
    pub notices: Vec<String>,
}

impl Outcome {
    /// The program's result, as the type that it gave.
    pub fn result_as<R: DeserializeOwned>(&self) -> Result<R> {
        Ok(R::deserialize(&self.result)?)
    }
}

impl Job {
    /// A BSP job of one rank.
    pub fn new<P: Program>(program: P) -> Self {
        Job::of(program, Engine::bsp)
    }

    /// A job on the batch engine.
    pub fn batch<P: Batch>(program: P) -> Self {
        Job::of(program, Engine::batch)
    }

    /// A job on the iterative engine.
    pub fn iterative<P: Iterative>(program: P) -> Self {
        Job::of(program, Engine::iterative)
    }

    /// A job on the engine that its options choose.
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
            seed: 0,
            crash_at: None,
            map_reduce: MapReduceOptions::default(),
        }
    }

    /// Sets the number of ranks, at least one.
    pub fn ranks(self, ranks: usize) -> Self {
        Job { ranks: ranks.max(1) as u32, ..self }
    }

    /// Spreads the ranks over this many groups, which talk over TCP as containers do.
    pub fn containers(self, containers: usize) -> Self {
        Job { containers: containers.max(1) as u32, ..self }
    }

    /// Sets the seed.
    pub fn seed(self, seed: u64) -> Self {
        Job { seed, ..self }
    }

    /// Has every rank crash at this superstep, from 1, and recover from a stored checkpoint of the last stage's end.
    /// The outcome must be that of a run without the crash. It fails if the job has fewer supersteps.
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
        (spec.seed, spec.map_reduce) = (self.seed, self.map_reduce);
        let (job_dir, output) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let ran = match &engine.runtime {
            Runtime::Bsp(engine) => {
                newt_container::rehearse(&spec, engine, (job_dir.path(), output.path()), self.crash_at)
            }
            Runtime::Batch(_) if self.crash_at.is_some() => {
                bail!("a batch job has no supersteps to crash at; try --chaos")
            }
            Runtime::Batch(engine) => newt_mapreduce::rehearse(&spec, engine, job_dir.path(), output.path()),
        }?;
        let result = serde_json::from_str(ran.result.as_deref().unwrap_or("null"))?;
        if let Some(message) = ran.error {
            return Err(Failure { message, result }.into());
        }
        let mut files = BTreeMap::new();
        read_tree(output.path(), "", &mut files)?;
        let parts = (0..).map_while(|part| take_part(&mut files, part)).collect();
        // Ranks give them in any order, and two runs' outcomes must be equal.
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
