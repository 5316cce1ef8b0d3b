//! The job, the cluster and the faults of one simulation.

use std::time::Duration;

use newt_appmaster::coordinator::JobPaths;
use newt_protocol::{CheckpointEvery, JobSpec, Platform, ProgramId, RunOptions};

use crate::faults::{FAULTS, Fault};
use crate::world::{Millis, Random, SECOND};

#[derive(Clone, Debug)]
pub struct Setup {
    pub options: RunOptions,
    pub ranks: u32,
    pub supersteps: u64,
    pub superstep_time: Millis,
    pub mib_per_rank: u64,
    /// The superstep at which the program returns an error.
    pub fails_at: Option<u64>,
    /// The superstep at which the program crashes its process.
    pub crashes_at: Option<u64>,
    pub hosts: u64,
    /// How many containers the cluster has room for.
    pub capacity: usize,
    /// The faults of this run, each with its odds: one in so many seconds or occasions.
    pub faults: Vec<(Fault, u64)>,
    /// No fault begins after this.
    pub healed_at: Millis,
}

impl Setup {
    /// A job of five minutes with two ranks per container, on a cluster where nothing goes wrong.
    pub fn without_faults(containers: u32) -> Setup {
        Setup {
            options: RunOptions::new(containers, 1),
            ranks: 2 * containers,
            supersteps: 300,
            superstep_time: SECOND,
            mib_per_rank: 100,
            fails_at: None,
            crashes_at: None,
            hosts: 4,
            capacity: usize::MAX,
            faults: Vec::new(),
            healed_at: 0,
        }
    }

    pub fn from_seed(seed: u64) -> Setup {
        let random = &mut Random::new(seed);
        let containers = match seed % 1000 {
            999 => 1000,
            _ if random.one_in(50) => random.range(9..=100),
            _ => random.range(1..=8),
        };
        let ranks = if containers < 1000 && random.one_in(10) {
            random.range(1..=containers)
        } else {
            random.range(containers..=3 * containers)
        };
        let supersteps = random.range(1..=120);
        let mut faults = Vec::new();
        let rarity = random.pick(&[2, 4, 10]);
        for &(fault, odds) in FAULTS {
            if random.one_in(rarity) {
                faults.push((fault, odds * random.pick(&[1, 2, 5])));
            }
        }
        Setup {
            options: options(random, containers, ranks),
            ranks: ranks as u32,
            supersteps,
            superstep_time: random.pick(&[20, 300, SECOND, 2 * SECOND]),
            fails_at: random.one_in(30).then(|| random.range(1..=supersteps)),
            crashes_at: random.one_in(30).then(|| random.range(1..=supersteps)),
            hosts: random.range(1..=5),
            faults,
            healed_at: random.range(10..=200) * SECOND,
            ..Setup::without_faults(1)
        }
    }

    /// How many containers the job should hold.
    pub fn target(&self) -> usize {
        self.wanted() + self.options.spares as usize
    }

    pub fn wanted(&self) -> usize {
        self.options.containers.min(self.ranks) as usize
    }

    pub fn spec(&self) -> JobSpec {
        JobSpec {
            execution: Default::default(),
            map_reduce: Default::default(),
            launch: Default::default(),
            job_id: "job".into(),
            application_id: Some("application".into()),
            submitted: 0.0,
            program: ProgramId { name: "model".into(), state_version: 1 },
            options: "{}".into(),
            inputs: Vec::new(),
            ranks: self.ranks,
            seed: 0,
            output_files: Vec::new(),
            output: None,
            run: RunOptions {
                platform: self.options.memory_mb.map(|_| Platform::Yarn),
                ..self.options.clone()
            },
        }
    }
}

pub fn paths(job_dir: &str) -> JobPaths {
    JobPaths { job_dir: job_dir.into(), epoch_parts: Box::new(|_| None), task_parts: None }
}

fn options(random: &mut Random, containers: u64, ranks: u64) -> RunOptions {
    let interval = CheckpointEvery::Interval(Duration::from_millis(random.range(1..=20_000)));
    let supersteps = CheckpointEvery::Supersteps(random.range(1..=20));
    let defaults = RunOptions::new(containers as u32, 1);
    RunOptions {
        min_containers: if random.one_in(2) { 1 } else { random.range(1..=containers) as u32 },
        spares: random.pick(&[0, 0, 1, 3]),
        memory_mb: random.one_in(2).then(|| 100 * ranks.div_ceil(containers) + random.range(0..=400)),
        checkpoint_every: random.pick(&[
            CheckpointEvery::Auto,
            CheckpointEvery::Auto,
            CheckpointEvery::Never,
            interval,
            supersteps,
        ]),
        start_timeout: Duration::from_secs(random.pick(&[5, 20, 60])),
        max_failures: random.pick(&[0, 3, defaults.max_failures, u32::MAX, u32::MAX, u32::MAX]),
        time_limit: random.one_in(15).then(|| Duration::from_secs(random.range(1..=100))),
        chaos: random.one_in(5).then(|| random.range(0..=u64::MAX)),
        ..defaults
    }
}
