//! The *inline* all-reduce of small values, for a job that has one host. It needs no frames: each rank writes its
//! *slot* in the host's memory, and reads the others'.
//!
//! A rank has two slots, used alternately. It can be one all-reduce ahead of another rank, but not two, so no
//! rank writes a slot while another still reads it.
#![allow(unsafe_code)] // Values are copied and read as plain bytes, which atomics would make far slower.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use super::poll::{AboutToSleep, Awaited, Poll};
use crate::shared::Segment;

/// The words of a slot that share a cache line with its sequence number.
pub(crate) type InlineValue = [u64; 5];

/// The words of a slot. Storing the sequence number publishes the others.
const SEQUENCE: usize = 0;
/// Zero if the rank's value does not fit.
const SIGNATURE: usize = 1;
const FLAG: usize = 2;
const VALUE: usize = 3;

/// One rank's access to the slots. A rank must have only one.
#[derive(Default)]
pub(crate) struct Slots {
    /// The number of the rank's latest inline all-reduce in this epoch, from 1.
    sequence: u64,
    signature: u64,
    /// How many ranks' slots have been published for it.
    seen: usize,
    all_match: bool,
    highest_flag: u64,
}

impl Slots {
    /// The most bytes that a rank can contribute.
    #[inline]
    pub fn max_bytes(segment: &Segment) -> usize {
        size_of_val(&segment.slot(0, 0)[VALUE..])
    }

    /// Publishes a rank's slot. Its previous all-reduce must have ended.
    #[inline]
    pub fn start(&mut self, segment: &Segment, rank: usize, signature: u64, flag: u64, value: Option<&[u8]>) {
        assert!(self.sequence == 0 || self.seen == segment.layout.ranks);
        let (sequence, signature) = (self.sequence + 1, if value.is_some() { signature | 1 } else { 0 });
        *self = Slots { sequence, signature, seen: 0, all_match: signature != 0, highest_flag: flag };
        let (own, value) = (self.slot(segment, rank), value.unwrap_or_default());
        let room = &own[VALUE..][..value.len().div_ceil(8)];
        // SAFETY: the room is large enough, and atomics may be written through a shared reference. Every rank has
        // started the previous all-reduce, and so has stopped reading this slot.
        unsafe { value.as_ptr().copy_to_nonoverlapping(room.as_ptr().cast_mut().cast(), value.len()) };
        own[SIGNATURE].store(signature, Relaxed);
        own[FLAG].store(flag, Relaxed);
        own[SEQUENCE].store(sequence, Release);
    }

    /// Once all slots are there, returns the highest flag if every rank made the same call with a value.
    #[inline]
    pub fn poll(&mut self, segment: &Segment, about_to_sleep: AboutToSleep) -> Poll<Option<u64>> {
        let (ranks, slept_in) = (segment.layout.ranks, segment.slept_in(self.side()));
        if about_to_sleep == AboutToSleep::Yes {
            slept_in.store(self.sequence, Relaxed);
            fence(SeqCst);
        }
        while self.seen < ranks {
            let slot = self.slot(segment, self.seen);
            if slot[SEQUENCE].load(Acquire) != self.sequence {
                return Poll::Pending(Awaited::Any);
            }
            self.all_match &= slot[SIGNATURE].load(Relaxed) == self.signature;
            self.highest_flag = self.highest_flag.max(slot[FLAG].load(Relaxed));
            self.seen += 1;
        }
        // Waking sleepers needs a memory fence, which is cheaper after the wait. This cannot deadlock, because
        // the last rank to arrive does not wait: either it sees the sleeper's mark, or the sleeper its slot.
        fence(SeqCst);
        if slept_in.load(Relaxed) == self.sequence && slept_in.swap(0, SeqCst) == self.sequence {
            (0..ranks).for_each(|rank| segment.wake(rank));
        }
        Poll::Ready(self.all_match.then_some(self.highest_flag))
    }

    /// The first bytes of what `rank` contributed to the all-reduce that has just ended.
    #[inline]
    pub fn value<'a>(&'a self, segment: &'a Segment, rank: usize, bytes: usize) -> &'a [u8] {
        assert!(rank < self.seen);
        let words = &self.slot(segment, rank)[VALUE..][..bytes.div_ceil(8)];
        // SAFETY: the bytes are within a published slot. Its rank does not write it again before this rank has
        // started the next all-reduce, which the borrow of `self` prevents.
        unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), bytes) }
    }

    #[inline]
    fn slot<'a>(&self, segment: &'a Segment, rank: usize) -> &'a [AtomicU64] {
        segment.slot(rank, self.side())
    }

    #[inline]
    fn side(&self) -> usize {
        (self.sequence % 2) as usize
    }
}
