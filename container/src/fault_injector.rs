//! A simulated crash of all ranks, with which `newt::testing` checks that a program can recover.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use newt_protocol::{CheckpointRequest, Interruption, Report};

use crate::Comm;
use crate::checkpoint::{AnySnapshot, Upload};
use crate::context::Context;

/// Holds a rank's snapshot of the last stage's end, and stores it as checkpoint 1 when the rank crashes.
pub(crate) struct FaultInjector(Option<Upload>);

impl FaultInjector {
    /// Makes the crash only interrupt the rank, instead of killing the process.
    pub fn install(comm: &mut Comm) -> FaultInjector {
        comm.simulates_crash = true;
        FaultInjector(None)
    }

    pub fn keep(&mut self, rank: u32, snapshot: Arc<dyn AnySnapshot>) {
        let request = CheckpointRequest { number: 1, not_before: 0, with_fixed: true };
        self.0 = Some(Upload { rank, request, snapshot, taken: Instant::now(), pause: Duration::ZERO });
    }

    /// All ranks crash at the same superstep, so either all of them have a snapshot, or none has.
    pub fn after_crash(self, context: &Context, uploads: &Sender<Upload>) {
        let crash = Interruption::Peer { member: 0, detail: "the crash that the test asked for".into() };
        match self.0 {
            Some(upload) => _ = uploads.send(upload),
            None => (context.job.report)(Report::Interrupted(context.assignment.epoch, crash)),
        }
    }
}
