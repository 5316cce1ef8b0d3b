//! Starting one command of the executable, watching it, and reading its output.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use newt_protocol::{Event, Status, Summary};
use newt_storage::Location;

use super::process::{self, Signal};
use super::{POLL_INTERVAL, Sandbox, TIMEOUT};

/// A command that has not started.
#[must_use]
pub struct Invocation<'a> {
    sandbox: &'a Sandbox,
    command: Command,
    /// The stem of the files that get the command's standard output and error. Pipes could fill up and block it.
    streams: PathBuf,
    job_dir: Option<Location>,
}

impl<'a> Invocation<'a> {
    pub(super) fn new(sandbox: &'a Sandbox, number: u32) -> Invocation<'a> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_newt-trials"));
        command.current_dir(sandbox.path()).env_clear().env("XDG_STATE_HOME", sandbox.path().join("state"));
        command.env("HOME", sandbox.path());
        command.envs(std::env::vars_os().filter(|(name, _)| name == "KRB5_CONFIG" || name == "KRB5CCNAME"));
        command.envs(sandbox.cluster.iter().map(|cluster| ("HADOOP_CONF_DIR", &cluster.conf_dir)));
        Invocation { sandbox, command, streams: sandbox.path().join(number.to_string()), job_dir: None }
    }

    /// Adds one argument as it is.
    pub fn arg(mut self, argument: impl Display) -> Self {
        self.command.arg(argument.to_string());
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Adds arguments, split at spaces.
    pub fn words(self, words: &str) -> Self {
        words.split_whitespace().fold(self, Self::arg)
    }

    /// Adds `--name value`.
    pub fn option(self, name: &str, value: impl Display) -> Self {
        self.arg(format!("--{name}")).arg(value)
    }

    /// Makes a `hold` job go on until [`Sandbox::release`].
    pub fn until_released(self) -> Self {
        let file = self.sandbox.path().join("released");
        self.option("until", file.display())
    }

    /// Runs the command through `launcher`, which must `exec` the command that follows its own arguments.
    pub fn under(self, mut launcher: Command) -> Self {
        launcher.arg(self.command.get_program()).args(self.command.get_args());
        let variables = self.command.get_envs().filter_map(|(name, value)| Some((name, value?)));
        launcher.current_dir(self.sandbox.path()).env_clear().envs(variables);
        Invocation { command: launcher, ..self }
    }

    /// Runs another copy of the executable.
    pub fn by(self, executable: &Location) -> Self {
        let mut command = Command::new(executable.path());
        command.args(self.command.get_args()).current_dir(self.sandbox.path()).env_clear();
        command.envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Invocation { command, ..self }
    }

    pub(super) fn resuming(self, job_dir: &Location) -> Self {
        Invocation { job_dir: Some(job_dir.clone()), ..self.arg(job_dir) }
    }

    pub(super) fn job_dir(self, job_dir: Location) -> Self {
        Invocation { job_dir: Some(job_dir.clone()), ..self.option("job-dir", job_dir) }
    }

    /// Starts the command in the background.
    pub fn start(mut self) -> Running<'a> {
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|s| File::create(self.streams.with_extension(s)).unwrap());
        let child = self.command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().unwrap();
        Running { invocation: self, child, deadline: Instant::now() + TIMEOUT }
    }

    /// Runs the command to its end, and asserts its exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Ended {
        self.start().exits(code)
    }
}

/// A command in the background. Dropping it ends its process and its local workers.
pub struct Running<'a> {
    invocation: Invocation<'a>,
    child: Child,
    deadline: Instant,
}

