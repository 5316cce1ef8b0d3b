//! The shuffle, which turns the pairs that map tasks emit into the sorted groups that reducers read.
//!
//! Whenever its memory fills up, a map task sorts its pairs and writes them as a *run*. A run has one
//! *segment* per reducer, and each reducer merges its segments of all runs. A pair is stored as the key's
//! length, the value's length, the key and the value.

mod combiner;
mod groups;
mod merge;
mod pairs;
mod sorter;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::groups::{Groups, Values};
pub use self::pairs::Pairs;
pub(crate) use self::pairs::{Routing, RunIndex};
use crate::codec::{put_length, take_length};

#[inline]
fn put_pair(key: &[u8], value: &[u8], into: &mut Vec<u8>) {
    put_length(key.len(), into);
    put_length(value.len(), into);
    into.extend_from_slice(key);
    into.extend_from_slice(value);
}

/// For the pair that starts at `at`, returns the range of its key and the end of its value.
#[inline]
fn locate_pair(bytes: &[u8], mut at: usize) -> Option<(Range<usize>, usize)> {
    let (key, value) = (take_length(bytes, &mut at)?, take_length(bytes, &mut at)?);
    let end = at.checked_add(key)?.checked_add(value).filter(|&end| end <= bytes.len())?;
    Some((at..at + key, end))
}

/// A key's first bytes, padded with zeros, as a number that sorts as they do.
#[inline]
fn prefix(key: &[u8]) -> u128 {
    u128::from_be_bytes(key.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..key.len()].copy_from_slice(key);
        padded
    }))
}
