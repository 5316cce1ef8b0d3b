//! The search for medoids that no single swap improves, without a distance matrix.
//!
//! As in FastPAM (Schubert and Rousseeuw, 2021), one scan prices a candidate against all k medoids. The points
//! are tried in batches. After each, the swaps that touch different clusters are made together, and then only
//! the clusters' most central members are tried, until those improve nothing. So most passes only confirm.
//!
//! One rank prices a candidate, in an order that follows from the points and the medoids alone. That is why
//! neither the number of ranks nor a recovery changes the result.

mod ball;
mod central;
mod centroids;
mod clusters;
mod price;
mod proposals;
mod search;
mod single_precision;
mod sorted;
#[cfg(test)]
mod tests;

use std::any::Any;

use newt::rand::SeedableRng;
use newt::rand::rngs::Xoshiro256PlusPlus;
use newt::{Comm, Result, ensure};
use serde::{Deserialize, Serialize};

use self::proposals::Proposals;
use self::search::{Search, Tables};
use super::greedy::greedy_medoids;
use super::{Points, Status};

/// A search by swapping. Every rank holds all points and the same `Swap`, and tries its part of the candidates.
///
/// It is small when stored or cloned: the tables that it derives from the points are left out, and made again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Swap {
    search: Search,
    #[serde(skip)]
    cache: Cache,
}

impl Swap {
    /// Starts from the points with the indices `medoids`, for at most `max_iterations` passes. The seed sets the
    /// order of the candidates. All ranks must give the same arguments.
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
        ensure!(
            medoids.iter().all(|&index| index < all.len()),
            "a medoid is not among the {} points",
            all.len()
        );
        comm.check()?;
        let tables = Tables::new(all, &medoids);
        let search = Search::new(&tables, medoids, max_iterations, seed);
        Ok(Swap { search, cache: Cache(Some(Box::new(tables))) })
    }

    /// Does a slice of the work, normally well below a second. `all` must be the points that [`new`](Self::new) got.
    ///
    /// Cost: one round that carries at most 2k swaps.
    pub fn advance<P: Points>(&mut self, comm: &mut Comm, all: &P) -> Result<()> {
        if self.search.finished() {
            return Ok(());
        }
        let kept = self.cache.0.take().and_then(|tables| tables.downcast::<Tables<P>>().ok());
        let mut tables = kept.unwrap_or_else(|| Box::new(Tables::new(all, self.search.medoids())));
        let found = self.search.propose(&tables, comm.rank(), comm.ranks());
        let found = comm.all_reduce(found, Proposals::merged)?;
        self.search.settle(&mut tables, all, found, comm.ranks());
        if !self.search.finished() {
            self.cache.0 = Some(tables);
        }
        Ok(())
    }

    /// How far the search has come.
    pub fn status(&self) -> Status {
        self.search.status()
    }

    /// About how much memory a rank needs for this many points, the points included. `point_bytes` is the sum of
    /// [`Points::bytes`] over all of them.
    pub fn bytes_needed(points: usize, point_bytes: u64, k: usize) -> u64 {
        // The points as given, sorted, by cluster, and in single precision.
        point_bytes * 7 / 2 + 72 * points as u64 + 1024 * k as u64
    }
}

/// The search's [`Tables`], whatever the type of the points.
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
pub fn solve_alone<P: Points>(points: &P, k: usize, seed: u64) -> Vec<usize> {
    if points.is_empty() || k == 0 {
        return Vec::new();
    }
    solve(points, k, seed).medoids
}

/// [`solve_alone`] with the loss, for at least one point and one medoid.
pub(super) fn solve<P: Points>(points: &P, k: usize, seed: u64) -> Status {
    let medoids = greedy_medoids(points, k, &mut Xoshiro256PlusPlus::seed_from_u64(seed));
    let mut tables = Tables::new(points, &medoids);
    let mut search = Search::new(&tables, medoids, u64::MAX, seed);
    while !search.finished() {
        let found = search.propose(&tables, 0, 1);
        search.settle(&mut tables, points, found, 1);
    }
    search.status()
}
