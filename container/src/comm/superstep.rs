//! The steps that all collectives are made of, and the checks that turn mismatched calls into an error.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Comm;
use super::call::{self, Call};
use crate::buffer::Buffer;
use crate::collective::{Caller, Combine, InlineValue, Partial};
use crate::transport::{Frame, Header, Kind, Listen, MAX_PAYLOAD_BYTES};
use crate::{CommError, codec};

/// A superstep that has begun.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub call: &'a Call<'a>,
    pub signature: u64,
}

impl Comm {
    /// Starts a superstep: checks the call, counts it, and computes its signature.
    #[inline]
    pub(super) fn begin<'a>(&mut self, call: &'a Call<'a>) -> Result<Step<'a>, CommError> {
        self.check()?;
        call.root.map_or(Ok(()), |root| self.check_rank(root))?;
        self.state.superstep += 1;
        self.arrivals.activity.superstep.store(self.state.superstep, Ordering::Relaxed);
        if self.state.superstep >= self.crash_at {
            (self.crash)();
            return Err(CommError::Interrupted);
        }
        Ok(Step { call, signature: call.signature(self.state.superstep) })
    }

    /// Marks the rank as no longer waiting, and remembers a mismatch that the wait has found.
    #[inline]
    pub(super) fn end_wait<T>(&mut self, outcome: Result<T, CommError>) -> Result<T, CommError> {
        if std::mem::take(&mut self.arrivals.slept) {
            *self.arrivals.activity.waiting_in.lock() = None;
        }
        if let Err(CommError::Mismatch(message)) = &outcome {
            self.mismatch = Some(message.clone());
        }
        outcome
    }

    /// Tries the shared-memory fast path, and returns the highest flag on success. On `None`, the caller must
    /// go on to `general_all_reduce`. Every collective starts here, so that ranks that make different calls
    /// still wait for each other in the same place.
    #[inline]
    pub(super) fn inline_all_reduce(
        &mut self,
        step: Step,
        flag: u64,
        value: Option<&InlineValue>,
    ) -> Result<Option<u64>, CommError> {
        let Comm { transport, arrivals, context, .. } = self;
        if transport.mesh.is_some() {
            return Ok(None);
        }
        self.inline_sequence += 1;
        let diagnose = &mut || arrivals.diagnose_collective(transport, step.call);
        let caller = Caller { transport, rank: self.rank, sequence: self.inline_sequence, diagnose };
        let outcome = context.slots.inline_all_reduce(caller, step.signature, flag, value);
        Ok(self.end_wait(outcome)?.inspect(|_| self.arrivals.collectives += 1))
    }

    /// Contributes `partial` to an all-reduce of any size, and fails if the ranks made different calls.
    pub(super) fn general_all_reduce(
        &mut self,
        step: Step,
        partial: Partial,
        combine: Combine,
    ) -> Result<Arc<Partial>, CommError> {
        let mut outcome = self.unchecked_all_reduce(step.call, partial, combine);
        if outcome.as_ref().is_ok_and(|outcome| outcome.mismatched) {
            outcome = self.explain_mismatch(step.call).and_then(|message| Err(CommError::Mismatch(message)));
        }
        // Only the rank that combines the values sees an encoding error. If that rank ignored the error and
        // went on, the others would wait for ever.
        if let Err(error @ CommError::Encoding { .. }) = &outcome {
            self.mismatch = Some(error.to_string());
        }
        self.arrivals.collectives += 1;
        self.end_wait(outcome)
    }

    fn unchecked_all_reduce(
        &mut self,
        call: &Call,
        partial: Partial,
        combine: Combine,
    ) -> Result<Arc<Partial>, CommError> {
        self.general_sequence += 1;
        let Comm { transport, arrivals, context, .. } = self;
        let diagnose = &mut || arrivals.diagnose_collective(transport, call);
        let caller = Caller { transport, rank: self.rank, sequence: self.general_sequence, diagnose };
        context.slots.all_reduce(caller, partial, combine)
    }

