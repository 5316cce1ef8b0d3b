//! The `kill` command. It asks a job to save a checkpoint and stop, and kills it through YARN if that fails.

use std::time::{Duration, Instant};

use newt_appmaster::Observer;
use newt_jobdir::JobDir;
use newt_protocol::{Event, Summary};
use newt_yarn::{ApplicationId, ApplicationState};

use super::Cluster;
use crate::error::Result;
use crate::terminal::Terminal;

/// How long a coordinator may take to notice the request, for which it polls once a second.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(15);
/// A coordinator limits its own wait for the last checkpoint, so this timeout matters only if it hangs.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

impl Cluster {
    /// Stops a job, after a last checkpoint unless `at_once` is set.
    pub fn kill(&self, id: ApplicationId, at_once: bool, terminal: &mut Terminal) -> Result<Summary> {
        // `find` refuses an application that is not a NEWT job, which must not be killed.
        let (report, directory) = self.find(id)?;
        if !at_once
            && report.is_some_and(|report| report.state == ApplicationState::Running)
            && let Err(why) = self.await_stop(id, &directory, terminal)
        {
            terminal.say(&format!("stopping the job without a last checkpoint: {why}"));
        }
        if self.is_live(id)? {
            self.runtime.block_on(self.rest.kill(id, "stopped with the kill command"))?;
        }
        let summary = self.final_summary(id, self.report(id)?.as_ref(), &directory);
        Ok(terminal.with_advice(summary, &directory))
    }

    /// Asks the coordinator to stop, and waits for the application to end. The error says why it has not
    /// ended.
    fn await_stop(
        &self,
        id: ApplicationId,
        directory: &JobDir,
        terminal: &mut Terminal,
    ) -> Result<(), String> {
        let mut shown = directory.events().map_err(|error| error.to_string())?.len();
        directory.request_stop(&id.to_string()).map_err(|error| error.to_string())?;
        terminal.say("stopping after a last checkpoint; `kill --now` stops at once");
        let (asked, mut timeout) = (Instant::now(), ACKNOWLEDGEMENT_TIMEOUT);
        loop {
            let is_live = self.is_live(id).map_err(|error| error.to_string())?;
            let events = directory.events().unwrap_or_default();
            events.iter().skip(shown).for_each(|event| terminal.event(event));
            shown = shown.max(events.len());
            // The coordinator may have been stopping before this request, so all of its events are searched.
            let mut latest =
                events.iter().rev().take_while(|it| !matches!(it.event, Event::CoordinatorStarted { .. }));
            if latest.any(|logged| matches!(logged.event, Event::StopRequested { .. })) {
                timeout = CHECKPOINT_TIMEOUT;
            }
            if !is_live {
                return Ok(());
            } else if asked.elapsed() > timeout {
                return Err(format!("its coordinator has not stopped within {} s", timeout.as_secs()));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
