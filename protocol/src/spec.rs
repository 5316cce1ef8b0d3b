//! What a job is to do, as the client fixed it.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Secret, Stored, Tls};

/// The only key of the JSON object that stands for a path option among a program's options.
pub const INPUT_MARKER: &str = "$input";
/// The same for an option that names a file to write.
pub const OUTPUT_MARKER: &str = "$output";

/// Everything that a coordinator and its workers need to know of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSpec {
    /// Names the job across restarts.
    pub job_id: String,
    /// The YARN application that runs it now.
    pub application_id: Option<String>,
    /// When the user asked for this run, in Unix seconds.
    pub submitted: f64,
    /// The program.
    pub program: ProgramId,
    /// The program's options, as JSON text.
    pub options: String,
    /// The files behind each of its path options.
    pub inputs: Vec<InputSpec>,
    /// The number of logical ranks. It never changes.
    pub ranks: u32,
    /// Seeds the ranks' random streams.
    pub seed: u64,
    /// Where the output goes.
    pub output: Option<OutputSpec>,
    /// The files that its options ask for.
    #[serde(default)]
    pub output_files: Vec<OutputFileSpec>,
    /// How it is run.
    #[serde(default)]
    pub execution: Execution,
    /// How its MapReduce jobs are cut up, if it has any.
    #[serde(default)]
    pub map_reduce: MapReduceOptions,
    /// What a resumed job may choose anew.
    pub run: RunOptions,
}

impl JobSpec {
    /// The most ranks that a container runs while the job has all the containers that it asks for.
    pub fn planned_ranks_per_container(&self) -> u32 {
        self.ranks.div_ceil(self.run.containers.max(1))
    }
}

impl Stored for JobSpec {
    const FORMAT: u32 = 1;
}

/// What the coordinator does for a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Execution {
    /// It places ranks, and commits their checkpoints.
    #[default]
    Bsp,
    /// It hands out tasks, and keeps a journal of them.
    Batch,
}

/// The options of MapReduce, which cannot change when a job is resumed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MapReduceOptions {
    /// The bytes of input for one map task, unless they follow from the input's size.
    pub split_size: Option<u64>,
    /// The reducers of a job, unless they are as many as the ranks.
    pub reducers: Option<u32>,
    /// The bytes that one task may use for sorting.
    pub sort_memory: u64,
    /// The copies of each file that a task leaves for later ones, unless they are as many as HDFS's default.
    pub intermediate_replication: Option<u32>,
}

impl Default for MapReduceOptions {
    fn default() -> Self {
        MapReduceOptions {
            split_size: None,
            reducers: None,
            sort_memory: 64 << 20,
            intermediate_replication: None,
        }
    }
}

/// Tells whether an executable can go on from a job's checkpoints.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramId {
    /// Its name on the command line.
    pub name: String,
    /// The version that the program declares for its saved types.
    pub state_version: u32,
}

/// The files behind one path option.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputSpec {
    /// The option's name, without dashes in front.
    pub option: String,
    /// The option's value in [`JobSpec::options`].
    pub given: String,
    /// The file, directory or glob: absolute, or relative to the job directory.
    pub pattern: String,
    /// In the order in which they are read.
    pub files: Vec<FileSpec>,
    /// In order, as far as they were found when the job was submitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<BlockSpec>,
}

/// Where a piece of an input is kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockSpec {
    /// Within the files' bytes, end to end.
    pub bytes: Range<u64>,
    /// By YARN's names, where it has them.
    pub hosts: Vec<String>,
}

/// A machine that holds input, and has room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreferredHost {
    /// As YARN names it.
    pub host: String,
    /// Its rack.
    pub rack: String,
    /// How many containers to ask for there.
    pub containers: u32,
}

/// One input file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSpec {
    /// As the user knows it.
    pub name: String,
    /// Absolute, or relative to the job directory.
    pub location: String,
    /// In bytes.
    pub length: u64,
    /// A checksum of samples from all over the file, or 0 if none were taken.
    pub sample: u32,
    /// As storage writes it.
    #[serde(default)]
    pub fingerprint: Option<String>,
}

impl FileSpec {
    /// The checksum of its samples, if any were taken.
    pub fn sample(&self) -> Option<u32> {
        (self.sample != 0).then_some(self.sample)
    }
}

/// Where a job's output goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputSpec {
    /// The output directory.
    pub location: String,
    /// Whether an existing directory is replaced.
    pub overwrite: bool,
    /// The location is on the client's disk: the job commits to its own directory, and the client downloads.
    pub download: bool,
}

