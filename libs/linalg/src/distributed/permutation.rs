//! Moving a vector's entries to other indices and ranks, and back.

use newt::{Comm, Number, Result};
use newt_parallel::partition::Partition;
use serde::{Deserialize, Serialize};

/// The first local index of some consecutive entries, and their number.
type Run = [u32; 2];

/// One rank's part of a permutation. Entries that stay together are stored as one run.
#[derive(Serialize, Deserialize)]
pub struct Permutation {
    /// For each rank, the runs that go to it, by their old indices.
    sent: Vec<Vec<Run>>,
    /// For each rank, the runs that come from it, by their new indices.
    received: Vec<Vec<Run>>,
    /// Whether no entry of this rank moves.
    is_identity: bool,
}

impl Permutation {
    /// `runs` cuts this rank's entries into runs, in order, and gives the new global index of each run's first entry
    /// and its length. `owners` partitions the new indices.
    ///
    /// Cost: one all-to-all.
    pub fn new(
        comm: &mut Comm,
        owners: &Partition,
        runs: impl Iterator<Item = (usize, usize)>,
    ) -> Result<Permutation> {
        let mut sent: Vec<Vec<Run>> = vec![Vec::new(); comm.ranks()];
        let (mut targets, mut source) = (sent.clone(), 0);
        for (mut start, length) in runs {
            let end = start + length;
            while start < end {
                let owner = owners.owner(start);
                let range = owners.range(owner);
                let (target, length) = ((start - range.start) as u32, (end.min(range.end) - start) as u32);
                match (sent[owner].last_mut(), targets[owner].last_mut()) {
                    (Some(from), Some(to)) if from[0] + from[1] == source && to[0] + to[1] == target => {
                        (from[1], to[1]) = (from[1] + length, to[1] + length);
                    }
                    _ => {
                        sent[owner].push([source, length]);
                        targets[owner].push([target, length]);
                    }
                }
                (source, start) = (source + length, start + length as usize);
            }
        }
        let received =
            comm.all_to_all_slices(&Vec::from_iter(targets.iter().map(|runs| runs.as_flattened())))?;
        let received = Vec::from_iter(received.iter().map(|words| words.as_chunks().0.to_vec()));
        let whole = [[0, source]];
        let is_identity = sent[comm.rank()] == whole
            && received[comm.rank()] == whole
            && owners.range(comm.rank()).len() == source as usize;
        Ok(Permutation { sent, received, is_identity })
    }

    /// Moves the entries to their new indices.
    ///
    /// Cost: one all-to-all.
    pub fn apply<N: Number + Default>(&self, comm: &mut Comm, vector: Vec<N>) -> Result<Vec<N>> {
        self.send(comm, vector, [&self.sent, &self.received])
    }

    /// Undoes [`Permutation::apply`], at the same cost.
    pub fn revert<N: Number + Default>(&self, comm: &mut Comm, vector: Vec<N>) -> Result<Vec<N>> {
        self.send(comm, vector, [&self.received, &self.sent])
    }

    fn send<N: Number + Default>(
        &self,
        comm: &mut Comm,
        vector: Vec<N>,
        [sources, targets]: [&[Vec<Run>]; 2],
    ) -> Result<Vec<N>> {
        let span = |&[start, length]: &Run| start as usize..(start + length) as usize;
        let pack = |(rank, runs): (usize, &Vec<Run>)| match rank == comm.rank() {
            true => Vec::new(),
            false => runs.iter().flat_map(|run| &vector[span(run)]).copied().collect(),
        };
        let outgoing = Vec::from_iter(sources.iter().enumerate().map(pack));
        let incoming = comm.all_to_all_slices(&outgoing)?;
        drop(outgoing);
        if self.is_identity {
            return Ok(vector);
        }
        let mut moved = vec![N::default(); targets.iter().flatten().map(|run| run[1] as usize).sum()];
        for (from, to) in sources[comm.rank()].iter().zip(&targets[comm.rank()]) {
            moved[span(to)].copy_from_slice(&vector[span(from)]);
        }
        for (values, runs) in incoming.iter().zip(targets) {
            runs.iter().flat_map(span).zip(values.iter()).for_each(|(at, &value)| moved[at] = value);
        }
        Ok(moved)
    }
}
