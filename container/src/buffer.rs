//! Aligned byte buffers that can be read as slices of any number type. Large ones are reused through a pool.

use std::io;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const WORD_BYTES: usize = size_of::<u64>();

/// From this size on, fresh memory costs more in page faults than the pool's lock does.
const MIN_POOLED_WORDS: usize = (32 << 10) / WORD_BYTES;
const MAX_POOL_WORDS: usize = (128 << 20) / WORD_BYTES;
const MAX_POOL_BUFFERS: usize = 64;

static POOL: Mutex<Vec<Vec<u64>>> = Mutex::new(Vec::new());

/// A growable run of bytes that starts on an 8-byte boundary.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    /// All words are initialised, even beyond `len`, so that a reused buffer needs no clearing.
    words: Vec<u64>,
    len: usize,
}

impl Buffer {
    /// A buffer of `len` bytes with arbitrary contents.
    pub fn with_len(len: usize) -> Buffer {
        let words = len.div_ceil(WORD_BYTES);
        Buffer { words: take_from_pool(words).unwrap_or_else(|| vec![0; words]), len }
    }

    /// Like `with_len`, but returns `None` if memory runs out. This is for lengths that a peer announces.
    pub fn try_with_len(len: usize) -> Option<Buffer> {
        let words = len.div_ceil(WORD_BYTES);
        Some(Buffer { words: take_from_pool(words).or_else(|| bytemuck::try_zeroed_vec(words).ok())?, len })
    }

    /// The concatenation of `parts`.
    pub fn joined(parts: &[&[u8]]) -> Buffer {
        let mut buffer = Buffer::with_len(parts.iter().map(|part| part.len()).sum());
        buffer.len = 0;
        parts.iter().for_each(|part| buffer.push(part));
        buffer
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        let (start, end) = (self.len, self.len + bytes.len());
        if end > self.words.len() * WORD_BYTES {
            self.grow(end);
        }
        self.len = end;
        self[start..].copy_from_slice(bytes);
    }

    /// Appends zeros up to the next 8-byte boundary.
    pub fn align(&mut self) {
        self.push(&[0; WORD_BYTES][..self.len.next_multiple_of(WORD_BYTES) - self.len]);
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The contents as numbers, without any incomplete number at the end.
    pub fn numbers<N: Pod>(&self) -> &[N] {
        &bytemuck::cast_slice(&self.words)[..self.len / size_of::<N>()]
    }

    pub fn numbers_mut<N: Pod>(&mut self) -> &mut [N] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len / size_of::<N>()]
    }

    #[cold]
    fn grow(&mut self, needed: usize) {
        let mut larger = Buffer::with_len(needed.max(2 * self.len).max(64));
        larger.len = self.len;
        larger.copy_from_slice(self);
        *self = larger;
    }
}

#[inline]
fn take_from_pool(words: usize) -> Option<Vec<u64>> {
    if words < MIN_POOLED_WORDS {
        return None;
    }
    let mut pool = POOL.lock();
    // The newest buffer is the most likely to be in the CPU's cache.
    let fitting = pool.iter().rposition(|spare| (words..=2 * words).contains(&spare.len()))?;
    Some(pool.remove(fitting))
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if (MIN_POOLED_WORDS..=MAX_POOL_WORDS / 4).contains(&self.words.len()) {
            give_to_pool(std::mem::take(&mut self.words));
        }
    }
}

fn give_to_pool(words: Vec<u64>) {
    let mut pool = POOL.lock();
    pool.push(words);
    while pool.len() > MAX_POOL_BUFFERS || pool.iter().map(Vec::len).sum::<usize>() > MAX_POOL_WORDS {
        pool.remove(0);
    }
}

/// Frees the pool's buffers.
pub(crate) fn empty_pool() {
    POOL.lock().clear();
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.numbers()
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.numbers_mut()
    }
}

impl io::Write for Buffer {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.push(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Serialize for Buffer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.len, &self.words[..self.len.div_ceil(WORD_BYTES)]).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Buffer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Buffer, D::Error> {
        let (len, words) = <(usize, Vec<u64>)>::deserialize(deserializer)?;
        if len.div_ceil(WORD_BYTES) != words.len() {
            return Err(serde::de::Error::custom("a buffer's length does not match its contents"));
        }
        Ok(Buffer { words, len })
    }
}
