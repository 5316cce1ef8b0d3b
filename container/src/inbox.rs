//! The format in which messages are batched, and the [`Inbox`] from which a program reads them.

use std::any::type_name;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::buffer::Buffer;
use crate::codec::{self, plain_name};
use crate::payload::Payload;
use crate::{CommError, Number};

/// Tells one kind of message from another. A message sent without a tag has tag 0.
pub type Tag = u32;

/// What a message holds: an encoded value of the named type, or a raw slice of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PayloadType<'a> {
    pub type_name: &'a str,
    pub is_slice: bool,
}

impl PayloadType<'static> {
    pub fn value<T: ?Sized>() -> Self {
        PayloadType { type_name: type_name::<T>(), is_slice: false }
    }

    pub fn slice<N: Number>() -> Self {
        PayloadType { type_name: type_name::<N>(), is_slice: true }
    }
}

impl PayloadType<'_> {
    /// Fails unless what was sent as this type can be read as `read`.
    pub fn expect(self, read: PayloadType, sender: usize, receiver: usize) -> Result<(), CommError> {
        if self == read || self.describe() == read.describe() {
            return Ok(());
        }
        Err(CommError::WrongType { sender, receiver, sent: self.describe(), read: read.describe() })
    }

    fn describe(self) -> String {
        let kind = if self.is_slice { "a slice of" } else { "a value of type" };
        format!("{kind} {}", plain_name(self.type_name))
    }
}

/// Messages for one receiver. Each record starts on an 8-byte boundary, and holds the tag (4 bytes), twice
/// the type name's length plus one for a slice (4), the payload's length (8), the type name, and the payload.
/// A record omits the name if its type is that of the previous record.
#[derive(Default)]
pub(crate) struct Batch {
    pub records: Buffer,
    last_type: PayloadType<'static>,
}

impl Batch {
    /// Appends the start of a record whose payload is `length` bytes.
    pub fn open_record(&mut self, tag: Tag, payload_type: PayloadType<'static>, length: usize) {
        let name = if std::mem::replace(&mut self.last_type, payload_type) == payload_type {
            ""
        } else {
            payload_type.type_name
        };
        self.records.align();
        self.records.push(&tag.to_le_bytes());
        self.records.push(&((name.len() as u32) << 1 | u32::from(payload_type.is_slice)).to_le_bytes());
        self.records.push(&(length as u64).to_le_bytes());
        self.records.push(name.as_bytes());
        self.records.align();
    }
}

/// The messages that a rank has sent, but that have not left yet.
#[derive(Default)]
pub(crate) struct Outbox {
    /// One batch per receiver.
    pub batches: Vec<Batch>,
    /// The receivers whose batch may hold messages.
    pub touched: Vec<usize>,
    /// How many frames went to each rank of another host since the last delivery.
    pub counts: Vec<(u32, u64)>,
    /// Whether any message was sent since the last delivery.
    pub has_undelivered: bool,
    /// The buffer in which values are encoded.
    pub scratch: Buffer,
}

/// The messages that the last [`barrier`](crate::Comm::barrier) or end of a stage delivered, ordered by
/// sender and then as they were sent. The next delivery replaces them.
///
/// Cloning an inbox copies no messages. Clone it to be able to send while reading.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inbox {
    pub(crate) receiver: u32,
    /// Each sender's batches, sorted by sender.
    pub(crate) batches: Vec<(u32, Arc<Payload>)>,
}

impl Inbox {
    /// Copies the messages that lie in other containers' heaps, which a snapshot would keep full for long.
    pub(crate) fn release_shared_memory(&mut self) {
        for (_, records) in
            self.batches.iter_mut().filter(|(_, records)| matches!(**records, Payload::Mapped(_)))
        {
            *records = Arc::new(Payload::Owned(Buffer::joined(&[records])));
        }
    }

    /// Whether the inbox holds no message.
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// All messages.
    pub fn messages(&self) -> Messages<'_> {
        let (receiver, batches) = (self.receiver as usize, &self.batches[..]);
        Messages { receiver, batches, tag: None, sender: 0, records: &[], type_name: "" }
    }

    /// The messages from one rank.
    pub fn from(&self, sender: usize) -> Messages<'_> {
        let start = self.batches.partition_point(|(from, _)| (*from as usize) < sender);
        let end = self.batches.partition_point(|(from, _)| (*from as usize) <= sender);
        Messages { batches: &self.batches[start..end], ..self.messages() }
    }

    /// The messages with one tag.
    pub fn tagged(&self, tag: Tag) -> Messages<'_> {
        self.messages().tagged(tag)
    }
}

