//! The all-reduce between P containers, by recursive doubling: each sends at most log2(P) + 1 frames.

use parking_lot::Mutex;

use super::tree::{Combine, Partial};
use crate::CommError;
use crate::transport::{AboutToSleep, Frame, Header, Kind, Listen, Mesh, Transport, garbled};

/// The deadlock check that a rank runs before it sleeps. An error ends the wait.
type Diagnose<'a> = &'a mut dyn FnMut() -> Result<(), CommError>;

/// A rank that takes part in an all-reduce.
pub(crate) struct Caller<'a> {
    pub transport: &'a Transport,
    pub rank: usize,
    /// The number of the all-reduce within the epoch, from 1. Inline and general ones are counted apart.
    pub sequence: u64,
    pub diagnose: Diagnose<'a>,
}

/// Tells [`Transport::wait`] to go on waiting.
#[inline]
pub(super) fn not_yet<T>(about_to_sleep: AboutToSleep, diagnose: Diagnose) -> Result<Option<T>, CommError> {
    if about_to_sleep == AboutToSleep::Yes { diagnose().map(|()| None) } else { Ok(None) }
}

pub(super) struct RecursiveDoubling<'a, 'c> {
    pub caller: Caller<'c>,
    pub mesh: &'a Mesh,
    pub early: &'a Mutex<Vec<Frame>>,
}

impl RecursiveDoubling<'_, '_> {
    pub fn all_reduce(mut self, mut partial: Partial, combine: Combine) -> Result<Partial, CommError> {
        let local = &self.caller.transport.local;
        // Doubling needs a power of two. The first members pair up until that many are left, and the odd
        // member of each pair acts for both.
        let (member, participants) = (local.member, 1 << local.members.ilog2());
        let pairs = local.members - participants;
        let is_paired = member < 2 * pairs;
        if is_paired && member.is_multiple_of(2) {
            self.send(member + 1, &partial);
            partial = self.receive(member + 1)?;
        } else {
            if is_paired {
                partial.absorb(self.receive(member - 1)?);
                partial.reduce(local.ranks(), combine)?;
            }
            let participant = if is_paired { member / 2 } else { member - pairs };
            for bit in 0..participants.ilog2() {
                let other = participant ^ (1 << bit);
                let partner = if other < pairs { 2 * other + 1 } else { other + pairs };
                self.send(partner, &partial);
                partial.absorb(self.receive(partner)?);
                partial.reduce(local.ranks(), combine)?;
            }
            if is_paired {
                self.send(member - 1, &partial);
            }
        }
        // Empty the backlogs now, or peers would wait for their data while the local ranks compute.
        self.caller.transport.wait(Listen::Anywhere, |about_to_sleep| {
            if self.mesh.is_flushed() { Ok(Some(())) } else { not_yet(about_to_sleep, self.caller.diagnose) }
        })?;
        Ok(partial)
    }

    fn send(&self, member: usize, partial: &Partial) {
        let Caller { transport, sequence, .. } = self.caller;
        let (from, to) = (transport.local.member as u32, member as u32);
        let header = Header { kind: Kind::AllReduce, from, to, sequence, collectives: 0, signature: 0 };
        partial.encode(|pieces| transport.post_to_member(self.mesh, member, &header, pieces));
        self.mesh.flush_to(&transport.local, member);
    }

    fn receive(&mut self, member: usize) -> Result<Partial, CommError> {
        let Caller { transport, sequence, .. } = self.caller;
        let is_due = |frame: &Frame| (frame.header.from, frame.header.sequence) == (member as u32, sequence);
        let mut early = self.early.lock();
        let frame = transport.wait(Listen::Member(member), |about_to_sleep| {
            transport.local.all_reduce_frames.drain(&mut early);
            match early.iter().position(is_due) {
                Some(at) => Ok(Some(early.swap_remove(at))),
                None => not_yet(about_to_sleep, self.caller.diagnose),
            }
        })?;
        Partial::decode(&frame.payload).ok_or_else(|| {
            transport.local.abort_for_peer(member, garbled().to_string());
            CommError::Interrupted
        })
    }
}
