//! What a job is to do, as the client fixed it.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{LaunchSpec, Stored};

/// The only key of the JSON object that stands for a path option among a program's options.
pub const INPUT_MARKER: &str = "$input";
/// The same as [`INPUT_MARKER`], for an option that names a file to write.
pub const OUTPUT_MARKER: &str = "$output";

/// Everything that a coordinator and its workers need to know of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSpec {
    /// The id that the job keeps across restarts and resumes.
    pub job_id: String,
    /// The YARN application that runs the job now.
    pub application_id: Option<String>,
    /// When the user asked for this run, in Unix seconds.
    pub submitted: f64,
    /// The program.
    pub program: ProgramId,
    /// The program's options, as JSON text.
    pub options: String,
    /// The files behind each of the program's input options.
    pub inputs: Vec<InputSpec>,
    /// The number of logical ranks. It never changes.
    pub ranks: u32,
    /// The seed of the ranks' random streams.
    pub seed: u64,
    /// Where the output goes.
    pub output: Option<OutputSpec>,
    /// The files that the program's options ask it to write.
    #[serde(default)]
    pub output_files: Vec<OutputFileSpec>,
    /// Whether the job runs as ranks or as tasks.
    #[serde(default)]
    pub execution: Execution,
    /// How the program's MapReduce jobs, if it has any, are divided into tasks.
    #[serde(default)]
    pub map_reduce: MapReduceOptions,
    /// The command, the variables and the files that the workers start with.
    #[serde(default, skip_serializing_if = "LaunchSpec::is_empty")]
    pub launch: LaunchSpec,
    /// The options that a resumed job may change.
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
    /// The coordinator places ranks and commits their checkpoints.
    #[default]
    Bsp,
    /// The coordinator assigns tasks and keeps a journal of them.
    Batch,
}

/// The options of MapReduce, which cannot change when a job is resumed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MapReduceOptions {
    /// The bytes of input for one map task. By default they follow from the input's size.
    pub split_size: Option<u64>,
    /// The number of reducers of a job. By default there is one for each rank.
    pub reducers: Option<u32>,
    /// The bytes that one task may use for sorting.
    pub sort_memory: u64,
    /// The replication of the files that tasks leave for later tasks. By default it is that of HDFS.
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

/// A program's identity, which tells whether an executable can restore a job's checkpoints.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramId {
    /// The program's name on the command line.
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
    /// The files, in the order in which they are read.
    pub files: Vec<FileSpec>,
    /// The HDFS blocks of the files, in order, as far as they were found when the job was submitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<BlockSpec>,
}

/// Where a piece of an input is kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockSpec {
    /// The block's range within the concatenation of the input's files.
    pub bytes: Range<u64>,
    /// The machines that hold the block, by YARN's names for them where it has any.
    pub hosts: Vec<String>,
}

/// A machine that holds input and has room for containers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreferredHost {
    /// The machine's name in YARN.
    pub host: String,
    /// The machine's rack.
    pub rack: String,
    /// How many containers to ask for there.
    pub containers: u32,
}

/// One input file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSpec {
    /// The name that messages give the file.
    pub name: String,
    /// The file's location: absolute, or relative to the job directory.
    pub location: String,
    /// The file's length in bytes.
    pub length: u64,
    /// A checksum of samples from all over the file, or 0 if none were taken.
    pub sample: u32,
    /// The file's `Fingerprint` as text, by which a job detects that its input has changed.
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
    /// Whether the location is on the client's disk. The job then commits to its own directory, and the client
    /// downloads from there.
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
    /// Whether the location is on the client's disk, as in [`OutputSpec`].
    pub download: bool,
}

impl OutputFileSpec {
    /// The file's name within the output directory, if it lies there. Such a file is committed with that directory.
    pub fn name_within(&self, output: Option<&OutputSpec>) -> Option<&str> {
        self.location.strip_prefix(&output?.location)?.strip_prefix('/')
    }
}

/// The options that do not affect a job's result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunOptions {
    /// Where the containers run. Jobs that release 0.1.0 stored lack this key.
    #[serde(default)]
    pub platform: Option<Platform>,
    /// How many containers should run ranks.
    pub containers: u32,
    /// The fewest containers with which the job starts or goes on.
    pub min_containers: u32,
    /// The number of idle containers that stand by to replace a lost one.
    pub spares: u32,
    /// The cores of each container.
    pub cores: u32,
    /// The memory limit of each container, on YARN.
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
    /// The seed from which `--chaos` chooses its deliberate crashes.
    pub chaos: Option<u64>,
    /// The ports that listeners may use.
    pub ports: Option<PortRange>,
    /// The YARN queue.
    pub queue: Option<String>,
    /// The machines on which to ask for the first containers, for data locality.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preferred_hosts: Vec<PreferredHost>,
    /// The job's priority, label, tags and access lists in YARN.
    #[serde(default)]
    #[serde(rename = "tenancy")]
    pub scheduling: SchedulingOptions,
    /// The replication of checkpoints on HDFS. By default it is that of HDFS.
    #[serde(default)]
    pub checkpoint_replication: Option<u32>,
    /// Whether the connections between the job's processes use TLS.
    #[serde(default)]
    pub encrypt: bool,
    /// Whether containers use TCP even where they could share memory.
    #[serde(default)]
    pub tcp_only: bool,
    /// How long after its submission the job must checkpoint and stop, because its delegation tokens will expire.
    #[serde(default)]
    pub token_limit: Option<Duration>,
}

/// Where a job's containers run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Platform {
    /// The containers are child processes of the client.
    Local,
    /// The containers are those of a YARN cluster.
    Yarn,
}

/// What YARN is told about an application besides its queue and its resources.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SchedulingOptions {
    /// The application's priority within its queue.
    pub priority: Option<u32>,
    /// The label of the cluster's partition to run in.
    pub node_label: Option<String>,
    /// Tags by which listings can be filtered.
    pub tags: Vec<String>,
    /// Who else may view the application, in Hadoop's ACL syntax.
    pub view_acl: Option<String>,
    /// Who else may kill the application.
    pub modify_acl: Option<String>,
}

impl RunOptions {
    /// The defaults for a job of this size.
    pub fn new(containers: u32, cores: u32) -> RunOptions {
        RunOptions {
            platform: Some(Platform::Local),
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
            scheduling: SchedulingOptions::default(),
            checkpoint_replication: None,
            encrypt: false,
            tcp_only: false,
            token_limit: None,
        }
    }

    /// Whether the job runs on YARN. Where a stored job does not say, a memory limit shows it, since only YARN has one.
    pub fn is_on_yarn(&self) -> bool {
        self.platform.map_or(self.memory_mb.is_some(), |platform| platform == Platform::Yarn)
    }

    /// How often each end of a control connection sends a heartbeat.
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
