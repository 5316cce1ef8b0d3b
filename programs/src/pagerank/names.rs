//! Vertices that are names. Each is known by a hash of its name, so the parts need no common dictionary.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::ensure;
use newt::Result;
use newt::mapreduce::Jobs;
use newt_formats::Labels;
use newt_formats::edges::EdgeList;
use newt_parallel::partitioned::Partitioned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::graph::owner;

/// A vertex's number and its name.
pub type Named = (u64, Box<[u8]>);

/// How labels become the numbers by which the graph knows its vertices.
#[derive(Clone, Copy)]
pub struct Numbering {
    /// Of the hash, if any vertex is a name.
    pub seed: Option<u64>,
}

impl Numbering {
    #[inline(always)]
    pub fn number(self, labels: &Labels, place: usize) -> u64 {
        match (self.seed, labels.as_numbers()) {
            (None, Some(numbers)) => numbers[place],
            _ => self.of_label(labels, place),
        }
    }

    #[inline(never)]
    fn of_label(self, labels: &Labels, place: usize) -> u64 {
        self.of_name(labels.get(place, &mut itoa::Buffer::new()))
    }

    fn of_name(self, name: &[u8]) -> u64 {
        xxh3_64_with_seed(name, self.seed.unwrap_or_default())
    }

    /// A job that brings a list's names to the parts that own them, if the vertices are names.
    pub fn names(self, jobs: &mut Jobs, list: &EdgeList) -> Result<Option<Partitioned<Vec<Named>>>> {
        let parts = jobs.reducers();
        let names = self.seed.map(|_| {
            Partitioned::scatter_from(
                jobs,
                "collect the names",
                &list.batches,
                |piece, outbox| {
                    let (mut sent, mut digits, mut other_digits) =
                        (HashMap::new(), itoa::Buffer::new(), itoa::Buffer::new());
                    for labels in piece.content.vertices() {
                        for place in 0..labels.len() {
                            let name = labels.get(place, &mut digits);
                            let number = self.of_name(name);
                            let is_new = match sent.entry(number) {
                                Entry::Vacant(entry) => Some(entry.insert((labels, place))).is_some(),
                                Entry::Occupied(it) => it.get().0.get(it.get().1, &mut other_digits) != name,
                            };
                            if is_new {
                                outbox.push(owner(number, parts), (number, name.into()))?;
                            }
                        }
                    }
                    Ok(())
                },
                |_, batches| distinct(batches.into_iter().flatten().collect()),
            )
        });
        names.transpose()
    }
}

/// Each name once, by ascending number. Two names with one number are an error, and never one vertex.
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