    /// Gathers a description of each rank's call. All ranks have seen the mismatch, so all of them get here.
    #[cold]
    fn explain_mismatch(&mut self, call: &Call) -> Result<String, CommError> {
        let (stage, superstep) = (self.arrivals.activity.phase.lock().clone(), self.superstep());
        let own = codec::encode(&format!("{call} in stage {stage} at superstep {superstep}"))?;
        let all = self.unchecked_all_reduce(call, Partial::of_rank(self.rank, 0, Some(own)), &append)?;
        let mut encoded = all.value();
        let by_rank: Result<Vec<String>, _> = (0..self.ranks()).map(|_| codec::take(&mut encoded)).collect();
        Ok(call::disagreement(&by_rank?))
    }

    /// Concatenates one encoded value per rank, in rank order.
    pub(super) fn concatenate(&mut self, step: Step, value: Buffer) -> Result<Arc<Partial>, CommError> {
        check_length(value.len())?;
        self.inline_all_reduce(step, 0, None)?;
        self.general_all_reduce(step, Partial::of_rank(self.rank, step.signature, Some(value)), &append)
    }

    /// Waits for all ranks. `counts` says how many frames this rank has sent to which remote ranks. Returns
    /// the highest flag, and how many frames this rank must receive from remote ranks.
    #[inline]
    pub(super) fn synchronize(
        &mut self,
        step: Step,
        flag: u64,
        counts: Vec<(u32, u64)>,
    ) -> Result<(u64, u64), CommError> {
        if let Some(flag) = self.inline_all_reduce(step, flag, Some(&InlineValue::default()))? {
            return Ok((flag, 0));
        }
        let mut partial = Partial::of_rank(self.rank, step.signature, None);
        (partial.flag, partial.counts) = (flag, counts);
        let outcome = self.general_all_reduce(step, partial, &append)?;
        Ok((outcome.flag, outcome.count_for(self.rank)))
    }

    /// After `synchronize`, returns the frames of one kind and sequence number, by sender and then as sent.
    #[inline]
    pub(super) fn receive(
        &mut self,
        kind: Kind,
        sequence: u64,
        mut remote_frames: u64,
    ) -> Result<Vec<Frame>, CommError> {
        let Comm { transport, arrivals, .. } = self;
        let mut received = Vec::new();
        let mut unsorted = !arrivals.frames.is_empty();
        transport.wait(Listen::Anywhere, |_| {
            if transport.local.collect(arrivals.rank, &mut arrivals.frames) | std::mem::take(&mut unsorted) {
                for frame in
                    arrivals.frames.extract_if(.., |f| f.header.kind == kind && f.header.sequence == sequence)
                {
                    let is_remote = transport.local.remote_member(frame.header.from as usize).is_some();
                    remote_frames = remote_frames.saturating_sub(is_remote.into());
                    received.push(frame);
                }
            }
            Ok((remote_frames == 0).then_some(()))
        })?;
        received.sort_by_key(|frame| frame.header.from);
        Ok(received)
    }

    pub(super) fn header(&self, kind: Kind, to: usize, sequence: u64, signature: u64) -> Header {
        let (from, to, collectives) = (self.rank as u32, to as u32, self.arrivals.collectives);
        Header { kind, from, to, sequence, collectives, signature }
    }

    /// Waits for all ranks at the start of an epoch. This is no superstep, so recovery keeps their count.
    pub(crate) fn open_epoch(&mut self) -> Result<(), CommError> {
        self.arrivals.activity.superstep.store(self.state.superstep, Ordering::Relaxed);
        let call = &Call::named("the start of an epoch");
        self.synchronize(Step { call, signature: call.signature(self.superstep()) }, 0, Vec::new()).map(drop)
    }
}

/// The reduction that concatenates.
fn append(left: &mut Buffer, right: Buffer) -> Result<(), CommError> {
    if left.is_empty() {
        *left = right;
    } else {
        left.push(&right);
    }
    Ok(())
}

pub(super) fn check_length(bytes: usize) -> Result<(), CommError> {
    // Half of a frame's limit leaves room for headers and for a second value.
    if bytes > MAX_PAYLOAD_BYTES / 2 {
        return Err(CommError::Misuse(format!(
            "one message may have 32 GiB, and this one has {bytes} bytes"
        )));
    }
    Ok(())
}
