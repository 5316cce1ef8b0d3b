//! Evaluates swaps: the change of the loss if a candidate replaces each of the medoids.
//!
//! The change is the *cost* of the replaced medoid's cluster, whose members move to the candidate or to their
//! second nearest medoid, minus the *gain* of all points that are nearer to the candidate than to their
//! medoid. Both are sums of non-negative terms, so a remote cluster cannot drown them in rounding.

use std::ops::Range;

use super::clusters::Clusters;
use super::proposals::{Proposal, Proposals};
use crate::Points;
use crate::simd::{lane_sum, larger, smaller, vectorized};

const CHUNK_POINTS: usize = 512;
/// A cost within this fraction of the gain may equal it but for rounding, and such swaps might never end.
const TIE_TOLERANCE: f64 = 1e-12;

/// The best swaps that lower the loss, for the candidates at these positions.
pub(super) fn evaluate<P: Points>(clusters: &Clusters<P>, candidates: &[usize]) -> Proposals {
    let mut evaluator = Evaluator {
        clusters,
        relevant: Vec::new(),
        costs: vec![0.0; clusters.list.len()],
        to_pivots: vec![0.0; clusters.tiles.len()],
        distances: [0.0; CHUNK_POINTS],
    };
    let mut found = Proposals::default();
    candidates.iter().for_each(|&candidate| evaluator.evaluate(candidate, &mut found));
    found
}

#[derive(Clone, Copy, Default)]
struct Effect {
    gain: f64,
    cost: f64,
}

impl std::ops::AddAssign for Effect {
    #[inline]
    fn add_assign(&mut self, other: Effect) {
        self.gain += other.gain;
        self.cost += other.cost;
    }
}

struct Evaluator<'a, P> {
    clusters: &'a Clusters<P>,
    relevant: Vec<usize>,
    costs: Vec<f64>,
    to_pivots: Vec<f64>,
    distances: [f64; CHUNK_POINTS],
}

impl<P: Points> Evaluator<'_, P> {
    fn evaluate(&mut self, candidate: usize, found: &mut Proposals) {
        let clusters = self.clusters;
        let (own, index) = (clusters.cluster_of(candidate), clusters.indices[candidate]);
        let gain = self.gain_and_min_costs(candidate, own);
        let proposal = |replaced, cost| Proposal { change: cost - gain, gain, index, own, replaced };
        let mut limit = gain * (1.0 - TIE_TOLERANCE);
        if self.costs[own] < limit {
            found.offer(proposal(own, self.costs[own]));
        }
        for at in 0..self.relevant.len() {
            let other = self.relevant[at];
            let may_improve = other != own && self.costs[other] < limit;
            if may_improve && self.scan_near_tiles(candidate, other).cost < limit {
                let cost = self.scan(candidate, clusters.list[other].range.clone()).cost;
                if cost < limit {
                    limit = cost;
                    found.offer(proposal(other, cost));
                }
            }
        }
    }

    /// Returns the exact gain. Sets `costs` to a lower bound for each relevant cluster, exact for `own`.
    fn gain_and_min_costs(&mut self, candidate: usize, own: usize) -> f64 {
        let clusters = self.clusters;
        // `costs` first holds the distances to the medoids, each of which the loop replaces by a cost.
        clusters.find_relevant(candidate, &mut self.costs, &mut self.relevant);
        let mut gain = 0.0;
        for at in 0..self.relevant.len() {
            let number = self.relevant[at];
            let cluster = &clusters.list[number];
            let effect = match cluster.ball.min_cost(clusters.triangle, self.costs[number]) {
                _ if number == own => self.scan(candidate, cluster.range.clone()),
                Some(cost) => Effect { gain: 0.0, cost },
                None => self.scan_near_tiles(candidate, number),
            };
            gain += effect.gain;
            self.costs[number] = effect.cost;
        }
        gain
    }

    /// The exact gain in a cluster, and a lower bound for its cost.
    fn scan_near_tiles(&mut self, candidate: usize, cluster: usize) -> Effect {
        let (clusters, cluster) = (self.clusters, &self.clusters.list[cluster]);
        let to_pivots = &mut self.to_pivots[cluster.tiles.clone()];
        clusters.pivots.distances(&clusters.points, candidate, cluster.tiles.start, to_pivots);
        let mut effect = Effect::default();
        let mut run = cluster.range.start;
        for (tile, range) in cluster.tiles.clone().zip(cluster.tile_ranges()) {
            if let Some(cost) = clusters.tiles[tile].min_cost(clusters.triangle, self.to_pivots[tile]) {
                if run < range.start {
                    effect += self.scan(candidate, run..range.start);
                }
                effect.cost += cost;
                run = range.end;
            }
        }
        effect += self.scan(candidate, run..cluster.range.end);
        effect
    }

    /// The exact effect of the candidate at `candidate` on the members at `range`.
    fn scan(&mut self, candidate: usize, range: Range<usize>) -> Effect {
        let clusters = self.clusters;
        let mut effect = Effect::default();
        for start in range.clone().step_by(CHUNK_POINTS) {
            let run = start..range.end.min(start + CHUNK_POINTS);
            let distances = &mut self.distances[..run.len()];
            clusters.points.distances(&clusters.points, candidate, start, distances);
            let (nearest, margins) = (&clusters.nearest[run.clone()], &clusters.margins[run]);
            effect += vectorized!(effect_of(distances, nearest, margins));
        }
        effect
    }
}

#[inline(always)]
fn effect_of(distances: &mut [f64], nearest: &[f64], margins: &[f64]) -> Effect {
    distances.iter_mut().zip(nearest).for_each(|(distance, nearest)| *distance -= nearest);
    let increases = &*distances;
    Effect {
        gain: -lane_sum::<8>(increases, increases, |increase, _| smaller(increase, 0.0)),
        cost: lane_sum::<8>(increases, margins, |increase, margin| smaller(larger(increase, 0.0), margin)),
    }
}
