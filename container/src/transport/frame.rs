//! The unit of traffic between ranks, and the queue in which it waits for its receiver.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::buffer::Buffer;

pub(crate) const MAX_PAYLOAD_BYTES: usize = 64 << 30;

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// One container's partial result of an all-reduce, for another container.
    AllReduce,
    /// A batch of messages for an inbox.
    Messages,
    /// A rank's part of a gather, a scatter or an all-to-all.
    Part,
    /// A rank's part of a neighbour exchange.
    Neighbour,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub kind: Kind,
    /// The sending rank. In an all-reduce frame, `from` and `to` are member numbers instead.
    pub from: u32,
    pub to: u32,
    /// The number of the all-reduce, the delivery or the superstep that the frame belongs to, by `kind`.
    pub sequence: u64,
    /// How many collectives of all ranks the sender has completed in this epoch.
    pub collectives: u64,
    /// The hash of the call that sent the frame.
    pub signature: u64,
}

impl Header {
    pub const BYTES: usize = 48;

    pub fn encode(&self, payload: usize) -> [u8; Header::BYTES] {
        let route = u64::from(self.from) << 32 | u64::from(self.to);
        let words =
            [self.kind as u64, route, self.sequence, self.collectives, self.signature, payload as u64];
        bytemuck::cast(words.map(u64::to_le))
    }

    /// Returns the header and its payload's length, or `None` if the bytes are not a valid header.
    pub fn decode(bytes: &[u8; Header::BYTES]) -> Option<(Header, usize)> {
        let [kind, route, sequence, collectives, signature, payload] =
            bytemuck::pod_read_unaligned::<[u64; 6]>(bytes).map(u64::from_le);
        let kind = [Kind::AllReduce, Kind::Messages, Kind::Part, Kind::Neighbour]
            .into_iter()
            .find(|k| *k as u64 == kind)?;
        let payload = usize::try_from(payload).ok().filter(|&length| length <= MAX_PAYLOAD_BYTES)?;
        Some((
            Header { kind, from: (route >> 32) as u32, to: route as u32, sequence, collectives, signature },
            payload,
        ))
    }
}

#[derive(Debug)]
pub(crate) struct Frame {
    pub header: Header,
    pub payload: Buffer,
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
