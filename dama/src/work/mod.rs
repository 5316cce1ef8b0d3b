//! What each step does to the data, on any engine.
//!
//! Objects move, but their values never change. Each slice, and the root, also keeps a digest: a running hash
//! of all that it computes or receives. Every message depends on its sender's digest, so a skipped step, or a
//! lost or late message, changes the final checksum.

mod links;
mod root;
mod slice;
mod words;

use newt::rand::Rng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use self::root::{Outcome, Root};
pub(crate) use self::slice::Slice;
pub(crate) use self::words::Words;

pub(crate) fn hash(words: &[u64], seed: u64) -> u64 {
    xxh3_64_with_seed(bytemuck::cast_slice(words), seed)
}

pub(crate) fn fill_with_letters(text: &mut [u8], random: &mut impl Rng) {
    random.fill_bytes(text);
    text.iter_mut().for_each(|letter| *letter = b'a' + *letter % 26);
}
