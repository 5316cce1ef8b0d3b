//! The options that several commands share. Their doc comments are the text of `--help`.
//!
//! Each option's id starts with `newt.`, so that it cannot clash with the name of a program's field.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use newt_protocol::{
    CheckpointEvery, MAX_TASKS, MapReduceOptions, Platform, PortRange, RunOptions, SchedulingOptions,
};
use newt_storage::Bare;

use super::values;
use crate::error::{ClientError, Result};

pub(crate) const MAX_RANKS: u32 = 16_384;
const MAX_CONTAINERS: i64 = 4096;
/// A larger number of local processes is most likely a typing mistake, and would overload the machine.
const MAX_LOCAL_CONTAINERS: u32 = 1024;
const MAX_RANKS_PER_CONTAINER: u32 = 1024;
const DEFAULT_YARN_CONTAINERS: u32 = 2;
const DEFAULT_YARN_MEMORY_MB: u64 = 2048;

/// The command that starts a job on a platform.
pub(crate) fn verb_for(platform: Platform) -> &'static str {
    if platform == Platform::Yarn { "submit" } else { "run" }
}

/// What a path without a scheme means on a platform.
pub(crate) fn bare_paths_on(platform: Platform) -> Bare {
    if platform == Platform::Yarn { Bare::DefaultFs } else { Bare::Local }
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "General options")]
#[group(skip)]
pub(crate) struct GeneralOptions {
    /// Print the result as one JSON object on standard output, even if the command fails
    #[arg(long = "json", id = "newt.json")]
    pub json: bool,
    /// Print only the result and errors, without progress
    #[arg(long = "quiet", id = "newt.quiet")]
    pub quiet: bool,
    /// Read Hadoop's settings (core-site.xml, yarn-site.xml and so on) from this directory [default:
    /// $HADOOP_CONF_DIR]
    #[arg(long = "conf-dir", id = "newt.conf-dir", value_name = "DIR")]
    pub conf_dir: Option<PathBuf>,
    /// Override one Hadoop setting. May be given several times
    #[arg(short = 'D', id = "newt.settings", value_name = "KEY=VALUE", value_parser = values::setting)]
    pub settings: Vec<(String, String)>,
    /// Log in to Kerberos as this principal. Needs --keytab [default: use the ticket from kinit]
    #[arg(long = "principal", id = "newt.principal", value_name = "NAME")]
    principal: Option<String>,
    /// Read the keys of --principal from this keytab. The file is never sent to the cluster
    #[arg(long = "keytab", id = "newt.keytab", value_name = "FILE")]
    keytab: Option<String>,
    /// Trust the certificate authority in this PEM file for HTTPS connections to YARN [default: the system's
    /// authorities]
    #[arg(long = "ca-cert", id = "newt.ca-cert", value_name = "FILE")]
    ca_cert: Option<String>,
}

