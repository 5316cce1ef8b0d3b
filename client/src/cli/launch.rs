//! Starts a job from Rust code, which passes the job options as it would on the command line.

use std::ffi::OsString;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use newt_protocol::{Platform, Summary};

use super::options::{GeneralOptions, JobOptions, NewJob, TaskOptions, YarnOptions, verb_for};
use super::{command, site_defaults};
use crate::error::{ClientError, Result};
use crate::job::{self, Launch, Request};
use crate::remedy;
use crate::terminal::Terminal;

impl Launch {
    /// Runs the job to its end, without installing signal handlers. `options` are job options, such as
    /// `--ranks`.
    pub fn start(self, platform: Platform, options: &[String]) -> Result<Summary> {
        let verb =
            command::with_job_options(TaskOptions::augment_args(Command::new(verb_for(platform))), platform);
        let command = Command::new("job").subcommand(verb);
        let words = ["job", verb_for(platform)].into_iter().chain(options.iter().map(String::as_str));
        let arguments: Vec<OsString> = words.map(Into::into).collect();
        let matches =
            site_defaults::apply(command.clone(), command.try_get_matches_from(&arguments)?, arguments)?;
        let matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
        let general = GeneralOptions::from_arg_matches(matches)?;
        let request = self.request(platform, TaskOptions::from_arg_matches(matches)?, matches)?;
        let run = || {
            let mut terminal = Terminal::new("newt", general.quiet);
            terminal.heeds_signals = false;
            job::start(request, &general, &mut terminal).map(remedy::added_to_summary)
        };
        // The caller's thread may be inside an async runtime, where the client's own runtime cannot block.
        std::thread::scope(|scope| scope.spawn(run).join())
            .unwrap_or_else(|_| Err(ClientError::Refused("the job's client panicked".into())))
    }

    pub(super) fn request(
        self,
        platform: Platform,
        tasks: TaskOptions,
        matches: &ArgMatches,
    ) -> Result<Request> {
        let is_yarn = platform == Platform::Yarn;
        Ok(Request {
            platform,
            launch: self,
            is_script: false,
            map_reduce: tasks.into(),
            job_dir: NewJob::from_arg_matches(matches)?.job_dir,
            options: JobOptions::from_arg_matches(matches)?,
            yarn: is_yarn.then(|| YarnOptions::from_arg_matches(matches)).transpose()?.unwrap_or_default(),
        })
    }
}
