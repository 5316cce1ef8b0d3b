//! Ids for vertices that have names. An id is a hash of the name, so the parts need no shared dictionary.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::ensure;
use newt::Result;
use newt::mapreduce::Jobs;
use newt_formats::Labels;
use newt_formats::edges::EdgeList;
use newt_parallel::partitioned::{Outbox, Partitioned};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::graph::owner;

/// A vertex's id and its name.
pub type Named = (u64, Box<[u8]>);

/// How the input's labels become the graph's ids.
#[derive(Clone, Copy)]
pub struct Numbering {
    /// The seed of the hash, if any vertex has a name. Otherwise each label is a number, and is its own id.
    pub seed: Option<u64>,
}

impl Numbering {
    #[inline(always)]
    pub fn number(self, labels: &Labels, position: usize) -> u64 {
        match (self.seed, labels.as_numbers()) {
            (None, Some(numbers)) => numbers[position],
            _ => self.of_label(labels, position),
        }
    }

    #[inline(never)]
    fn of_label(self, labels: &Labels, position: usize) -> u64 {
        self.of_name(labels.get(position, &mut itoa::Buffer::new()))
    }

    fn of_name(self, name: &[u8]) -> u64 {
        xxh3_64_with_seed(name, self.seed.unwrap_or_default())
    }

    /// Runs a job that sends a list's names to the parts that own them, unless the vertices are numbers.
    pub fn names(self, jobs: &mut Jobs, list: &EdgeList) -> Result<Option<Partitioned<Vec<Named>>>> {
        if self.seed.is_none() {
            return Ok(None);
        }
        let parts = jobs.reducers();
        let names = Partitioned::scatter_from(
            jobs,
            "collect the names",
            &list.batches,
            |piece, outbox| self.send_names(piece.content.vertices(), parts, outbox),
            |_, batches| distinct(batches.into_iter().flatten().collect()),
        );
        names.map(Some)
    }

    /// Sends each name once. A name that collides with an earlier one is sent too, so that its owner notices.
    fn send_names(self, columns: &[Labels], parts: usize, outbox: &mut Outbox<Named>) -> Result<()> {
        let (mut sent, [mut digits, mut other_digits]) = (HashMap::new(), [itoa::Buffer::new(); 2]);
        for labels in columns {
            for position in 0..labels.len() {
                let name = labels.get(position, &mut digits);
                let number = self.of_name(name);
                let is_new = match sent.entry(number) {
                    Entry::Vacant(entry) => Some(entry.insert((labels, position))).is_some(),
                    Entry::Occupied(it) => it.get().0.get(it.get().1, &mut other_digits) != name,
                };
                if is_new {
                    outbox.push(owner(number, parts), (number, name.into()))?;
                }
            }
        }
        Ok(())
    }
}

/// Sorts names by id and drops repeats. A hash collision is an error, so two names never become one vertex.
pub fn distinct(mut names: Vec<Named>) -> Result<Vec<Named>> {
    names.sort_unstable();
    names.dedup();
    for pair in names.windows(2) {
        let [one, other] = [&pair[0].1, &pair[1].1].map(|name| String::from_utf8_lossy(name));
        ensure!(
            pair[0].0 != pair[1].0,
            "the vertices {one:?} and {other:?} happen to have the same hash; give another --seed"
        );
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_with_one_hash_are_refused() {
        let named = |number, name: &str| (number, name.as_bytes().into());
        assert_eq!(distinct(vec![named(2, "a"), named(1, "b"), named(2, "a")]).unwrap().len(), 2);
        assert!(distinct(vec![named(2, "a"), named(2, "b")]).unwrap_err().to_string().contains("--seed"));
    }
}
