//! The all-reduce on which every collective but the neighbour exchange is built.
//!
//! If all ranks share one container and contribute a few bytes each, the *inline* all-reduce is enough: each
//! rank writes one cache line and reads the others'. In the general all-reduce, a container's last rank to
//! arrive combines the local contributions, exchanges them with other containers, and publishes the result.

mod doubling;
mod tree;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;

pub(crate) use self::doubling::Caller;
use self::doubling::{RecursiveDoubling, not_yet};
pub(crate) use self::tree::{Combine, Partial, fold};
use crate::CommError;
use crate::transport::{Frame, Listen};

/// The bytes that a rank can contribute to an inline all-reduce.
pub(crate) type InlineValue = [u64; 5];

/// One rank's contribution to an inline all-reduce. Storing `sequence` publishes the other fields.
#[derive(Default)]
#[repr(C, align(128))]
struct Slot {
    sequence: AtomicU64,
    /// Zero if the rank's value does not fit.
    signature: AtomicU64,
    flag: AtomicU64,
    value: [AtomicU64; 5],
}

/// The memory through which the ranks of a container all-reduce.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct SharedSlots {
    /// Two per local rank, used alternately: a rank can be one all-reduce ahead of another, but not two.
    slots: Vec<[Slot; 2]>,
    contributions: Vec<Mutex<Option<Partial>>>,
    arrived: AtomicUsize,
    result: Mutex<Arc<Partial>>,
    /// The sequence number of the general all-reduce that `result` belongs to.
    finished: AtomicU64,
    /// Frames from other containers that arrived before they were needed.
    early: Mutex<Vec<Frame>>,
}

impl SharedSlots {
    pub fn new(local_ranks: usize) -> SharedSlots {
        let slots = (0..local_ranks).map(|_| Default::default()).collect();
        let contributions = (0..local_ranks).map(|_| Mutex::default()).collect();
        SharedSlots { slots, contributions, ..SharedSlots::default() }
    }

    /// Publishes the caller's slot and waits for all the others. If every rank made the same call with a
    /// `value`, returns their highest flag. Otherwise the general all-reduce must follow.
    #[inline]
    pub fn inline_all_reduce(
        &self,
        Caller { transport, rank, sequence, diagnose }: Caller,
        signature: u64,
        flag: u64,
        value: Option<&InlineValue>,
    ) -> Result<Option<u64>, CommError> {
        let side = (sequence % 2) as usize;
        let signature = if value.is_some() { signature | 1 } else { 0 };
        let own = &self.slots[rank][side];
        own.signature.store(signature, Ordering::Relaxed);
        own.flag.store(flag, Ordering::Relaxed);
        for (word, value) in own.value.iter().zip(value.unwrap_or(&InlineValue::default())) {
            word.store(*value, Ordering::Relaxed);
        }
        own.sequence.store(sequence, Ordering::Release);

        let (mut seen, mut all_match, mut highest_flag) = (0, signature != 0, flag);
        transport.wait(Listen::Here, |about_to_sleep| {
            while let Some(slots) = self.slots.get(seen) {
                let slot = &slots[side];
                if slot.sequence.load(Ordering::Acquire) != sequence {
                    return not_yet(about_to_sleep, diagnose);
                }
                all_match &= slot.signature.load(Ordering::Relaxed) == signature;
                highest_flag = highest_flag.max(slot.flag.load(Ordering::Relaxed));
                seen += 1;
            }
            Ok(Some(()))
        })?;
        // Waking sleepers needs a memory fence, which is cheaper after the wait. This cannot deadlock,
        // because the last rank to arrive does not wait and wakes the others.
        transport.local.notify_all();
        Ok(all_match.then_some(highest_flag))
    }

    /// The value that `rank` contributed to the inline all-reduce with this sequence number.
    #[inline]
    pub fn inline_value(&self, rank: usize, sequence: u64) -> InlineValue {
        self.slots[rank][(sequence % 2) as usize].value.each_ref().map(|word| word.load(Ordering::Relaxed))
    }

    /// Contributes `partial` to a general all-reduce, and returns the combined contributions of all ranks.
    pub fn all_reduce(
        &self,
        caller: Caller,
        mut partial: Partial,
        combine: Combine,
    ) -> Result<Arc<Partial>, CommError> {
        let Caller { transport, rank, sequence, .. } = caller;
        let local_ranks = self.contributions.len();
        if let Some(index) = transport.local.local_index[rank].filter(|_| local_ranks > 1) {
            *self.contributions[index as usize].lock() = Some(partial);
            if self.arrived.fetch_add(1, Ordering::AcqRel) + 1 < local_ranks {
                return transport.wait(Listen::Here, |about_to_sleep| {
                    match self.finished.load(Ordering::Acquire) {
                        finished if finished == sequence => Ok(Some(self.result.lock().clone())),
                        _ => not_yet(about_to_sleep, caller.diagnose),
                    }
                });
            }
            self.arrived.store(0, Ordering::Relaxed);
            let mut contributions = self.contributions.iter().filter_map(|slot| slot.lock().take());
            partial = contributions.next().unwrap_or_default();
            contributions.for_each(|other| partial.absorb(other));
        }
        partial.reduce(transport.local.ranks(), combine)?;
        if let Some(mesh) = &transport.mesh {
            partial = RecursiveDoubling { caller, mesh, early: &self.early }.all_reduce(partial, combine)?;
        }
        let result = Arc::new(partial);
        if local_ranks > 1 {
            *self.result.lock() = result.clone();
            self.finished.store(sequence, Ordering::Release);
            transport.local.notify_all();
        }
        Ok(result)
    }
}
