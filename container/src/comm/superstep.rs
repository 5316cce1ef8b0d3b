//! The steps that all calls are made of: counting a call, waiting within it, and the all-reduces.

use std::sync::atomic::Ordering;

use newt_protocol::{BlockedRank, disagreement};
use parking_lot::MutexGuard;

use super::call::{Call, WaitsFor};
use super::handle::Comm;
use crate::buffer::Buffer;
use crate::collective::{AllReduce, Combine, Members, Outcome, Partial};
use crate::transport::{
    AboutToSleep, Awaited, Endpoint, Frame, Header, Kind, MAX_PAYLOAD_BYTES, Poll, Polled, Slots, Waiter,
};
use crate::{CommError, codec, threads};

/// A call in progress, which has the rank's endpoint to itself.
pub(super) struct Step<'a> {
    pub comm: &'a Comm,
    pub members: &'a Members,
    pub endpoint: MutexGuard<'a, Endpoint>,
    call: &'a Call<'a>,
    pub signature: u64,
}

/// What a rank brings to a barrier. The result has the highest flag, and the sum of the balances.
#[derive(Default)]
pub(super) struct Arrival {
    pub flag: u64,
    pub balance: u64,
    /// How many frames the rank has sent to which ranks of other hosts.
    pub counts: Vec<(u32, u64)>,
}

/// What a rank learns at a barrier.
pub(super) struct Departure {
    pub flag: u64,
    pub balance: u64,
    /// How many frames ranks of other hosts have sent to it.
    pub remote_frames: u64,
}

impl Comm {
    /// Checks a collective call and counts it.
    #[inline]
    pub(super) fn enter(&mut self, call: &Call) -> Result<(), CommError> {
        self.check()?;
        call.root.map_or(Ok(()), |root| self.check_rank(root))?;
        self.scope.sequence += 1;
        if self.scope.members.id == 0 {
            self.state.superstep = self.scope.sequence;
            self.activity.superstep.store(self.state.superstep, Ordering::Relaxed);
            if self.state.superstep >= self.crash_at {
                return self.crash(call.waits);
            }
        }
        Ok(())
    }

    /// Crashes as `--chaos` or a test has asked. In a test all ranks must crash, so none may be left waiting for
    /// another. The crash therefore comes with the first call that all ranks wait in.
    #[cold]
    fn crash(&mut self, waits: WaitsFor) -> Result<(), CommError> {
        if !self.simulates_crash {
            threads::crash();
        } else if waits != WaitsFor::All {
            return Ok(());
        }
        let call = &Call::named("a simulated crash");
        let mut step = self.step(call);
        step.synchronize(Arrival::default())?;
        step.flush_within_host()?;
        Err(self.broken.get_or_init(|| CommError::Interrupted).clone())
    }

    /// Takes the endpoint for a call that is already counted, or that is no collective. Inlining lets the
    /// compiler hash the call's names.
    #[inline(always)]
    pub(super) fn step<'a>(&'a self, call: &'a Call<'a>) -> Step<'a> {
        let (members, signature) =
            (&*self.scope.members, call.signature(self.scope.sequence) ^ self.alias.hash);
        Step { comm: self, members, endpoint: self.endpoint.lock(), call, signature }
    }

    /// Starts a collective.
    #[inline(always)]
    pub(super) fn begin<'a>(&'a mut self, call: &'a Call<'a>) -> Result<Step<'a>, CommError> {
        self.enter(call)?;
        Ok(self.step(call))
    }

    /// The header of a frame to the rank with this index, in the group's latest collective.
    #[inline]
    pub(super) fn header(&self, kind: Kind, to: usize, signature: u64) -> Header {
        let (members, from) = (&self.scope.members, self.job_rank as u32);
        Header {
            kind,
            from,
            to: members.rank_at(to),
            group: members.id,
            sequence: self.scope.sequence,
            signature,
        }
    }

    /// What this rank is doing, as the end of a sentence about it.
    fn doing(&self, call: &Call) -> String {
        let (stage, sequence, call) =
            (self.activity.phase.lock(), self.scope.sequence, self.alias.describe(call));
        match &*self.scope.members {
            Members { id: 0, .. } => format!("{call} in stage {stage} at superstep {sequence}"),
            group => format!(
                "{call} in stage {stage}, as collective {sequence} of the group of {} ranks that starts with rank {}",
                group.size,
                group.rank_at(0)
            ),
        }
    }

    #[cold]
    fn describe_wait(&self, call: &Call, awaited: Awaited) -> BlockedRank {
        let (stage, superstep) = (self.activity.phase.lock().to_string(), self.superstep());
        let peer = if let Awaited::Rank(rank) = awaited { Some(rank as u32) } else { None };
        let sender = peer.map_or("any rank".into(), |rank| format!("rank {rank}"));
        let (doing, awaited) = match call.waits {
            WaitsFor::All | WaitsFor::Few => (self.doing(call), None),
            WaitsFor::Neighbours => {
                let cause = format!("{sender} did not list it, or did not get there");
                (
                    format!(
                        "waits for {sender} in an exchange in stage {stage} at superstep {superstep} ({cause})"
                    ),
                    peer,
                )
            }
            WaitsFor::Message(tag) => {
                let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
                (format!("waits for a message from {sender} with {tag} in stage {stage}"), peer)
            }
        };
        BlockedRank { rank: self.job_rank as u32, doing, awaited, stage, superstep }
    }
}

