//! The options that the commands share.
//!
//! Their ids have a prefix, so that they cannot clash with the names of a program's fields.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use newt_protocol::{
    CheckpointEvery, MAX_TASKS, MapReduceOptions, Platform, PortRange, RunOptions, SchedulingOptions,
};
use newt_storage::Bare;

use super::values;
use crate::error::{ClientError, Result};

pub(crate) const MOST_RANKS: u32 = 16_384;
const MOST_CONTAINERS: i64 = 4096;
/// More local processes than this are a slip of the finger, and would bring a machine to its knees.
const MOST_LOCAL_CONTAINERS: u32 = 256;
const MOST_RANKS_PER_CONTAINER: u32 = 1024;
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
pub(crate) struct General {
    /// Print one JSON object on standard output, on failure too
    #[arg(long = "json", id = "newt.json")]
    pub json: bool,
    /// Print only the result and errors
    #[arg(long = "quiet", id = "newt.quiet")]
    pub quiet: bool,
    /// The directory with Hadoop's *-site.xml files [default: $HADOOP_CONF_DIR]
    #[arg(long = "conf-dir", id = "newt.conf-dir", value_name = "DIR")]
    pub conf_dir: Option<PathBuf>,
    /// Override a Hadoop setting
    #[arg(short = 'D', id = "newt.settings", value_name = "KEY=VALUE", value_parser = values::setting)]
    pub settings: Vec<(String, String)>,
    /// Log in to Kerberos as this principal, with --keytab [default: the ticket from kinit]
    #[arg(long = "principal", id = "newt.principal", value_name = "NAME")]
    principal: Option<String>,
    /// That principal's keys, which stay on this machine
    #[arg(long = "keytab", id = "newt.keytab", value_name = "FILE")]
    keytab: Option<String>,
    /// The authority to trust for HTTPS to YARN, as PEM [default: the system's]
    #[arg(long = "ca-cert", id = "newt.ca-cert", value_name = "FILE")]
    ca_cert: Option<String>,
}

