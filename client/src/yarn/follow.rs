//! Watching a submitted job until it ends.

use std::time::{Duration, Instant};

use newt_appmaster::Observer;
use newt_jobdir::{JobDir, layout};
use newt_protocol::{LoggedEvent, Status, Summary};
use newt_yarn::{ApplicationId, ApplicationReport, ApplicationState};
use tokio::signal::unix::{SignalKind, signal};

use super::{Cluster, LiveStatus, stored_summary, waiting};
use crate::download;
use crate::error::{ClientError, Result};
use crate::terminal::Terminal;

/// The pause between looks is this share of the time so far, so it never adds much to a job of any length.
const PAUSE_SHARE: u32 = 100;
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The coordinator writes to the job directory about once a second.
const FILE_INTERVAL: Duration = Duration::from_millis(500);
const EXPLAIN_WAIT_AFTER: Duration = Duration::from_secs(5);
/// A summary that has not changed for this long cannot be written, since a coordinator renews it every second.
const STALE_AFTER: Duration = Duration::from_secs(3);

/// What the user has seen of a job.
struct Seen {
    events: usize,
    log_length: u64,
    /// Those that came by way of YARN's proxy, and are not in the stored log yet.
    early_events: Vec<LoggedEvent>,
    /// The time of the last event in the stored log.
    logged_until: f64,
    /// The last stored summary, and when there was last news.
    summary: (Option<Summary>, Instant),
}

impl Seen {
    fn new(events: usize) -> Seen {
        Seen {
            events,
            log_length: 0,
            early_events: Vec::new(),
            logged_until: 0.0,
            summary: (None, Instant::now()),
        }
    }

    /// Shows the events that are new. If the log cannot be read just now, the next call makes up for it.
    fn catch_up(&mut self, directory: &JobDir, terminal: &mut Terminal) {
        let log = directory.storage().stat(&directory.location().join(layout::EVENTS));
        if let Ok(Some(log)) = log
            && log.length != self.log_length
            && let Ok(events) = directory.events()
        {
            let unseen = events.iter().skip(self.events).filter(|event| !self.early_events.contains(event));
            unseen.for_each(|event| terminal.event(event));
            (self.events, self.log_length) = (self.events.max(events.len()), log.length);
            self.logged_until = events.last().map_or(self.logged_until, |last| last.time);
        }
    }

    /// Shows a stored summary if it is new, and says whether the job directory has fallen behind.
    fn is_stale(&mut self, summary: Option<Summary>, terminal: &mut Terminal) -> bool {
        if let Some(summary) = summary.filter(|summary| self.summary.0.as_ref() != Some(summary)) {
            terminal.status(&summary);
            self.summary = (Some(summary), Instant::now());
        }
        let is_stale = self.summary.1.elapsed() > STALE_AFTER;
        if is_stale {
            // YARN's proxy logs each request, so it is asked only once in each such period.
            self.summary.1 = Instant::now();
        }
        is_stale
    }

    /// Shows what the coordinator could not store.
    fn take_live(&mut self, live: LiveStatus, terminal: &mut Terminal) {
        for event in live.events {
            if event.time > self.logged_until && !self.early_events.contains(&event) {
                terminal.event(&event);
                self.early_events.push(event);
            }
        }
        terminal.status(&live.summary);
    }
}

/// How far a job has come towards its start.
struct Start {
    since: Instant,
    queue_timeout: Option<Duration>,
    /// The last cause of waiting that the user was told.
    cause: Option<String>,
    has_run: bool,
}

