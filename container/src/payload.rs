//! The bytes that a frame carries, wherever they arrived.

use std::ops::Deref;
use std::sync::Arc;

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::buffer::Buffer;
use crate::shared::Block;

pub(crate) const TINY_WORDS: usize = 9;

/// Received bytes, which start on an 8-byte boundary.
#[derive(Debug)]
pub(crate) enum Payload {
    /// A few bytes and their number, which need no allocation.
    Tiny([u64; TINY_WORDS], u8),
    Owned(Buffer),
    /// A buffer that several ranks of this container read.
    Shared(Arc<Buffer>),
    /// A block in the heap of a rank in another container.
    Mapped(Block),
}

impl Payload {
    /// A copy of the concatenation of `pieces`, which has this length.
    #[inline]
    pub fn copy_of(pieces: &[&[u8]], length: usize) -> Payload {
        if length > 8 * TINY_WORDS {
            return Payload::Owned(Buffer::joined(pieces));
        }
        let mut words = [0; TINY_WORDS];
        concatenate(pieces, &mut words);
        Payload::Tiny(words, length as u8)
    }

    /// The contents as numbers, without any incomplete number at the end.
    #[inline]
    pub fn numbers<N: Pod>(&self) -> &[N] {
        bytemuck::cast_slice(&self[..self.len() - self.len() % size_of::<N>()])
    }

    pub fn into_buffer(self) -> Buffer {
        match self {
            Payload::Owned(buffer) => buffer,
            other => Buffer::joined(&[&other]),
        }
    }
}

/// Copies `pieces` to the start of `words`, which must have room for them.
#[inline]
pub(crate) fn concatenate(pieces: &[&[u8]], words: &mut [u64]) {
    let mut start = 0;
    for piece in pieces {
        bytemuck::cast_slice_mut(words)[start..][..piece.len()].copy_from_slice(piece);
        start += piece.len();
    }
}

impl Default for Payload {
    fn default() -> Payload {
        Payload::Owned(Buffer::default())
    }
}

impl Deref for Payload {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Payload::Tiny(words, length) => &bytemuck::bytes_of(words)[..usize::from(*length)],
            Payload::Owned(buffer) => buffer,
            Payload::Shared(buffer) => buffer,
            Payload::Mapped(block) => block,
        }
    }
}

/// A checkpoint stores a payload as a `Buffer`.
impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Payload::Owned(buffer) => buffer.serialize(serializer),
            other => Buffer::joined(&[other]).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Payload, D::Error> {
        Buffer::deserialize(deserializer).map(Payload::Owned)
    }
}
