//! Evaluates one member of a cluster, the *pivot*, and derives lower bounds for the other members' costs.
//!
//! A member's *cost* is the exact sum of its distances to all members. Gradients and sketches depend on the
//! order of addition, so the bounds allow for rounding, and a cluster's distribution affects only the time.

use newt_parallel::exact_sum::ExactSum;
use serde::{Deserialize, Serialize};

use super::{histograms, moments};
use crate::simd::{lane_sum, larger, vectorized};
use crate::summation::add_distances;
use crate::{Points, VectorMetric, Vectors};

const TILE_POINTS: usize = 1024;
/// A distance below this may have lost its digits to underflow when the coordinates were squared.
const TINY: f64 = 1e-140;

/// How much to compute for a pivot. Each level includes the earlier ones, as far as the metric has them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Cost,
    Gradient,
    /// Moments or histograms, for tight bounds in many dimensions. `spread` is a typical distance.
    Sketch {
        spread: f64,
    },
}

/// Sums over the members of a cluster, for one pivot.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Evaluation {
    cost: ExactSum,
    /// The gradient of the cost, for vectors.
    gradient: Vec<f64>,
    /// Moments for the Euclidean metric, or histograms for the Manhattan metric.
    sketch: Vec<f64>,
    spread: f64,
}

impl Evaluation {
    /// Evaluates each of the `pivots` against some `members` of a cluster that has `size` members in all.
    pub fn all<P: Points>(members: &P, size: usize, pivots: &P, detail: Detail) -> Vec<Evaluation> {
        let vectors = members.as_vectors().zip(pivots.as_vectors()).filter(|_| detail != Detail::Cost);
        let mut evaluations: Vec<Evaluation> = (0..pivots.len()).map(|_| Evaluation::default()).collect();
        if let Some((members, pivots)) = vectors {
            for (pivot, evaluation) in evaluations.iter_mut().enumerate() {
                evaluation.gradient = vec![0.0; members.columns().len()];
                if let Detail::Sketch { spread } = detail {
                    let dimensions = members.columns().len();
                    evaluation.spread = spread;
                    evaluation.sketch = match members.metric() {
                        VectorMetric::Euclidean if moments::is_worthwhile(dimensions, size) => {
                            moments::compute(members, pivots, pivot)
                        }
                        VectorMetric::Manhattan if histograms::is_worthwhile(dimensions, size) => {
                            histograms::compute(members, pivots, pivot, spread)
                        }
                        _ => Vec::new(),
                    };
                }
            }
        }
        let mut distances = vec![0.0; TILE_POINTS.min(members.len())];
        for start in (0..members.len()).step_by(TILE_POINTS) {
            let distances = &mut distances[..TILE_POINTS.min(members.len() - start)];
            for (pivot, Evaluation { cost, gradient, .. }) in evaluations.iter_mut().enumerate() {
                members.distances(pivots, pivot, start, distances);
                add_distances(cost, distances);
                if let Some((members, pivots)) = vectors {
                    vectorized!(add_gradient(gradient, members, start, distances, pivots, pivot));
                }
            }
        }
        evaluations
    }

    pub fn merge(&mut self, other: &Evaluation) {
        self.cost.merge(&other.cost);
        let sums = self.gradient.iter_mut().chain(&mut self.sketch);
        sums.zip(other.gradient.iter().chain(&other.sketch)).for_each(|(sum, more)| *sum += more);
    }

    pub fn cost(&self) -> f64 {
        self.cost.value()
    }

    pub fn has_sketch(&self) -> bool {
        !self.sketch.is_empty()
    }

    /// Raises the `bounds` of the `candidates`' costs, given this evaluation of `pivot` over a whole cluster
    /// of `size`. Copies of the pivot from the position `later` on would lose the tie, so they are pruned.
    pub fn tighten<P: Points>(
        &self,
        bounds: &mut [f64],
        candidates: &P,
        pivot: &P,
        size: usize,
        later: usize,
    ) {
        let (cost, size) = (self.cost(), size as f64);
        let error = 1e-9 + 2.0 * size * f64::EPSILON;
        let (vectors, triangle) =
            (candidates.as_vectors().zip(pivot.as_vectors()), candidates.obeys_triangle());
        let sketched = vectors.filter(|_| self.has_sketch());
        let sketched = sketched.map(|(candidates, pivot)| match pivot.metric() {
            VectorMetric::Manhattan => histograms::bounds(&self.sketch, candidates, pivot, self.spread),
            _ => moments::bounds(&self.sketch, candidates, pivot, error),
        });
        let mut scratch = vec![0.0; 2 * TILE_POINTS.min(bounds.len())];
        for (start, bounds) in (0..).step_by(TILE_POINTS).zip(bounds.chunks_mut(TILE_POINTS)) {
            let (distances, found) = scratch[..2 * bounds.len()].split_at_mut(bounds.len());
            candidates.distances(pivot, 0, start, distances);
            let copies = vectorized!({
                match (&sketched, vectors) {
                    (Some(sketched), _) => found.copy_from_slice(&sketched[start..][..found.len()]),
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
            });
            if copies {
                for at in (later.saturating_sub(start)..bounds.len()).filter(|&at| distances[at] == 0.0) {
                    if vectors.map_or(triangle, |(points, pivot)| is_copy(points, start + at, pivot)) {
                        bounds[at] = f64::INFINITY;
                    }
                }
            }
        }
    }

    /// The tangent is a lower bound, since the cost is convex. The cosine's cost is an exact parabola.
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
        let columns = candidates.columns().iter().zip(pivot.columns());
        for ((column, origin), &gradient) in columns.zip(&self.gradient) {
            let origin = origin[0];
            for (found, value) in found.iter_mut().zip(&column[start..]) {
                *found += gradient * (value - origin);
            }
        }
    }
}

/// Compares coordinates, since different points can have a distance of zero when tiny squares underflow.
#[inline]
fn is_copy(points: &Vectors, position: usize, pivot: &Vectors) -> bool {
    points.columns().iter().zip(pivot.columns()).all(|(column, origin)| column[position] == origin[0])
}

/// Adds the gradients of the `distances` from a pivot to the members from `start` on. Overwrites `distances`.
#[inline(always)]
fn add_gradient(
    gradient: &mut [f64],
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
    for ((gradient, column), origin) in gradient.iter_mut().zip(members.columns()).zip(pivots.columns()) {
        let (values, origin) = (&column[start..][..distances.len()], origin[pivot]);
        *gradient += match members.metric() {
            VectorMetric::Euclidean => {
                lane_sum::<16>(values, distances, |value, inverse| (origin - value) * inverse)
            }
            VectorMetric::Manhattan => lane_sum::<16>(values, distances, |value, _| {
                (if value < origin { 1.0 } else { 0.0 }) - (if value > origin { 1.0 } else { 0.0 })
            }),
            VectorMetric::Cosine => lane_sum::<16>(values, distances, |value, _| origin - value),
        };
    }
}
