//! What the user sees on standard error while a job runs: a progress bar on a terminal, plain lines elsewhere.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use newt_appmaster::{Observer, figure_text};
use newt_jobdir::JobDir;
use newt_protocol::{Event, JobSpec, LoggedEvent, Status, Summary};
use newt_storage::Location;

use crate::time_left::TimeLeft;

const BAR_LENGTH: u64 = 1000;
const FIRST_LINE_AFTER: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub(crate) struct Terminal {
    /// How the user started this executable, for commands that they can paste.
    invoked_as: String,
    quiet: bool,
    bar: Option<ProgressBar>,
    /// Plain progress lines grow rarer, so that a long job's log stays short.
    line_interval: Duration,
    last_line: Instant,
    time_left: TimeLeft,
    /// A line for after the outcome.
    pub advice: Option<String>,
    /// False where the process is another program's, whose signals are its own.
    pub heeds_signals: bool,
}

impl Terminal {
    pub fn new(invoked_as: &str, quiet: bool) -> Terminal {
        let (invoked_as, line_interval, last_line) = (invoked_as.into(), FIRST_LINE_AFTER, Instant::now());
        let time_left = TimeLeft::default();
        Terminal {
            invoked_as,
            quiet,
            bar: None,
            line_interval,
            last_line,
            time_left,
            advice: None,
            heeds_signals: true,
        }
    }

    /// Prints a line, unless the user asked for quiet.
    pub fn say(&self, text: &str) {
        // A closed standard error must not end the job.
        let print = || _ = writeln!(stderr(), "{}", printable(text));
        match &self.bar {
            _ if self.quiet => {}
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    /// A command of this executable, quoted for a shell.
    pub fn command(&self, verb: &str, argument: &str) -> String {
        shlex::try_join([&self.invoked_as, verb, argument]).unwrap_or_default()
    }

    pub fn announce(&self, spec: &JobSpec, job_dir: &Location) {
        let (ranks, containers) =
            (counted(spec.ranks, "rank"), counted(spec.run.containers.min(spec.ranks), "container"));
        let application = spec.application_id.as_ref().map(|id| format!(", as {id}")).unwrap_or_default();
        self.say(&format!(
            "{}: {ranks} in {containers}{application}; job directory {job_dir}",
            spec.program.name
        ));
    }

    pub fn clear_progress(&mut self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }

    /// Notes how to go on with a job, if it has ended in a way that makes that worthwhile.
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
        if self.quiet || summary.status != Status::Running {
            return;
        }
        let done = summary.progress.as_ref().map(|progress| progress.done);
        let figure = summary
            .progress
            .as_ref()
            .and_then(|progress| Some(format!("{} {}, ", progress.figure, figure_text(progress.value?))));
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
        if stderr().is_terminal() {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{elapsed:>4} [{bar:24}] {percent:>3}% {wide_msg}");
                ProgressBar::new(BAR_LENGTH)
                    .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "))
            });
            bar.set_position((done.unwrap_or(0.0) * BAR_LENGTH as f64) as u64);
            bar.set_message(printable(&text));
        } else if self.last_line.elapsed() >= self.line_interval {
            (self.last_line, self.line_interval) =
                (Instant::now(), (2 * self.line_interval).min(LONGEST_SILENCE));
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

/// Text from a file, a program or another user, with what would steer a terminal spelled out.
pub(crate) fn printable(text: &str) -> String {
    let is_harmless = |c: char| !c.is_control() || c == '\n' || c == '\t';
    text.chars()
        .map(|c| if is_harmless(c) { c.to_string() } else { c.escape_default().to_string() })
        .collect()
}

pub(crate) fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