impl General {
    /// The settings that these options stand for.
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
    /// Processes that run ranks [default: 1 locally, 2 on YARN]
    #[arg(long = "containers", id = "newt.containers", value_name = "N", value_parser = value_parser!(u32).range(1..=MOST_CONTAINERS))]
    pub containers: Option<u32>,
    /// Cores per container [default: a share of this machine's, 1 on YARN]
    #[arg(long = "cores", id = "newt.cores", value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MOST_RANKS_PER_CONTAINER)))]
    pub cores: Option<u32>,
    /// Memory per container, enforced on YARN only [default: 2G]
    #[arg(long = "memory", id = "newt.memory", value_name = "SIZE", value_parser = values::memory)]
    pub memory_mb: Option<u64>,
    /// Logical ranks. The same number gives the same bits on any containers [default: containers x cores]
    #[arg(long = "ranks", id = "newt.ranks", value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MOST_RANKS)))]
    pub ranks: Option<u32>,
    /// Seed of the ranks' random streams [default: 0]
    #[arg(long = "seed", id = "newt.seed", value_name = "N")]
    pub seed: Option<u64>,
    /// Directory for the part files. It appears whole, or not at all
    #[arg(long = "output", id = "newt.output", value_name = "DIR")]
    pub output: Option<String>,
    /// Replace an existing output directory once the job has succeeded
    #[arg(long = "overwrite", id = "newt.overwrite")]
    pub overwrite: bool,
    /// Use TLS between the job's processes [default: if the cluster's settings ask for privacy]
    #[arg(long = "encrypt", id = "newt.encrypt", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", ignore_case = true)]
    pub encrypt: Option<bool>,
    /// Serve a local job's status page on loopback. On YARN the page is always at the tracking URL
    #[arg(long = "ui", id = "newt.ui", value_name = "PORT", num_args = 0..=1, default_missing_value = "0")]
    pub ui: Option<u16>,
    #[command(flatten)]
    pub recovery: Recovery,
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Recovery options")]
#[group(skip)]
pub(crate) struct Recovery {
    /// auto, never, a time (30s) or a count of supersteps (100steps) [default: auto]
    #[arg(long = "checkpoint-every", id = "newt.checkpoint-every", value_name = "WHEN", value_parser = values::checkpoint_every)]
    checkpoint_every: Option<CheckpointEvery>,
    /// Copies of each checkpoint on HDFS [default: dfs.replication]
    #[arg(long = "checkpoint-replication", id = "newt.checkpoint-replication", value_name = "N", value_parser = value_parser!(u32).range(1..=512))]
    checkpoint_replication: Option<u32>,
    /// The fewest containers to start or go on with [default: 1]
    #[arg(long = "min-containers", id = "newt.min-containers", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    min_containers: Option<u32>,
    /// Standby containers that take over at once from a lost one [default: 0]
    #[arg(long = "spares", id = "newt.spares", value_name = "N", value_parser = value_parser!(u32).range(..=MOST_CONTAINERS))]
    spares: Option<u32>,
    /// How long to wait for all containers before starting with fewer [default: 60s]
    #[arg(long = "start-timeout", id = "newt.start-timeout", value_name = "TIME", value_parser = values::time)]
    start_timeout: Option<Duration>,
    /// How long a container or connection may be silent before it counts as lost [default: 10s]
    #[arg(long = "heartbeat-timeout", id = "newt.heartbeat-timeout", value_name = "TIME", value_parser = values::heartbeat_timeout)]
    heartbeat_timeout: Option<Duration>,
    /// How long a worker waits for a new coordinator before it exits [default: 5m]
    #[arg(long = "orphan-timeout", id = "newt.orphan-timeout", value_name = "TIME", value_parser = values::time)]
    orphan_timeout: Option<Duration>,
    /// How many failures to survive. Preemption does not count [default: 20, or 2 per container if that is more]
    #[arg(long = "max-failures", id = "newt.max-failures", value_name = "N")]
    max_failures: Option<u32>,
    /// Take a checkpoint and stop after running this long, to go on later with `resume`
    #[arg(long = "time-limit", id = "newt.time-limit", value_name = "TIME", value_parser = values::time)]
    time_limit: Option<Duration>,
    /// Kill containers at seeded supersteps, to check that the program recovers to the same output
    #[arg(long = "chaos", id = "newt.chaos", value_name = "SEED")]
    chaos: Option<u64>,
}

#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "YARN options")]
#[group(skip)]
pub(crate) struct YarnOptions {
    /// The scheduler's queue
    #[arg(long = "queue", id = "newt.queue", value_name = "QUEUE")]
    pub queue: Option<String>,
    /// The application's name [default: the program's]
    #[arg(long = "name", id = "newt.name", value_name = "NAME")]
    pub name: Option<String>,
    /// Print the application id and return, instead of following the job
    #[arg(long = "detach", id = "newt.detach")]
    pub detach: bool,
    /// The ports that the job's processes may listen on [default: any]
    #[arg(long = "ports", id = "newt.ports", value_name = "A-B", value_parser = values::ports)]
    pub ports: Option<PortRange>,
    /// Higher goes first within the queue, up to the cluster's limit [default: 0]
    #[arg(long = "priority", id = "newt.priority", value_name = "N", value_parser = value_parser!(u32).range(..=i64::from(i32::MAX)))]
    priority: Option<u32>,
    /// Run on the nodes with this label [default: the queue's]
    #[arg(long = "node-label", id = "newt.node-label", value_name = "LABEL")]
    node_label: Option<String>,
    /// A tag for YARN's listings; repeat it for more
    #[arg(long = "tag", id = "newt.tag", value_name = "TAG", value_delimiter = ',', value_parser = values::tag)]
    tags: Vec<String>,
    /// Who else may see the job and its logs: "user,user group,group" or "*"
    #[arg(long = "view-acl", id = "newt.view-acl", value_name = "LIST")]
    view_acl: Option<String>,
    /// Who else may kill the job
    #[arg(long = "modify-acl", id = "newt.modify-acl", value_name = "LIST")]
    modify_acl: Option<String>,
    /// Withdraw the job if YARN has not started it by then [default: wait]
    #[arg(long = "queue-timeout", id = "newt.queue-timeout", value_name = "TIME", value_parser = values::time)]
    pub queue_timeout: Option<Duration>,
    /// Ship this build of the same program, made for the cluster's nodes [default: this executable]
    #[arg(long = "executable", id = "newt.executable", value_name = "FILE")]
    pub executable: Option<PathBuf>,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Job options")]
#[group(skip)]
pub(crate) struct NewJob {
    /// Directory for checkpoints and the event log [default: .newt/ID in your HDFS home, or a local state folder]
    #[arg(long = "job-dir", id = "newt.job-dir", value_name = "DIR")]
    pub job_dir: Option<String>,
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "MapReduce options")]
#[group(skip)]
pub(crate) struct TaskOptions {
    /// Input per map task [default: from 4M to 128M, by the size of the input]
    #[arg(long = "split-size", id = "newt.split-size", value_name = "SIZE", value_parser = values::split_size)]
    split_size: Option<u64>,
    /// Reduce tasks per job [default: the number of ranks]
    #[arg(long = "reducers", id = "newt.reducers", value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_TASKS)))]
    reducers: Option<u32>,
    /// Memory for sorting, per running task [default: 64M]
    #[arg(long = "sort-memory", id = "newt.sort-memory", value_name = "SIZE", value_parser = values::sort_memory)]
    sort_memory: Option<u64>,
    /// Copies on HDFS of the data between tasks; 1 writes least, but a lost node then costs its finished tasks [default: dfs.replication]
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
    /// What these options ask for. What they leave open is as in the `earlier` run, or else the default.
    pub fn run_options(
        &self,
        platform: Platform,
        yarn: &YarnOptions,
        earlier: Option<&RunOptions>,
    ) -> Result<RunOptions> {
        let is_yarn = platform == Platform::Yarn;
        let containers = self.containers.or(earlier.map(|earlier| earlier.containers));
        let containers = containers.unwrap_or(if is_yarn { DEFAULT_YARN_CONTAINERS } else { 1 });
        // Only a run on YARN has a memory limit, and only then are its sizes those of containers.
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
            token_limit: None,
        };
        if options.min_containers > containers {
            return Err(ClientError::Usage(format!(
                "--min-containers {} is above --containers {containers}",
                options.min_containers
            )));
        }
        if !is_yarn && containers + options.spares > MOST_LOCAL_CONTAINERS {
            return Err(ClientError::Usage(format!(
                "a local job can have {MOST_LOCAL_CONTAINERS} --containers, spares included"
            )));
        }
        Ok(options)
    }
}

/// Refuses a number of ranks that is too high for the job or for its containers.
pub(crate) fn check_ranks(ranks: u32, containers: u32) -> Result<()> {
    if ranks > MOST_RANKS || ranks.div_ceil(containers) > MOST_RANKS_PER_CONTAINER {
        return Err(ClientError::Usage(format!(
            "{ranks} ranks in {containers} containers are too many: a job can have {MOST_RANKS}, and a container \
             {MOST_RANKS_PER_CONTAINER}"
        )));
    }
    Ok(())
}

#[derive(Args, Debug)]
#[group(skip)]
pub(crate) struct CleanOptions {
    /// Remove what has not changed for this long
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = values::age)]
    pub older_than: Duration,
    /// Only list what would be removed
    #[arg(long)]
    pub dry_run: bool,
}
