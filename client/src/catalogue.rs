//! The list of an executable's programs and extra commands, with what the command line needs to know of each.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgMatches, Command};
use newt_protocol::{Execution, ProgramId};

type ReadOptions = Box<dyn Fn(&ArgMatches, bool) -> Result<(String, Execution), String>>;
type RunVerb = Box<dyn Fn(&ArgMatches) -> Result<ExitCode, clap::Error>>;
type Respell = Box<dyn Fn(Vec<OsString>, bool) -> Result<Vec<OsString>, String>>;

/// What the command line knows about one program.
pub struct ProgramEntry {
    /// The name on the command line.
    pub name: String,
    /// The version of the types that the program saves. A job resumes only with the same version.
    pub state_version: u32,
    /// Example options, which are shown at the end of the program's help.
    pub example: Option<String>,
    /// Whether the program takes the MapReduce options, such as `--reducers`.
    pub has_tasks: bool,
    /// Whether the program runs a script that its options name, with a process for each rank.
    pub is_script: bool,
    /// Rewrites the program's arguments before they are parsed. The flag is true if the job is for YARN.
    pub respell: Respell,
    /// Adds the entry's options and help to a `clap` command.
    pub add_options: fn(Command) -> Command,
    /// Validates the program's options, and returns them as JSON with the kind of execution that they select.
    /// The flag is true if `--output` was given.
    pub read_options: ReadOptions,
}

impl ProgramEntry {
    /// The name and version that a job stores to identify this program.
    pub fn id(&self) -> ProgramId {
        ProgramId { name: self.name.clone(), state_version: self.state_version }
    }
}

/// An extra subcommand that an executable offers beside `run` and `submit`, such as `dama`.
pub struct VerbEntry {
    /// The name on the command line.
    pub name: String,
    /// Adds the entry's options and help to a `clap` command.
    pub add_options: fn(Command) -> Command,
    /// Runs the subcommand.
    pub run: RunVerb,
}

/// All of an executable's programs. If there is only one, the command line omits its name.
#[derive(Default)]
pub struct Catalogue {
    /// The programs, in the order in which the help lists them.
    pub programs: Vec<ProgramEntry>,
    /// The extra subcommands.
    pub verbs: Vec<VerbEntry>,
}

impl Catalogue {
    /// The name of the test program that `doctor` runs. The name has a space, so it cannot clash with a
    /// user's.
    pub const PROBE: &str = "newt doctor";

    /// The ids of all programs that the executable can run, including the test program of `doctor`.
    pub fn ids(&self) -> Vec<ProgramId> {
        self.programs.iter().map(ProgramEntry::id).chain([Catalogue::probe()]).collect()
    }

    pub(crate) fn probe() -> ProgramId {
        ProgramId { name: Catalogue::PROBE.into(), state_version: 1 }
    }

    pub(crate) fn find(&self, name: &str) -> Option<&ProgramEntry> {
        self.programs.iter().find(|program| program.name == name)
    }
}
