//! Parses the command line, dispatches to a command, and turns its result into output and an exit status.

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

use self::options::{CleanOptions, GeneralOptions, JobOptions, TaskOptions, YarnOptions};
use crate::error::{ClientError, Result};
use crate::terminal::Terminal;
use crate::yarn::Cluster;
use crate::{Catalogue, Launch, clean, doctor, job, print, remedy, report, resume};

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;

/// Runs a command line. `arguments` starts with the executable's name.
pub fn main(catalogue: &Catalogue, arguments: &[OsString]) -> ExitCode {
    let status = execute(catalogue, arguments);
    let Some(error) = print::failure() else { return status };
    print::print_error(&format!("cannot write to standard output: {error}"));
    if status == ExitCode::SUCCESS { ExitCode::from(FAILED) } else { status }
}

fn execute(catalogue: &Catalogue, arguments: &[OsString]) -> ExitCode {
    let invoked_as = arguments.first().map_or("newt".into(), |first| first.to_string_lossy());
    let name = Path::new(&*invoked_as).file_name().map_or("newt".into(), |name| name.to_string_lossy());
    // `--json` is found without the parser, so that even a usage error is reported as JSON.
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
        Ok(matches) => site_defaults::apply(command, matches, arguments)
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
                let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
                print::print_json(&failure(cause.into()));
            }
            ExitCode::from(if error.use_stderr() { BAD_USAGE } else { 0 })
        }
    }
}

/// Lets the program that `run` or `submit` names rewrite its own part of the arguments.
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

/// Runs `completions` or `man`, which both describe the command line itself.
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
    let general = GeneralOptions::from_arg_matches(matches)?;
    let mut terminal = Terminal::new(invoked_as, general.quiet);
    terminal.stdout_is_for_json = general.json;
    let application =
        || matches.get_one::<ApplicationId>(command::APPLICATION).copied().ok_or_else(|| missing("APP_ID"));

    match verb {
        "run" | "submit" => {
            let platform = if verb == "run" { Platform::Local } else { Platform::Yarn };
            let program = program.ok_or_else(|| missing("the program"))?;
            let has_output = JobOptions::from_arg_matches(matches)?.output.is_some();
            let (options, execution) =
                (program.read_options)(matches, has_output).map_err(ClientError::Usage)?;
            let tasks = if program.has_tasks {
                TaskOptions::from_arg_matches(matches)?
            } else {
                TaskOptions::default()
            };
            let request =
                Launch { program: program.id(), options, execution }.request(platform, tasks, matches)?;
            let summary = job::start(
                job::Request { is_script: program.is_script, ..request },
                &general,
                &mut terminal,
            )?;
            return Ok(print_job_result(summary, &general, &mut terminal));
        }
        "resume" => {
            let summary =
                resume::resume(resume_request(catalogue, matches)?, catalogue, &general, &mut terminal)?;
            return Ok(print_job_result(summary, &general, &mut terminal));
        }
        "wait" => {
            let summary = Cluster::connect(&general)?.wait(application()?, &mut terminal)?;
            return Ok(print_job_result(summary, &general, &mut terminal));
        }
        "doctor" => {
            let yarn = YarnOptions::from_arg_matches(matches)?;
            let passed = doctor::run(&general, matches.get_flag("offline"), &yarn, invoked_as)?;
            return Ok(ExitCode::from(if passed { 0 } else { FAILED }));
        }
        "logs" => {
            let only = matches.get_one::<String>("container").map(String::as_str);
            let follows = matches.get_flag("follow");
            Cluster::connect(&general)?.logs(application()?, only, follows, general.json, &terminal)?;
        }
        "clean" => clean::clean(&CleanOptions::from_arg_matches(matches)?, &general, &terminal)?,
        "report" => {
            let text = |id| matches.get_one::<String>(id).ok_or_else(|| missing(id));
            report::write(text(command::JOB_DIR)?, text("output")?, &general, &terminal)?;
        }
        "list" => print::print_list(&Cluster::connect(&general)?.list()?, general.json),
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
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints the result of a command that ran or followed a job, and derives the exit status from the job's.
fn print_job_result(summary: Summary, general: &GeneralOptions, terminal: &mut Terminal) -> ExitCode {
    let summary = remedy::added_to_summary(summary);
    print::print_outcome(&summary, general.json, terminal);
    ExitCode::from(if matches!(summary.status, Status::Failed | Status::Killed) { FAILED } else { 0 })
}

fn resume_request(catalogue: &Catalogue, matches: &ArgMatches) -> Result<resume::Request> {
    let new_paths = command::program_options(catalogue).into_iter().filter_map(|option| {
        let paths = matches.try_get_many::<String>(&command::path_id(&option)).ok()??;
        Some((option, paths.cloned().collect()))
    });
    let flagged = |flag, platform| matches.get_flag(flag).then_some(platform);
    Ok(resume::Request {
        job_dir: matches.get_one::<String>(command::JOB_DIR).cloned().unwrap_or_default(),
        platform: flagged("local", Platform::Local).or(flagged("yarn", Platform::Yarn)),
        new_paths: new_paths.collect(),
        options: JobOptions::from_arg_matches(matches)?,
        yarn: YarnOptions::from_arg_matches(matches)?,
    })
}
