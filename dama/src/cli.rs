//! The `dama` command: its subcommands, their output and the exit status.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use newt::Result;

use crate::class::Class;
use crate::engines::Process;
use crate::model::{ModelError, PRESETS, Source};
use crate::sweep::{ChosenModel, Sweep};

/// Model an algorithm, time the model on several frameworks, and recommend a framework
#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Example:\n  newt dama compare pam --engines sequential,bsp,mpi"
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a built-in model, as a starting point for your own
    #[command(after_help = "Example:\n  newt dama preset cg > mine.properties")]
    Preset {
        /// The name of the built-in model
        #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(PRESETS.map(|(name, _)| name)))]
        name: String,
    },
    /// Count the MapReduce jobs that a model needs and say which kind of framework suits it, without running
    /// it
    #[command(after_help = "Example:\n  newt dama classify mine.properties")]
    Classify(ChosenModel),
    /// Time a model on several engines, process counts and data sizes, and recommend an engine
    #[command(
        after_help = "Example:\n  newt dama compare cg --engines sequential,bsp,mpi --processes 1,2 --scale 0.5,1"
    )]
    Compare(Sweep),
    #[command(subcommand, hide = true)]
    Process(Process),
}

pub(crate) fn main(Arguments { command }: Arguments) -> ExitCode {
    let json =
        matches!(&command, Command::Classify(model) | Command::Compare(Sweep { model, .. }) if model.json);
    let (error, is_bad_usage) = match execute(command) {
        Ok(None) => return ExitCode::SUCCESS,
        Ok(Some(reported)) => (reported, false),
        Err(error) => {
            let message = format!("{error:#}");
            if json {
                let _ = print(&serde_json::json!({ "error": message }).to_string());
            }
            (message, error.downcast_ref().is_some_and(ModelError::is_bad_usage))
        }
    };
    eprintln!("error: {error}");
    ExitCode::from(if is_bad_usage { 2 } else { 1 })
}

/// Runs a subcommand. `Ok(Some(error))` means that a report was printed, and that the report holds this
/// error.
fn execute(command: Command) -> Result<Option<String>> {
    match command {
        Command::Preset { name } => {
            let mut named = PRESETS.iter().filter(|(preset, _)| preset.eq_ignore_ascii_case(&name));
            named.try_for_each(|(_, text)| print(text.trim_end()))?;
        }
        Command::Classify(ChosenModel { model, set, json }) => {
            show(&Class::of(&Source::open(&model)?.model(&set, 1.0)?), json)?;
        }
        Command::Compare(sweep) => {
            let report = sweep.run()?;
            show(&report, sweep.model.json)?;
            return Ok(report.error);
        }
        Command::Process(process) => {
            process.run()?.map_or(Ok(()), |outcome| print(&serde_json::to_string(&outcome)?))?;
        }
    }
    Ok(None)
}

fn show(value: &(impl serde::Serialize + std::fmt::Display), json: bool) -> Result<()> {
    print(&if json { serde_json::to_string_pretty(value)? } else { value.to_string() })
}

/// Prints a line. A closed pipe, as in `newt dama preset cg | head`, is not an error.
fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
