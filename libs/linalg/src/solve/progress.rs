//! Telling whether an attempt still gets anywhere, and why a solve has failed.

use serde::{Deserialize, Serialize};

use super::choice::Patience;
use crate::cg::MAX_STALLS;

/// Why a solve has ended without meeting its tolerance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Failure {
    /// The limit for the number of iterations was reached.
    OutOfIterations,
    /// The matrix is singular, and no x fits the right-hand side.
    Inconsistent,
    /// Rounding errors keep the residual above the tolerance.
    Rounding,
    /// The last method has stopped making progress.
    Stagnated,
    /// The last method does not suit the matrix.
    BrokenDown,
    /// The solution is too large or too small for double precision.
    OutOfRange,
}

impl Failure {
    pub(super) fn describe(self, iterations: u64, residual: f64, tolerance: f64) -> String {
        let reached = format!("the relative residual is {residual:.3e}, and the tolerance is {tolerance:e}");
        let cause = match self {
            Failure::OutOfIterations => {
                return format!("did not converge in {iterations} iterations: {reached}");
            }
            Failure::OutOfRange => {
                return "the solution is outside the range of double precision: scale the system".into();
            }
            Failure::Inconsistent => {
                return format!(
                    "the system has no solution: the matrix is singular in double precision, and the right-hand side \
                     is inconsistent with it; {reached}"
                );
            }
            Failure::Rounding => {
                "rounding errors put the tolerance out of reach, as the matrix is nearly singular or the tolerance tiny"
            }
            Failure::Stagnated => {
                "the residual stagnates, as it does if the matrix is singular and the right-hand side inconsistent"
            }
            Failure::BrokenDown => {
                "the method broke down, as it does if it does not suit the matrix or the system is inconsistent"
            }
        };
        format!("did not converge: after {iterations} iterations {reached}; {cause}")
    }
}

/// The course of one attempt.
#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    /// The residual that the attempt has last fallen far enough to, and the iteration of that.
    milestone: (f64, u64),
    /// The least true residual among the checks that failed, and how many of those failed to halve it.
    least_checked: f64,
    stalls: i32,
}

impl Progress {
    pub fn new(iteration: u64) -> Progress {
        Progress { milestone: (f64::INFINITY, iteration), least_checked: f64::INFINITY, stalls: 0 }
    }

    /// Notes an iteration's residual, and returns whether the attempt has stagnated.
    pub fn has_stagnated(&mut self, patience: Patience, iteration: u64, residual: f64) -> bool {
        if residual <= patience.factor * self.milestone.0 {
            self.milestone = (residual, iteration);
        }
        iteration - self.milestone.1 >= patience.iterations
    }

    /// Forgets the milestone, because residuals are now measured in another way.
    pub fn start_afresh(&mut self) {
        self.milestone.0 = f64::INFINITY;
    }

    /// The recurrence's residual at which the true one is checked. Each stall halves it, because x may be only just
    /// short of the tolerance.
    pub fn check_threshold(&self, tolerance: f64) -> f64 {
        libm::scalbn(tolerance, -self.stalls)
    }

    /// Notes a true residual that has missed the tolerance, and returns whether further tries are of no use.
    pub fn has_stalled(&mut self, residual: f64) -> bool {
        self.stalls += i32::from(residual > self.least_checked / 2.0);
        self.least_checked = self.least_checked.min(residual);
        self.start_afresh();
        self.stalls >= MAX_STALLS
    }
}
