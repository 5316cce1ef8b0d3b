//! Sending messages, and the barrier that delivers them.

use std::sync::Arc;

use serde::Serialize;

use super::call::Call;
use super::handle::Comm;
use super::superstep::{Arrival, Departure, check_length};
use crate::inbox::{Batch, PayloadType};
use crate::transport::{Header, Kind};
use crate::{CommError, Inbox, Number, Tag, codec};

/// A batch is sent without waiting for the barrier once it has this many bytes.
const FULL_BATCH_BYTES: usize = 32 << 10;
/// A message of this size leaves when it is sent, since sharing a frame would save it little.
const MIN_UNBATCHED_BYTES: usize = 4 << 10;

/// Sends messages with a tag. See [`Comm::tagged`].
pub struct Tagged<'a> {
    comm: &'a mut Comm,
    tag: Tag,
}

impl Tagged<'_> {
    /// [`Comm::send`] with this tag.
    pub fn send<T: Serialize + ?Sized>(&mut self, to: usize, value: &T) -> Result<(), CommError> {
        self.comm.check_rank(to)?;
        self.send_value(to..to + 1, value)
    }

    /// [`Comm::send_all`] with this tag.
    pub fn send_all<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), CommError> {
        self.send_value(0..self.comm.ranks(), value)
    }

    /// [`Comm::send_slice`] with this tag.
    pub fn send_slice<N: Number>(&mut self, to: usize, slice: &[N]) -> Result<(), CommError> {
        self.comm.check_rank(to)?;
        self.comm.enqueue(to, self.tag, PayloadType::slice::<N>(), bytemuck::cast_slice(slice))
    }

    /// [`Comm::send_all_slice`] with this tag.
    pub fn send_all_slice<N: Number>(&mut self, slice: &[N]) -> Result<(), CommError> {
        (0..self.comm.ranks()).try_for_each(|to| self.send_slice(to, slice))
    }

    fn send_value<T: Serialize + ?Sized>(
        &mut self,
        mut to: std::ops::Range<usize>,
        value: &T,
    ) -> Result<(), CommError> {
        let mut encoded = std::mem::take(&mut self.comm.scope.outbox.scratch);
        codec::encode_into(value, &mut encoded)?;
        to.try_for_each(|to| self.comm.enqueue(to, self.tag, PayloadType::value::<T>(), &encoded))?;
        if encoded.len() < FULL_BATCH_BYTES {
            encoded.truncate(0);
            self.comm.scope.outbox.scratch = encoded;
        }
        Ok(())
    }
}

impl Comm {
    /// Sends any serde value to a rank, which may be the caller. The next [`barrier`](Self::barrier), or the
    /// end of the stage, delivers the value to that rank's [`inbox`](Self::inbox).
    ///
    /// Cost: one encoding. A message of 4 KiB or more leaves at once, and smaller ones to one rank share a
    /// frame. Sending never waits long for the receiver: what does not fit the buffers is copied.
    pub fn send<T: Serialize + ?Sized>(&mut self, to: usize, value: &T) -> Result<(), CommError> {
        self.tagged(0).send(to, value)
    }

