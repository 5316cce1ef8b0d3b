//! Follows a submitted job until it ends, by polling YARN and the job directory.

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

/// The pause between polls is the elapsed time divided by this, so polling delays any job by at most about
/// 1%.
const POLL_DIVISOR: u32 = 100;
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(25);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The coordinator writes to the job directory about once a second.
const FILE_INTERVAL: Duration = Duration::from_millis(500);
const EXPLAIN_WAIT_AFTER: Duration = Duration::from_secs(5);
/// A coordinator rewrites its summary every second, so one that is unchanged for this long cannot be written.
const STALE_AFTER: Duration = Duration::from_secs(3);

/// The events and the summary that have been shown to the user, so that nothing is shown twice.
struct Seen {
    events: usize,
    log_length: u64,
    /// The events that came through YARN's proxy before they reached the stored log.
    early_events: Vec<LoggedEvent>,
    /// The time of the last event in the stored log.
    logged_until: f64,
    /// The last stored summary, and when it last changed or the proxy was last asked.
    summary: (Option<Summary>, Instant),
}

impl Seen {
    fn new(events: usize) -> Seen {
        let summary = (None, Instant::now());
        Seen { events, log_length: 0, early_events: Vec::new(), logged_until: 0.0, summary }
    }

    /// Shows the new events in the stored log. If the log cannot be read, a later call shows them.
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

    /// Shows a stored summary if it is new. Returns whether the job directory is stale and the proxy should
    /// be asked.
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

    /// Shows the events and the summary from the proxy, which the coordinator could not store.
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

/// The state of the wait for YARN to start a job.
struct QueueWait {
    since: Instant,
    queue_timeout: Option<Duration>,
    /// The last reason for the wait that was shown to the user.
    cause: Option<String>,
    has_run: bool,
}

impl Cluster {
    fn watch_start(
        &self,
        report: &ApplicationReport,
        start: &mut QueueWait,
        terminal: &Terminal,
    ) -> Result<()> {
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

    /// Follows an application to its end, and downloads its output. The first `earlier_events` events belong
    /// to earlier runs, and are not shown. `announce` is called once the handler for Ctrl-C is installed.
    pub(super) fn follow(
        &self,
        id: ApplicationId,
        directory: &JobDir,
        earlier_events: usize,
        queue_timeout: Option<Duration>,
        terminal: &mut Terminal,
        announce: impl FnOnce(&Terminal),
    ) -> Result<Summary> {
        let listen = || self.runtime.block_on(async { signal(SignalKind::interrupt()) });
        let mut interrupts = terminal.heeds_signals.then(listen).transpose()?;
        let mut ctrl_c = Box::pin(async move {
            match &mut interrupts {
                Some(interrupts) => interrupts.recv().await,
                None => std::future::pending().await,
            }
        });
        announce(terminal);
        let (started, mut files_read) = (Instant::now(), Instant::now());
        let mut seen = Seen::new(earlier_events);
        let (mut start, mut is_unreachable) =
            (QueueWait { since: started, queue_timeout, cause: None, has_run: false }, false);
        let mut running = None;
        let report = loop {
            match self.report(id) {
                Ok(Some(report)) if !report.state.is_over() => {
                    is_unreachable = false;
                    self.watch_start(&report, &mut start, terminal)?;
                    running = Some(report);
                }
                Ok(report) => break report,
                Err(error) if !error.is_transient() => return Err(error.into()),
                Err(_) if stored_summary(id, directory).is_some_and(|summary| summary.status.is_over()) => {
                    break None;
                }
                Err(error) => {
                    if !std::mem::replace(&mut is_unreachable, true) {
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
            let pause = (started.elapsed() / POLL_DIVISOR).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
            if self.runtime.block_on(async { tokio::time::timeout(pause, &mut ctrl_c).await }).is_ok() {
                terminal.clear_progress();
                let [wait, kill] = ["wait", "kill"].map(|verb| terminal.command(verb, &id.to_string()));
                return Err(ClientError::Detached { id, wait, kill });
            }
        };
        // The job has ended, so Ctrl-C has nothing to detach from. It exits instead, to stop a long download.
        self.runtime.spawn(async move {
            ctrl_c.await;
            std::process::exit(1);
        });
        seen.catch_up(directory, terminal);
        terminal.clear_progress();
        let mut summary = self.final_summary(id, report.as_ref(), directory);
        if let Some(error) = summary.error.as_mut().filter(|_| summary.status == Status::Failed) {
            error.extend(self.stderr_excerpt(error, id, directory));
        }
        if summary.status == Status::Succeeded
            && report.is_none_or(|report| report.user == self.environment.user)
        {
            download::fetch(directory)?;
        }
        Ok(terminal.with_advice(summary, directory))
    }
}
