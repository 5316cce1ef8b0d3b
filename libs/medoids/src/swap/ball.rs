//! Bounds for a whole group of points, from one distance and the triangle inequality.

use crate::{Points, VectorMetric};

/// Allowances for the rounding of distances, and for squares too small for a double.
pub(super) const ROUNDING: f64 = 1e-9;
pub(super) const UNDERFLOW: f64 = 1e-150;

/// How far the triangle inequality holds.
#[derive(Clone, Copy)]
pub(super) enum Triangle {
    Holds,
    /// The root of a cosine distance is proportional to a straight line between unit vectors.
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
    pub fn least(self, to_pivot: f64, radius: f64) -> f64 {
        let side = |long: f64, short: f64| larger(long * (1.0 - ROUNDING) - short - UNDERFLOW, 0.0);
        match self {
            Triangle::Holds => side(to_pivot, radius),
            Triangle::HoldsForRoots => square(side(to_pivot.sqrt(), radius.sqrt())),
            Triangle::Fails => 0.0,
        }
    }

    /// The upper bound that goes with [`least`](Self::least).
    pub fn most(self, to_pivot: f64, radius: f64) -> f64 {
        let side = |one: f64, other: f64| (one + other) * (1.0 + ROUNDING) + UNDERFLOW;
        match self {
            Triangle::Holds => side(to_pivot, radius),
            Triangle::HoldsForRoots => square(side(to_pivot.sqrt(), radius.sqrt())),
            Triangle::Fails => f64::INFINITY,
        }
    }
}

/// Members of one cluster around a pivot. A member's *margin* is how much farther its second medoid is than its own.
#[derive(Clone, Copy, Default)]
pub(super) struct Ball {
    pub radius: f64,
    /// The largest distance to the medoid.
    pub farthest: f64,
    pub widest_margin: f64,
    /// The sum of the margins: what the members lose if their medoid just goes.
    pub removal: f64,
}

impl Ball {
    /// At least what the members lose if a candidate replaces their medoid, unless one of them may prefer it.
    #[inline(always)]
    pub fn least_cost(&self, triangle: Triangle, to_pivot: f64) -> Option<f64> {
        let detour = triangle.least(to_pivot, self.radius) - self.farthest;
        if detour >= self.widest_margin {
            Some(self.removal)
        } else {
            (detour >= 0.0).then(|| self.removal * (detour / self.widest_margin))
        }
    }
}

#[inline(always)]
fn square(value: f64) -> f64 {
    value * value
}

/// One instruction, where `f64::max` needs more to treat NaN.
#[inline(always)]
pub(super) fn larger(one: f64, other: f64) -> f64 {
    if one > other { one } else { other }
}

/// See [`larger`].
#[inline(always)]
pub(super) fn smaller(one: f64, other: f64) -> f64 {
    if one < other { one } else { other }
}