impl Cluster {
    fn watch_start(&self, report: &ApplicationReport, start: &mut Start, terminal: &Terminal) -> Result<()> {
        if report.state == ApplicationState::Running && !std::mem::replace(&mut start.has_run, true) {
            report.tracking_url.as_ref().inspect(|url| terminal.say(&format!("status page: {url}")));
        }
        let Some(why) = waiting::explain(report) else { return Ok(()) };
        if let Some(limit) =
            start.queue_timeout.filter(|limit| !start.has_run && start.since.elapsed() > *limit)
        {
            let reason =
                format!("withdrawn at --queue-timeout {}, while {why}", humantime::format_duration(limit));
            self.runtime.block_on(self.rest.kill(report.id, &reason))?;
        } else if start.since.elapsed() > EXPLAIN_WAIT_AFTER && why.lines().next() != start.cause.as_deref() {
            terminal.say(&why);
            start.cause = why.lines().next().map(Into::into);
        }
        Ok(())
    }

    pub fn wait(&self, id: ApplicationId, terminal: &mut Terminal) -> Result<Summary> {
        self.follow(id, &self.find(id)?.1, 0, None, terminal, |_| {})
    }

    /// Follows an application from after `earlier_events` to its end, and downloads its output. `greet` is
    /// called once Ctrl-C is safe to press.
    pub(super) fn follow(
        &self,
        id: ApplicationId,
        directory: &JobDir,
        earlier_events: usize,
        queue_timeout: Option<Duration>,
        terminal: &mut Terminal,
        greet: impl FnOnce(&Terminal),
    ) -> Result<Summary> {
        let listen = || self.runtime.block_on(async { signal(SignalKind::interrupt()) });
        let mut interrupts = terminal.heeds_signals.then(listen).transpose()?;
        let mut ctrl_c = Box::pin(async move {
            match &mut interrupts {
                Some(interrupts) => interrupts.recv().await,
                None => std::future::pending().await,
            }
        });
        greet(terminal);
        let (started, mut files_read) = (Instant::now(), Instant::now());
        let mut seen = Seen::new(earlier_events);
        let (mut start, mut is_cut_off) =
            (Start { since: started, queue_timeout, cause: None, has_run: false }, false);
        let mut running = None;
        let report = loop {
            match self.report(id) {
                Ok(Some(report)) if !report.state.is_over() => {
                    is_cut_off = false;
                    self.watch_start(&report, &mut start, terminal)?;
                    running = Some(report);
                }
                Ok(report) => break report,
                Err(error) if !error.is_transient() => return Err(error.into()),
                Err(_) if stored_summary(id, directory).is_some_and(|summary| summary.status.is_over()) => {
                    break None;
                }
                Err(error) => {
                    if !std::mem::replace(&mut is_cut_off, true) {
                        terminal.say(&format!("{error}; still waiting"));
                    }
                }
            }
            if files_read.elapsed() >= FILE_INTERVAL {
                seen.catch_up(directory, terminal);
                if seen.is_stale(stored_summary(id, directory), terminal)
                    && let Some(live) = running.as_ref().and_then(|report| self.live_status(report))
                {
                    seen.take_live(live, terminal);
                }
                files_read = Instant::now();
            }
            let pause = (started.elapsed() / PAUSE_SHARE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if self.runtime.block_on(async { tokio::time::timeout(pause, &mut ctrl_c).await }).is_ok() {
                terminal.clear_progress();
                let [wait, kill] = ["wait", "kill"].map(|verb| terminal.command(verb, &id.to_string()));
                return Err(ClientError::Detached { id, wait, kill });
            }
        };
        // From here on there is no job to leave running, and a long download must be stoppable.
        self.runtime.spawn(async move {
            ctrl_c.await;
            std::process::exit(1);
        });
        seen.catch_up(directory, terminal);
        terminal.clear_progress();
        let mut summary = self.final_summary(id, report.as_ref(), directory);
        if let Some(error) = summary.error.as_mut().filter(|_| summary.status == Status::Failed) {
            error.extend(self.stderr_behind(error, id, directory));
        }
        if summary.status == Status::Succeeded
            && report.is_none_or(|report| report.user == self.environment.user)
        {
            download::fetch(directory)?;
        }
        Ok(terminal.with_advice(summary, directory))
    }
}
