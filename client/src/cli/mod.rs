//! From a process's arguments to its exit status.

mod command;
mod examples;
mod launch;
pub(crate) mod options;
pub(crate) mod site_defaults;
pub(crate) mod values;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{ArgMatches, Command, FromArgMatches};
use newt_protocol::{Platform, Status, Summary};
use newt_yarn::ApplicationId;

pub use self::launch::Launch;
use self::options::{CleanOptions, General, JobOptions, TaskOptions};
use crate::error::{ClientError, Result};
use crate::terminal::Terminal;
use crate::yarn::Cluster;
use crate::{Catalogue, clean, doctor, environment, job, page, print, remedy, resume};

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;

/// Carries out a command line, the executable's name included.
pub fn main(catalogue: &Catalogue, arguments: &[OsString]) -> ExitCode {
    let status = carry_out(catalogue, arguments);
    let Some(error) = print::failure() else { return status };
    print::print_error(&format!("cannot write to standard output: {error}"));
    if status == ExitCode::SUCCESS { ExitCode::from(FAILED) } else { status }
}

fn carry_out(catalogue: &Catalogue, arguments: &[OsString]) -> ExitCode {
    let invoked_as = arguments.first().map_or("newt".into(), |first| first.to_string_lossy());
    let name = Path::new(&*invoked_as).file_name().map_or("newt".into(), |name| name.to_string_lossy());
    // Looked for by hand, since a script that asked for JSON needs it most when parsing has failed.
    let json = arguments.iter().any(|argument| argument == "--json");
    if let Some(option) = command::clash(catalogue) {
        let error =
            format!("the program has an option --{option}, but NEWT itself needs that name: rename it");
        return fail(&ClientError::Usage(error), json);
    }
    let arguments = match rewrite_args(catalogue, arguments) {
        Ok(arguments) => arguments,
        Err(error) => return fail(&ClientError::Usage(error), json),
    };
    let command = command::command(&name, catalogue);
    match command.clone().try_get_matches_from(&arguments) {
        Ok(matches) => with_site_defaults(command, matches, arguments)
            .and_then(|matches| match matches.subcommand() {
                Some((verb @ ("completions" | "man"), matches)) => {
                    describe(command::command(&name, catalogue), verb, matches)
                }
                _ => dispatch(catalogue, &matches, &invoked_as),
            })
            .unwrap_or_else(|error| fail(&error, json)),
        Err(error) => {
            let _ = error.print();
            if error.use_stderr() && json {
                let text = error.render().to_string();
                print::print_json(&failure(
                    text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").into(),
                ));
            }
            ExitCode::from(if error.use_stderr() { BAD_USAGE } else { 0 })
        }
    }
}

/// The command line, once the program that it starts has rewritten its own part.
fn rewrite_args(catalogue: &Catalogue, arguments: &[OsString]) -> Result<Vec<OsString>, String> {
    let word = |index: usize| arguments.get(index).and_then(|word| word.to_str()).unwrap_or_default();
    let (program, start) = match &catalogue.programs[..] {
        [only] => (Some(only), 2),
        _ => (catalogue.find(word(2)), 3),
    };
    let Some(program) = program.filter(|_| matches!(word(1), "run" | "submit")) else {
        return Ok(arguments.into());
    };
    let (ours, its) = arguments.split_at(start);
    Ok([ours, &(program.respell)(its.into(), word(1) == "submit")?].concat())
}

fn with_site_defaults(
    command: Command,
    matches: ArgMatches,
    mut arguments: Vec<OsString>,
) -> Result<ArgMatches> {
    if !matches!(matches.subcommand_name(), Some("submit" | "doctor")) {
        return Ok(matches);
    }
    let (mut leaf, mut given, mut start) = (&command, &matches, 1);
    while let Some((inner, matches)) =
        given.subcommand().and_then(|(name, it)| Some((leaf.find_subcommand(name)?, it)))
    {
        (leaf, given, start) = (inner, matches, start + 1);
    }
    // Settings that cannot be read are reported later, after any bad usage.
    let Ok(settings) = environment::settings(&parsed(given)?) else { return Ok(matches) };
    arguments.splice(start..start, site_defaults::arguments(leaf, given, &settings)?);
    Ok(command.try_get_matches_from(arguments)?)
}

fn fail(error: &ClientError, json: bool) -> ExitCode {
    let message = remedy::appended_to(error.to_string());
    print::print_error(&message);
    if json {
        let mut summary = failure(message);
        if let ClientError::Detached { id, .. } = error {
            (summary.status, summary.application_id) = (Status::Running, Some(id.to_string()));
        }
        print::print_json(&summary);
    }
    ExitCode::from(if matches!(error, ClientError::Usage(_)) { BAD_USAGE } else { FAILED })
}

fn failure(error: String) -> Summary {
    Summary { status: Status::Failed, error: Some(error), ..Summary::default() }
}

fn parsed<T: FromArgMatches>(matches: &ArgMatches) -> Result<T> {
    Ok(T::from_arg_matches(matches)?)
}

