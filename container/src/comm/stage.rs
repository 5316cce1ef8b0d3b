//! The runtime's own barriers, at the start of an epoch and at the end of a stage.
//!
//! A checkpoint holds no request, no direct message and nothing of a subgroup. The end of a stage therefore
//! fails if any of those is left over, since a recovery would lose it.

use std::fmt::Debug;
use std::sync::atomic::Ordering;

use super::call::Call;
use super::handle::Comm;
use super::superstep::Arrival;
use crate::CommError;
use crate::transport::{Awaited, Header, Kind, Poll};

impl Comm {
    /// Waits for all ranks at the start of an epoch. This is no superstep, so recovery keeps their count.
    pub(crate) fn open_epoch(&mut self) -> Result<(), CommError> {
        (self.scope.sequence, self.stage_start) = (self.state.superstep, self.state.superstep);
        self.activity.superstep.store(self.state.superstep, Ordering::Relaxed);
        self.step(&Call::named("the start of an epoch")).synchronize(Arrival::default()).map(drop)
    }

    /// The barrier that ends a stage. All ranks must agree on `next`. Returns the highest of their flags.
    pub(crate) fn end_stage(
        &mut self,
        next: (&[u8], &(dyn Debug + Sync)),
        flag: u64,
    ) -> Result<u64, CommError> {
        self.switch_to(0);
        self.check()?;
        if let Some(call) = self.open_requests.values().next() {
            return Err(CommError::Misuse(format!(
                "a request from {call} is still open at the end of the stage; pass every request to `wait`"
            )));
        }
        if std::mem::take(&mut self.other_scopes).values().any(|scope| scope.outbox.has_undelivered) {
            let message = "a message that was sent within a group is undelivered at the end of the stage; \
                           call `barrier` within that group";
            return Err(CommError::Misuse(message.into()));
        }
        let call = &Call { next: Some(next), ..Call::named("the stage's end") };
        let departure = self.deliver(call, flag)?;
        self.stage_start = self.state.superstep;
        if departure.balance == 0 {
            return Ok(departure.flag);
        }
        // The rank that gets the stray frame fails the job, and the others wait for that.
        self.step(call).wait(|endpoint| {
            endpoint.arrivals.stray().map_or(Ok(Poll::Pending(Awaited::Any)), |header| Err(left_over(header)))
        })
    }

    /// Sends on what the host's other ranks still need of this one, which is about to end.
    pub(crate) fn close(&mut self) -> Result<(), CommError> {
        self.step(&Call::named("the job's end")).flush_within_host()
    }
}

fn left_over(&Header { kind, from, to, sequence, .. }: &Header) -> CommError {
    if kind == Kind::Direct {
        return CommError::Misuse(format!(
            "rank {from} sent a direct message with tag {sequence} that rank {to} did not receive before the end \
             of the stage"
        ));
    }
    CommError::Mismatch(format!(
        "ranks disagree: rank {from} sent its part of a collective, such as broadcast_slice, that rank {to} did \
         not call in this stage, or called with other arguments"
    ))
}
