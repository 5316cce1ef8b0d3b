//! Numbers the distinct labels of all ranks in ascending order, by a sample sort.

use newt::{Comm, Result};
use newt_formats::Labels;
use newt_parallel::partition::Partition;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dictionary::Keys;
use crate::exchange;

const SAMPLES_PER_RANK: usize = 32;

/// Each rank has the *entries* of a range of the vertices, and learns of them from every share that mentions them.
pub struct Directory {
    /// The id of each of this rank's codes.
    pub ids: Vec<u32>,
    /// The id of this rank's first entry.
    pub first: usize,
    pub total: u64,
    entries: usize,
    /// Which rank has the entry of each of this rank's codes.
    keepers: Partition,
    /// For each rank, the entries of the keys that it sent here.
    mentioned: Vec<Vec<u32>>,
}

impl Directory {
    /// Also returns the labels of this rank's entries.
    pub fn new(comm: &mut Comm, keys: Keys) -> Result<(Directory, Labels)> {
        match keys {
            Keys::Unsigned(keys) => Self::of(comm, keys, |labels, &number| labels.push_number(number)),
            Keys::Signed(keys) => Self::of(comm, keys, |labels, &integer| labels.push_integer(integer)),
            Keys::Texts(keys) => Self::of(comm, keys, |labels, text| labels.push(text)),
        }
    }

    fn of<K: Ord + Clone + Serialize + DeserializeOwned>(
        comm: &mut Comm,
        keys: Vec<K>,
        spell: impl Fn(&mut Labels, &K),
    ) -> Result<(Directory, Labels)> {
        let (keepers, mut keys) = (divide(comm, &keys)?, keys.into_iter());
        let lists = (0..comm.ranks()).map(|keeper| keys.by_ref().take(keepers.range(keeper).len()).collect());
        let lists = Vec::from_iter(lists);
        drop(keys);
        let lists: Vec<Vec<K>> = exchange::lists(comm, lists)?;
        let mut all = Vec::from_iter(lists.iter().flatten());
        // The stable sort merges the ascending runs.
        all.sort();
        all.dedup();
        let mut labels = Labels::default();
        all.iter().for_each(|key| spell(&mut labels, key));
        let entries_of = |list: &Vec<K>| {
            let mut rest = (0..).zip(&all);
            Vec::from_iter(list.iter().filter_map(|key| Some(rest.find(|(_, other)| **other == key)?.0)))
        };
        let (mentioned, entries) = (Vec::from_iter(lists.iter().map(entries_of)), all.len());
        drop(all);
        drop(lists);

        let counts = comm.all_gather(&entries)?;
        let (first, total) = (counts[..comm.rank()].iter().sum(), counts.iter().sum::<usize>() as u64);
        let ids_of =
            |entries: &Vec<u32>| Vec::from_iter(entries.iter().map(|&at| (first + at as usize) as u32));
        let ids = comm.all_to_all_slices(&Vec::from_iter(mentioned.iter().map(ids_of)))?;
        let ids = ids.iter().flat_map(|ids| ids.iter().copied()).collect();
        Ok((Directory { ids, first, total, entries, keepers, mentioned }, labels))
    }

    /// For each of this rank's entries, the sum of the counts that the ranks have for its code.
    pub fn sum(&self, comm: &mut Comm, counts: &[u32]) -> Result<Vec<u64>> {
        let sent = Vec::from_iter((0..comm.ranks()).map(|keeper| &counts[self.keepers.range(keeper)]));
        let mut sums = vec![0; self.entries];
        for (entries, counts) in self.mentioned.iter().zip(comm.all_to_all_slices(&sent)?) {
            entries.iter().zip(counts.iter()).for_each(|(&at, &count)| sums[at as usize] += u64::from(count));
        }
        Ok(sums)
    }

    /// Sends the labels of the entries to the owners of their vertices, and returns those of this rank's vertices.
    pub fn move_labels(&self, comm: &mut Comm, labels: Labels, owners: &Partition) -> Result<Labels> {
        let entry = |id: usize| id.saturating_sub(self.first).min(self.entries);
        let ranges =
            (0..comm.ranks()).map(|owner| owners.range(owner)).map(|ids| entry(ids.start)..entry(ids.end));
        let lists =
            ranges.map(|range| Vec::from_iter((!range.is_empty()).then(|| labels.select(range)))).collect();
        drop(labels);
        let mut own = Labels::default();
        exchange::lists(comm, lists)?.into_iter().flatten().for_each(|labels| own.append(&labels));
        Ok(own)
    }
}

/// Cuts this rank's keys into a range for each rank, at bounds that all ranks share.
fn divide<K: Ord + Clone + Serialize + DeserializeOwned>(comm: &mut Comm, keys: &[K]) -> Result<Partition> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    // Ranks with the same keys sample different ones. A sample stands for as many keys as its rank has.
    let position = |sample: usize| (sample * ranks + rank) * keys.len() / (SAMPLES_PER_RANK * ranks);
    let own =
        (0..SAMPLES_PER_RANK).filter_map(|sample| Some((keys.get(position(sample))?.clone(), keys.len())));
    let mut samples = comm.all_gather(&Vec::from_iter(own))?.concat();
    samples.sort_unstable();
    let total: usize = samples.iter().map(|(_, weight)| weight).sum();
    let (mut ends, mut below) = (vec![keys.len(); ranks], total);
    for (key, weight) in samples.iter().rev() {
        below -= weight;
        ends[..below * ranks / total].fill(keys.partition_point(|other| other < key));
    }
    Ok(Partition::from_lengths(
        (0..ranks).map(|at| ends[at] - at.checked_sub(1).map_or(0, |before| ends[before])),
    ))
}
