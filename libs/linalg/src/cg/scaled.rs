//! The residual with each row divided by its diagonal entry.
//!
//! Boundary values that are set by a penalty make a few entries of b huge. The norm of b - Ax is then small beside
//! that of b as soon as those rows are solved, whatever the others hold. Divided by the diagonal D, all rows are in
//! the units of x.

use serde::{Deserialize, Serialize};

use super::lanes::LANES;

/// By what factor the scaled residual may exceed the tolerance. Stiffness matrices without a penalty come close to
/// these factors when their plain residual meets the tolerance, so they take no further iterations.
const MAX_EXCESS_WITH_JACOBI: f64 = 200.0;
const MAX_EXCESS_WITHOUT_JACOBI: f64 = 1e4;

/// If the plain residual can understate the scaled one by this factor, it says nothing, and the scaled one must meet
/// the tolerance itself.
const MIN_PENALTY: f64 = 1e8;

/// A sum of squares below this may have lost terms to underflow.
const MIN_SAFE_SQUARES: f64 = 1e-280;

/// Some rows' contribution to the scaled residual, which is the residual with each row divided by its diagonal entry.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ScaledResidual {
    /// The norm of D⁻¹r.
    r_norm: f64,
    /// The norm of D⁻¹b.
    b_norm: f64,
    /// The largest entry of D⁻¹.
    max_weight: f64,
    is_preconditioned: bool,
}

impl ScaledResidual {
    /// Measures this rank's rows. `r` is the residual for `scale` · b, and `weights` is D⁻¹.
    pub(crate) fn of(is_preconditioned: bool, weights: &[f64], [r, b]: [&[f64]; 2], scale: f64) -> Self {
        Self {
            r_norm: weighted_norm(r, 1.0, weights),
            b_norm: weighted_norm(b, scale, weights),
            max_weight: fold_in_lanes(weights, weights, |max, weight, _| max.max(weight)).fold(0.0, f64::max),
            is_preconditioned,
        }
    }

    /// Combines the contributions of two sets of rows.
    pub fn merge(self, other: Self) -> Self {
        Self {
            r_norm: libm::hypot(self.r_norm, other.r_norm),
            b_norm: libm::hypot(self.b_norm, other.b_norm),
            max_weight: self.max_weight.max(other.max_weight),
            ..self
        }
    }

    /// The figure to compare with the tolerance, for all rows. `plain_b_norm` is the norm of `scale` · b.
    pub fn relative(self, plain_b_norm: f64) -> f64 {
        let allowed_excess = if plain_b_norm * self.max_weight >= MIN_PENALTY * self.b_norm {
            1.0
        } else if self.is_preconditioned {
            MAX_EXCESS_WITH_JACOBI
        } else {
            MAX_EXCESS_WITHOUT_JACOBI
        };
        self.r_norm / self.b_norm / allowed_excess
    }
}

/// The 2-norm of the values, each times `scale` and its weight.
fn weighted_norm(values: &[f64], scale: f64, weights: &[f64]) -> f64 {
    let add_square = |sum: f64, value: f64, weight: f64| {
        let term = value * scale * weight;
        sum + term * term
    };
    let squares: f64 = fold_in_lanes(values, weights, add_square).sum();
    if (MIN_SAFE_SQUARES..f64::INFINITY).contains(&squares) {
        return squares.sqrt();
    }
    values.iter().zip(weights).fold(0.0, |norm, (value, weight)| libm::hypot(norm, value * scale * weight))
}

/// Folds pairs into separate lanes that start at zero, which the compiler can keep in vector registers.
#[inline(always)]
fn fold_in_lanes(
    left: &[f64],
    right: &[f64],
    fold: impl Fn(f64, f64, f64) -> f64,
) -> impl Iterator<Item = f64> {
    let mut lanes = [0.0; LANES];
    let mut add = |left: &[f64], right: &[f64]| {
        for ((lane, &left), &right) in lanes.iter_mut().zip(left).zip(right) {
            *lane = fold(*lane, left, right);
        }
    };
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    left.iter().zip(right).for_each(|(left, right)| add(left, right));
    add(left_rest, right_rest);
    lanes.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_norm_survives_squares_that_leave_the_range() {
        for size in [1e-200, 1.0, 1e200] {
            let norm = weighted_norm(&[6.0; 25], 0.5, &[size; 25]);
            assert!((norm / size - 15.0).abs() < 1e-13, "{norm:e}");
        }
    }
}
