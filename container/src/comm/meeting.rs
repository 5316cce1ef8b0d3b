//! The steps that all collectives are made of, and the checks that turn a mistake into an error.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Comm;
use super::call::{self, Call};
use crate::buffer::Buffer;
use crate::context::Activity;
use crate::fabric::{Combine, Fabric, Frame, Glance, Header, Kind, Listen, MAX_PAYLOAD, Partial, Small};
use crate::{CommError, codec};

/// A superstep that has begun.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub call: &'a Call<'a>,
    pub signature: u64,
}

/// The frames that have come for a rank and are not used yet.
pub(super) struct Arrivals {
    pub rank: usize,
    pub frames: Vec<Frame>,
    /// The meetings of all ranks that this one has behind it in this epoch.
    pub meetings: u64,
    pub activity: Arc<Activity>,
    slept: bool,
}

impl Arrivals {
    pub fn new(rank: usize, activity: Arc<Activity>) -> Arrivals {
        Arrivals { rank, frames: Vec::new(), meetings: 0, activity, slept: false }
    }

    /// Looks, before sleeping in `call`, for a neighbour's frame that this rank will never take. Its sender
    /// waits for an answer, so without this both would wait for ever.
    #[cold]
    pub fn diagnose(
        &mut self,
        fabric: &Fabric,
        call: &Call,
        is_stray: impl Fn(&Header) -> bool,
    ) -> Result<(), CommError> {
        self.slept = true;
        *self.activity.waiting_in.lock() = Some(call.name);
        fabric.collect(self.rank, &mut self.frames);
        let mut headers = self.frames.iter().map(|frame| &frame.header);
        let Some(stray) = headers.find(|header| header.kind == Kind::Neighbour && is_stray(header)) else {
            return Ok(());
        };
        let (sender, rank, stage) = (stray.from, self.rank, self.activity.phase.lock());
        Err(CommError::Mismatch(format!(
            "ranks disagree: rank {sender} waits for rank {rank} in an exchange at superstep {}, but rank {rank} \
             did not list it there, and {call} in stage {stage} at superstep {}",
            stray.turn,
            self.activity.superstep.load(Ordering::Relaxed),
        )))
    }

    fn diagnose_meeting(&mut self, fabric: &Fabric, call: &Call) -> Result<(), CommError> {
        let meetings = self.meetings;
        self.diagnose(fabric, call, |header| header.meetings <= meetings)
    }
}

impl Comm {
    /// Counts a superstep.
    #[inline]
    pub(super) fn begin<'a>(&mut self, call: &'a Call<'a>) -> Result<Step<'a>, CommError> {
        self.check()?;
        call.root.map_or(Ok(()), |root| self.check_rank(root))?;
        self.ledger.superstep += 1;
        self.arrivals.activity.superstep.store(self.ledger.superstep, Ordering::Relaxed);
        if self.ledger.superstep >= self.crash_at {
            if !self.context.is_rehearsal {
                crate::runtime::crash();
            }
            return Err(CommError::Interrupted);
        }
        Ok(Step { call, signature: call.signature(self.ledger.superstep) })
    }

    /// Ends a wait, and remembers if it showed ranks to be out of step.
    #[inline]
    pub(super) fn settle<T>(&mut self, outcome: Result<T, CommError>) -> Result<T, CommError> {
        if std::mem::take(&mut self.arrivals.slept) {
            *self.arrivals.activity.waiting_in.lock() = None;
        }
        if let Err(CommError::Mismatch(message)) = &outcome {
            self.mismatch = Some(message.clone());
        }
        outcome
    }

    /// Tries to meet at a glance, and gives the highest flag if that was enough. If not, [`Comm::round`] must
    /// follow. Every meeting starts here, so that ranks which disagree still meet.
    #[inline]
    pub(super) fn glance(
        &mut self,
        step: Step,
        flag: u64,
        value: Option<&Small>,
    ) -> Result<Option<u64>, CommError> {
        let Comm { fabric, arrivals, .. } = self;
        if !fabric.is_alone() {
            return Ok(None);
        }
        self.glances += 1;
        let diagnose = &mut || arrivals.diagnose_meeting(fabric, step.call);
        let glance = fabric.glance((self.rank, self.glances), step.signature, flag, value, diagnose);
        Ok(match self.settle(glance)? {
            Glance::Enough { flag } => {
                self.arrivals.meetings += 1;
                Some(flag)
            }
            Glance::NeedsRound => None,
        })
    }

    /// Meets in a round, to which this rank brings `partial`.
    pub(super) fn round(
        &mut self,
        step: Step,
        partial: Partial,
        combine: Combine,
    ) -> Result<Arc<Partial>, CommError> {
        let mut outcome = self.unchecked_round(step.call, partial, combine);
        if outcome.as_ref().is_ok_and(|outcome| outcome.mismatched) {
            outcome = self.explain_mismatch(step.call).and_then(|message| Err(CommError::Mismatch(message)));
        }
        // Only the rank that combines sees such an error. If it went on, the others would wait for ever.
        if let Err(error @ CommError::Encoding { .. }) = &outcome {
            self.mismatch = Some(error.to_string());
        }
        self.arrivals.meetings += 1;
        self.settle(outcome)
    }

