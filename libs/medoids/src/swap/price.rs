//! What a candidate would change, for each medoid that it could replace.
//!
//! The change is the *cost* of the replaced medoid's cluster, whose members fall back on the candidate or their
//! second medoid, less the *gain* of all points that prefer the candidate. Both are sums of terms that are not
//! negative, so a remote cluster cannot drown them in rounding.

use std::ops::Range;

use super::ball::{larger, smaller};
use super::clusters::Clusters;
use super::proposals::{Proposal, Proposals};

use crate::Points;
use crate::lanes::{sum_of, vectorized};

/// The distances that are computed at a time.
const RUN: usize = 512;
/// A cost so close to the gain could be equal to it but for rounding. Swapping might then never end.
const TIE: f64 = 1e-12;

/// The best swaps that lower the loss, for the candidates at these places.
pub(super) fn price<P: Points>(clusters: &Clusters<P>, candidates: &[usize]) -> Proposals {
    let mut pricer = Pricer {
        clusters,
        rivals: Vec::new(),
        costs: vec![0.0; clusters.list.len()],
        to_pivots: vec![0.0; clusters.tiles.len()],
        distances: [0.0; RUN],
    };
    let mut found = Proposals::default();
    for &place in candidates {
        pricer.price(place, &mut found);
    }
    found
}

#[derive(Clone, Copy, Default)]
struct Effect {
    gain: f64,
    cost: f64,
}

impl std::ops::AddAssign for Effect {
    fn add_assign(&mut self, other: Effect) {
        self.gain += other.gain;
        self.cost += other.cost;
    }
}

struct Pricer<'a, P> {
    clusters: &'a Clusters<P>,
    rivals: Vec<usize>,
    costs: Vec<f64>,
    to_pivots: Vec<f64>,
    distances: [f64; RUN],
}

impl<P: Points> Pricer<'_, P> {
    fn price(&mut self, place: usize, found: &mut Proposals) {
        let clusters = self.clusters;
        let (home, index) = (clusters.home(place), clusters.indices[place]);
        let gain = self.gain_and_least_costs(place, home);
        let proposal = |replaced, cost| Proposal { change: cost - gain, gain, index, home, replaced };
        let mut limit = gain * (1.0 - TIE);
        if self.costs[home] < limit {
            found.offer(proposal(home, self.costs[home]));
        }
        for rival in 0..self.rivals.len() {
            let other = self.rivals[rival];
            if other != home && self.costs[other] < limit && self.scan_near_tiles(place, other).cost < limit {
                let cost = self.scan(place, clusters.list[other].places.clone()).cost;
                if cost < limit {
                    limit = cost;
                    found.offer(proposal(other, cost));
                }
            }
        }
    }

    /// Returns the exact gain. Leaves a lower bound for each rival's cost, which is exact for `home`.
    fn gain_and_least_costs(&mut self, place: usize, home: usize) -> f64 {
        let clusters = self.clusters;
        // Each distance to a medoid gives way to its cluster's cost.
        clusters.rivals(place, &mut self.costs, &mut self.rivals);
        let mut gain = 0.0;
        for rival in 0..self.rivals.len() {
            let number = self.rivals[rival];
            let cluster = &clusters.list[number];
            let effect = match cluster.ball.least_cost(clusters.triangle, self.costs[number]) {
                _ if number == home => self.scan(place, cluster.places.clone()),
                Some(cost) => Effect { gain: 0.0, cost },
                None => self.scan_near_tiles(place, number),
            };
            gain += effect.gain;
            self.costs[number] = effect.cost;
        }
        gain
    }

    /// The exact gain in a cluster, and a lower bound for its cost.
    fn scan_near_tiles(&mut self, place: usize, cluster: usize) -> Effect {
        let (clusters, cluster) = (self.clusters, &self.clusters.list[cluster]);
        let to_pivots = &mut self.to_pivots[cluster.tiles.clone()];
        clusters.pivots.distances(&clusters.points, place, cluster.tiles.start, to_pivots);
        let mut effect = Effect::default();
        let mut run = cluster.places.start;
        for (tile, places) in cluster.tiles.clone().zip(cluster.tile_places()) {
            if let Some(cost) = clusters.tiles[tile].least_cost(clusters.triangle, self.to_pivots[tile]) {
                if run < places.start {
                    effect += self.scan(place, run..places.start);
                }
                effect.cost += cost;
                run = places.end;
            }
        }
        effect += self.scan(place, run..cluster.places.end);
        effect
    }

    /// The exact effect on the members at `places`.
    fn scan(&mut self, place: usize, places: Range<usize>) -> Effect {
        let clusters = self.clusters;
        let mut effect = Effect::default();
        for start in places.clone().step_by(RUN) {
            let run = start..places.end.min(start + RUN);
            let distances = &mut self.distances[..run.len()];
            clusters.points.distances(&clusters.points, place, start, distances);
            effect += vectorized(
                #[inline(always)]
                || effect_of(distances, &clusters.nearest[run.clone()], &clusters.margins[run.clone()]),
            );
        }
        effect
    }
}

#[inline(always)]
fn effect_of(distances: &mut [f64], nearest: &[f64], margins: &[f64]) -> Effect {
    distances.iter_mut().zip(nearest).for_each(|(distance, nearest)| *distance -= nearest);
    let detours = &*distances;
    Effect {
        gain: -sum_of(detours, detours, |detour, _| smaller(detour, 0.0)),
        cost: sum_of(detours, margins, |detour, margin| smaller(larger(detour, 0.0), margin)),
    }
}
