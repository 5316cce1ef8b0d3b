//! Builds the example at the end of each command's help.

use clap::{Arg, Command};

use crate::{Catalogue, ProgramEntry};

/// Appends an example to a command's help, below any closing text that the command already has.
pub(super) fn with_example(command: Command, executable: &str, example: &str) -> Command {
    let ending = |own: Option<&clap::builder::StyledStr>| {
        let own = own.map(|text| format!("{text}\n\n")).unwrap_or_default();
        format!("{own}Example:\n  {executable} {}", example.trim_end())
    };
    let short = ending(command.get_after_help());
    match command.get_after_long_help().map(|long| ending(Some(long))) {
        Some(long) => command.after_help(short).after_long_help(long),
        None => command.after_help(short),
    }
}

/// The arguments after `run` in a program's example. By default they are the program's required options.
pub(super) fn example_of(catalogue: &Catalogue, program: &ProgramEntry) -> String {
    let options = program.example.clone().unwrap_or_else(|| {
        let command = (program.add_options)(Command::new(""));
        let required = command.get_arguments().filter(|option| option.is_required_set());
        required.map(placeholder).chain(["--containers 2".into()]).collect::<Vec<_>>().join(" ")
    });
    if catalogue.programs.len() == 1 { options } else { format!("{} {options}", program.name) }
}

fn placeholder(option: &Arg) -> String {
    let value = option.get_id().as_str().to_uppercase();
    option.get_long().map_or_else(|| value.clone(), |long| format!("--{long} {value}"))
}
