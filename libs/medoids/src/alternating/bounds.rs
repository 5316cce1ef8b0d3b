//! What the distances from one point to a cluster say about the other members' costs.
//!
//! Costs are exact. Slopes and outlines depend on the order of addition, so bounds leave room for rounding, and
//! then only the time of a search depends on how a cluster is spread.

use newt_parallel::exact_sum::ExactSum;
use serde::{Deserialize, Serialize};

use super::{bins, moments};
use crate::lanes::{long_sum_of, vectorized};
use crate::total::add_distances;
use crate::{Points, VectorMetric, Vectors};

const TILE: usize = 1024;
/// A shorter distance may have lost its digits when the coordinates were squared.
const TINY: f64 = 1e-140;

/// How much to find out about a point. Each includes those before it, where the metric has them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Cost,
    Slope,
    /// Sums that bound all costs closely, also in many dimensions. `spread` is a typical distance.
    Outline {
        spread: f64,
    },
}

/// Sums over the members of a cluster, as seen from one point.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Measure {
    cost: ExactSum,
    /// The gradient of the cost, for vectors.
    slope: Vec<f64>,
    /// Moments or histograms, by the metric.
    outline: Vec<f64>,
    spread: f64,
}

impl Measure {
    /// Measures each of the `pivots` against some `members` of a cluster that has `size` in all.
    pub fn all<P: Points>(members: &P, size: usize, pivots: &P, detail: Detail) -> Vec<Measure> {
        let vectors = members.as_vectors().zip(pivots.as_vectors()).filter(|_| detail != Detail::Cost);
        let mut measures: Vec<Measure> = (0..pivots.len()).map(|_| Measure::default()).collect();
        if let Some((members, pivots)) = vectors {
            for (pivot, measure) in measures.iter_mut().enumerate() {
                measure.slope = vec![0.0; members.columns().len()];
                if let Detail::Outline { spread } = detail {
                    let dimensions = members.columns().len();
                    measure.spread = spread;
                    measure.outline = match members.metric() {
                        VectorMetric::Euclidean if moments::pay_off(dimensions, size) => {
                            moments::about(members, pivots, pivot)
                        }
                        VectorMetric::Manhattan if bins::pay_off(dimensions, size) => {
                            bins::about(members, pivots, pivot, spread)
                        }
                        _ => Vec::new(),
                    };
                }
            }
        }
        let mut distances = vec![0.0; TILE.min(members.len())];
        for start in (0..members.len()).step_by(TILE) {
            let distances = &mut distances[..TILE.min(members.len() - start)];
            for (pivot, Measure { cost, slope, .. }) in measures.iter_mut().enumerate() {
                members.distances(pivots, pivot, start, distances);
                add_distances(cost, distances);
                if let Some((members, pivots)) = vectors {
                    vectorized(
                        #[inline(always)]
                        || add_slope(slope, members, start, distances, pivots, pivot),
                    );
                }
            }
        }
        measures
    }

    pub fn merge(&mut self, other: &Measure) {
        self.cost.merge(&other.cost);
        let sums = self.slope.iter_mut().chain(&mut self.outline);
        sums.zip(other.slope.iter().chain(&other.outline)).for_each(|(sum, more)| *sum += more);
    }

    pub fn cost(&self) -> f64 {
        self.cost.value()
    }

    pub fn has_outline(&self) -> bool {
        !self.outline.is_empty()
    }

