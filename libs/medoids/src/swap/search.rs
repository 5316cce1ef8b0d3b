//! Which candidates are tried when, and which swaps are made.

use serde::{Deserialize, Serialize};

use super::central::central_members;
use super::clusters::Clusters;
use super::price::price;
use super::proposals::Proposals;
use super::sorted::Sorted;
use super::{centroids, single_precision};
use crate::{Points, Status};

/// The most batches in a pass, and the fewest candidates in one.
const BATCHES: usize = 32;
const SMALLEST_BATCH: usize = 256;
/// The bytes of points that a rank may have to scan in one step. Text costs far more per byte.
const VECTOR_BYTES_PER_STEP: u64 = 1 << 33;
const OTHER_BYTES_PER_STEP: u64 = 1 << 26;
/// The neighbouring candidates that go to one rank.
const HAND: usize = 4;
/// A smaller relative fall of the loss could be rounding.
const CERTAIN_FALL: f64 = 1e-10;

/// What follows from the points and the medoids.
pub(super) struct Tables<P> {
    sorted: Sorted<P>,
    clusters: Clusters<P>,
}

impl<P: Points> Tables<P> {
    pub fn new(all: &P, medoids: &[usize]) -> Self {
        let sorted = Sorted::new(all);
        Tables { clusters: Clusters::new(&sorted, all.select(medoids)), sorted }
    }

    fn regroup(&mut self, medoids: P) {
        self.clusters.release();
        self.clusters = Clusters::new(&self.sorted, medoids);
    }

    fn candidates_per_step(&self, ranks: usize) -> usize {
        let points = &self.sorted.points;
        let budget = if points.as_vectors().is_some() { VECTOR_BYTES_PER_STEP } else { OTHER_BYTES_PER_STEP };
        let each = (budget / points.bytes().max(1)).min(points.len() as u64) as usize;
        each.max(1).next_multiple_of(HAND) * ranks
    }
}

/// After the first swaps, all clusters are settled thoroughly. A swap that a later batch finds costs most of a pass.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Opening {
    Unchanged,
    Settling,
    GuessingWidely,
    Over,
}

/// The search between two steps. A step is [`propose`](Self::propose) on each rank, then
/// [`settle`](Self::settle) with what all have found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Search {
    /// Their indices, by cluster.
    medoids: Vec<usize>,
    loss: f64,
    batches_per_pass: u64,
    first_batch: u64,
    most_batches: u64,
    batches_done: u64,
    /// The batches since the last swap.
    quiet_batches: u64,
    /// The current batch's candidates that have been tried, and the best swaps among them.
    tried: usize,
    found: Proposals,
    /// The clusters that the last swaps changed. Their central members are tried before the next batch.
    unsettled: Vec<usize>,
    opening: Opening,
    done: f64,
}

impl Search {
    pub fn new<P: Points>(tables: &Tables<P>, medoids: Vec<usize>, max_iterations: u64, seed: u64) -> Search {
        let batches_per_pass = (tables.sorted.points.len() / SMALLEST_BATCH).clamp(1, BATCHES) as u64;
        Search {
            medoids,
            loss: tables.clusters.loss,
            batches_per_pass,
            first_batch: seed % batches_per_pass,
            most_batches: max_iterations.saturating_mul(batches_per_pass),
            batches_done: 0,
            quiet_batches: 0,
            tried: 0,
            found: Proposals::default(),
            unsettled: Vec::new(),
            opening: Opening::Unchanged,
            done: 0.0,
        }
    }

    pub fn medoids(&self) -> &[usize] {
        &self.medoids
    }

    fn converged(&self) -> bool {
        self.quiet_batches >= self.batches_per_pass
    }

    pub fn finished(&self) -> bool {
        self.converged() || (self.batches_done >= self.most_batches && self.unsettled.is_empty())
    }

    pub fn status(&self) -> Status {
        let mut medoids = self.medoids.clone();
        medoids.sort_unstable();
        Status {
            medoids,
            loss: self.loss,
            iterations: (self.batches_done + u64::from(self.tried > 0)).div_ceil(self.batches_per_pass),
            converged: self.converged(),
            finished: self.finished(),
            done: if self.finished() { 1.0 } else { self.done },
        }
    }