    fn unchecked_round(
        &mut self,
        call: &Call,
        partial: Partial,
        combine: Combine,
    ) -> Result<Arc<Partial>, CommError> {
        self.rounds += 1;
        let Comm { fabric, arrivals, .. } = self;
        fabric.round((self.rank, self.rounds), partial, combine, &mut || {
            arrivals.diagnose_meeting(fabric, call)
        })
    }

    /// All ranks have seen the mismatch, so all come here and can compare notes.
    #[cold]
    fn explain_mismatch(&mut self, call: &Call) -> Result<String, CommError> {
        let did = format!(
            "{call} in stage {} at superstep {}",
            self.arrivals.activity.phase.lock(),
            self.superstep()
        );
        let all =
            self.unchecked_round(call, Partial::of_rank(self.rank, 0, Some(codec::encode(&did)?)), &append)?;
        let mut encoded = all.value();
        let by_rank: Result<Vec<String>, _> = (0..self.ranks()).map(|_| codec::take(&mut encoded)).collect();
        Ok(call::disagreement(&by_rank?))
    }

    /// Meets with a value from every rank, and gives the outcome of combining them along the tree.
    pub(super) fn meet_with(
        &mut self,
        step: Step,
        value: Buffer,
        combine: Combine,
    ) -> Result<Arc<Partial>, CommError> {
        check_length(value.len())?;
        self.glance(step, 0, None)?;
        self.round(step, Partial::of_rank(self.rank, step.signature, Some(value)), combine)
    }

    /// Meets after sending frames. `counts` says how many went to which ranks of other containers. Gives the
    /// highest flag, and how many frames from other containers this rank has to wait for.
    #[inline]
    pub(super) fn meet(
        &mut self,
        step: Step,
        flag: u64,
        counts: Vec<(u32, u64)>,
    ) -> Result<(u64, u64), CommError> {
        if let Some(flag) = self.glance(step, flag, Some(&Small::default()))? {
            return Ok((flag, 0));
        }
        let mut partial = Partial::of_rank(self.rank, step.signature, None);
        (partial.flag, partial.counts) = (flag, counts);
        let outcome = self.round(step, partial, &append)?;
        Ok((outcome.flag, outcome.count_for(self.rank)))
    }

    /// After a meeting: this rank's frames of one kind and turn, by sender and then in the order sent.
    #[inline]
    pub(super) fn receive(
        &mut self,
        kind: Kind,
        turn: u64,
        mut from_afar: u64,
    ) -> Result<Vec<Frame>, CommError> {
        let Comm { fabric, arrivals, .. } = self;
        let mut received = Vec::new();
        let mut unsorted = !arrivals.frames.is_empty();
        fabric.wait(Listen::Anywhere, |_| {
            if fabric.collect(arrivals.rank, &mut arrivals.frames) | std::mem::take(&mut unsorted) {
                for frame in
                    arrivals.frames.extract_if(.., |f| f.header.kind == kind && f.header.turn == turn)
                {
                    let is_remote = fabric.remote_member(frame.header.from as usize).is_some();
                    from_afar = from_afar.saturating_sub(is_remote.into());
                    received.push(frame);
                }
            }
            Ok((from_afar == 0).then_some(()))
        })?;
        received.sort_by_key(|frame| frame.header.from);
        Ok(received)
    }

    pub(super) fn header(&self, kind: Kind, to: usize, turn: u64, signature: u64) -> Header {
        Header {
            kind,
            from: self.rank as u32,
            to: to as u32,
            turn,
            meetings: self.arrivals.meetings,
            signature,
        }
    }

    /// The meeting that opens an epoch. It is no superstep, so recovery does not change their count.
    pub(crate) fn open_epoch(&mut self) -> Result<(), CommError> {
        self.arrivals.activity.superstep.store(self.ledger.superstep, Ordering::Relaxed);
        let call = &Call::named("the start of an epoch");
        self.meet(Step { call, signature: call.signature(self.superstep()) }, 0, Vec::new()).map(drop)
    }
}

/// The combination that lines values up in rank order.
pub(super) fn append(left: &mut Buffer, right: Buffer) -> Result<(), CommError> {
    if left.is_empty() {
        *left = right;
    } else {
        left.push(&right);
    }
    Ok(())
}

pub(super) fn check_length(bytes: usize) -> Result<(), CommError> {
    // Half, to leave room for headers and for a second value.
    if bytes > MAX_PAYLOAD / 2 {
        return Err(CommError::Misuse(format!(
            "one message may have 32 GiB, and this one has {bytes} bytes"
        )));
    }
    Ok(())
}
