//! Carrying out a plan for a large array, one chunk after another.
//!
//! A plan has numbered phases, and what a rank sends in one phase is received in the next. In its nth tick, a
//! rank does phase p for chunk n - p. Several chunks are thus under way at once, and a rank seldom waits. Both
//! ends of a pair go through ticks, phases and parts in one order, so a frame needs no label of its own.

use std::ops::Range;

use crate::CommError;
use crate::payload::Payload;
use crate::transport::{Awaited, Endpoint, Header, Poll, Polled};

/// A plan names a part of any chunk by a range of fractions of this number.
pub(super) const WHOLE: u64 = 1 << 32;

/// Reduces arrays into the first argument. `None` among the operands stands for that array itself.
type Fold<'a> = &'a dyn Fn(&mut [u8], &[Option<&[u8]>]) -> Result<(), CommError>;

pub(super) enum Transfer {
    Send(Vec<u32>),
    /// Overwrite the part with that rank's.
    Receive(u32),
    /// Reduce the parts of these ranks, in this order. `None` is the planning rank.
    Reduce(Vec<Option<u32>>),
}

/// One rank's transfers.
#[derive(Default)]
pub(crate) struct Plan {
    pub(super) phases: Vec<Vec<(Range<u64>, Transfer)>>,
    pub(super) chunk_bytes: usize,
}

impl Plan {
    pub(super) fn add(&mut self, phase: usize, part: Range<u64>, transfer: Transfer) {
        if self.phases.len() <= phase {
            self.phases.resize_with(phase + 1, Vec::new);
        }
        self.phases[phase].push((part, transfer));
    }
}

/// One rank's progress through a plan.
pub(crate) struct Pipeline {
    header: Header,
    element_bytes: usize,
    tick: usize,
    phase: usize,
    /// How many transfers of the phase are done.
    done: usize,
    /// The operands that have arrived for the current reduction.
    operands: Vec<Option<Payload>>,
}

impl Pipeline {
    pub fn new(header: Header, element_bytes: usize) -> Pipeline {
        Pipeline { header, element_bytes, tick: 0, phase: 0, done: 0, operands: Vec::new() }
    }

    pub fn advance(
        &mut self,
        endpoint: &mut Endpoint,
        plan: &Plan,
        array: &mut [u8],
        fold: Fold,
    ) -> Polled<()> {
        let (elements, chunks) = (array.len() / self.element_bytes, array.len().div_ceil(plan.chunk_bytes));
        let chunk_elements = elements.div_ceil(chunks.max(1));
        while self.tick + 1 < chunks + plan.phases.len() {
            let chunk = self.tick.checked_sub(self.phase).filter(|&chunk| chunk < chunks);
            let Some((chunk, (part, transfer))) =
                chunk.zip(plan.phases.get(self.phase).and_then(|phase| phase.get(self.done)))
            else {
                let is_last = self.phase + 1 >= plan.phases.len();
                (self.tick, self.phase, self.done) =
                    if is_last { (self.tick + 1, 0, 0) } else { (self.tick, self.phase + 1, 0) };
                continue;
            };
            let first = (chunk * chunk_elements).min(elements);
            let length = chunk_elements.min(elements - first) as u64;
            let [start, end] = [part.start, part.end]
                .map(|at| (first + (length * at / WHOLE) as usize) * self.element_bytes);
            if start < end
                && let Poll::Pending(awaited) =
                    self.transfer(endpoint, transfer, &mut array[start..end], fold)?
            {
                return Ok(Poll::Pending(awaited));
            }
            self.done += 1;
        }
        Ok(Poll::Ready(()))
    }

    fn transfer(
        &mut self,
        endpoint: &mut Endpoint,
        transfer: &Transfer,
        part: &mut [u8],
        fold: Fold,
    ) -> Polled<()> {
        match transfer {
            Transfer::Send(ranks) => endpoint.send_to_each(self.header, ranks, &[part]),
            &Transfer::Receive(from) => match take(endpoint, self.header, from, part.len())? {
                Poll::Ready(payload) => part.copy_from_slice(&payload),
                Poll::Pending(awaited) => return Ok(Poll::Pending(awaited)),
            },
            Transfer::Reduce(ranks) => {
                for rank in &ranks[self.operands.len()..] {
                    match rank.map(|from| take(endpoint, self.header, from, part.len())).transpose()? {
                        None => self.operands.push(None),
                        Some(Poll::Ready(payload)) => self.operands.push(Some(payload)),
                        Some(Poll::Pending(awaited)) => return Ok(Poll::Pending(awaited)),
                    }
                }
                fold(part, &Vec::from_iter(self.operands.iter().map(Option::as_deref)))?;
                self.operands.clear();
            }
        }
        Ok(Poll::Ready(()))
    }
}

/// The next payload of this call from a rank, which must have this length.
#[inline]
pub(crate) fn take(endpoint: &mut Endpoint, header: Header, from: u32, length: usize) -> Polled<Payload> {
    match endpoint.arrivals.take_of_same_call(&Header { from, ..header }) {
        None => Ok(Poll::Pending(Awaited::Rank(from as usize))),
        Some(frame) if frame.payload.len() == length => Ok(Poll::Ready(frame.payload)),
        Some(_) => Err(endpoint.garbled_by(from as usize)),
    }
}
