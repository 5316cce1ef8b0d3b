//! The control loop of the swap search: which candidates are tried when, and which swaps are made.

use newt_parallel::stage;
use serde::{Deserialize, Serialize};

use super::central::central_members;
use super::clusters::Clusters;
use super::evaluate::evaluate;
use super::proposals::Proposals;
use super::sorted::Sorted;
use super::{centroids, single_precision};
use crate::{Points, Status};

/// A pass has at most this many batches, and fewer if a batch would be too small.
const MAX_BATCHES: usize = 32;
const MIN_BATCH_CANDIDATES: usize = 256;
/// A rank may have to scan up to this many bytes of points in one step. Texts cost far more per byte.
const VECTOR_BYTES_PER_STEP: u64 = 1 << 33;
const OTHER_BYTES_PER_STEP: u64 = 1 << 26;
/// Candidates go to the ranks round-robin, in blocks of this many neighbours.
const BLOCK_CANDIDATES: usize = 4;
/// A smaller relative decrease of the loss could be mere rounding.
const MIN_DECREASE: f64 = 1e-10;

/// Everything that is derived from the points and the medoids, and so is not stored in a checkpoint.
pub(super) struct Tables<P> {
    sorted: Sorted<P>,
    pub clusters: Clusters<P>,
    pub centroid_cache: Vec<centroids::Cache>,
    pub scaled_cache: Vec<single_precision::Cache>,
}

impl<P: Points> Tables<P> {
    pub fn new(all: &P, medoids: &[usize]) -> Self {
        let sorted = Sorted::new(all);
        let (centroid_cache, scaled_cache) = medoids.iter().map(|_| Default::default()).unzip();
        Tables { clusters: Clusters::new(&sorted, all.select(medoids)), sorted, centroid_cache, scaled_cache }
    }

    fn regroup(&mut self, medoids: P) {
        self.centroid_cache.fill_with(Default::default);
        self.scaled_cache.fill_with(Default::default);
        self.clusters.release();
        self.clusters = Clusters::new(&self.sorted, medoids);
    }

    fn candidates_per_step(&self, ranks: usize) -> usize {
        let points = &self.sorted.points;
        let budget = if points.as_vectors().is_some() { VECTOR_BYTES_PER_STEP } else { OTHER_BYTES_PER_STEP };
        let each = (stage::max_work(budget, ranks) / points.bytes().max(1)).min(points.len() as u64) as usize;
        each.max(1).next_multiple_of(BLOCK_CANDIDATES) * ranks
    }
}

/// After the first swaps, the central members of all clusters are tried, with few guesses and then with many.
/// This warm-up pays, because each swap that a later batch finds costs most of another pass.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum WarmUp {
    NotStarted,
    FewGuesses,
    ManyGuesses,
    Over,
}

/// The state of the search between two steps. A step is [`propose`](Self::propose) on each rank, and then
/// [`end_step`](Self::settle) with the proposals of all ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Search {
    /// The medoids' indices, by cluster.
    pub medoids: Vec<usize>,
    loss: f64,
    batches_per_pass: u64,
    first_batch: u64,
    max_batches: u64,
    batches_done: u64,
    batches_since_swap: u64,
    /// The current batch's candidates that have been tried, and the best swaps among them.
    tried: usize,
    found: Proposals,
    /// The clusters that the last swaps changed. Their central members are tried before the next batch.
    changed: Vec<usize>,
    warm_up: WarmUp,
    done: f64,
}

impl Search {
    pub fn new<P: Points>(tables: &Tables<P>, medoids: Vec<usize>, max_iterations: u64, seed: u64) -> Search {
        let batches_per_pass =
            (tables.sorted.points.len() / MIN_BATCH_CANDIDATES).clamp(1, MAX_BATCHES) as u64;
        Search {
            medoids,
            loss: tables.clusters.loss,
            batches_per_pass,
            first_batch: seed % batches_per_pass,
            max_batches: max_iterations.saturating_mul(batches_per_pass),
            batches_done: 0,
            batches_since_swap: 0,
            tried: 0,
            found: Proposals::default(),
            changed: Vec::new(),
            warm_up: WarmUp::NotStarted,
            done: 0.0,
        }
    }

    fn converged(&self) -> bool {
        self.batches_since_swap >= self.batches_per_pass
    }

