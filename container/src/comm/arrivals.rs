//! The frames that a rank has received but not used, and the deadlock check that inspects them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::call::Call;
use crate::CommError;
use crate::context::Activity;
use crate::transport::{Frame, Header, Kind, Transport};

#[derive(Default)]
pub(super) struct Arrivals {
    pub rank: usize,
    pub frames: Vec<Frame>,
    /// How many collectives of all ranks this rank has completed in this epoch.
    pub collectives: u64,
    pub activity: Arc<Activity>,
    /// Whether `activity` shows the rank as waiting.
    pub slept: bool,
}

impl Arrivals {
    /// Fails if a neighbour has sent an exchange frame that this rank will never take. That neighbour waits
    /// for an answer, so both ranks would wait for ever. A rank runs this check before it sleeps in `call`.
    #[cold]
    pub fn diagnose(
        &mut self,
        transport: &Transport,
        call: &Call,
        is_stray: impl Fn(&Header) -> bool,
    ) -> Result<(), CommError> {
        self.slept = true;
        *self.activity.waiting_in.lock() = Some(call.name);
        transport.local.collect(self.rank, &mut self.frames);
        let mut headers = self.frames.iter().map(|frame| &frame.header);
        let Some(stray) = headers.find(|header| header.kind == Kind::Neighbour && is_stray(header)) else {
            return Ok(());
        };
        let (sender, rank, stage) = (stray.from, self.rank, self.activity.phase.lock());
        Err(CommError::Mismatch(format!(
            "ranks disagree: rank {sender} waits for rank {rank} in an exchange at superstep {}, but rank {rank} \
             did not list it there, and {call} in stage {stage} at superstep {}",
            stray.sequence,
            self.activity.superstep.load(Ordering::Relaxed),
        )))
    }

    /// In a collective of all ranks, every exchange frame that was sent before that collective is stray.
    pub fn diagnose_collective(&mut self, transport: &Transport, call: &Call) -> Result<(), CommError> {
        let completed = self.collectives;
        self.diagnose(transport, call, |header| header.collectives <= completed)
    }
}