impl GeneralOptions {
    /// The Hadoop settings that these options override.
    pub fn overrides(&self) -> Vec<(String, String)> {
        let named = [
            ("newt.principal", &self.principal),
            ("newt.keytab", &self.keytab),
            ("newt.ca-cert", &self.ca_cert),
        ];
        let named = named.into_iter().filter_map(|(key, value)| Some((key.into(), value.clone()?)));
        self.settings.iter().cloned().chain(named).collect()
    }
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Job options")]
#[group(skip)]
pub(crate) struct JobOptions {
    /// Run the job in this many worker processes. On YARN, each is a container [default: 1 locally, 2 on
    /// YARN]
    #[arg(long = "containers", id = "newt.containers", value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_CONTAINERS))]
    pub containers: Option<u32>,
    /// Give each container this many CPU cores [default: an equal share of this machine's cores locally, 1 on
    /// YARN]
    #[arg(long = "cores", id = "newt.cores", value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_RANKS_PER_CONTAINER)))]
    pub cores: Option<u32>,
    /// Give each container this much memory, such as 512M or 4G. Only YARN enforces the limit [default: 2G]
    #[arg(long = "memory", id = "newt.memory", value_name = "SIZE", value_parser = values::memory)]
    pub memory_mb: Option<u64>,
    /// Divide the work into this many ranks (parallel parts), which the containers share. Results are
    /// deterministic: the same number of ranks gives bit-identical output on any number of containers
    /// [default: containers x cores]
    #[arg(long = "ranks", id = "newt.ranks", value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_RANKS)))]
    pub ranks: Option<u32>,
    /// Seed the program's random numbers. The same seed and --ranks make a run reproducible [default: 0]
    #[arg(long = "seed", id = "newt.seed", value_name = "N")]
    pub seed: Option<u64>,
    /// Write the output files (part-00000 and so on) to this directory. It appears atomically when the job
    /// succeeds
    #[arg(long = "output", id = "newt.output", value_name = "DIR")]
    pub output: Option<String>,
    /// Replace the --output directory if it exists. The old one stays until the job has succeeded
    #[arg(long = "overwrite", id = "newt.overwrite")]
    pub overwrite: bool,
    /// Encrypt the traffic between the job's processes with TLS [default: on if the cluster encrypts its own
    /// traffic]
    #[arg(long = "encrypt", id = "newt.encrypt", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", ignore_case = true)]
    pub encrypt: Option<bool>,
    /// Let containers on one host talk through shared memory. With false, they use TCP [default: true]
    #[arg(long = "shared-memory", id = "newt.shared-memory", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", ignore_case = true)]
    shared_memory: Option<bool>,
    /// Serve a local job's status page (web UI) at 127.0.0.1, on PORT or else any free port. On YARN, the
    /// page is always at the application's tracking URL
    #[arg(long = "ui", id = "newt.ui", value_name = "PORT", num_args = 0..=1, default_missing_value = "0")]
    pub ui: Option<u16>,
    #[command(flatten)]
    pub launch: LaunchOptions,
    #[command(flatten)]
    pub recovery: Recovery,
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Files and variables")]
#[group(skip)]
pub(crate) struct LaunchOptions {
    /// Start every worker with this environment variable. Without a value, it has the one that it has here. May
    /// be given several times
    #[arg(long = "env", id = "newt.env", value_name = "NAME[=VALUE]", value_parser = values::variable)]
    pub variables: Vec<(String, String)>,
    /// Put these files or directories into every worker's working directory, each under its own name or NAME.
    /// A path without a scheme is on this machine, even with `submit`
    #[arg(long = "files", id = "newt.files", value_name = "PATH[#NAME],...")]
    pub files: Vec<String>,
    /// Like --files, but unpack each .zip, .jar, .tar, .tar.gz or .tgz file into a directory of that name
    #[arg(long = "archives", id = "newt.archives", value_name = "PATH[#NAME],...")]
    pub archives: Vec<String>,
}

impl LaunchOptions {
    /// The lists of paths that were given.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.iter().chain(&self.archives)
    }
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Recovery options")]
#[group(skip)]
pub(crate) struct Recovery {
    /// Choose how often the job saves a checkpoint to recover from: after a time (30s), after a number of
    /// supersteps (100steps), never, or auto, which adapts the interval to the measured cost of a checkpoint
    /// [default: auto]
    #[arg(long = "checkpoint-every", id = "newt.checkpoint-every", value_name = "WHEN", value_parser = values::checkpoint_every)]
    checkpoint_every: Option<CheckpointEvery>,
    /// Keep this many replicas of each checkpoint on HDFS [default: the setting dfs.replication]
    #[arg(long = "checkpoint-replication", id = "newt.checkpoint-replication", value_name = "N", value_parser = value_parser!(u32).range(1..=512))]
    checkpoint_replication: Option<u32>,
    /// Never run on fewer containers than this, either at the start or after a failure [default: 1]
    #[arg(long = "min-containers", id = "newt.min-containers", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    min_containers: Option<u32>,
    /// Keep this many extra containers idle, so that a lost container is replaced without waiting for a new
    /// one [default: 0]
    #[arg(long = "spares", id = "newt.spares", value_name = "N", value_parser = value_parser!(u32).range(..=MAX_CONTAINERS))]
    spares: Option<u32>,
    /// Wait this long for all containers, and then start with those that have arrived [default: 60s]
    #[arg(long = "start-timeout", id = "newt.start-timeout", value_name = "TIME", value_parser = values::time)]
    start_timeout: Option<Duration>,
    /// Treat a container or connection as failed after it has been silent for this long [default: 10s]
    #[arg(long = "heartbeat-timeout", id = "newt.heartbeat-timeout", value_name = "TIME", value_parser = values::heartbeat_timeout)]
    heartbeat_timeout: Option<Duration>,
    /// If the job's coordinator (YARN's ApplicationMaster) dies, let the workers wait this long for a new one
    /// before they exit [default: 5m]
    #[arg(long = "orphan-timeout", id = "newt.orphan-timeout", value_name = "TIME", value_parser = values::time)]
    orphan_timeout: Option<Duration>,
    /// Recover from at most this many failures, and then fail the job. Containers that YARN preempts do not
    /// count [default: 20, or 2 per container if that is more]
    #[arg(long = "max-failures", id = "newt.max-failures", value_name = "N")]
    max_failures: Option<u32>,
    /// Save a checkpoint and stop the job after it has run this long. `resume` continues it later
    #[arg(long = "time-limit", id = "newt.time-limit", value_name = "TIME", value_parser = values::time)]
    time_limit: Option<Duration>,
    /// Test fault tolerance by killing up to six of the job's containers while it runs. SEED is any number,
    /// and determines which containers are killed and when. A correct program still gives the same output as
    /// without this option
    #[arg(long = "chaos", id = "newt.chaos", value_name = "SEED")]
    chaos: Option<u64>,
}

#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "YARN options")]
#[group(skip)]
pub(crate) struct YarnOptions {
    /// Submit the job to this YARN queue
    #[arg(long = "queue", id = "newt.queue", value_name = "QUEUE")]
    pub queue: Option<String>,
    /// Show the job under this name in YARN [default: the program's name]
    #[arg(long = "name", id = "newt.name", value_name = "NAME")]
    pub name: Option<String>,
    /// Print the application id and exit, instead of waiting for the job. `wait` and `status` take that id
    #[arg(long = "detach", id = "newt.detach")]
    pub detach: bool,
    /// Listen only on this range of TCP ports, such as 40000-40100, to suit a firewall [default: any port]
    #[arg(long = "ports", id = "newt.ports", value_name = "A-B", value_parser = values::ports)]
    pub ports: Option<PortRange>,
    /// Set the job's priority within its queue. Higher numbers go first, up to the cluster's maximum
    /// [default: 0]
    #[arg(long = "priority", id = "newt.priority", value_name = "N", value_parser = value_parser!(u32).range(..=i64::from(i32::MAX)))]
    priority: Option<u32>,
    /// Run only on nodes that have this YARN node label [default: the queue's default label]
    #[arg(long = "node-label", id = "newt.node-label", value_name = "LABEL")]
    node_label: Option<String>,
    /// Tag the application, so that it can be found in YARN's listings. May be given several times
    #[arg(long = "tag", id = "newt.tag", value_name = "TAG", value_delimiter = ',', value_parser = values::tag)]
    tags: Vec<String>,
    /// Let others see the job and its logs. LIST has users, then a space, then groups ("ann,bob staff"), or
    /// is "*" for everyone
    #[arg(long = "view-acl", id = "newt.view-acl", value_name = "LIST")]
    view_acl: Option<String>,
    /// Let others kill the job. LIST has the same form as for --view-acl
    #[arg(long = "modify-acl", id = "newt.modify-acl", value_name = "LIST")]
    modify_acl: Option<String>,
    /// Cancel the job if YARN has not started it after this long. Has no effect with --detach [default: wait
    /// indefinitely]
    #[arg(long = "queue-timeout", id = "newt.queue-timeout", value_name = "TIME", value_parser = values::time)]
    pub queue_timeout: Option<Duration>,
    /// Send this executable to the cluster instead of the running one. It must be a build of the same
    /// program, for nodes with another architecture or glibc
    #[arg(long = "executable", id = "newt.executable", value_name = "FILE")]
    pub executable: Option<PathBuf>,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Job options")]
#[group(skip)]
pub(crate) struct NewJob {
    /// Keep the job's checkpoints and event log in this directory, which `resume` takes [default:
    /// .newt/APP_ID in your HDFS home, or ~/.local/state/newt/jobs/JOB_ID locally]
    #[arg(long = "job-dir", id = "newt.job-dir", value_name = "DIR")]
    pub job_dir: Option<String>,
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "MapReduce options")]
#[group(skip)]
pub(crate) struct TaskOptions {
    /// Give each map task this much input. On the batch engine, a task that is much slower than the others is
    /// also started a second time (speculative execution) [default: 4M to 128M, depending on the input's
    /// size]
    #[arg(long = "split-size", id = "newt.split-size", value_name = "SIZE", value_parser = values::split_size)]
    split_size: Option<u64>,
    /// Run this many reduce tasks in each MapReduce job [default: the number of ranks]
    #[arg(long = "reducers", id = "newt.reducers", value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_TASKS)))]
    reducers: Option<u32>,
    /// Let each running task use this much memory for sorting, before it spills to disk [default: 64M]
    #[arg(long = "sort-memory", id = "newt.sort-memory", value_name = "SIZE", value_parser = values::sort_memory)]
    sort_memory: Option<u64>,
    /// Keep this many HDFS replicas of the intermediate data between tasks. 1 is fastest, but if a node is
    /// lost, the tasks whose output it held must run again [default: the setting dfs.replication]
    #[arg(long = "intermediate-replication", id = "newt.intermediate-replication", value_name = "N", value_parser = value_parser!(u32).range(1..=512))]
    intermediate_replication: Option<u32>,
}

impl YarnOptions {
    fn scheduling(&self, earlier: SchedulingOptions) -> SchedulingOptions {
        SchedulingOptions {
            priority: self.priority.or(earlier.priority),
            node_label: self.node_label.clone().or(earlier.node_label),
            tags: if self.tags.is_empty() { earlier.tags } else { self.tags.clone() },
            view_acl: self.view_acl.clone().or(earlier.view_acl),
            modify_acl: self.modify_acl.clone().or(earlier.modify_acl),
        }
    }
}

impl From<TaskOptions> for MapReduceOptions {
    fn from(options: TaskOptions) -> Self {
        let TaskOptions { split_size, reducers, sort_memory, intermediate_replication } = options;
        let sort_memory = sort_memory.unwrap_or(MapReduceOptions::default().sort_memory);
        MapReduceOptions { split_size, reducers, sort_memory, intermediate_replication }
    }
}

impl JobOptions {
    /// Builds a run's options. An option that was not given keeps its value from the `earlier` run, or its
    /// default.
    pub fn run_options(
        &self,
        platform: Platform,
        yarn: &YarnOptions,
        earlier: Option<&RunOptions>,
    ) -> Result<RunOptions> {
        let is_yarn = platform == Platform::Yarn;
        let containers = self.containers.or(earlier.map(|earlier| earlier.containers));
        let containers = containers.unwrap_or(if is_yarn { DEFAULT_YARN_CONTAINERS } else { 1 });
        // The cores and memory of an earlier run carry over only from YARN to YARN.
        let earlier_on_yarn = earlier.filter(|earlier| is_yarn && earlier.is_on_yarn());
        let machine_cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let cores = self.cores.or(earlier_on_yarn.map(|earlier| earlier.cores));
        let cores = cores.unwrap_or(if is_yarn { 1 } else { (machine_cores / containers).max(1) });
        let memory_mb = self.memory_mb.or(earlier_on_yarn.and_then(|earlier| earlier.memory_mb));

        let (given, base) =
            (&self.recovery, earlier.cloned().unwrap_or_else(|| RunOptions::new(containers, cores)));
        let options = RunOptions {
            containers,
            cores,
            platform: Some(platform),
            memory_mb: is_yarn.then(|| memory_mb.unwrap_or(DEFAULT_YARN_MEMORY_MB)),
            min_containers: given.min_containers.unwrap_or(base.min_containers.min(containers)),
            spares: given.spares.unwrap_or(base.spares),
            checkpoint_every: given.checkpoint_every.unwrap_or(base.checkpoint_every),
            heartbeat_timeout: given.heartbeat_timeout.unwrap_or(base.heartbeat_timeout),
            start_timeout: given.start_timeout.unwrap_or(base.start_timeout),
            orphan_timeout: given.orphan_timeout.unwrap_or(base.orphan_timeout),
            max_failures: given.max_failures.unwrap_or(base.max_failures),
            time_limit: given.time_limit,
            chaos: given.chaos,
            ports: yarn.ports.or(base.ports).filter(|_| is_yarn),
            queue: yarn.queue.clone().or(base.queue).filter(|_| is_yarn),
            preferred_hosts: Vec::new(),
            scheduling: yarn.scheduling(base.scheduling),
            checkpoint_replication: given.checkpoint_replication.or(base.checkpoint_replication),
            encrypt: self.encrypt.unwrap_or(base.encrypt),
            tcp_only: self.shared_memory.map_or(base.tcp_only, |shared| !shared),
            token_limit: None,
        };
        if options.min_containers > containers {
            let min = options.min_containers;
            return Err(ClientError::Usage(format!(
                "--min-containers {min} is above --containers {containers}"
            )));
        }
        if !is_yarn && containers + options.spares > MAX_LOCAL_CONTAINERS {
            return Err(ClientError::Usage(format!(
                "a local job can have {MAX_LOCAL_CONTAINERS} --containers, spares included"
            )));
        }
        Ok(options)
    }
}

/// Refuses a number of ranks that is too high for the job or for its containers.
pub(crate) fn check_ranks(ranks: u32, containers: u32) -> Result<()> {
    if ranks > MAX_RANKS || ranks.div_ceil(containers) > MAX_RANKS_PER_CONTAINER {
        return Err(ClientError::Usage(format!(
            "{ranks} ranks in {containers} containers are too many: a job can have {MAX_RANKS}, and a container \
             {MAX_RANKS_PER_CONTAINER}"
        )));
    }
    Ok(())
}

#[derive(Args, Debug)]
#[group(skip)]
pub(crate) struct CleanOptions {
    /// Remove only what has not been modified for this long, such as 12h or 30d
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = values::age)]
    pub older_than: Duration,
    /// List what would be removed, but remove nothing
    #[arg(long)]
    pub dry_run: bool,
}
