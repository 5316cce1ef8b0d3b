//! Stopping a job before its end, with as little lost work as the time allows.

use std::time::Duration;

use newt_protocol::{Event, Status};

use super::{Coordinator, Phase};

/// How long a signal waits for a last checkpoint. Whoever sent it is waiting too.
const SIGNAL_GRACE: Duration = Duration::from_secs(10);
const KILL_GRACE: Duration = Duration::from_secs(60);
/// A limit on time is overrun by at most this share of it, within the two bounds.
const LIMIT_GRACE_SHARE: u32 = 10;
const MIN_LIMIT_GRACE: Duration = Duration::from_secs(10);
const MAX_LIMIT_GRACE: Duration = Duration::from_secs(600);
/// How much of the time before the first superstep does not count towards `--time-limit`, once ranks are placed.
const RESTORE_ALLOWANCE: Duration = Duration::from_secs(300);

/// A request to stop at the next checkpoint.
pub(super) struct Stopping {
    reason: String,
    /// How long the checkpoint may go without a sign of progress.
    grace: Duration,
    deadline: Duration,
    /// Whether a batch job's running tasks may finish.
    waits_for_tasks: bool,
    is_saved: bool,
}

impl Stopping {
    /// Gives the last checkpoint more time, because a rank's part of it has arrived.
    pub fn extend(&mut self, now: Duration) {
        self.deadline = self.deadline.max(now + self.grace);
    }

    /// Ends the wait for the last checkpoint.
    pub fn finish(&mut self, is_saved: bool) {
        (self.grace, self.deadline, self.is_saved) = (Duration::ZERO, Duration::ZERO, is_saved);
    }
}

impl Coordinator {
    pub(super) fn take_signal(&mut self, reason: String) {
        let is_urgent = self.stopping.is_some() || !self.takes_checkpoints();
        if !is_urgent && matches!(self.phase, Phase::Running(_)) {
            self.out.notice("stopping after a last checkpoint; interrupt again to stop at once".into());
        }
        self.request_stop(reason, if is_urgent { Duration::ZERO } else { SIGNAL_GRACE }, false);
    }

    pub(super) fn take_kill(&mut self) {
        let grace = if self.takes_checkpoints() { KILL_GRACE } else { Duration::ZERO };
        if self.stopping.is_none() {
            self.request_stop("stopped with the kill command".into(), grace, false);
        }
    }

    /// Stops a job that has reached `--time-limit`, or the end of its tokens' life.
    pub(super) fn enforce_time_limits(&mut self) {
        if self.stopping.is_some() {
            return;
        }
        let has_passed = |seconds: f64, limit: &Duration| seconds >= limit.as_secs_f64();
        // A job that hangs before its first superstep must meet the limit too.
        let restoring_for =
            || Some((self.out.now - self.first_began_at?).checked_sub(RESTORE_ALLOWANCE)?.as_secs_f64());
        let (limit, reason) = if let Some(limit) = self.options.time_limit
            && self.run_seconds().or_else(restoring_for).is_some_and(|seconds| has_passed(seconds, &limit))
        {
            (limit, format!("stopped at --time-limit {}", humantime::format_duration(limit)))
        } else if let Some(limit) = self.options.token_limit.filter(|it| has_passed(self.elapsed(), it)) {
            (limit, "stopped because its HDFS tokens are about to expire; `resume` gets new ones".into())
        } else {
            return;
        };
        self.request_stop(reason, (limit / LIMIT_GRACE_SHARE).clamp(MIN_LIMIT_GRACE, MAX_LIMIT_GRACE), true);
    }

    fn request_stop(&mut self, reason: String, mut grace: Duration, waits_for_tasks: bool) {
        if !grace.is_zero() {
            grace += 2 * self.checkpoints.cost.unwrap_or_default();
        }
        self.out.log(Event::StopRequested { reason: reason.clone() });
        let deadline = self.out.now + grace;
        self.stopping = Some(Stopping { reason, grace, deadline, waits_for_tasks, is_saved: false });
    }

    /// Ends a job that is to stop, once its work is saved or the time for that is up.
    pub(super) fn stop_if_ready(&mut self) {
        if self.stopping.is_some() {
            self.write_journal();
        }
        let Some(stopping) = &self.stopping else { return };
        let is_saved = match &self.phase {
            Phase::Batch(batch) => self.pending.is_empty() && !(stopping.waits_for_tasks && batch.is_busy()),
            Phase::Running(_) => stopping.is_saved,
            Phase::Gathering(_) => self.checkpoints.committing.is_none(),
            Phase::Committing(_) | Phase::Ended => return,
        };
        if !is_saved && self.out.now < stopping.deadline {
            return;
        }
        let reason = stopping.reason.clone();
        if !is_saved && !stopping.grace.is_zero() {
            self.out.notice(match self.phase {
                Phase::Batch(_) => {
                    "some tasks were not finished and recorded in time, and will run again".into()
                }
                _ => format!(
                    "no last checkpoint came in time, so `resume` goes on from superstep {}",
                    self.checkpoints.superstep()
                ),
            });
        }
        self.stop(Status::Killed, reason);
    }
}
