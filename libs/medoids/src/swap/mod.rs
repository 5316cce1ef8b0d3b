//! The swap phase of PAM without a distance matrix: a search for medoids that no single swap improves.
//!
//! As in FasterPAM (Schubert and Rousseeuw, 2021), one scan evaluates a candidate against all k medoids, and
//! swaps are made before the pass ends. The candidates are tried in batches. After each batch, the swaps that
//! touch different clusters are made together. Then only the changed clusters' most central members are
//! tried, until those improve nothing. So most passes only confirm the medoids.
//!
//! A single rank evaluates each candidate, and adds its terms in an order that follows from the points and
//! the medoids alone. That is why neither the number of ranks nor a recovery changes the result.

mod ball;
mod central;
mod centroids;
mod clusters;
mod evaluate;
mod proposals;
mod search;
mod single_precision;
mod sorted;
#[cfg(test)]
mod tests;

use std::any::Any;

use newt::{Comm, Result, ensure};
use serde::{Deserialize, Serialize};

use self::proposals::Proposals;
use self::search::{Search, Tables};
use crate::greedy::greedy_medoids;
use crate::random::seeded_rng;
use crate::{Points, Status};

/// A search by swaps. Every rank holds all points and the same `Swap`, and tries its part of the candidates.
///
/// A stored or cloned `Swap` is small, since it leaves out the tables that it can derive from the points.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Swap {
    search: Search,
    #[serde(skip)]
    cache: Cache,
}

impl Swap {
    /// Starts from the points with the indices `medoids`, for at most `max_iterations` passes. The seed sets
    /// the order of the candidates. All ranks must give the same arguments.
    ///
    /// Cost: no communication. Each rank sorts the points and assigns them.
    pub fn new<P: Points>(
        comm: &mut Comm,
        all: &P,
        medoids: Vec<usize>,
        max_iterations: u64,
        seed: u64,
    ) -> Result<Swap> {
        ensure!(!medoids.is_empty(), "swapping needs at least one medoid");
        let count = all.len();
        ensure!(medoids.iter().all(|&index| index < count), "a medoid is not among the {count} points");
        comm.check()?;
        let tables = Tables::new(all, &medoids);
        let search = Search::new(&tables, medoids, max_iterations, seed);
        Ok(Swap { search, cache: Cache(Some(Box::new(tables))) })
    }

    /// Works for a short time, normally well below a second. `all` must be the points given to `new`.
    ///
    /// Cost: one all-reduce of at most 2k swaps.
    pub fn advance<P: Points>(&mut self, comm: &mut Comm, all: &P) -> Result<()> {
        if self.search.finished() {
            return Ok(());
        }
        let kept = self.cache.0.take().and_then(|tables| tables.downcast::<Tables<P>>().ok());
        let mut tables = kept.unwrap_or_else(|| Box::new(Tables::new(all, &self.search.medoids)));
        let found = self.search.propose(&tables, comm.rank(), comm.ranks());
        let found = comm.all_reduce(found, Proposals::merged)?;
        self.search.end_step(&mut tables, all, found, comm.ranks());
        if !self.search.finished() {
            self.cache.0 = Some(tables);
        }
        Ok(())
    }

    /// How far the search has come.
    pub fn status(&self) -> Status {
        self.search.status()
    }

    /// The approximate memory that a rank needs for this many points, the points included. `point_bytes` is
    /// the sum of [`Points::bytes`] over all points.
    pub fn bytes_needed(points: usize, point_bytes: u64, k: usize) -> u64 {
        // A rank holds the points four times: as given, sorted, by cluster, and in single precision.
        point_bytes * 7 / 2 + 72 * points as u64 + 1024 * k as u64
    }
}

/// Holds the search's [`Tables`], whose type depends on the points. A clone is empty.
#[derive(Debug, Default)]
struct Cache(Option<Box<dyn Any + Send + Sync>>);

impl Clone for Cache {
    fn clone(&self) -> Self {
        Cache(None)
    }
}

/// The ascending indices of k medoids that no single swap improves, from a seeded greedy start.
///
/// If there are fewer than k distinct points, medoids repeat. If there are no points, there are no medoids.
pub fn solve_locally<P: Points>(points: &P, k: usize, seed: u64) -> Vec<usize> {
    if points.is_empty() || k == 0 {
        return Vec::new();
    }
    solve(points, k, seed).medoids
}

/// Like [`solve_locally`], but also returns the loss. There must be at least one point and one medoid.
pub(super) fn solve<P: Points>(points: &P, k: usize, seed: u64) -> Status {
    let medoids = greedy_medoids(points, k, &mut seeded_rng(seed));
    let mut tables = Tables::new(points, &medoids);
    let mut search = Search::new(&tables, medoids, u64::MAX, seed);
    while !search.finished() {
        let found = search.propose(&tables, 0, 1);
        search.end_step(&mut tables, points, found, 1);
    }
    search.status()
}
