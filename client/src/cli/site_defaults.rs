//! Site-wide defaults for the options of YARN jobs, taken from Hadoop's settings. The key of each setting is
//! the option's id, so `newt.queue` is the default of `--queue`.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use newt_yarn_xml::Settings;

use super::options::{GeneralOptions, YarnOptions};
use crate::environment;
use crate::error::{ClientError, Result};

/// The options that a site may set. Those that describe one job, such as its name, files and seed, are left
/// out.
pub(crate) const KEYS: [&str; 20] = [
    "newt.checkpoint-every",
    "newt.checkpoint-replication",
    "newt.containers",
    "newt.cores",
    "newt.encrypt",
    "newt.heartbeat-timeout",
    "newt.max-failures",
    "newt.memory",
    "newt.modify-acl",
    "newt.node-label",
    "newt.orphan-timeout",
    "newt.ports",
    "newt.priority",
    "newt.queue",
    "newt.queue-timeout",
    "newt.shared-memory",
    "newt.spares",
    "newt.start-timeout",
    "newt.tag",
    "newt.view-acl",
];

/// For `submit` and `doctor`, parses `arguments` again with the site's defaults inserted.
pub(super) fn apply(
    command: Command,
    matches: ArgMatches,
    mut arguments: Vec<OsString>,
) -> Result<ArgMatches> {
    if !matches!(matches.subcommand_name(), Some("submit" | "doctor")) {
        return Ok(matches);
    }
    let (mut leaf, mut given, mut start) = (&command, &matches, 1);
    while let Some((name, matches)) = given.subcommand() {
        let Some(inner) = leaf.find_subcommand(name) else { break };
        (leaf, given, start) = (inner, matches, start + 1);
    }
    // Settings that cannot be read are reported later, after any bad usage.
    let Ok(settings) = environment::settings(&GeneralOptions::from_arg_matches(given)?) else {
        return Ok(matches);
    };
    arguments.splice(start..start, default_arguments(leaf, given, &settings)?);
    Ok(command.try_get_matches_from(arguments)?)
}

/// Builds arguments for the options of `command` that the site has set and the user has not given.
fn default_arguments(command: &Command, matches: &ArgMatches, settings: &Settings) -> Result<Vec<OsString>> {
    let mut arguments = Vec::new();
    for option in command.get_arguments() {
        let key = option.get_id().as_str();
        let is_open = KEYS.contains(&key) && matches.value_source(key) != Some(ValueSource::CommandLine);
        // An access list is not trimmed, because one with only groups starts with a space.
        let value = if key.ends_with("-acl") { settings.get(key) } else { settings.get_trimmed(key) };
        let Some(value) = value.filter(|_| is_open) else { continue };
        let argument = format!("--{}={value}", option.get_long().unwrap_or_default());
        if let Err(error) = Command::new("").arg(option.clone()).try_get_matches_from(["", &argument]) {
            let (origin, error) = (settings.origin(key).unwrap_or_default(), error.to_string());
            let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            return Err(ClientError::Refused(format!("{key} in {origin}: {cause}")));
        }
        arguments.push(argument.into());
    }
    Ok(arguments)
}

/// The YARN options that result from the site's defaults alone.
pub(crate) fn for_yarn(settings: &Settings) -> Result<YarnOptions> {
    let command = YarnOptions::augment_args(Command::new("").no_binary_name(true));
    let parse = |arguments: Vec<OsString>| command.clone().try_get_matches_from(arguments);
    let defaults = parse(default_arguments(&command, &parse(Vec::new())?, settings)?)?;
    Ok(YarnOptions::from_arg_matches(&defaults)?)
}
