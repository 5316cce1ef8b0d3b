//! `kill`: having a job save its work and stop, and ending it through YARN if it does not.

use std::time::{Duration, Instant};

use newt_appmaster::Observer;
use newt_jobdir::JobDir;
use newt_protocol::{Event, Summary};
use newt_yarn::{ApplicationId, ApplicationState};

use super::Cluster;
use crate::error::Result;
use crate::terminal::Terminal;

/// How long a coordinator may take to notice the request. It looks once a second.
const ACKNOWLEDGEMENT_TIME: Duration = Duration::from_secs(15);
/// A coordinator bounds its own wait for the checkpoint, so this is only for one that hangs.
const CHECKPOINT_TIME: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

impl Cluster {
    /// Stops a job, after a last checkpoint unless it is to stop `at_once`.
    pub fn kill(&self, id: ApplicationId, at_once: bool, terminal: &mut Terminal) -> Result<Summary> {
        // Finding it first makes sure that it is one of ours.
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

    /// Asks the coordinator to stop, and waits until the application has ended. The error says why it has not.
    fn await_stop(
        &self,
        id: ApplicationId,
        directory: &JobDir,
        terminal: &mut Terminal,
    ) -> Result<(), String> {
        let mut shown = directory.events().map_err(|error| error.to_string())?.len();
        directory.request_stop(&id.to_string()).map_err(|error| error.to_string())?;
        terminal.say("stopping after a last checkpoint; `kill --now` stops at once");
        let (asked, mut patience) = (Instant::now(), ACKNOWLEDGEMENT_TIME);
        loop {
            let is_live = self.is_live(id).map_err(|error| error.to_string())?;
            let events = directory.events().unwrap_or_default();
            events.iter().skip(shown).for_each(|event| terminal.event(event));
            shown = shown.max(events.len());
            // It may have been stopping before it was asked.
            let mut latest =
                events.iter().rev().take_while(|it| !matches!(it.event, Event::CoordinatorStarted { .. }));
            if latest.any(|logged| matches!(logged.event, Event::StopRequested { .. })) {
                patience = CHECKPOINT_TIME;
            }
            if !is_live {
                return Ok(());
            } else if asked.elapsed() > patience {
                return Err(format!("its coordinator has not stopped within {} s", patience.as_secs()));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