    /// The current batch, as places among the clusters' members. Places change only with a swap, so a full
    /// round of quiet batches has tried every point.
    fn batch(&self, points: usize) -> impl ExactSizeIterator<Item = usize> {
        let first = (self.first_batch + self.batches_done) % self.batches_per_pass;
        (first as usize..points).step_by(self.batches_per_pass as usize)
    }

    /// The best swaps among one rank's part of this step's candidates.
    pub fn propose<P: Points>(&self, tables: &Tables<P>, rank: usize, ranks: usize) -> Proposals {
        let clusters = &tables.clusters;
        let mut candidates = Vec::new();
        if self.unsettled.is_empty() {
            let step =
                self.batch(clusters.points.len()).skip(self.tried).take(tables.candidates_per_step(ranks));
            let own =
                step.enumerate().filter(|(turn, _)| turn / HAND % ranks == rank).map(|(_, place)| place);
            candidates.extend(own.filter(|&place| clusters.nearest[place] > 0.0));
            centroids::screen(clusters, &mut candidates);
        } else {
            let own = self.unsettled.iter().skip(rank).step_by(ranks);
            let wide = self.opening == Opening::GuessingWidely;
            candidates.extend(own.flat_map(|&cluster| central_members(clusters, cluster, wide)));
        }
        single_precision::screen(clusters, &mut candidates);
        price(clusters, &candidates)
    }

    /// Ends a step. Swaps wait for the end of their batch, since the size of a step depends on the ranks.
    pub fn settle<P: Points>(&mut self, tables: &mut Tables<P>, all: &P, found: Proposals, ranks: usize) {
        let found = std::mem::take(&mut self.found).merged(found);
        let batch = self.batch(all.len()).len();
        if self.unsettled.is_empty() {
            self.tried += tables.candidates_per_step(ranks);
            if self.tried < batch {
                self.found = found;
                return self.estimate(batch);
            }
            self.tried = 0;
            self.batches_done += 1;
            self.quiet_batches += 1;
        }
        self.unsettled.clear();
        self.make_swaps(tables, all, &found);
        self.continue_opening();
        self.estimate(batch);
    }

    fn continue_opening(&mut self) {
        let (next, try_all) = match (self.opening, self.unsettled.is_empty()) {
            (Opening::Unchanged, false) => (Opening::Settling, true),
            (Opening::Settling, true) => (Opening::GuessingWidely, true),
            (Opening::GuessingWidely, false) => (Opening::Settling, false),
            (Opening::GuessingWidely, true) => (Opening::Over, false),
            (same, _) => (same, false),
        };
        self.opening = next;
        if try_all {
            self.unsettled = (0..self.medoids.len()).collect();
        }
    }

    /// Makes the best swap, and as many of the others as help beside it.
    fn make_swaps<P: Points>(&mut self, tables: &mut Tables<P>, all: &P, found: &Proposals) {
        let mut swaps = found.compatible(&tables.clusters);
        let Some(best) = swaps.first() else { return };
        let before: Vec<_> = tables.clusters.list.iter().map(|cluster| cluster.loss).collect();
        let enough = (self.loss + best.change).min(self.loss * (1.0 - CERTAIN_FALL));
        loop {
            let mut medoids = self.medoids.clone();
            swaps.iter().for_each(|swap| medoids[swap.replaced] = swap.index);
            tables.regroup(all.select(&medoids));
            if swaps.len() == 1 || tables.clusters.loss < enough {
                (self.medoids, self.loss) = (medoids, tables.clusters.loss);
                let changed = |&cluster: &usize| tables.clusters.list[cluster].loss != before[cluster];
                self.unsettled = (0..before.len()).filter(changed).collect();
                self.quiet_batches = 0;
                return;
            }
            swaps.truncate(swaps.len() / 2);
        }
    }

    /// Expects a quiet pass after the last swap, and two passes at the least.
    fn estimate(&mut self, batch: usize) {
        let if_quiet = self.batches_done + self.batches_per_pass - self.quiet_batches;
        let expected = if_quiet.max(2 * self.batches_per_pass).min(self.most_batches);
        let so_far = self.batches_done as f64 + self.tried as f64 / batch as f64;
        self.done = self.done.max(so_far / expected as f64);
    }
}