impl Running<'_> {
    pub fn job_dir(&self) -> Location {
        self.invocation.job_dir.clone().expect("a command with --job-dir")
    }

    pub fn signal(&self, signal: Signal) {
        process::signal(self.child.id(), signal);
    }

    /// Waits until `look` finds something, which must happen before the command ends.
    #[track_caller]
    pub fn await_that<T>(&mut self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        loop {
            let has_ended = self.child.try_wait().unwrap().is_some();
            if let Some(found) = look() {
                return found;
            }
            assert!(!has_ended, "{what} never came: {}", self.so_far(None));
            self.pause();
        }
    }

    /// Waits until standard error has `start`, and gives the rest of that line.
    #[track_caller]
    pub fn await_line(&mut self, start: &str) -> String {
        self.await_in("stderr", start)
    }

    /// Waits until standard output or standard error has `start`, and gives the rest of that line.
    #[track_caller]
    pub fn await_in(&mut self, stream: &str, start: &str) -> String {
        let file = self.invocation.streams.with_extension(stream);
        self.await_that(start, || {
            Some(fs::read_to_string(&file).ok()?.split_once(start)?.1.split_once('\n')?.0.into())
        })
    }

    /// Waits for the first event that `pick` takes.
    #[track_caller]
    pub fn await_event<T>(&mut self, pick: impl Fn(Event) -> Option<T>) -> T {
        let (sandbox, job_dir) = (self.invocation.sandbox, self.job_dir());
        self.await_that("the awaited event", || sandbox.events(&job_dir).into_iter().find_map(&pick))
    }

    /// Waits until the ranks run, and gives the workers' process ids.
    #[track_caller]
    pub fn await_ranks(&mut self) -> Vec<u32> {
        self.await_event(|event| matches!(event, Event::EpochStarted { .. }).then_some(()));
        self.invocation.sandbox.workers(&self.job_dir())
    }

    /// Waits for the command's end.
    #[track_caller]
    pub fn end(&mut self) -> Ended {
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return self.so_far(status.code());
            }
            self.pause();
        }
    }

    /// Waits for the command's end, and asserts its exit status.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> Ended {
        let ended = self.end();
        assert!(ended.code == Some(code), "expected exit status {code}: {ended}");
        ended
    }

    #[track_caller]
    fn pause(&self) {
        assert!(Instant::now() < self.deadline, "still running after {TIMEOUT:?}: {}", self.so_far(None));
        std::thread::sleep(POLL_INTERVAL);
    }

    fn so_far(&self, code: Option<i32>) -> Ended {
        let Invocation { command, streams, .. } = &self.invocation;
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|s| fs::read_to_string(streams.with_extension(s)).unwrap());
        Ended { arguments: format!("{:?}", Vec::from_iter(command.get_args())), code, stdout, stderr }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // A frozen worker would not notice that its coordinator is gone.
        let Invocation { sandbox, job_dir, .. } = &self.invocation;
        for pid in job_dir.iter().filter(|dir| dir.as_local().is_some()).flat_map(|dir| sandbox.workers(dir))
        {
            if process::works_in(pid, sandbox.path()) {
                process::signal(pid, Signal::KILL);
            }
        }
    }
}

/// What a command left on the terminal.
pub struct Ended {
    arguments: String,
    /// The exit status, or `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    /// Standard output, which must be exactly one JSON value.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(json) => json,
            Err(error) => panic!("standard output is not one JSON value ({error}): {self}"),
        }
    }

    #[track_caller]
    pub fn summary(&self) -> Summary {
        serde_json::from_value(self.json()).unwrap()
    }

    #[track_caller]
    pub fn job_dir(&self) -> Location {
        self.summary().job_dir.expect("a job directory").parse().unwrap()
    }

    /// The error of a job that failed. Both the summary and the terminal must have it.
    #[track_caller]
    pub fn error(&self) -> String {
        let summary = self.summary();
        assert!(summary.status == Status::Failed, "expected a failed job: {self}");
        let error = summary.error.expect("an error");
        assert!(self.stderr.contains(error.lines().next().unwrap()), "the error is not on stderr: {self}");
        error
    }
}

impl Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ended { arguments, code, stdout, stderr } = self;
        write!(f, "{arguments} gave {code:?}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
