//! The unit of traffic between ranks, and the queue in which it waits for its receiver.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::payload::Payload;

pub(crate) const MAX_PAYLOAD_BYTES: usize = 64 << 30;

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A step of the containers' agreement on who shares memory. `from` and `to` are member numbers.
    Rendezvous,
    /// A partial result of an all-reduce.
    AllReduce,
    /// A batch of messages for an inbox.
    Messages,
    /// A rank's part of a gather, a scatter or an all-to-all.
    Part,
    /// Data of any other collective, such as a neighbour exchange or a piece of an array.
    Data,
    /// A direct message, which a receive matches by its sender and tag.
    Direct,
}

impl Kind {
    /// Whether a barrier delivers such frames all at once.
    #[inline]
    pub fn is_for_barrier(self) -> bool {
        matches!(self, Kind::Messages | Kind::Part)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub kind: Kind,
    /// The sending rank, numbered within the whole job.
    pub from: u32,
    pub to: u32,
    /// The id of the group of ranks within which the frame is sent.
    pub group: u64,
    /// The number of the group's collective or delivery that the frame belongs to, or a direct message's tag.
    pub sequence: u64,
    /// The hash of the call that sent the frame. A direct message describes its type here instead.
    pub signature: u64,
}

impl Header {
    pub const WORDS: usize = 5;
    pub const BYTES: usize = 8 * Header::WORDS;
    const RANK_BITS: u32 = 28;

    #[inline]
    pub fn encode(&self, payload: usize) -> [u64; Header::WORDS] {
        let ranks = u64::from(self.from) << Header::RANK_BITS | u64::from(self.to);
        [ranks << 8 | self.kind as u64, self.group, self.sequence, self.signature, payload as u64]
            .map(u64::to_le)
    }

    /// Returns the header and its payload's length.
    #[inline]
    pub fn decode(words: [u64; Header::WORDS]) -> io::Result<(Header, usize)> {
        use Kind::{AllReduce, Data, Direct, Messages, Part, Rendezvous};
        let [route, group, sequence, signature, payload] = words.map(u64::from_le);
        let kinds = [Rendezvous, AllReduce, Messages, Part, Data, Direct];
        let kind = *kinds.get(usize::from(route as u8)).ok_or_else(garbled)?;
        let payload = usize::try_from(payload).ok().filter(|&length| length <= MAX_PAYLOAD_BYTES);
        let from = (route >> (8 + Header::RANK_BITS)) as u32;
        let to = (route >> 8) as u32 & ((1 << Header::RANK_BITS) - 1);
        Ok((Header { kind, from, to, group, sequence, signature }, payload.ok_or_else(garbled)?))
    }
}

pub(crate) fn garbled() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the connection carried a garbled frame")
}

#[derive(Debug)]
pub(crate) struct Frame {
    pub header: Header,
    pub payload: Payload,
}

/// Frames in order of arrival. A waiting receiver polls `has_frames`, and so does not contend for the lock.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Mailbox {
    has_frames: AtomicBool,
    frames: Mutex<Vec<Frame>>,
}

impl Mailbox {
    pub fn put(&self, frame: Frame) {
        let mut frames = self.frames.lock();
        frames.push(frame);
        self.has_frames.store(true, Ordering::Release);
    }

    /// Moves all frames to the end of `into`, and returns whether there were any.
    #[inline]
    pub fn drain(&self, into: &mut Vec<Frame>) -> bool {
        if !self.has_frames.load(Ordering::Acquire) {
            return false;
        }
        let mut frames = self.frames.lock();
        self.has_frames.store(false, Ordering::Relaxed);
        into.append(&mut frames);
        true
    }
}
