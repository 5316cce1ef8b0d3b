//! The grammar of the command line, and its help.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction, Args, Command};
use newt_protocol::Platform;
use newt_yarn::ApplicationId;

use super::examples::{example_of, with_example};
use super::options::{CleanOptions, General, JobOptions, NewJob, TaskOptions, YarnOptions, verb_for};
use crate::{Catalogue, ProgramEntry};

pub(super) const APPLICATION: &str = "APP_ID";
pub(super) const TARGET: &str = "TARGET";
pub(super) const JOB_DIR: &str = "JOB_DIR";
/// Our options that a program may have too. Ours is then `--newt-NAME`.
const YIELDING: [&str; 13] = [
    "ca-cert",
    "checkpoint-replication",
    "encrypt",
    "executable",
    "keytab",
    "modify-acl",
    "node-label",
    "principal",
    "priority",
    "queue-timeout",
    "tag",
    "ui",
    "view-acl",
];

pub(super) fn command(name: &str, catalogue: &Catalogue) -> Command {
    let with_example = |command, example: &str| with_example(command, name, example);
    let about_a_job = |verb: &'static str, about: &'static str| {
        let id = Arg::new(APPLICATION).required(true).help("The id that `submit` printed");
        let command = Command::new(verb).arg(id.value_parser(|text: &str| text.parse::<ApplicationId>()));
        with_example(
            General::augment_args(command).about(about),
            &format!("{verb} application_1766690000000_0001"),
        )
    };
    let about = match &catalogue.programs[..] {
        [only] => (only.add_options)(Command::new("")).get_about().cloned().unwrap_or_default(),
        _ => {
            "Iterative scientific programs, on this machine or on Hadoop YARN, that finish when machines fail"
                .into()
        }
    };
    let list =
        General::augment_args(Command::new("list")).about("List the cluster's NEWT jobs, newest first");
    let verb = |command, about| General::augment_args(command).about(about);
    let logs = about_a_job("logs", "Print what a submitted job's containers have written")
        .next_help_heading(None)
        .arg(flag("follow").short('f').help("Go on printing until the job ends"))
        .arg(Arg::new("container").long("container").value_name("N").help(
            "Only the container with this id, or whose id ends in this number. The coordinator's is 1",
        ));
    let kill =
        about_a_job("kill", "Stop a submitted job after a last checkpoint, from which it can be resumed")
            .next_help_heading(None)
            .arg(flag("now").help("Stop at once, and lose the work since the last checkpoint"));
    let report = Command::new("report")
        .arg(Arg::new(JOB_DIR).required(true).help("The job's directory, or its application's id"))
        .arg(
            Arg::new("output")
                .long("output")
                .value_name("FILE")
                .required(true)
                .help("The HTML file to write"),
        );
    let report = verb(report, "Write a job's status page as one file");
    let doctor =
        Command::new("doctor").arg(flag("offline").help("Only show the settings, and connect to nothing"));
    let doctor = YarnOptions::augment_args(doctor).mut_arg("newt.detach", |detach| detach.hide(true));
    let doctor = verb(doctor, "Show the cluster's settings, check each part of it, and run a tiny job");
    let clean = verb(
        CleanOptions::augment_args(Command::new("clean")),
        "Remove old job directories, their staging and cached executables, never a running job's",
    );
    let shell = Arg::new(TARGET)
        .value_name("SHELL")
        .help("Which shell")
        .required(true)
        .value_parser(clap::value_parser!(clap_complete::Shell));
    let completions = Command::new("completions").about("Print a shell's completions").arg(shell);
    let man = Command::new("man")
        .about("Write the manual pages")
        .arg(Arg::new(TARGET).value_name("DIR").required(true).help("Where to write them"));
    let first = catalogue.programs.first().map(|first| example_of(catalogue, first)).unwrap_or_default();
    with_example(Command::new(name.to_owned()), &format!("run {first}"))
        .version(env!("CARGO_PKG_VERSION"))
        .about(about)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(start(name, catalogue, Platform::Local).about("Run a job on this machine"))
        .subcommand(
            start(name, catalogue, Platform::Yarn).about("Run a job on the YARN cluster of HADOOP_CONF_DIR"),
        )
        .subcommand(with_example(resume(catalogue), "resume ./job --containers 4"))
        .subcommand(about_a_job("status", "Show how a submitted job stands"))
        .subcommand(about_a_job("wait", "Follow a submitted job to its end, and exit as `submit` would"))
        .subcommand(kill)
        .subcommand(with_example(list, "list --json"))
        .subcommand(logs)
        .subcommand(with_example(report, "report ./job --output job.html"))
        .subcommand(with_example(doctor, "doctor --queue science"))
        .subcommand(with_example(clean, "clean --older-than 30d --dry-run"))
        .subcommands(catalogue.verbs.iter().map(|own| (own.add_options)(Command::new(own.name.clone()))))
        .subcommand(with_example(completions, "completions bash"))
        .subcommand(with_example(man, "man ~/.local/share/man/man1"))
}

