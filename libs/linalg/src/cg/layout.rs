//! Where a rank keeps its vector entries, and the neighbour exchange that fetches the other ranks' entries.

use std::ops::Range;

use anyhow::{anyhow, ensure};
use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::lanes::LANES;
use crate::sparse::Partition;

/// The shape of this rank's vectors.
///
/// A *padded* vector holds the rank's entries, then zeros up to a whole number of lanes.
/// *Ghosts* are copies of the other ranks' entries that this rank's rows refer to. A vector *with ghosts* holds
/// them before and after the rank's own entries, in row order, and has spare lanes at both ends. A *place* is an
/// index into such a vector.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    partition: Partition,
    rows: usize,
    /// Where the rank's own entries start in a vector with ghosts.
    offset: usize,
    width: usize,
    links: Vec<Link>,
}

/// For each rank, the rows that this rank needs from it as ghosts, counted from that rank's first row.
pub type GhostRequests = Vec<Vec<u32>>;

/// What is exchanged with one neighbour.
#[derive(Serialize, Deserialize)]
struct Link {
    rank: usize,
    /// The rows, counted from this rank's first, that the neighbour needs.
    send: Vec<u32>,
    /// The places of the neighbour's entries, in rising order.
    receive: Vec<u32>,
}

impl Link {
    fn store(&self, values: &[f64], vector: &mut [f64]) -> Result<()> {
        ensure!(values.len() == self.receive.len(), "rank {} sent a wrong number of entries", self.rank);
        match self.receive[..] {
            // Rising places that span no more than their number are consecutive.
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
    pub(super) fn plan(
        rank: usize,
        partition: Partition,
        margins: (usize, usize),
        ghosts: impl Iterator<Item = (usize, isize)>,
    ) -> (Self, GhostRequests) {
        let rows = partition.range(rank).len();
        let offset = margins.0.next_multiple_of(LANES) + LANES;
        let mut requests = vec![Vec::new(); partition.ranks()];
        let mut places = requests.clone();
        for (row, place) in ghosts {
            let owner = partition.owner(row);
            requests[owner].push((row - partition.range(owner).start) as u32);
            places[owner].push((offset as isize + place) as u32);
        }
        let links =
            places.into_iter().enumerate().map(|(rank, receive)| Link { rank, send: Vec::new(), receive });
        let width = offset + rows + margins.1 + LANES;
        (Self { partition, rows, offset, width, links: links.collect() }, requests)
    }

    /// Completes a plan on BSP ranks, by telling each rank which rows to send to the others.
    pub(super) fn connect(&mut self, comm: &mut Comm, requests: &GhostRequests) -> Result<()> {
        for (link, send) in self.links.iter_mut().zip(comm.all_to_all_slices(requests)?) {
            link.send = send.to_vec();
        }
        self.links.retain(|link| !(link.send.is_empty() && link.receive.is_empty()));
        Ok(())
    }

    /// Which rank owns which rows.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// How many rows this rank owns.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The length of a padded vector.
    #[inline]
    pub fn padded(&self) -> usize {
        self.rows.next_multiple_of(LANES)
    }

    /// The length of a vector with ghosts.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The rank's own entries within a vector with ghosts.
    #[inline]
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

    /// Stores the entries that were requested from `rank` as ghosts of `vector`. Jobs use this instead of an exchange.
    pub fn store(&self, rank: usize, values: &[f64], vector: &mut [f64]) -> Result<()> {
        let link = self.links.binary_search_by_key(&rank, |link| link.rank);
        self.links[link.map_err(|_| anyhow!("rank {rank} is no neighbour"))?].store(values, vector)
    }
}