/// `completions` and `man`.
fn describe(mut command: Command, verb: &str, matches: &ArgMatches) -> Result<ExitCode> {
    if verb == "man" {
        let directory = matches.get_one::<String>(command::TARGET).map_or(".", String::as_str);
        std::fs::create_dir_all(directory)?;
        clap_mangen::generate_to(command, directory)?;
    } else if let Some(&shell) = matches.get_one::<clap_complete::Shell>(command::TARGET) {
        let (name, mut script) = (command.get_name().to_owned(), Vec::new());
        clap_complete::generate(shell, &mut command, name, &mut script);
        print::print(&String::from_utf8_lossy(&script));
    }
    Ok(ExitCode::SUCCESS)
}

/// The remedies are for a cluster's words, which a local program's error may happen to share.
fn with_remedy(mut summary: Summary) -> Summary {
    if summary.application_id.is_some() {
        summary.error = summary.error.map(remedy::appended_to);
    }
    summary
}

fn dispatch(catalogue: &Catalogue, matches: &ArgMatches, invoked_as: &str) -> Result<ExitCode> {
    let missing = |what: &str| ClientError::Usage(format!("{what} is missing"));
    let (verb, matches) = matches.subcommand().ok_or_else(|| missing("the command"))?;
    if let Some(own) = catalogue.verbs.iter().find(|own| own.name == verb) {
        return Ok((own.run)(matches)?);
    }
    let (program, matches) = match matches.subcommand() {
        Some((name, matches)) => (catalogue.find(name), matches),
        None => (catalogue.programs.first(), matches),
    };
    let general: General = parsed(matches)?;
    let mut terminal = Terminal::new(invoked_as, general.quiet);
    let application =
        || matches.get_one::<ApplicationId>(command::APPLICATION).copied().ok_or_else(|| missing("APP_ID"));

    let summary = match verb {
        "run" | "submit" => {
            let platform = if verb == "run" { Platform::Local } else { Platform::Yarn };
            let program = program.ok_or_else(|| missing("the program"))?;
            let has_output = parsed::<JobOptions>(matches)?.output.is_some();
            let (options, execution) =
                (program.read_options)(matches, has_output).map_err(ClientError::Usage)?;
            let tasks = if program.has_tasks { parsed(matches)? } else { TaskOptions::default() };
            let request =
                Launch { program: program.id(), options, execution }.request(platform, tasks, matches)?;
            job::start(request, &general, &mut terminal)?
        }
        "resume" => resume::resume(resume_request(catalogue, matches)?, catalogue, &general, &mut terminal)?,
        "wait" => Cluster::connect(&general)?.wait(application()?, &mut terminal)?,
        "logs" => {
            let (only, follows) = (matches.get_one::<String>("container"), matches.get_flag("follow"));
            Cluster::connect(&general)?.logs(
                application()?,
                only.map(String::as_str),
                follows,
                general.json,
                &terminal,
            )?;
            return Ok(ExitCode::SUCCESS);
        }
        "doctor" => {
            let is_well =
                doctor::examine(&general, matches.get_flag("offline"), &parsed(matches)?, invoked_as)?;
            return Ok(ExitCode::from(if is_well { 0 } else { FAILED }));
        }
        "clean" => {
            clean::clean(&parsed::<CleanOptions>(matches)?, &general, &terminal)?;
            return Ok(ExitCode::SUCCESS);
        }
        "report" => {
            let text = |id| matches.get_one::<String>(id).ok_or_else(|| missing(id));
            page::write(text(command::JOB_DIR)?, text("output")?, &general, &terminal)?;
            return Ok(ExitCode::SUCCESS);
        }
        "list" => {
            print::print_list(&Cluster::connect(&general)?.list()?, general.json);
            return Ok(ExitCode::SUCCESS);
        }
        _ => {
            let cluster = Cluster::connect(&general)?;
            let mut summary = if verb == "kill" {
                cluster.kill(application()?, matches.get_flag("now"), &mut terminal)?
            } else {
                cluster.status(application()?, &terminal)?
            };
            summary.error = summary.error.map(remedy::appended_to);
            print::print_status(&summary, general.json);
            print::print_advice(&mut terminal);
            return Ok(ExitCode::SUCCESS);
        }
    };
    let summary = with_remedy(summary);
    print::print_outcome(&summary, general.json, &mut terminal);
    Ok(ExitCode::from(if matches!(summary.status, Status::Failed | Status::Killed) { FAILED } else { 0 }))
}

fn resume_request(catalogue: &Catalogue, matches: &ArgMatches) -> Result<resume::Request> {
    let new_paths = command::program_options(catalogue).into_iter().filter_map(|option| {
        let paths = matches.try_get_many::<String>(&command::path_id(&option)).ok()??;
        Some((option, paths.cloned().collect()))
    });
    let platforms = [("local", Platform::Local), ("yarn", Platform::Yarn)];
    Ok(resume::Request {
        job_dir: matches.get_one::<String>(command::JOB_DIR).cloned().unwrap_or_default(),
        platform: platforms
            .into_iter()
            .find(|(flag, _)| matches.get_flag(flag))
            .map(|(_, platform)| platform),
        new_paths: new_paths.collect(),
        options: parsed::<JobOptions>(matches)?,
        yarn: parsed(matches)?,
    })
}
