//! Builds the `clap` command for an executable: its subcommands, their options and their help.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction, Args, Command};
use newt_protocol::Platform;
use newt_yarn::ApplicationId;

use super::examples::{example_of, with_example};
use super::options::{CleanOptions, GeneralOptions, JobOptions, NewJob, TaskOptions, YarnOptions, verb_for};
use crate::{Catalogue, ProgramEntry};

const ABOUT: &str = "Runs fault-tolerant iterative scientific programs, on this machine or on Hadoop YARN";
pub(super) const APPLICATION: &str = "APP_ID";
pub(super) const TARGET: &str = "TARGET";
pub(super) const JOB_DIR: &str = "JOB_DIR";
/// NEWT's options whose names a program may use for its own. NEWT's option is then called `--newt-NAME`.
const RENAMEABLE: [&str; 17] = [
    "archives",
    "ca-cert",
    "checkpoint-replication",
    "encrypt",
    "env",
    "executable",
    "files",
    "keytab",
    "modify-acl",
    "node-label",
    "principal",
    "priority",
    "queue-timeout",
    "shared-memory",
    "tag",
    "ui",
    "view-acl",
];

pub(super) fn command(name: &str, catalogue: &Catalogue) -> Command {
    let with_example = |command, example: &str| with_example(command, name, example);
    let about_a_job = |verb: &'static str, about: &'static str| {
        let id = Arg::new(APPLICATION).required(true).help("The YARN application id that `submit` printed");
        let command = Command::new(verb).arg(id.value_parser(|text: &str| text.parse::<ApplicationId>()));
        let example = format!("{verb} application_1766690000000_0001");
        with_example(GeneralOptions::augment_args(command).about(about), &example)
    };
    let about = match &catalogue.programs[..] {
        [only] => (only.add_options)(Command::new("")).get_about().cloned().unwrap_or_default(),
        _ => ABOUT.into(),
    };
    let verb = |command, about| GeneralOptions::augment_args(command).about(about);
    let list = verb(Command::new("list"), "List the cluster's NEWT jobs, newest first");
    let logs =
        about_a_job("logs", "Print the standard output and error of a submitted job's containers")
            .next_help_heading(None)
            .arg(flag("follow").short('f').help("Keep printing new output until the job ends"))
            .arg(Arg::new("container").long("container").value_name("N").help(
                "Print only one container, given by its id or the id's last number. The coordinator is 1",
            ));
    let kill =
        about_a_job("kill", "Stop a submitted job after a last checkpoint, from which it can be resumed")
            .next_help_heading(None)
            .arg(flag("now").help("Stop at once, which loses the work since the last checkpoint"));
    let output = Arg::new("output").long("output").value_name("FILE").help("The HTML file to write");
    let report = Command::new("report")
        .arg(Arg::new(JOB_DIR).required(true).help("The job's directory, or its YARN application id"))
        .arg(output.required(true));
    let report = verb(report, "Save a job's status page as a single HTML file");
    let doctor =
        Command::new("doctor").arg(flag("offline").help("Only show the settings, without connecting"));
    let doctor = YarnOptions::augment_args(doctor).mut_arg("newt.detach", |detach| detach.hide(true));
    let doctor = verb(doctor, "Show the cluster's settings, check YARN and HDFS, and run a test job");
    let clean = verb(
        CleanOptions::augment_args(Command::new("clean")),
        "Remove old job directories, temporary output and cached executables. Running jobs keep theirs",
    );
    let shell = Arg::new(TARGET)
        .value_name("SHELL")
        .help("The shell to print the script for")
        .required(true)
        .value_parser(clap::value_parser!(clap_complete::Shell));
    let completions =
        Command::new("completions").about("Print a tab-completion script for a shell").arg(shell);
    let man = Command::new("man")
        .about("Write man pages for all commands")
        .arg(Arg::new(TARGET).value_name("DIR").required(true).help("The directory for the pages"));
    let first = catalogue.programs.first().map(|first| example_of(catalogue, first)).unwrap_or_default();
    with_example(Command::new(name.to_owned()), &format!("run {first}"))
        .version(env!("CARGO_PKG_VERSION"))
        .about(about)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(start(name, catalogue, Platform::Local).about("Run a job on this machine"))
        .subcommand(
            start(name, catalogue, Platform::Yarn).about("Run a job on the YARN cluster in HADOOP_CONF_DIR"),
        )
        .subcommand(with_example(resume(catalogue), "resume ./job --containers 4"))
        .subcommand(about_a_job("status", "Show the state and progress of a submitted job"))
        .subcommand(about_a_job(
            "wait",
            "Wait for a submitted job, download its output, and exit with its status",
        ))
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

/// Adds the prefix `newt-` to each of NEWT's options that has the name of a program's option.
fn rename_clashing(theirs: &BTreeSet<String>, command: Command) -> Command {
    command.mut_args(|option| match option.get_id().as_str().strip_prefix("newt.") {
        Some(name) if RENAMEABLE.contains(&name) && theirs.contains(name) => {
            let long = format!("newt-{name}");
            option.long(long)
        }
        _ => option,
    })
}

pub(super) fn with_job_options(command: Command, platform: Platform) -> Command {
    let command = JobOptions::augment_args(NewJob::augment_args(command));
    let command = if platform == Platform::Yarn { YarnOptions::augment_args(command) } else { command };
    GeneralOptions::augment_args(command)
}

/// Builds the subcommand `run` or `submit`.
fn start(name: &str, catalogue: &Catalogue, platform: Platform) -> Command {
    let with_program_example = |command, program: Option<&ProgramEntry>| {
        let example = program.map(|program| example_of(catalogue, program)).unwrap_or_default();
        with_example(command, name, &format!("{} {example}", verb_for(platform)))
    };
    let with_options = |command: Command, program: &ProgramEntry| {
        let own = (program.add_options)(command);
        let (about, long_about) = (own.get_about().cloned(), own.get_long_about().cloned());
        let own = if program.has_tasks { TaskOptions::augment_args(own) } else { own };
        with_program_example(
            rename_clashing(&options_of(program), with_job_options(own, platform)),
            Some(program),
        )
        .about(about.unwrap_or_default())
        .long_about(long_about.map_or(clap::builder::Resettable::Reset, Into::into))
    };
    let verb = Command::new(verb_for(platform));
    match &catalogue.programs[..] {
        [only] => with_options(verb, only),
        programs => with_program_example(verb, programs.first())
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
    let help = "The job's directory, a copy of that directory, or its YARN application id";
    let command = Command::new("resume")
        .arg(Arg::new(JOB_DIR).required(true).help(help))
        .arg(flag("local").help("Resume on this machine, even if the job ran on YARN"))
        .arg(flag("yarn").conflicts_with("local").help("Resume on YARN, even if the job ran locally"));
    let command = GeneralOptions::augment_args(YarnOptions::augment_args(JobOptions::augment_args(command)))
        .about("Continue a killed or failed job from its last checkpoint")
        .long_about(
            "Continue a killed or failed job from its last checkpoint.\n\n\
             Options that are not given stay as they were, except --time-limit and --chaos. If an input has \
             moved, give its new path with the program's own option, such as --matrix FILE. The job keeps \
             its variables and its copies of shipped files, except those whose names are given again.",
        )
        // They are still accepted with the job's own values, so that a command for `run` can be reused.
        .mut_arg("newt.ranks", |ranks| ranks.hide(true))
        .mut_arg("newt.seed", |seed| seed.hide(true));
    let command = rename_clashing(&program_options(catalogue), command);
    // The job's program is not known until its directory is read, so all programs' options are accepted here.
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
    let name = |it: &Arg| it.get_long().map_or_else(|| it.get_id().as_str().replace('_', "-"), Into::into);
    let aliases = |it: &Arg| Vec::from_iter(it.get_all_aliases().into_iter().flatten().map(String::from));
    let command = (program.add_options)(Command::new(""));
    command.get_arguments().map(name).chain(command.get_arguments().flat_map(aliases)).collect()
}

/// The `clap` id under which `resume` accepts a program's option.
pub(super) fn path_id(option: &str) -> String {
    format!("program.{option}")
}

/// Finds a program's option that has the name of one of NEWT's options which cannot be renamed.
pub(super) fn clash(catalogue: &Catalogue) -> Option<String> {
    let ours = with_job_options(TaskOptions::augment_args(Command::new("")), Platform::Yarn);
    program_options(catalogue)
        .into_iter()
        .filter(|option| !RENAMEABLE.contains(&option.as_str()))
        .find(|option| ours.get_arguments().any(|taken| taken.get_long() == Some(option)))
}

#[cfg(test)]
mod tests {
    use clap::FromArgMatches;

    use super::*;

    #[test]
    fn a_program_keeps_its_own_env_files_and_archives() {
        let program = ProgramEntry {
            name: "own".into(),
            state_version: 1,
            example: None,
            has_tasks: false,
            is_script: false,
            respell: Box::new(|arguments, _| Ok(arguments)),
            add_options: |command| {
                let aliased = Arg::new("bundles").long("bundles").alias("archives");
                command.args([Arg::new("env").long("env"), Arg::new("files").long("files"), aliased])
            },
            read_options: Box::new(|_, _| Err(String::new())),
        };
        let catalogue = Catalogue { programs: vec![program], verbs: Vec::new() };
        assert_eq!(clash(&catalogue), None);
        for verb in ["run", "submit", "resume job"] {
            let words = format!(
                "own {verb} --env a --files b --archives c --newt-env A=1 --newt-files B --newt-archives C"
            );
            let matches = command("own", &catalogue).try_get_matches_from(words.split(' ')).unwrap();
            let matches = matches.subcommand().unwrap().1;
            let ours = JobOptions::from_arg_matches(matches).unwrap().launch;
            assert_eq!(ours.variables, [("A".into(), "1".into())]);
            assert_eq!(Vec::from_iter(ours.paths()), ["B", "C"]);
            let theirs = if verb == "resume job" { path_id("files") } else { "files".into() };
            assert_eq!(matches.get_one::<String>(&theirs).unwrap(), "b");
        }
    }
}
