//! Sending messages, and the barrier that delivers them.

use std::fmt::Debug;
use std::sync::Arc;

use serde::Serialize;

use super::Comm;
use super::call::Call;
use super::superstep::check_length;
use crate::inbox::{Batch, PayloadType};
use crate::transport::Kind;
use crate::{CommError, Inbox, Number, Tag, codec};

/// A batch is sent without waiting for the barrier once it has this many bytes.
const FULL_BATCH_BYTES: usize = 32 << 10;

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
        let mut encoded = std::mem::take(&mut self.comm.outbox.scratch);
        codec::encode_into(value, &mut encoded)?;
        to.try_for_each(|to| self.comm.enqueue(to, self.tag, PayloadType::value::<T>(), &encoded))?;
        if encoded.len() < FULL_BATCH_BYTES {
            encoded.truncate(0);
            self.comm.outbox.scratch = encoded;
        }
        Ok(())
    }
}

impl Comm {
    /// Sends any serde value to a rank, which may be the caller. The next [`barrier`](Self::barrier), or the
    /// end of the stage, delivers the value to that rank's [`inbox`](Self::inbox).
    ///
    /// Cost: one encoding. Small messages to one rank share a frame. Sending never waits for the receiver.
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
        &self.state.inbox
    }

    /// Waits for all ranks, and replaces the inbox with the messages sent since the last delivery.
    ///
    /// Cost: one all-reduce, and the messages' bytes.
    pub fn barrier(&mut self) -> Result<(), CommError> {
        self.deliver(&Call::named("barrier"), 0).map(drop)
    }

    /// The barrier that ends a stage. All ranks must agree on `next`. Returns the highest of their flags.
    pub(crate) fn end_stage(&mut self, next: (&[u8], &dyn Debug), flag: u64) -> Result<u64, CommError> {
        self.deliver(&Call { next: Some(next), ..Call::named("the stage's end") }, flag)
    }

    #[inline]
    fn deliver(&mut self, call: &Call, flag: u64) -> Result<u64, CommError> {
        let step = self.begin(call)?;
        // Dropping the old messages first lets the new messages reuse their memory.
        self.state.inbox.batches.clear();
        while let Some(to) = self.outbox.touched.pop() {
            self.send_batch(to, &[]);
        }
        let counts = std::mem::take(&mut self.outbox.counts);
        let (flag, remote_frames) = self.synchronize(step, flag, counts)?;
        let frames = self.receive(Kind::Messages, self.deliveries, remote_frames)?;
        self.deliveries += 1;
        self.state.inbox.batches.extend(frames.into_iter().map(|f| (f.header.from, Arc::new(f.payload))));
        Ok(flag)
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
        if self.outbox.batches.len() <= to {
            self.outbox.batches.resize_with(to + 1, Batch::default);
        }
        let batch = &mut self.outbox.batches[to];
        let was_empty = batch.records.is_empty();
        batch.open_record(tag, payload_type, payload.len());
        if batch.records.len() + payload.len() >= FULL_BATCH_BYTES {
            self.send_batch(to, payload);
        } else {
            batch.records.push(payload);
            self.outbox.touched.extend(was_empty.then_some(to));
        }
        Ok(())
    }

    /// Sends the batch for a rank, with `tail` as the payload of its last record.
    fn send_batch(&mut self, to: usize, tail: &[u8]) {
        let Batch { records, .. } = std::mem::take(&mut self.outbox.batches[to]);
        if records.is_empty() {
            return;
        }
        let header = self.header(Kind::Messages, to, self.deliveries, 0);
        if tail.is_empty() {
            self.transport.post_owned(header, records);
        } else {
            self.transport.post(header, &[&records, tail]);
        }
        self.outbox.counts.extend(self.transport.local.remote_member(to).map(|_| (to as u32, 1)));
    }
}
