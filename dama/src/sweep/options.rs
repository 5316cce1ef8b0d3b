//! The options of `dama compare` and `dama classify`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{ValueEnum, value_parser};

use crate::model;
use crate::runs::EngineName;

#[derive(clap::Args)]
pub(crate) struct ChosenModel {
    /// The model: a file, or the name of a preset (cg, pam, clara, clara-phases or factor)
    pub model: String,
    /// Override one key of the model. May be given several times
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Print the result as one JSON object, even if the command fails
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Sweep {
    #[command(flatten)]
    pub model: ChosenModel,
    /// The engines to compare, separated by commas. An engine that is not installed is skipped [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    engines: Vec<EngineName>,
    /// The numbers of processes to try [default: 1 and the number of cores here; 1,2 on YARN]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    processes: Vec<usize>,
    /// The data sizes to try, as factors by which the model's DATA_OBJECTS is multiplied
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "1", value_parser = model::scale)]
    scale: Vec<f64>,
    /// How many times to run each combination of engine, processes and scale. The median time is reported
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    pub repeat: u32,
    /// Stop any single run that takes longer than this
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = time)]
    pub time_limit: Duration,
    /// Run on the YARN cluster that HADOOP_CONF_DIR describes. The engines sequential and mpi still run
    /// locally
    #[arg(long)]
    pub yarn: bool,
    /// The YARN queue to submit the runs to
    #[arg(long, requires = "yarn")]
    pub queue: Option<String>,
    /// The memory of each process on YARN, and of a local Spark per process
    #[arg(long = "memory", value_name = "SIZE", default_value = "2G", value_parser = megabytes)]
    pub memory_mb: u64,
    /// The directory for the recorded runs, the CSV file and the HTML report. Runs that are already recorded
    /// there are not repeated [default: a new directory under ~/.local/state/newt/dama]
    #[arg(long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// Discard the runs that are recorded in the output directory, and start again
    #[arg(long)]
    pub overwrite: bool,
    /// Print only the report and errors, without progress
    #[arg(long)]
    pub quiet: bool,
}

impl Sweep {
    pub(super) fn engines(&self) -> Vec<EngineName> {
        ascending(if self.engines.is_empty() { EngineName::value_variants() } else { &self.engines })
    }

    pub(super) fn processes(&self) -> Vec<usize> {
        let max = if self.yarn { 2 } else { std::thread::available_parallelism().map_or(1, usize::from) };
        if self.processes.is_empty() { ascending(&[1, max]) } else { ascending(&self.processes) }
    }

    pub(super) fn scales(&self) -> Vec<f64> {
        ascending(&self.scale)
    }
}

fn ascending<T: Copy + PartialOrd>(given: &[T]) -> Vec<T> {
    let mut list = given.to_vec();
    list.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    list.dedup();
    list
}

/// Parses a duration. A number without a unit is in seconds.
fn time(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")));
    time.ok().filter(|time| !time.is_zero()).ok_or("expected a time such as 90s or 10m")
}

/// Parses a size into mebibytes. As everywhere in Hadoop, 1G is 1024M.
fn megabytes(text: &str) -> Result<u64, &'static str> {
    let size = format!("{}iB", text.trim_end_matches(['i', 'b', 'B'])).parse::<bytesize::ByteSize>();
    let megabytes = size.ok().map(|size| size.0 >> 20);
    megabytes.filter(|mb| (512..1 << 24).contains(mb)).ok_or("expected a size such as 2G, from 512M")
}
