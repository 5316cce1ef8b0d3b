//! `streaming`: Hadoop Streaming jobs, whose mapper and reducer are outside programs.

mod archives;
mod bytes;
mod command;
mod inputs;
mod key_fields;
mod names;
mod part;
mod script;
mod settings;
mod shipped;
mod spelling;
mod stderr;
mod tasks;
mod workplace;

use newt::mapreduce::{Batch, Jobs, Text};
use newt::{Codec, InputPath, Result};
use serde::{Deserialize, Serialize};

use self::inputs::Inputs;
use self::settings::Plan;
use self::shipped::ShippedFile;
pub(crate) use self::spelling::respell;
use self::tasks::Tasks;
use self::workplace::Site;

/// Run a Hadoop Streaming job, with a mapper and a reducer in any language
///
/// Takes the command line of `hadoop jar hadoop-streaming.jar`, so its options may have one dash: -input, -output,
/// -mapper, -reducer, -combiner, -partitioner, -inputformat, -file, -files, -archives, -cmdenv, -numReduceTasks
/// and -D.
#[derive(clap::Args, Clone, Debug, Serialize, Deserialize)]
pub struct Streaming {
    /// A text file, a directory or a glob. Give it again for more
    #[arg(long, value_name = "PATH", required = true)]
    input: Vec<InputPath>,
    /// Reads the input's lines, and writes a key, a tab and a value on each of its own
    #[arg(long, value_name = "COMMAND")]
    mapper: String,
    /// Reads the sorted pairs, and writes the output. NONE means no sorting [default: write the sorted pairs]
    #[arg(long, value_name = "COMMAND")]
    reducer: Option<String>,
    /// Reduces each mapper's pairs before they are stored
    #[arg(long, value_name = "COMMAND")]
    combiner: Option<String>,
    /// KeyFieldBasedPartitioner or HashPartitioner [default: HashPartitioner]
    #[arg(long, value_name = "CLASS")]
    partitioner: Option<String>,
    /// TextInputFormat, KeyValueTextInputFormat or NLineInputFormat [default: TextInputFormat]
    #[arg(long, value_name = "CLASS")]
    #[serde(default)]
    inputformat: Option<String>,
    /// Reduce tasks, or 0 for none. The same as --reducers here [default: 1]
    #[arg(long = "numReduceTasks", value_name = "N")]
    num_reduce_tasks: Option<u16>,
    /// A local file or directory to put into the commands' working directory
    #[arg(long, value_name = "PATH[#NAME]")]
    file: Vec<ShippedFile>,
    /// A local zip, jar, tar, tar.gz or tgz file to unpack into the commands' working directory
    #[arg(long, value_name = "PATH[#NAME]")]
    #[serde(default)]
    archive: Vec<ShippedFile>,
    /// An environment variable for the commands
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    cmdenv: Vec<(String, String)>,
    /// Each -D, which NEWT itself takes too.
    #[arg(long, hide = true, value_name = "KEY=VALUE", value_parser = assignment)]
    jobconf: Vec<(String, String)>,
    /// False in a job that version 0.1.0 began. That version ignored the settings for splits and some that are now
    /// refused, and its job must go on with the same tasks.
    #[arg(skip = true)]
    #[serde(default)]
    has_all_settings: bool,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("expected name=value")?;
    Ok((name.trim().into(), value.into()))
}

impl Batch for Streaming {
    fn validate(&self) -> Result<()> {
        shipped::check(self)?;
        Plan::new(self).map(drop)
    }

    fn needs_output(&self) -> Option<&str> {
        Some("streaming")
    }

    fn run(&self, jobs: &mut Jobs) -> Result<()> {
        let plan = Plan::new(self)?;
        if !plan.idle_settings.is_empty() {
            jobs.notice(format!("these settings have no effect on NEWT: {}", plan.idle_settings.join(", ")));
        }
        let (inputs, site) = (Inputs::new(jobs, &self.input, &plan)?, Site::new(jobs, self, &plan)?);
        jobs.set_part_suffix(plan.output_codec.map_or("", Codec::suffix))?;
        let tasks = Tasks { plan: &plan, site: &site, memory: jobs.sort_memory() };
        if plan.reducers == 0 {
            return jobs.map_only("streaming", inputs, |task, split, out: &mut Text| {
                tasks.map_only(task, split, out)
            });
        }
        jobs.map("streaming", inputs, |task, split, out| tasks.map(task, split, out))
            .reducers(plan.reducers)
            .reduce_groups(|task, groups, out| tasks.reduce(task, groups, out))
    }
}
