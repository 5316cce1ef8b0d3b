//! [`Pairs`], into which a map function emits. It partitions, combines, sorts and spills the pairs.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::combiner::{Combine, Combiner};
use super::sorter::Sorter;
use crate::block::BlockWriter;
use crate::task::AttemptControl;
use crate::{Key, codec};

/// A cancelled attempt stops within this many pairs.
const CHECK_EVERY: u32 = 1 << 16;

type Partition<'a, K> = dyn Fn(&K, usize) -> usize + Sync + 'a;

/// How a job partitions and combines its pairs.
pub(crate) struct Routing<'a, K: ?Sized, V> {
    pub reducers: usize,
    pub partition: Option<Box<Partition<'a, K>>>,
    pub combine: Option<Box<Combine<'a, V>>>,
}

impl<K: ?Sized, V> Routing<'_, K, V> {
    #[inline]
    fn reducer(&self, explicit: Option<usize>, key: &K, bytes: &[u8]) -> Result<usize> {
        let reducers = self.reducers;
        let chosen =
            explicit.or_else(|| Some(self.partition.as_ref()?(key, reducers))).unwrap_or_else(|| {
                // The seed makes this hash independent of the one in the combiner's table.
                ((u128::from(xxh3_64_with_seed(bytes, 1)) * reducers as u128) >> 64) as usize
            });
        ensure!(chosen < reducers, "a pair was sent to reducer {chosen}, but there are only {reducers}");
        Ok(chosen)
    }
}

/// The end offset of each segment of a map task's output: by run, and within a run by reducer.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RunIndex(Vec<u64>);

impl RunIndex {
    /// A reducer's segments that are not empty.
    pub fn segments(&self, reducer: usize, reducers: usize) -> impl Iterator<Item = Range<u64>> {
        let range = |place: usize| place.checked_sub(1).map_or(0, |before| self.0[before])..self.0[place];
        (reducer..self.0.len()).step_by(reducers).map(range).filter(|range| !range.is_empty())
    }
}

/// Takes the key-value pairs that a map task emits. They are sorted in `--sort-memory`, and spilled whenever
/// that memory is full.
pub struct Pairs<'a, K: ?Sized, V> {
    routing: &'a Routing<'a, K, V>,
    combiner: Option<Combiner<'a, V>>,
    sorter: Sorter,
    memory: usize,
    out: BlockWriter<&'a mut (dyn Write + Send)>,
    index: RunIndex,
    control: Arc<AttemptControl>,
    emitted: u32,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl<'a, K: Key + ?Sized, V: Serialize> Pairs<'a, K, V> {
    pub(crate) fn new(
        routing: &'a Routing<'a, K, V>,
        memory: usize,
        out: &'a mut (dyn Write + Send),
        control: Arc<AttemptControl>,
    ) -> Self {
        debug_assert!(routing.reducers <= Sorter::MAX_REDUCERS);
        let combiner = routing.combine.as_deref().map(|combine| Combiner::new(combine));
        let (sorter, index, emitted, key, value) = Default::default();
        let out = BlockWriter::new(out);
        Pairs { routing, combiner, sorter, memory, out, index, control, emitted, key, value }
    }

    /// Sends a pair to the reducer that the job's partitioner chooses.
    #[inline]
    pub fn emit(&mut self, key: &K, value: V) -> Result<()> {
        self.add(None, key, value)
    }

    /// Sends a pair to the reducer with this number.
    #[inline]
    pub fn emit_to(&mut self, reducer: usize, key: &K, value: V) -> Result<()> {
        self.add(Some(reducer), key, value)
    }

    #[inline]
    fn add(&mut self, explicit: Option<usize>, key: &K, value: V) -> Result<()> {
        self.key.clear();
        let (routing, bytes) = (self.routing, key.to_bytes(&mut self.key));
        let used = if let Some(combiner) = &mut self.combiner {
            combiner.add(explicit, bytes, value, || routing.reducer(explicit, key, bytes))?;
            combiner.bytes
        } else {
            self.value.clear();
            codec::put(&value, &mut self.value)?;
            self.sorter.push(routing.reducer(explicit, key, bytes)?, bytes, &self.value);
            self.sorter.bytes()
        };
        self.emitted = self.emitted.wrapping_add(1);
        if used >= self.memory {
            self.spill().map_err(|error| self.control.fail(error))?;
        } else if self.emitted.is_multiple_of(CHECK_EVERY) {
            self.control.check()?;
        }
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        self.control.check()?;
        if let Some(combiner) = &mut self.combiner {
            combiner.drain(|reducer, key, total| {
                self.value.clear();
                codec::put(total, &mut self.value)?;
                ensure!(self.sorter.bytes() <= u32::MAX as usize, "the combined values have more than 4 GiB");
                self.sorter.push(reducer, key, &self.value);
                Ok(())
            })?;
        }
        self.sorter.spill(self.routing.reducers, &mut self.out, &mut self.index.0)
    }

    pub(crate) fn finish(mut self) -> Result<RunIndex> {
        self.spill()?;
        Ok(self.index)
    }
}
