//! Jobs that Rust code starts, with the options of the command line.

use std::ffi::OsString;

use clap::{ArgMatches, Args, Command};
use newt_protocol::{Execution, Platform, ProgramId, Summary};

use super::options::{General, JobOptions, NewJob, TaskOptions, YarnOptions, verb_for};
use super::{command, parsed, with_remedy, with_site_defaults};
use crate::error::{ClientError, Result};
use crate::job::{self, Request};
use crate::terminal::Terminal;

/// A program that is ready to run.
pub struct Launch {
    /// Which one.
    pub program: ProgramId,
    /// Its own options, as JSON.
    pub options: String,
    /// How they have it run.
    pub execution: Execution,
}

impl Launch {
    /// Runs the job to its end, and leaves this process's signals alone. `options` are job options.
    pub fn start(self, platform: Platform, options: &[String]) -> Result<Summary> {
        let verb =
            command::with_job_options(TaskOptions::augment_args(Command::new(verb_for(platform))), platform);
        let command = Command::new("job").subcommand(verb);
        let words = ["job", verb_for(platform)].into_iter().chain(options.iter().map(String::as_str));
        let arguments: Vec<OsString> = words.map(Into::into).collect();
        let matches =
            with_site_defaults(command.clone(), command.try_get_matches_from(&arguments)?, arguments)?;
        let matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
        let (general, request): (General, _) =
            (parsed(matches)?, self.request(platform, parsed(matches)?, matches)?);
        let run = || {
            let mut terminal = Terminal::new("newt", general.quiet);
            terminal.heeds_signals = false;
            job::start(request, &general, &mut terminal).map(with_remedy)
        };
        // The caller's thread may belong to an async runtime, within which ours cannot start.
        std::thread::scope(|scope| scope.spawn(run).join())
            .unwrap_or_else(|_| Err(ClientError::Refused("the job's client panicked".into())))
    }

    pub(super) fn request(
        self,
        platform: Platform,
        tasks: TaskOptions,
        matches: &ArgMatches,
    ) -> Result<Request> {
        Ok(Request {
            platform,
            launch: self,
            map_reduce: tasks.into(),
            job_dir: parsed::<NewJob>(matches)?.job_dir,
            options: parsed::<JobOptions>(matches)?,
            yarn: if platform == Platform::Yarn { parsed(matches)? } else { YarnOptions::default() },
        })
    }
}