/// An iterator over some of an inbox's messages, in the inbox's order.
#[derive(Clone, Debug)]
pub struct Messages<'a> {
    receiver: usize,
    batches: &'a [(u32, Arc<Payload>)],
    tag: Option<Tag>,
    sender: usize,
    records: &'a [u8],
    type_name: &'a str,
}

impl<'a> Messages<'a> {
    /// Keeps only the messages with this tag.
    pub fn tagged(self, tag: Tag) -> Self {
        Messages { tag: Some(tag), ..self }
    }

    /// Reads each message as a value.
    pub fn values<T: DeserializeOwned>(self) -> Result<Vec<T>, CommError> {
        self.map(|message| message.value()).collect()
    }

    /// Combines the values in order with `op`, such as [`sum`](crate::sum). Returns `None` if there are none.
    pub fn folded<T: DeserializeOwned>(mut self, op: impl Fn(T, T) -> T) -> Result<Option<T>, CommError> {
        let Some(first) = self.next() else { return Ok(None) };
        self.try_fold(first.value()?, |total, message| Ok(op(total, message.value()?))).map(Some)
    }

    /// Combines slices of equal length in order, element by element. Returns `None` if there are none.
    pub fn folded_slices<N: Number>(mut self, op: impl Fn(N, N) -> N) -> Result<Option<Vec<N>>, CommError> {
        let Some(first) = self.next() else { return Ok(None) };
        let mut totals = first.slice::<N>()?.to_vec();
        for message in self {
            let slice = message.slice::<N>()?;
            if slice.len() != totals.len() {
                let (a, a_length, b, b_length) = (first.sender, totals.len(), message.sender, slice.len());
                return Err(CommError::Misuse(format!(
                    "cannot fold slices of different lengths: rank {a} sent {a_length} numbers, rank {b} {b_length}"
                )));
            }
            totals.iter_mut().zip(slice).for_each(|(total, &number)| *total = op(*total, number));
        }
        Ok(Some(totals))
    }

    fn next_record(&mut self) -> Option<Message<'a>> {
        if self.records.is_empty() {
            let (sender, records) = self.batches.split_off_first()?;
            (self.sender, self.records) = (*sender as usize, records);
        }
        let tag = u32::from_le_bytes(self.take(4)?.try_into().ok()?);
        let payload_type = u32::from_le_bytes(self.take(4)?.try_into().ok()?);
        let length = u64::from_le_bytes(self.take(8)?.try_into().ok()?);
        if payload_type >> 1 > 0 {
            self.type_name = str::from_utf8(self.take_padded((payload_type >> 1) as usize)?).ok()?;
        }
        let payload_type = PayloadType { type_name: self.type_name, is_slice: payload_type & 1 == 1 };
        let payload = self.take_padded(length as usize)?;
        Some(Message { sender: self.sender, receiver: self.receiver, tag, payload_type, payload })
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.records.split_off(..length)
    }

    fn take_padded(&mut self, length: usize) -> Option<&'a [u8]> {
        self.take(length.next_multiple_of(8).min(self.records.len()))?.get(..length)
    }
}

impl<'a> Iterator for Messages<'a> {
    type Item = Message<'a>;

    fn next(&mut self) -> Option<Message<'a>> {
        let wanted = self.tag;
        std::iter::from_fn(|| self.next_record()).find(|message| wanted.is_none_or(|tag| tag == message.tag))
    }
}

/// One delivered message.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    sender: usize,
    receiver: usize,
    tag: Tag,
    payload_type: PayloadType<'a>,
    payload: &'a [u8],
}

impl<'a> Message<'a> {
    /// The rank that sent this message.
    pub fn sender(&self) -> usize {
        self.sender
    }

    /// The message's tag, which is 0 unless it was sent through [`Comm::tagged`](crate::Comm::tagged).
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// Decodes what [`send`](crate::Comm::send) sent. Read `&str` as `String`, and `&[T]` as `Vec<T>`.
    pub fn value<T: DeserializeOwned>(&self) -> Result<T, CommError> {
        self.payload_type.expect(PayloadType::value::<T>(), self.sender, self.receiver)?;
        codec::decode(self.payload)
    }

    /// What [`send_slice`](crate::Comm::send_slice) sent, without a copy.
    pub fn slice<N: Number>(&self) -> Result<&'a [N], CommError> {
        self.payload_type.expect(PayloadType::slice::<N>(), self.sender, self.receiver)?;
        Ok(bytemuck::cast_slice(self.payload))
    }
}