    pub fn finished(&self) -> bool {
        self.converged() || (self.batches_done >= self.max_batches && self.changed.is_empty())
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

    /// The positions of the current batch's candidates. Positions change only with a swap, so a pass's worth
    /// of batches without a swap has tried every point.
    fn batch(&self, points: usize) -> impl ExactSizeIterator<Item = usize> {
        let first = (self.first_batch + self.batches_done) % self.batches_per_pass;
        (first as usize..points).step_by(self.batches_per_pass as usize)
    }

    /// The best swaps among one rank's part of this step's candidates.
    pub fn propose<P: Points>(&self, tables: &Tables<P>, rank: usize, ranks: usize) -> Proposals {
        let clusters = &tables.clusters;
        let mut candidates = Vec::new();
        if self.changed.is_empty() {
            let step =
                self.batch(clusters.points.len()).skip(self.tried).take(tables.candidates_per_step(ranks));
            let own = step.enumerate().filter(|(at, _)| at / BLOCK_CANDIDATES % ranks == rank);
            candidates.extend(own.map(|(_, position)| position).filter(|&at| clusters.nearest[at] > 0.0));
            centroids::prune(clusters, &tables.centroid_cache, &mut candidates);
        } else {
            let own = self.changed.iter().skip(rank).step_by(ranks);
            let wide = self.warm_up == WarmUp::ManyGuesses;
            candidates.extend(own.flat_map(|&cluster| central_members(clusters, cluster, wide)));
        }
        single_precision::prune(clusters, &tables.scaled_cache, &mut candidates);
        evaluate(clusters, &candidates)
    }

    /// Ends a step. Swaps wait for the end of their batch, since the size of a step depends on the ranks.
    pub fn end_step<P: Points>(&mut self, tables: &mut Tables<P>, all: &P, found: Proposals, ranks: usize) {
        let found = std::mem::take(&mut self.found).merged(found);
        let batch = self.batch(all.len()).len();
        if self.changed.is_empty() {
            self.tried += tables.candidates_per_step(ranks);
            if self.tried < batch {
                self.found = found;
                return self.estimate_progress(batch);
            }
            self.tried = 0;
            self.batches_done += 1;
            self.batches_since_swap += 1;
        }
        self.changed.clear();
        self.make_swaps(tables, all, &found);
        self.continue_warm_up();
        self.estimate_progress(batch);
    }

    fn continue_warm_up(&mut self) {
        let (next, try_all) = match (self.warm_up, self.changed.is_empty()) {
            (WarmUp::NotStarted, false) => (WarmUp::FewGuesses, true),
            (WarmUp::FewGuesses, true) => (WarmUp::ManyGuesses, true),
            (WarmUp::ManyGuesses, false) => (WarmUp::FewGuesses, false),
            (WarmUp::ManyGuesses, true) => (WarmUp::Over, false),
            (same, _) => (same, false),
        };
        self.warm_up = next;
        if try_all {
            self.changed = (0..self.medoids.len()).collect();
        }
    }

    /// Makes all compatible swaps, and halves their number until together they beat the best swap alone.
    fn make_swaps<P: Points>(&mut self, tables: &mut Tables<P>, all: &P, found: &Proposals) {
        let mut swaps = found.compatible(&tables.clusters);
        let Some(best) = swaps.first() else { return };
        let before: Vec<_> = tables.clusters.list.iter().map(|cluster| cluster.loss).collect();
        let enough = (self.loss + best.change).min(self.loss * (1.0 - MIN_DECREASE));
        loop {
            let mut medoids = self.medoids.clone();
            swaps.iter().for_each(|swap| medoids[swap.replaced] = swap.index);
            tables.regroup(all.select(&medoids));
            if swaps.len() == 1 || tables.clusters.loss < enough {
                (self.medoids, self.loss) = (medoids, tables.clusters.loss);
                let changed = |&cluster: &usize| tables.clusters.list[cluster].loss != before[cluster];
                self.changed = (0..before.len()).filter(changed).collect();
                self.batches_since_swap = 0;
                return;
            }
            swaps.truncate(swaps.len() / 2);
        }
    }

    /// Estimates the progress, assuming one pass without a swap after the last swap, and at least two passes.
    fn estimate_progress(&mut self, batch: usize) {
        let if_no_swap = self.batches_done + self.batches_per_pass - self.batches_since_swap;
        let expected = if_no_swap.max(2 * self.batches_per_pass).min(self.max_batches);
        let so_far = self.batches_done as f64 + self.tried as f64 / batch as f64;
        self.done = self.done.max(so_far / expected as f64);
    }
}
