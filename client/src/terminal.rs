//! Shows a running job's progress on standard error: a progress bar on a terminal, and plain lines elsewhere.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use newt_appmaster::{Observer, figure_text};
use newt_jobdir::JobDir;
use newt_protocol::{Event, JobSpec, LoggedEvent, Printed, Status, Summary};
use newt_storage::Location;

use crate::time_left::TimeLeft;

const BAR_LENGTH: u64 = 1000;
const FIRST_LINE_AFTER: Duration = Duration::from_secs(1);
const MAX_LINE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Terminal {
    /// The name by which the user started this executable, for suggesting commands that they can paste.
    invoked_as: String,
    quiet: bool,
    bar: Option<ProgressBar>,
    /// The time between plain progress lines. It doubles after each, so that a long job's log stays short.
    line_interval: Duration,
    last_line: Instant,
    time_left: TimeLeft,
    /// A hint on how to resume the job, which is printed after the job's result.
    pub advice: Option<String>,
    /// False when another program has started the job as a library call, and keeps its own signal handlers.
    pub heeds_signals: bool,
    /// Whether a script prints to this terminal too, where its lines would break up a progress bar.
    pub shows_script: bool,
    /// Whether standard output is for the JSON of `--json` alone.
    pub stdout_is_for_json: bool,
}

impl Terminal {
    pub fn new(invoked_as: &str, quiet: bool) -> Terminal {
        Terminal {
            invoked_as: invoked_as.into(),
            quiet,
            bar: None,
            line_interval: FIRST_LINE_AFTER,
            last_line: Instant::now(),
            time_left: TimeLeft::default(),
            advice: None,
            heeds_signals: true,
            shows_script: false,
            stdout_is_for_json: false,
        }
    }

    /// Prints a line to standard error, unless the user gave `--quiet`.
    pub fn say(&self, text: &str) {
        // A closed standard error must not end the job.
        let print = || _ = writeln!(stderr(), "{}", printable(text));
        match &self.bar {
            _ if self.quiet => {}
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    /// Formats a command of this executable, quoted for a shell.
    pub fn command(&self, verb: &str, argument: &str) -> String {
        shlex::try_join([&self.invoked_as, verb, argument]).unwrap_or_default()
    }

    pub fn announce(&self, spec: &JobSpec, job_dir: &Location) {
        let (ranks, containers) =
            (counted(spec.ranks, "rank"), counted(spec.run.containers.min(spec.ranks), "container"));
        let application = spec.application_id.as_ref().map(|id| format!(", as {id}")).unwrap_or_default();
        let program = &spec.program.name;
        self.say(&format!("{program}: {ranks} in {containers}{application}; job directory {job_dir}"));
    }

    /// Shows what rank 0 of a script has printed on the cluster, even with `--quiet`.
    fn show_printed(&mut self, Printed { text, is_error }: &Printed) {
        self.shows_script = true;
        self.clear_progress();
        let shown = |is_terminal| if is_terminal { printable(text) } else { text.clone() };
        match *is_error || self.stdout_is_for_json {
            true => _ = stderr().write_all(shown(stderr().is_terminal()).as_bytes()),
            false => _ = stdout().write_all(shown(stdout().is_terminal()).as_bytes()),
        }
    }

    pub fn clear_progress(&mut self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }

    /// Prepares the hint on how to resume, if the job has ended with work that can be resumed.
    pub fn with_advice(&mut self, summary: Summary, directory: &JobDir) -> Summary {
        let is_worthwhile = match summary.status {
            Status::Killed => true,
            Status::Failed if summary.result.is_none() && directory.has_checkpoint().unwrap_or(false) => true,
            Status::Failed => matches!(directory.finished_output(), Ok(Some(_))),
            _ => false,
        };
        let command = self.command("resume", &directory.location().to_string());
        self.advice = is_worthwhile.then(|| format!("to go on from what was saved: {command}"));
        summary
    }
}

impl Observer for Terminal {
    fn heeds_signals(&self) -> bool {
        self.heeds_signals
    }

    fn event(&mut self, logged: &LoggedEvent) {
        if let Event::Printed(printed) = &logged.event {
            return self.show_printed(printed);
        }
        self.say(&match &logged.event {
            Event::Notice { message } => format!("note: {message}"),
            Event::ContainerLost { container, host, cause } => {
                format!("lost container {container} on {host}: {cause}")
            }
            Event::CoordinatorStarted { generation: generation @ 2.., host, .. } => {
                format!("coordinator {generation} has taken over, on {host}")
            }
            Event::Recovered { superstep, containers, seconds, kept_tasks } => {
                let point = match kept_tasks {
                    Some(kept) => format!("with {} kept", counted(*kept, "finished task")),
                    None => format!("from superstep {superstep}"),
                };
                format!("recovered in {seconds:.2} s: on {} {point}", counted(*containers, "container"))
            }
            _ => return,
        });
    }

    fn status(&mut self, summary: &Summary) {
        if self.quiet
            || summary.status != Status::Running
            || (self.shows_script && summary.progress.is_none())
        {
            return;
        }
        let progress = summary.progress.as_ref();
        let done = progress.map(|progress| progress.done);
        let figure = progress.and_then(|it| Some(format!("{} {}, ", it.figure, figure_text(it.value?))));
        let place = match &summary.tasks {
            Some(tasks) => format!("{}: {} of {} tasks", tasks.stage, tasks.stage_done, tasks.stage_tasks),
            None => format!("superstep {}", summary.supersteps.unwrap_or(0)),
        };
        let mut text = figure.unwrap_or_default() + &place;
        if let Some(count @ 1..) = summary.checkpoints {
            text = format!("{text}, {}", counted(count, "checkpoint"));
        }
        let seconds = summary.seconds.run.unwrap_or(0.0);
        if let Some(left) = done.and_then(|done| self.time_left.estimate(seconds, done)) {
            text = format!("about {} left, {text}", HumanDuration(left.max(Duration::from_secs(1))));
        }
        if stderr().is_terminal() && !self.shows_script {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{elapsed:>4} [{bar:24}] {percent:>3}% {wide_msg}");
                ProgressBar::new(BAR_LENGTH)
                    .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "))
            });
            bar.set_position((done.unwrap_or(0.0) * BAR_LENGTH as f64) as u64);
            bar.set_message(printable(&text));
        } else if self.last_line.elapsed() >= self.line_interval {
            (self.last_line, self.line_interval) =
                (Instant::now(), (2 * self.line_interval).min(MAX_LINE_INTERVAL));
            let percent = done.map(|done| format!("{:.0}%, ", 100.0 * done)).unwrap_or_default();
            self.say(&format!("{seconds:.0} s: {percent}{text}"));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.clear_progress();
    }
}

/// Escapes control characters, so that text from a file, a program or another user cannot control the
/// terminal.
pub(crate) fn printable(text: &str) -> String {
    let is_harmless = |c: char| !c.is_control() || c == '\n' || c == '\t';
    text.chars()
        .map(|c| if is_harmless(c) { c.to_string() } else { c.escape_default().to_string() })
        .collect()
}

/// Formats a count with its noun, as in "1 rank" or "2 ranks".
pub(crate) fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
