//! [`Groups`] and [`Values`], through which a reduce function reads the merged pairs.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::merge::Merger;
use crate::block::Segment;
use crate::task::AttemptControl;
use crate::{Key, codec};

/// One reducer's keys in ascending order, each with its values.
pub struct Groups<K: ?Sized, V> {
    merger: Merger,
    /// The last key that was handed out.
    key: Option<Vec<u8>>,
    types: PhantomData<fn(&K) -> V>,
}

impl<K: Key + ?Sized, V: DeserializeOwned> Groups<K, V> {
    pub(crate) fn new(
        segments: Vec<Segment>,
        memory: usize,
        scratch: &Path,
        control: &Arc<AttemptControl>,
    ) -> Result<Self> {
        Ok(Groups { merger: Merger::new(segments, memory, scratch, control)?, key: None, types: PhantomData })
    }

    /// Returns the next key and its values. Any unread values of the previous key are skipped.
    #[inline]
    pub fn next_group(&mut self) -> Result<Option<(Cow<'_, K>, Values<'_, V>)>> {
        let merger = &mut self.merger;
        while merger.peek().is_some_and(|(key, _)| Some(key) == self.key.as_deref()) {
            merger.advance().map_err(|error| merger.control.fail(error))?;
        }
        let Some((next, _)) = merger.peek() else { return Ok(merger.control.check().map(|()| None)?) };
        let key = self.key.get_or_insert_default();
        next.clone_into(key);
        let read = K::from_bytes(key).context("a key does not read back from its bytes")?;
        Ok(Some((read, Values { merger, key, value: PhantomData })))
    }
}

/// An iterator over the values of one key. They are read lazily, so they may exceed memory. They are ordered
/// by split, and within a split as they were emitted.
///
/// If reading fails, the iterator ends early and the attempt fails, whatever the reduce function returns.
pub struct Values<'a, V> {
    merger: &'a mut Merger,
    key: &'a [u8],
    value: PhantomData<fn() -> V>,
}

impl<V: DeserializeOwned> Iterator for Values<'_, V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        let (_, bytes) = self.merger.peek().filter(|(key, _)| *key == self.key)?;
        let read = codec::take(bytes).and_then(|(value, _)| self.merger.advance().map(|()| value));
        read.map_err(|error| self.merger.control.fail(error)).ok()
    }
}