    /// Raises the `bounds` of the `candidates`' costs, given this measure of the one point in `pivot` over a whole
    /// cluster of `size`. From the place `later` on, copies of the pivot lose the tie, and get an infinite bound.
    pub fn raise<P: Points>(&self, bounds: &mut [f64], candidates: &P, pivot: &P, size: usize, later: usize) {
        let (cost, size) = (self.cost(), size as f64);
        let error = 1e-9 + 2.0 * size * f64::EPSILON;
        let (vectors, triangle) =
            (candidates.as_vectors().zip(pivot.as_vectors()), candidates.obeys_triangle());
        let outlined =
            vectors.filter(|_| self.has_outline()).map(|(candidates, pivot)| match pivot.metric() {
                VectorMetric::Manhattan => bins::bounds(&self.outline, candidates, pivot, self.spread),
                _ => moments::bounds(&self.outline, candidates, pivot, error),
            });
        let mut room = vec![0.0; 2 * TILE.min(bounds.len())];
        for (start, bounds) in (0..).step_by(TILE).zip(bounds.chunks_mut(TILE)) {
            let (distances, found) = room[..2 * bounds.len()].split_at_mut(bounds.len());
            candidates.distances(pivot, 0, start, distances);
            let copies = vectorized(
                #[inline(always)]
                || {
                    match (&outlined, vectors) {
                        (Some(outlined), _) => found.copy_from_slice(&outlined[start..][..found.len()]),
                        (None, Some(vectors)) => self.tangent(cost, size, vectors, start, distances, found),
                        (None, None) => {}
                    }
                    let mut copies = false;
                    for ((bound, &found), &distance) in bounds.iter_mut().zip(&*found).zip(&*distances) {
                        let by_triangle = if triangle { (cost - size * distance).abs() } else { 0.0 };
                        let rounding = error * (cost + size * distance) + 4.0 * size * TINY;
                        *bound = larger(larger(found, by_triangle) - rounding, *bound);
                        copies |= distance == 0.0;
                    }
                    copies
                },
            );
            if copies {
                for at in (later.saturating_sub(start)..bounds.len()).filter(|&at| distances[at] == 0.0) {
                    if vectors.map_or(triangle, |(candidates, pivot)| is_copy(candidates, start + at, pivot))
                    {
                        bounds[at] = f64::INFINITY;
                    }
                }
            }
        }
    }

    /// The cost is convex, so it lies above its tangent. The cosine's is a parabola of known curvature.
    #[inline(always)]
    fn tangent(
        &self,
        cost: f64,
        size: f64,
        (candidates, pivot): (&Vectors, &Vectors),
        start: usize,
        distances: &[f64],
        found: &mut [f64],
    ) {
        let curvature = if candidates.metric() == VectorMetric::Cosine { size } else { 0.0 };
        for (found, distance) in found.iter_mut().zip(distances) {
            *found = cost + curvature * distance;
        }
        for ((column, origin), &slope) in candidates.columns().iter().zip(pivot.columns()).zip(&self.slope) {
            let origin = origin[0];
            for (found, value) in found.iter_mut().zip(&column[start..]) {
                *found += slope * (value - origin);
            }
        }
    }
}

/// Gives `known` if `new` is NaN.
#[inline(always)]
fn larger(new: f64, known: f64) -> f64 {
    if new > known { new } else { known }
}

/// A distance of zero does not show this, since tiny squares vanish.
fn is_copy(points: &Vectors, place: usize, pivot: &Vectors) -> bool {
    points.columns().iter().zip(pivot.columns()).all(|(column, origin)| column[place] == origin[0])
}

/// Adds the gradients of the `distances` from a pivot to the members from `start` on, and overwrites them.
#[inline(always)]
fn add_slope(
    slope: &mut [f64],
    members: &Vectors,
    start: usize,
    distances: &mut [f64],
    pivots: &Vectors,
    pivot: usize,
) {
    if members.metric() == VectorMetric::Euclidean {
        for distance in distances.iter_mut() {
            *distance = if *distance > TINY { 1.0 / *distance } else { 0.0 };
        }
    }
    for ((slope, column), origin) in slope.iter_mut().zip(members.columns()).zip(pivots.columns()) {
        let (values, origin) = (&column[start..][..distances.len()], origin[pivot]);
        *slope += match members.metric() {
            VectorMetric::Euclidean => {
                long_sum_of(values, distances, |value, inverse| (origin - value) * inverse)
            }
            VectorMetric::Manhattan => long_sum_of(values, distances, |value, _| {
                (if value < origin { 1.0 } else { 0.0 }) - (if value > origin { 1.0 } else { 0.0 })
            }),
            VectorMetric::Cosine => long_sum_of(values, distances, |value, _| origin - value),
        };
    }
}
