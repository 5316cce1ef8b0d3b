//! The combiner: a hash table that folds the values of equal keys as a map task emits them.

use std::mem::needs_drop;

use anyhow::Result;
use hashbrown::HashTable;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::codec;

pub(crate) type Combine<'a, V> = dyn Fn(&mut V, V) + Sync + 'a;

/// Besides its key and value, an entry takes room in a table that may be half empty, and then in the sorter.
const ENTRY_OVERHEAD_BYTES: usize = 96;
/// Keys up to this length are told apart by their [`Ends`] and their length alone.
const SHORT_KEY_BYTES: usize = 16;

/// A key's first and last bytes, which overlap in a short key. Comparing them avoids reading the key itself.
#[derive(Clone, Copy, PartialEq)]
struct Ends(u64, u64);

impl Ends {
    #[inline]
    fn of(key: &[u8]) -> Ends {
        if let Some((first, last)) = key.first_chunk().zip(key.last_chunk()) {
            Ends(u64::from_le_bytes(*first), u64::from_le_bytes(*last))
        } else if let Some((first, last)) = key.first_chunk().zip(key.last_chunk()) {
            Ends(u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into())
        } else if let Some((&first, &last)) = key.first().zip(key.last()) {
            Ends(first.into(), u16::from_le_bytes([key[key.len() / 2], last]).into())
        } else {
            Ends(0, 0)
        }
    }
}

struct Entry<V> {
    ends: Ends,
    offset: u32,
    length: u32,
    /// The reducer that the map function passed to `emit_to`, or `u32::MAX`.
    explicit: u32,
    reducer: u32,
    total: V,
}

pub(super) struct Combiner<'a, V> {
    combine: &'a Combine<'a, V>,
    table: HashTable<Entry<V>>,
    keys: Vec<u8>,
    scratch: Vec<u8>,
    /// An estimate of the memory in use. It does not depend on the allocator, so spills are deterministic.
    pub bytes: usize,
}

impl<'a, V: Serialize> Combiner<'a, V> {
    pub fn new(combine: &'a Combine<'a, V>) -> Self {
        Combiner { combine, table: HashTable::new(), keys: Vec::new(), scratch: Vec::new(), bytes: 0 }
    }

    /// Folds `value` into the total for `key`. `choose` returns the reducer for a key that is new.
    #[inline]
    pub fn add(
        &mut self,
        explicit: Option<usize>,
        key: &[u8],
        value: V,
        choose: impl FnOnce() -> Result<usize>,
    ) -> Result<()> {
        // A total that owns memory may grow by each value.
        if needs_drop::<V>() {
            self.scratch.clear();
            codec::put(&value, &mut self.scratch)?;
            self.bytes += 2 * self.scratch.len();
        }
        let (hash, explicit) = (xxh3_64(key), explicit.map_or(u32::MAX, |reducer| reducer as u32));
        let (keys, ends) = (&mut self.keys, Ends::of(key));
        let is_same = |entry: &Entry<V>| {
            (entry.ends, entry.length as usize, entry.explicit) == (ends, key.len(), explicit)
                && (key.len() <= SHORT_KEY_BYTES || entry.key(keys) == key)
        };
        match self.table.find_mut(hash, is_same) {
            Some(entry) => (self.combine)(&mut entry.total, value),
            None => {
                let (offset, length, reducer) = (keys.len() as u32, key.len().try_into()?, choose()? as u32);
                // The extra byte gives even an empty key a distinct offset, by which `drain` sorts.
                keys.extend_from_slice(key);
                keys.push(0);
                let entry = Entry { ends, offset, length, explicit, reducer, total: value };
                self.table.insert_unique(hash, entry, |entry| xxh3_64(entry.key(keys)));
                self.bytes += 2 * key.len() + 3 * size_of::<V>() + ENTRY_OVERHEAD_BYTES;
            }
        }
        Ok(())
    }

    /// Passes each reducer, key and total to `take`, in the order in which the keys first came, and clears.
    pub fn drain(&mut self, mut take: impl FnMut(usize, &[u8], &V) -> Result<()>) -> Result<()> {
        let mut entries: Vec<_> = self.table.iter().collect();
        entries.sort_unstable_by_key(|entry| entry.offset);
        entries
            .iter()
            .try_for_each(|entry| take(entry.reducer as usize, entry.key(&self.keys), &entry.total))?;
        self.table.clear();
        self.keys.clear();
        self.bytes = 0;
        Ok(())
    }
}

impl<V> Entry<V> {
    #[inline]
    fn key<'k>(&self, keys: &'k [u8]) -> &'k [u8] {
        &keys[self.offset as usize..][..self.length as usize]
    }
}