fn flag(name: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue)
}

/// Renames those of our options that have the name of one of `theirs`.
fn yield_to(theirs: &BTreeSet<String>, command: Command) -> Command {
    command.mut_args(|option| match option.get_id().as_str().strip_prefix("newt.") {
        Some(name) if YIELDING.contains(&name) && theirs.contains(name) => {
            let long = format!("newt-{name}");
            option.long(long)
        }
        _ => option,
    })
}

pub(super) fn with_job_options(command: Command, platform: Platform) -> Command {
    let command = JobOptions::augment_args(NewJob::augment_args(command));
    General::augment_args(if platform == Platform::Yarn {
        YarnOptions::augment_args(command)
    } else {
        command
    })
}

/// `run` or `submit`.
fn start(name: &str, catalogue: &Catalogue, platform: Platform) -> Command {
    let exemplified = |command, program: Option<&ProgramEntry>| {
        let example = program.map(|program| example_of(catalogue, program)).unwrap_or_default();
        with_example(command, name, &format!("{} {example}", verb_for(platform)))
    };
    let with_options = |command: Command, program: &ProgramEntry| {
        let own = (program.add_options)(command);
        let (about, long_about) = (own.get_about().cloned(), own.get_long_about().cloned());
        let own = if program.has_tasks { TaskOptions::augment_args(own) } else { own };
        exemplified(yield_to(&options_of(program), with_job_options(own, platform)), Some(program))
            .about(about.unwrap_or_default())
            .long_about(long_about.map_or(clap::builder::Resettable::Reset, Into::into))
    };
    let verb = Command::new(verb_for(platform));
    match &catalogue.programs[..] {
        [only] => with_options(verb, only),
        programs => exemplified(verb, programs.first())
            .subcommands(
                programs.iter().map(|program| with_options(Command::new(program.name.clone()), program)),
            )
            .subcommand_required(true)
            .arg_required_else_help(true)
            .disable_help_subcommand(true)
            .subcommand_value_name("PROGRAM")
            .subcommand_help_heading("Programs"),
    }
}

fn resume(catalogue: &Catalogue) -> Command {
    let command = Command::new("resume")
        .arg(
            Arg::new(JOB_DIR)
                .required(true)
                .help("The job's directory, a copy of it, or its application's id"),
        )
        .arg(flag("local").help("Go on here, wherever the job ran before"))
        .arg(flag("yarn").conflicts_with("local").help("Go on on YARN, wherever the job ran before"));
    let command = General::augment_args(YarnOptions::augment_args(JobOptions::augment_args(command)))
        .about("Go on with a killed or failed job from its last checkpoint")
        .long_about(
            "Go on with a killed or failed job from its last checkpoint.\n\n\
             Options that are not given stay as they were, except --time-limit and --chaos. If an input has \
             moved, give its new path with the program's own option, such as --matrix FILE.",
        );
    let command = yield_to(&program_options(catalogue), command);
    // Which program it is, only the job directory will tell.
    let path = |option: String| Arg::new(path_id(&option)).long(option).action(ArgAction::Append).hide(true);
    let is_free = |option: &String| command.get_arguments().all(|taken| taken.get_long() != Some(option));
    let paths: Vec<_> = program_options(catalogue).into_iter().filter(is_free).map(path).collect();
    command.args(paths)
}

/// The long options of all programs.
pub(super) fn program_options(catalogue: &Catalogue) -> BTreeSet<String> {
    catalogue.programs.iter().flat_map(options_of).collect()
}

fn options_of(program: &ProgramEntry) -> BTreeSet<String> {
    (program.add_options)(Command::new(""))
        .get_arguments()
        .map(|argument| {
            argument.get_long().map_or_else(|| argument.get_id().as_str().replace('_', "-"), Into::into)
        })
        .collect()
}

/// The id under which `resume` takes a program's option.
pub(super) fn path_id(option: &str) -> String {
    format!("program.{option}")
}

/// A program's option that has the name of one of ours, if there is one.
pub(super) fn clash(catalogue: &Catalogue) -> Option<String> {
    let ours = with_job_options(TaskOptions::augment_args(Command::new("")), Platform::Yarn);
    program_options(catalogue)
        .into_iter()
        .filter(|option| !YIELDING.contains(&option.as_str()))
        .find(|option| ours.get_arguments().any(|taken| taken.get_long() == Some(option)))
}
