//! The command line of `streaming`, which `job.json` stores.

use newt::InputPath;
use serde::{Deserialize, Serialize};

use super::shipped::StoredFile;

/// Run a Hadoop Streaming job, with a mapper and a reducer in any language
///
/// Takes the command line of `hadoop jar hadoop-streaming.jar`, so its options may have one dash: -input, -output,
/// -mapper, -reducer, -combiner, -partitioner, -inputformat, -file, -files, -archives, -cmdenv, -numReduceTasks
/// and -D.
#[derive(clap::Args, Clone, Debug, Serialize, Deserialize)]
pub struct Streaming {
    /// A text file, a directory or a glob. Give it again for more
    #[arg(long, value_name = "PATH", required = true)]
    pub(super) input: Vec<InputPath>,
    /// Reads the input's lines, and writes a key, a tab and a value on each of its own
    #[arg(long, value_name = "COMMAND")]
    pub(super) mapper: String,
    /// Reads the sorted pairs, and writes the output. NONE means no sorting [default: write the sorted pairs]
    #[arg(long, value_name = "COMMAND")]
    pub(super) reducer: Option<String>,
    /// Reduces each mapper's pairs before they are stored
    #[arg(long, value_name = "COMMAND")]
    pub(super) combiner: Option<String>,
    /// KeyFieldBasedPartitioner or HashPartitioner [default: HashPartitioner]
    #[arg(long, value_name = "CLASS")]
    pub(super) partitioner: Option<String>,
    /// TextInputFormat, KeyValueTextInputFormat or NLineInputFormat [default: TextInputFormat]
    #[arg(long, value_name = "CLASS")]
    #[serde(default)]
    pub(super) inputformat: Option<String>,
    /// Reduce tasks, or 0 for none. The same as --reducers here [default: 1]
    #[arg(long = "numReduceTasks", value_name = "N")]
    pub(super) num_reduce_tasks: Option<u16>,
    /// A file or directory to put into the commands' working directory, as with --files
    // The command line's are rewritten as --files, so only a job of version 0.1.0 has any here.
    #[arg(long, value_name = "PATH[#NAME]")]
    pub(super) file: Vec<StoredFile>,
    /// An environment variable for the commands
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub(super) cmdenv: Vec<(String, String)>,
    /// Each -D, which NEWT itself takes too.
    #[arg(long, hide = true, value_name = "KEY=VALUE", value_parser = assignment)]
    pub(super) jobconf: Vec<(String, String)>,
    /// False in a job of version 0.1.0, which ignored the settings for splits and those that are refused. Such a job
    /// must resume with the same tasks.
    #[arg(skip = true)]
    #[serde(default)]
    pub(super) has_all_settings: bool,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("expected name=value")?;
    Ok((name.trim().into(), value.into()))
}
