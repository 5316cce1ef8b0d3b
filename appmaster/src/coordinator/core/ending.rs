//! The ways in which a job's work ends, and how long a job that is stopped may take to save its work.

use std::ops::ControlFlow;
use std::time::Duration;

use newt_protocol::{Epoch, StagedFile};

use crate::coordinator::StopReason;

/// Short, because whoever sent the signal is waiting.
const SIGNAL_GRACE: Duration = Duration::from_secs(10);
const KILL_GRACE: Duration = Duration::from_secs(60);
/// A limit on time is overrun by at most the limit divided by this number, within the two bounds below.
const LIMIT_GRACE_DIVISOR: u32 = 10;
const MIN_LIMIT_GRACE: Duration = Duration::from_secs(10);
const MAX_LIMIT_GRACE: Duration = Duration::from_secs(600);

/// Whether the job's work goes on. `?` hands a [`JobEnd`] up to the coordinator, so that no step runs after the end.
pub type Flow<T = ()> = ControlFlow<JobEnd, T>;

pub enum JobEnd {
    Failed(String),
    Stopped(StopReason),
    /// The program is done. What this epoch wrote, and these files of a batch job, are to become the output.
    Finished(Epoch, Vec<StagedFile>),
}

pub fn fail(error: String) -> Flow {
    Flow::Break(JobEnd::Failed(error))
}

impl StopReason {
    /// Whether the job has reached a limit on time. Nobody is waiting for such a stop, so running tasks may finish.
    pub(crate) fn is_limit(self) -> bool {
        matches!(self, StopReason::TimeLimit(_) | StopReason::TokenLimit(_))
    }

    pub(super) fn grace(self) -> Duration {
        match self {
            StopReason::Signal(_) => SIGNAL_GRACE,
            StopReason::KillCommand => KILL_GRACE,
            StopReason::TimeLimit(limit) | StopReason::TokenLimit(limit) => {
                (limit / LIMIT_GRACE_DIVISOR).clamp(MIN_LIMIT_GRACE, MAX_LIMIT_GRACE)
            }
        }
    }
}

/// A request to stop as soon as the job's work is saved, and at the deadline in any case.
pub struct StopRequest {
    pub reason: StopReason,
    pub deadline: Duration,
    /// How long saving may go without a sign of progress, if the job waits for that at all.
    pub grace: Option<Duration>,
}

impl StopRequest {
    pub fn new(reason: StopReason, grace: Option<Duration>, now: Duration) -> StopRequest {
        StopRequest { reason, deadline: now + grace.unwrap_or_default(), grace }
    }

    /// Gives the last checkpoint more time, because a rank's part of it has arrived.
    pub fn extend(&mut self, now: Duration) {
        self.deadline = self.deadline.max(now + self.grace.unwrap_or_default());
    }

    /// Ends the wait, because the last checkpoint is committed or has failed.
    pub fn stop_waiting(&mut self) {
        (self.grace, self.deadline) = (None, Duration::ZERO);
    }
}
