//! Where a rank keeps its vector entries, and how it gets those of other ranks that its rows refer to.

use std::ops::Range;

use anyhow::{anyhow, ensure};
use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::lanes::LANES;
use crate::sparse::Partition;

/// The shape of this rank's vectors.
///
/// A *padded* vector holds the rank's entries, then zeros up to a whole number of lanes.
/// A vector *with ghosts* holds copies of other ranks' entries before and after its own, in row order, and
/// spare lanes at both ends.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    partition: Partition,
    rows: usize,
    /// Where the rank's own entries start in a vector with ghosts.
    offset: usize,
    width: usize,
    links: Vec<Link>,
}

/// The rows that one rank needs of each other, counted from that one's first.
pub type Wanted = Vec<Vec<u32>>;

/// What is exchanged with one neighbour.
#[derive(Serialize, Deserialize)]
struct Link {
    rank: usize,
    /// The rows, counted from this rank's first, that the neighbour needs.
    send: Vec<u32>,
    /// Where its entries go in a vector with ghosts.
    receive: Vec<u32>,
}

impl Link {
    fn store(&self, values: &[f64], vector: &mut [f64]) -> Result<()> {
        ensure!(values.len() == self.receive.len(), "rank {} sent a wrong number of entries", self.rank);
        match self.receive[..] {
            // Places rise, so these have no gap.
            [first, .., last] if (last - first) as usize + 1 == values.len() => {
                vector[first as usize..=last as usize].copy_from_slice(values);
            }
            _ => self.receive.iter().zip(values).for_each(|(&place, &value)| vector[place as usize] = value),
        }
        Ok(())
    }
}

impl Layout {
    /// A layout that knows what it receives, but not yet what it sends.
    ///
    /// `ghosts` gives, in rising order, each row needed from elsewhere and its place relative to this rank's
    /// first entry. `margins` are the places to keep before the first entry and after the last.
    pub fn plan(
        rank: usize,
        partition: Partition,
        margins: (usize, usize),
        ghosts: impl Iterator<Item = (usize, isize)>,
    ) -> (Self, Wanted) {
        let rows = partition.range(rank).len();
        let offset = Self::offset_after(margins.0);
        let mut wanted = vec![Vec::new(); partition.ranks()];
        let mut places = wanted.clone();
        for (row, place) in ghosts {
            let owner = partition.owner(row);
            wanted[owner].push((row - partition.range(owner).start) as u32);
            places[owner].push((offset as isize + place) as u32);
        }
        let links =
            places.into_iter().enumerate().map(|(rank, receive)| Link { rank, send: Vec::new(), receive });
        let width = offset + rows + margins.1 + LANES;
        (Self { partition, rows, offset, width, links: links.collect() }, wanted)
    }

    /// Completes a plan on BSP ranks, by telling each what the others want of it.
    pub fn agree(&mut self, comm: &mut Comm, wanted: &Wanted) -> Result<()> {
        for (link, send) in self.links.iter_mut().zip(comm.all_to_all_slices(wanted)?) {
            link.send = send.to_vec();
        }
        self.links.retain(|link| !(link.send.is_empty() && link.receive.is_empty()));
        Ok(())
    }

    fn offset_after(margin: usize) -> usize {
        margin.next_multiple_of(LANES) + LANES
    }

    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// How many rows this rank owns.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The length of a padded vector.
    pub fn padded(&self) -> usize {
        self.rows.next_multiple_of(LANES)
    }

    /// The length of a vector with ghosts.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The rank's own entries within a vector with ghosts.
    pub fn own(&self) -> Range<usize> {
        self.offset..self.offset + self.rows
    }

    /// Makes `vector` this rank's view of a vector that is `value` everywhere.
    pub fn fill(&self, vector: &mut [f64], value: f64) {
        vector[self.own()].fill(value);
        for &place in self.links.iter().flat_map(|link| &link.receive) {
            vector[place as usize] = value;
        }
    }

    /// How many entries this rank sends in one exchange.
    pub fn sent(&self) -> usize {
        self.links.iter().map(|link| link.send.len()).sum()
    }

    /// Fills `outgoing` with `entry(row)` for each row that a neighbour needs.
    pub fn pack(&self, outgoing: &mut Vec<f64>, entry: impl Fn(usize) -> f64) {
        outgoing.clear();
        for link in &self.links {
            outgoing.extend(link.send.iter().map(|&row| entry(row as usize)));
        }
    }

    /// Sends what [`Layout::pack`] prepared, and stores what the neighbours send as the ghosts of `vector`.
    pub fn exchange(&self, comm: &mut Comm, mut outgoing: &[f64], vector: &mut [f64]) -> Result<()> {
        let parts = self.links.iter().map(|link| {
            let (part, rest) = outgoing.split_at(link.send.len());
            outgoing = rest;
            (link.rank, part)
        });
        for (link, values) in self.links.iter().zip(comm.exchange_slices(parts)?) {
            link.store(&values, vector)?;
        }
        Ok(())
    }

    /// Stores the entries that were wanted of `rank` as ghosts of `vector`.
    pub fn store(&self, rank: usize, values: &[f64], vector: &mut [f64]) -> Result<()> {
        let link = self.links.binary_search_by_key(&rank, |link| link.rank);
        self.links[link.map_err(|_| anyhow!("rank {rank} is no neighbour"))?].store(values, vector)
    }

    /// The layout of a job with one rank.
    #[cfg(test)]
    pub fn alone(rows: usize, margin: usize) -> Self {
        let offset = Self::offset_after(margin);
        let width = offset + rows + margin + LANES;
        Self { partition: Partition::from_lengths([rows]), rows, offset, width, links: Vec::new() }
    }
}
