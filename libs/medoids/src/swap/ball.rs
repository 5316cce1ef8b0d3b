//! Triangle inequality bounds for a whole group of points, from a single distance to the group's pivot.

use crate::simd::larger;
use crate::{Points, VectorMetric};

/// The bounds allow for this relative error of a distance, and for this absolute error from underflow.
pub(super) const ROUNDING: f64 = 1e-9;
pub(super) const UNDERFLOW: f64 = 1e-150;

/// The form of the triangle inequality that a distance obeys.
#[derive(Clone, Copy)]
pub(super) enum Triangle {
    Holds,
    /// The square root of a cosine distance is proportional to the Euclidean distance between unit vectors.
    HoldsForRoots,
    Fails,
}

impl Triangle {
    pub fn of<P: Points>(points: &P) -> Triangle {
        match points.as_vectors() {
            _ if points.obeys_triangle() => Triangle::Holds,
            Some(vectors) if vectors.metric() == VectorMetric::Cosine => Triangle::HoldsForRoots,
            _ => Triangle::Fails,
        }
    }

    /// A lower bound for the distance to any point within `radius` of a pivot that is `to_pivot` away.
    #[inline(always)]
    pub fn lower_bound(self, to_pivot: f64, radius: f64) -> f64 {
        let side = |long: f64, short: f64| larger(long * (1.0 - ROUNDING) - short - UNDERFLOW, 0.0);
        match self {
            Triangle::Holds => side(to_pivot, radius),
            Triangle::HoldsForRoots => square(side(to_pivot.sqrt(), radius.sqrt())),
            Triangle::Fails => 0.0,
        }
    }

    /// The upper bound that goes with [`lower_bound`](Self::least).
    #[inline]
    pub fn upper_bound(self, to_pivot: f64, radius: f64) -> f64 {
        let side = |one: f64, other: f64| (one + other) * (1.0 + ROUNDING) + UNDERFLOW;
        match self {
            Triangle::Holds => side(to_pivot, radius),
            Triangle::HoldsForRoots => square(side(to_pivot.sqrt(), radius.sqrt())),
            Triangle::Fails => f64::INFINITY,
        }
    }
}

/// A summary of some members of one cluster, which lie within `radius` of a pivot. A member's *margin* is how
/// much farther its second nearest medoid is than its own.
#[derive(Clone, Copy, Default)]
pub(super) struct Ball {
    pub radius: f64,
    /// The largest distance from a member to the medoid.
    pub farthest: f64,
    pub max_margin: f64,
    /// The sum of the margins, by which the loss would grow if the medoid were removed without a replacement.
    pub removal_loss: f64,
}

impl Ball {
    /// A lower bound for the members' cost if a candidate, `to_pivot` away, replaces their medoid. `None`
    /// means that some member may be nearer to the candidate than to the medoid.
    #[inline(always)]
    pub fn min_cost(&self, triangle: Triangle, to_pivot: f64) -> Option<f64> {
        let increase = triangle.lower_bound(to_pivot, self.radius) - self.farthest;
        if increase >= self.max_margin {
            Some(self.removal_loss)
        } else {
            (increase >= 0.0).then(|| self.removal_loss * (increase / self.max_margin))
        }
    }
}

#[inline(always)]
fn square(value: f64) -> f64 {
    value * value
}