    /// Sends a value to every rank, including the caller.
    ///
    /// Cost: one encoding, and a frame to every rank. [`all_gather`](Self::all_gather) is cheaper.
    pub fn send_all<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), CommError> {
        self.tagged(0).send_all(value)
    }

    /// Sends numbers as raw bytes, to be read with [`Message::slice`](crate::Message::slice).
    ///
    /// Cost: one copy, to the receiver's buffer or into the socket.
    pub fn send_slice<N: Number>(&mut self, to: usize, slice: &[N]) -> Result<(), CommError> {
        self.tagged(0).send_slice(to, slice)
    }

    /// Sends numbers as raw bytes to every rank, including the caller.
    ///
    /// Cost: one copy per rank.
    pub fn send_all_slice<N: Number>(&mut self, slice: &[N]) -> Result<(), CommError> {
        self.tagged(0).send_all_slice(slice)
    }

    /// Sends messages with a tag, by which the receiver can select them: `comm.tagged(LOSS).send(0, &loss)`.
    pub fn tagged(&mut self, tag: Tag) -> Tagged<'_> {
        Tagged { comm: self, tag }
    }

    /// The messages that the last barrier or end of a stage delivered. Other collectives do not change them.
    pub fn inbox(&self) -> &Inbox {
        if self.scope.members.id == 0 { &self.state.inbox } else { &self.scope.inbox }
    }

    /// Waits for all ranks, and replaces the inbox with the messages sent since the last delivery.
    ///
    /// Cost: one all-reduce, and the messages' bytes.
    pub fn barrier(&mut self) -> Result<(), CommError> {
        self.deliver(&Call::named("barrier"), 0).map(drop)
    }

    #[inline]
    pub(super) fn deliver(&mut self, call: &Call, flag: u64) -> Result<Departure, CommError> {
        self.enter(call)?;
        // Dropping the old messages first lets the new messages reuse their memory.
        let mut batches = std::mem::take(&mut self.inbox_mut().batches);
        batches.clear();
        while let Some(to) = self.scope.outbox.touched.pop() {
            self.send_batch(to, &[]);
        }
        let (counts, delivery) = (std::mem::take(&mut self.scope.outbox.counts), self.scope.deliveries);
        (self.scope.outbox.has_undelivered, self.scope.deliveries) = (false, delivery + 1);
        let mut step = self.step(call);
        let balance = step.endpoint.balance();
        let departure = step.synchronize(Arrival { flag, balance, counts })?;
        step.receive_delivered((Kind::Messages, delivery), departure.remote_frames, |from, frame| {
            batches.push((from as u32, Arc::new(frame.payload)));
        })?;
        drop(step);
        batches.sort_by_key(|&(from, _)| from);
        self.inbox_mut().batches = batches;
        Ok(departure)
    }

    #[inline]
    fn inbox_mut(&mut self) -> &mut Inbox {
        if self.scope.members.id == 0 { &mut self.state.inbox } else { &mut self.scope.inbox }
    }

    fn enqueue(
        &mut self,
        to: usize,
        tag: Tag,
        payload_type: PayloadType<'static>,
        payload: &[u8],
    ) -> Result<(), CommError> {
        self.check()?;
        check_length(payload.len())?;
        self.scope.outbox.has_undelivered = true;
        if self.scope.outbox.batches.len() <= to {
            self.scope.outbox.batches.resize_with(to + 1, Batch::default);
        }
        let batch = &mut self.scope.outbox.batches[to];
        let was_empty = batch.records.is_empty();
        batch.open_record(tag, payload_type, payload.len());
        if payload.len() >= MIN_UNBATCHED_BYTES || batch.records.len() + payload.len() >= FULL_BATCH_BYTES {
            self.send_batch(to, payload);
        } else {
            batch.records.push(payload);
            self.scope.outbox.touched.extend(was_empty.then_some(to));
        }
        Ok(())
    }

    /// Sends the batch for a rank, with `tail` as the payload of its last record.
    fn send_batch(&mut self, to: usize, tail: &[u8]) {
        let Batch { records, .. } = std::mem::take(&mut self.scope.outbox.batches[to]);
        if records.is_empty() {
            return;
        }
        let header = Header { sequence: self.scope.deliveries, ..self.header(Kind::Messages, to, 0) };
        let mut endpoint = self.endpoint.lock();
        if tail.is_empty() {
            endpoint.post_owned(header, records);
        } else {
            endpoint.send(header, &[&records, tail]);
            self.endpoint.leave(&endpoint);
        }
        self.scope.outbox.counts.extend(endpoint.is_remote(header.to as usize).then_some((header.to, 1)));
    }
}