impl Drop for Step<'_> {
    #[inline]
    fn drop(&mut self) {
        self.comm.endpoint.leave(&self.endpoint);
    }
}

impl Step<'_> {
    /// The header of this collective's frames, whose receiver is yet to be set.
    #[inline]
    pub fn header(&self, kind: Kind) -> Header {
        self.comm.header(kind, self.members.own_index, self.signature)
    }

    /// Waits until `poll` is ready. Any error leaves the call half done, so later calls fail too.
    #[inline]
    pub fn wait<T>(&mut self, mut poll: impl FnMut(&mut Endpoint) -> Polled<T>) -> Result<T, CommError> {
        self.wait_or_sleep(|endpoint, _| poll(endpoint))
    }

    #[inline]
    fn wait_or_sleep<T>(
        &mut self,
        poll: impl FnMut(&mut Endpoint, AboutToSleep) -> Polled<T>,
    ) -> Result<T, CommError> {
        let Step { comm, call, .. } = *self;
        let waiter = Waiter {
            call: call.name,
            state: &comm.activity.blocked,
            describe: &|awaited| comm.describe_wait(call, awaited),
        };
        self.endpoint.wait(&waiter, poll).map_err(|error| comm.break_with(error))
    }

    /// Whether the group can all-reduce this many bytes through the host's slots.
    #[inline]
    pub fn fits_inline(&self, bytes: usize) -> bool {
        self.members.id == 0
            && self.comm.host.has_all_ranks()
            && bytes <= Slots::max_bytes(&self.comm.host.segment)
    }

    /// Tries the all-reduce through the host's slots, and returns the highest flag on success. On `None`, the
    /// caller must go on to `general_all_reduce`. A value that may fit on one rank and not on another starts
    /// here on both, so that they wait for each other in the same place.
    #[inline]
    pub fn inline_all_reduce(&mut self, flag: u64, value: Option<&[u8]>) -> Result<Option<u64>, CommError> {
        if !self.fits_inline(0) {
            return Ok(None);
        }
        let segment = &self.comm.host.segment;
        self.endpoint.slots.start(segment, self.comm.job_rank, self.signature, flag, value);
        self.wait_or_sleep(|endpoint, about_to_sleep| Ok(endpoint.slots.poll(segment, about_to_sleep)))
    }

    /// The first bytes of what a rank contributed to the inline all-reduce that has just succeeded.
    #[inline]
    pub fn inline_value(&self, rank: usize, bytes: usize) -> &[u8] {
        self.endpoint.slots.value(&self.comm.host.segment, rank, bytes)
    }

    /// This rank's contribution to a general all-reduce.
    pub fn partial(&self, value: Option<Buffer>) -> Partial {
        Partial::of_rank(self.members.own_index, self.signature, value)
    }

    /// Contributes `partial` to an all-reduce of any size, and fails if the ranks made different calls.
    pub fn general_all_reduce(&mut self, partial: Partial, combine: Combine) -> Result<Outcome, CommError> {
        let outcome = self.unchecked_all_reduce(partial, combine)?;
        if outcome.mismatched {
            return Err(self.comm.break_with(CommError::Mismatch(self.explain_mismatch()?)));
        }
        Ok(outcome)
    }

    fn unchecked_all_reduce(&mut self, partial: Partial, combine: Combine) -> Result<Outcome, CommError> {
        let (mut all_reduce, plan) =
            (AllReduce::new(self.header(Kind::AllReduce), partial), self.members.doubling());
        self.wait(|endpoint| all_reduce.advance(endpoint, plan, combine))
    }

    /// Gathers a description of each rank's call. All ranks have seen the mismatch, so all of them get here.
    #[cold]
    fn explain_mismatch(&mut self) -> Result<String, CommError> {
        let own = codec::encode(&(self.comm.job_rank as u32, self.comm.doing(self.call)))?;
        let all =
            self.unchecked_all_reduce(Partial::of_rank(self.members.own_index, 0, Some(own)), &append)?;
        let mut encoded = all.value();
        let by_rank: Result<Vec<(u32, String)>, _> =
            (0..self.members.size).map(|_| codec::take(&mut encoded)).collect();
        // The others may be the first to report the mismatch, and they need this rank's frames for that.
        self.flush_within_host()?;
        Ok(disagreement(by_rank?.iter().map(|(rank, doing)| (*rank, doing.as_str()))))
    }

    /// Concatenates one value per rank, in rank order, and finds the highest flag.
    pub fn concatenate(&mut self, value: Buffer, flag: u64) -> Result<Outcome, CommError> {
        check_length(value.len())?;
        self.inline_all_reduce(0, None)?;
        let mut partial = self.partial(Some(value));
        partial.flag = flag;
        self.general_all_reduce(partial, &append)
    }

    /// Waits until all frames for the group's ranks on this host are in their queues.
    #[inline]
    pub fn flush_within_host(&mut self) -> Result<(), CommError> {
        if !self.endpoint.has_backlog() {
            return Ok(());
        }
        let ranks = &self.members.others_on_this_host;
        self.wait(|endpoint| {
            let is_flushed = ranks.iter().all(|&rank| endpoint.is_flushed_to(rank as usize));
            Ok(if is_flushed { Poll::Ready(()) } else { Poll::Pending(Awaited::Room) })
        })
    }

    /// Waits for all ranks. Frames within a host need no counting, since they are queued before the barrier.
    #[inline]
    pub fn synchronize(
        &mut self,
        Arrival { flag, balance, counts }: Arrival,
    ) -> Result<Departure, CommError> {
        self.flush_within_host()?;
        if let Some(flag) = self.inline_all_reduce(flag, Some(&balance.to_ne_bytes()))? {
            let balances = (0..self.members.size).filter(|_| self.call.next.is_some());
            let balance = balances
                .fold(0u64, |sum, rank| sum.wrapping_add(*bytemuck::from_bytes(self.inline_value(rank, 8))));
            return Ok(Departure { flag, balance, remote_frames: 0 });
        }
        let mut partial = self.partial(None);
        (partial.flag, partial.balance, partial.counts) = (flag, balance, counts);
        let outcome = self.general_all_reduce(partial, &append)?;
        Ok(Departure { flag: outcome.flag, balance: outcome.balance, remote_frames: outcome.remote_frames })
    }

    /// After `synchronize`, passes the frames of one kind and sequence number to `deliver`, as they were sent.
    #[inline]
    pub fn receive_delivered(
        &mut self,
        (kind, sequence): (Kind, u64),
        mut remote_frames: u64,
        mut deliver: impl FnMut(usize, Frame),
    ) -> Result<(), CommError> {
        // A rank outside this barrier may not have filled its cell yet, and due frames may lie behind that cell.
        let (Step { members, comm, .. }, claimed) = (&*self, self.endpoint.claimed_cells());
        let (members, host) = (*members, &*comm.host);
        self.endpoint.receive();
        self.wait(|endpoint| {
            for frame in endpoint.arrivals.take_delivered(kind, members.id, sequence) {
                let is_remote = host.index_of(frame.header.from as usize).is_none();
                remote_frames = remote_frames.saturating_sub(is_remote.into());
                deliver(members.index_of(frame.header.from), frame);
            }
            let is_complete = remote_frames == 0 && endpoint.read_cells() >= claimed;
            Ok(if is_complete { Poll::Ready(()) } else { Poll::Pending(Awaited::Any) })
        })
    }

    /// Checks an argument that only the root must pass, and returns `Some` on the root and `None` elsewhere.
    pub fn at_root<T>(&self, argument: Option<T>) -> Result<Option<T>, CommError> {
        match argument {
            _ if self.call.root != Some(self.members.own_index) => Ok(None),
            None => {
                Err(CommError::Misuse(format!("the root of {} must give a value, not None", self.call.name)))
            }
            given => Ok(given),
        }
    }

    pub fn one_per_rank(&self, given: usize) -> Result<(), CommError> {
        let (name, ranks) = (self.call.name, self.members.size);
        let message = || format!("{name} needs one item for each of {ranks} ranks, not {given}");
        if ranks == given { Ok(()) } else { Err(CommError::Misuse(message())) }
    }

    /// Sends each part directly to its rank, waits for all ranks, and returns the parts received, by sender.
    pub fn transfer<'a>(
        &mut self,
        parts: impl Iterator<Item = (usize, &'a [u8])>,
    ) -> Result<Vec<(usize, Frame)>, CommError> {
        let mut counts = Vec::new();
        for (to, part) in parts {
            check_length(part.len())?;
            let header = self.comm.header(Kind::Part, to, self.signature);
            self.endpoint.post(header, &[part]);
            counts.extend(self.endpoint.is_remote(header.to as usize).then_some((header.to, 1)));
        }
        let remote_frames = self.synchronize(Arrival { counts, ..Arrival::default() })?.remote_frames;
        let (mut received, sequence) = (Vec::new(), self.comm.scope.sequence);
        self.receive_delivered((Kind::Part, sequence), remote_frames, |from, frame| {
            received.push((from, frame))
        })?;
        received.sort_unstable_by_key(|&(from, _)| from);
        Ok(received)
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

#[inline]
pub(super) fn check_length(bytes: usize) -> Result<(), CommError> {
    // Half of a frame's limit leaves room for headers and for a second value.
    if bytes > MAX_PAYLOAD_BYTES / 2 {
        return Err(CommError::Misuse(format!(
            "one message may have 32 GiB, and this one has {bytes} bytes"
        )));
    }
    Ok(())
}