/// A file that one of the program's options asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputFileSpec {
    /// The option's name, without dashes in front.
    pub option: String,
    /// The option's value in [`JobSpec::options`].
    pub given: String,
    /// Where the file goes.
    pub location: String,
    /// As in [`OutputSpec`].
    pub download: bool,
}

impl OutputFileSpec {
    /// Its name within the output directory, if it lies there. It is then committed with that directory.
    pub fn name_within(&self, output: Option<&OutputSpec>) -> Option<&str> {
        self.location.strip_prefix(&output?.location)?.strip_prefix('/')
    }
}

/// The options that do not affect a job's result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunOptions {
    /// How many containers should run ranks.
    pub containers: u32,
    /// The fewest to start or go on with.
    pub min_containers: u32,
    /// Warm standby containers.
    pub spares: u32,
    /// Per container.
    pub cores: u32,
    /// Per container, where a limit is enforced.
    pub memory_mb: Option<u64>,
    /// When to take checkpoints.
    pub checkpoint_every: CheckpointEvery,
    /// How long a container or a connection may be silent.
    pub heartbeat_timeout: Duration,
    /// How long to wait for all containers before going on with fewer.
    pub start_timeout: Duration,
    /// How long a worker waits for a coordinator.
    pub orphan_timeout: Duration,
    /// How many failures the job survives.
    pub max_failures: u32,
    /// When to checkpoint and stop.
    pub time_limit: Option<Duration>,
    /// Seeds deliberate crashes.
    pub chaos: Option<u64>,
    /// The ports that listeners may use.
    pub ports: Option<PortRange>,
    /// The YARN queue.
    pub queue: Option<String>,
    /// Where the first containers had best be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preferred_hosts: Vec<PreferredHost>,
    /// Its place among a cluster's other applications.
    #[serde(default)]
    pub tenancy: Tenancy,
    /// The copies of each checkpoint on HDFS, unless they are as many as its default.
    #[serde(default)]
    pub checkpoint_replication: Option<u32>,
    /// Whether the connections between its processes use TLS.
    #[serde(default)]
    pub encrypt: bool,
    /// How long after its submission it must checkpoint and stop, because its tokens will expire.
    #[serde(default)]
    pub token_limit: Option<Duration>,
}

/// A job's place among a cluster's other applications.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tenancy {
    /// Within its queue.
    pub priority: Option<u32>,
    /// The partition of the cluster.
    pub node_label: Option<String>,
    /// For listings.
    pub tags: Vec<String>,
    /// Who else may look, as Hadoop writes that.
    pub view_acl: Option<String>,
    /// Who else may kill it.
    pub modify_acl: Option<String>,
}

impl RunOptions {
    /// The defaults for a job of this size.
    pub fn new(containers: u32, cores: u32) -> RunOptions {
        RunOptions {
            containers,
            min_containers: 1,
            spares: 0,
            cores,
            memory_mb: None,
            checkpoint_every: CheckpointEvery::Auto,
            heartbeat_timeout: Duration::from_secs(10),
            start_timeout: Duration::from_secs(60),
            orphan_timeout: Duration::from_secs(300),
            max_failures: containers.saturating_mul(2).max(20),
            time_limit: None,
            chaos: None,
            ports: None,
            queue: None,
            preferred_hosts: Vec::new(),
            tenancy: Tenancy::default(),
            checkpoint_replication: None,
            encrypt: false,
            token_limit: None,
        }
    }

    /// Whether the job runs on YARN, where alone it has a memory limit.
    pub fn is_on_yarn(&self) -> bool {
        self.memory_mb.is_some()
    }

    /// The settings of TLS, if the job uses it.
    pub fn tls(&self, secret: &Secret) -> std::io::Result<Option<Tls>> {
        self.encrypt.then(|| Tls::new(secret)).transpose()
    }

    /// How often each side of a control connection speaks.
    pub fn heartbeat_interval(&self) -> Duration {
        (self.heartbeat_timeout / 5).min(Duration::from_millis(250))
    }
}

/// How often a job takes a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckpointEvery {
    /// At an interval chosen from the measured cost.
    Auto,
    /// Not at all: a failure starts the program again.
    Never,
    /// After this much time.
    Interval(Duration),
    /// After this many supersteps.
    Supersteps(u64),
}

/// The ports from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortRange {
    /// The lowest port.
    pub first: u16,
    /// The highest port.
    pub last: u16,
}
