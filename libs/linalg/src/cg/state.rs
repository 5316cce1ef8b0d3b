//! The scalar state and the decisions of preconditioned CG, independent of where the vectors are kept.
//!
//! The method has the predict-and-recompute form. β needs the next z·r before the residual is updated, so z·r is
//! predicted from the present iteration's inner products, and then recomputed for α. An iteration thereby takes one
//! neighbour exchange, one pass over memory and one all-reduce, and converges as the textbook's form does.
//!
//! Iterations update r by a recurrence, which drifts from the *true residual* b - Ax. Only the true one ends a solve.

use std::time::{Duration, Instant};

use newt::Result;
use serde::{Deserialize, Serialize};

use super::history::History;
use super::scaled::ScaledResidual;

/// Below this relative residual the recurrence says nothing about x, and only heads for underflow.
pub(crate) const MIN_RESIDUAL: f64 = 1e-20;

/// How often the true residual may fail to halve between checks before the solver gives up.
pub(crate) const MAX_STALLS: i32 = 4;

/// A smaller β is mostly rounding error, as after the iteration that solves the rows with a penalty. The old
/// direction is then dropped.
pub(crate) const MIN_BETA: f64 = 1e-14;

/// The vectors of a solve, on all ranks or in all parts.
pub trait CgVectors {
    /// Sets r = `scale` · b - Ax.
    fn compute_residual(&mut self, scale: f64) -> Result<()>;

    /// Runs [`Vectors::sweep`](super::Vectors::sweep) everywhere, and returns the global inner products.
    fn sweep(&mut self, alpha: f64, beta: f64) -> Result<[f64; 5]>;

    /// Measures r, the residual for `scale` · b, in all rows. `None` leaves the decision to the plain residual.
    fn scaled_residual(&mut self, scale: f64) -> Result<Option<ScaledResidual>>;
}

/// When a solve stops.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct StoppingCriteria {
    /// The limit for |b - Ax| / |b|, and for the [`ScaledResidual`].
    pub tolerance: f64,
    /// The limit for the number of iterations.
    pub max_iterations: u64,
    /// Whether to run all of `max_iterations`, even after reaching the tolerance.
    pub run_to_limit: bool,
}

impl StoppingCriteria {
    /// Stops at `tolerance`, and gives up after 100 iterations for each unknown.
    pub fn converge(tolerance: f64, unknowns: usize) -> Self {
        Self { tolerance, max_iterations: 100 * unknowns as u64, run_to_limit: false }
    }
}

/// Why the solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// The true residual is within the tolerance.
    Converged,
    /// The limit for the number of iterations was reached.
    OutOfIterations,
    /// Rounding keeps the true residual above the tolerance.
    Stagnated,
    /// A direction had p·Ap <= 0.
    Indefinite,
    /// A number overflowed or underflowed.
    OutOfRange,
}

/// Inner products over all ranks, named after their two vectors.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Products {
    ps: f64,
    zs: f64,
    /// s·M⁻¹s
    ss: f64,
    zr: f64,
    /// r·r, unless [`CgState::apply_scaled_residual`] has put the greater scaled residual in its place.
    rr: f64,
}

/// The progress of a solve. All ranks hold the same state, except for the time and the history.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CgState {
    criteria: StoppingCriteria,
    products: Products,
    /// The power of two that brings b near one while the solve runs, so that its squares stay in range.
    scale: f64,
    b_norm: f64,
    /// Whether r was computed as b - Ax rather than by the recurrence.
    r_is_true: bool,
    /// The least true residual among the checks that failed.
    best: f64,
    /// How many checks have failed to halve `best`.
    stalls: i32,
    iterations: u64,
    time: Duration,
    outcome: Option<Outcome>,
    history: Option<History>,
}

/// The power of two that brings a b with this maximum norm near one.
pub fn scale_for(max_norm: f64) -> f64 {
    libm::scalbn(1.0, -libm::frexp(max_norm).1.clamp(-1000, 1000))
}

impl CgState {
    /// The state before [`CgState::begin`].
    pub fn new(criteria: StoppingCriteria) -> Self {
        Self { criteria, scale: 1.0, best: f64::INFINITY, ..Self::default() }
    }

    /// Makes the solve that has just begun record its residuals, for [`CgState::history`].
    pub fn keep_history(&mut self) {
        self.history = Some(History::default());
        self.record();
    }

    fn record(&mut self) {
        if let Some(mut history) = self.history.take() {
            history.record(self.iterations, self.relative_residual());
            self.history = Some(history);
        }
    }

    /// Evenly spaced iterations and the latest one, with their relative residuals.
    pub fn history(&self) -> Vec<(u64, f64)> {
        let earlier = self.history.iter().flat_map(History::points).filter(|point| point.0 < self.iterations);
        earlier.chain([(self.iterations, self.relative_residual())]).collect()
    }

    /// Starts a solve. The first guess and `b_norm` must be scaled already.
    pub fn begin(&mut self, vectors: &mut impl CgVectors, scale: f64, b_norm: f64) -> Result<()> {
        *self = Self { scale, b_norm, ..Self::new(self.criteria) };
        self.restart(vectors)
    }

    /// Changes the tolerance of the solve that has just begun.
    pub fn set_tolerance(&mut self, tolerance: f64) {
        self.criteria.tolerance = tolerance;
    }

    /// Runs at most `budget` iterations. Returns the outcome if the solve has ended.
    pub fn advance(&mut self, vectors: &mut impl CgVectors, budget: u64) -> Result<Option<Outcome>> {
        let pause = self.iterations.saturating_add(budget);
        while self.outcome.is_none() {
            if let Some(outcome) = self.stop_reason() {
                if !self.r_is_true {
                    self.restart(vectors)?;
                }
                self.outcome = Some(outcome);
            } else if self.needs_check() {
                self.restart(vectors)?;
                if self.relative_residual() > self.best / 2.0 {
                    self.stalls += 1;
                }
                self.best = self.best.min(self.relative_residual());
            } else if self.iterations == pause {
                break;
            } else {
                let started = Instant::now();
                while self.iterations < pause && self.stop_reason().is_none() && !self.needs_check() {
                    self.iterate(vectors)?;
                    self.record();
                }
                self.time += started.elapsed();
            }
        }
        Ok(self.outcome)
    }

    /// When the recurrence's residual falls to this threshold, the true residual is computed.
    fn check_threshold(&self) -> f64 {
        // Each stall halves the threshold, because x may be only just short of the tolerance.
        let check_threshold = if self.criteria.run_to_limit {
            0.0
        } else {
            libm::scalbn(self.criteria.tolerance, -self.stalls)
        };
        check_threshold.max(MIN_RESIDUAL)
    }

    /// Whether the solve appears to have ended, which only the true residual can confirm.
    fn needs_check(&self) -> bool {
        let claimed = self.relative_residual() <= self.check_threshold();
        !self.r_is_true && (claimed || self.iterations == self.criteria.max_iterations)
    }

    /// Why the solve must stop at this point, if it must.
    fn stop_reason(&self) -> Option<Outcome> {
        let Products { ps, zs, ss, zr, rr } = self.products;
        let (residual, last) = (self.relative_residual(), self.iterations == self.criteria.max_iterations);
        // A first guess within the tolerance still gets one iteration. Otherwise x would never change in a series of
        // solves in which each starts from the previous solution.
        let may_stop =
            last || (!self.criteria.run_to_limit && (self.iterations > 0 || residual <= MIN_RESIDUAL));
        if ![ps, zs, ss, zr, rr, self.b_norm].iter().all(|product| product.is_finite()) {
            Some(Outcome::OutOfRange)
        } else if self.needs_check() {
            None
        } else if self.r_is_true && residual <= self.criteria.tolerance && may_stop {
            Some(Outcome::Converged)
        } else if last {
            Some(Outcome::OutOfIterations)
        } else if !self.criteria.run_to_limit && (self.stalls >= MAX_STALLS || residual <= MIN_RESIDUAL) {
            Some(Outcome::Stagnated)
        } else if residual <= MIN_RESIDUAL {
            None
        } else if ps <= 0.0 && zr.is_normal() {
            Some(Outcome::Indefinite)
        } else {
            [ps, ss, zr].iter().any(|product| !product.is_normal()).then_some(Outcome::OutOfRange)
        }
    }

    fn iterate(&mut self, vectors: &mut impl CgVectors) -> Result<()> {
        self.iterations += 1;
        if self.relative_residual() <= MIN_RESIDUAL {
            // x is exact, but a fixed number of iterations is wanted. Zero steps do the same work and keep x.
            return self.sweep(vectors, 0.0, 0.0);
        }
        let Products { ps, zs, ss, zr, .. } = self.products;
        let alpha = zr / ps;
        let predicted = zr + alpha * (alpha * ss - 2.0 * zs);
        let beta = predicted / zr;
        self.r_is_true = false;
        self.sweep(vectors, alpha, if beta >= MIN_BETA { beta } else { 0.0 })?;
        self.apply_scaled_residual(vectors, self.check_threshold())
    }

    fn sweep(&mut self, vectors: &mut impl CgVectors, alpha: f64, beta: f64) -> Result<()> {
        let [ps, zs, ss, zr, rr] = vectors.sweep(alpha, beta)?;
        self.products = Products { ps, zs, ss, zr, rr };
        Ok(())
    }

    /// Computes the true residual, and takes the first direction from it.
    fn restart(&mut self, vectors: &mut impl CgVectors) -> Result<()> {
        vectors.compute_residual(self.scale)?;
        self.r_is_true = true;
        self.sweep(vectors, 0.0, 0.0)?;
        self.apply_scaled_residual(vectors, self.criteria.tolerance.max(MIN_RESIDUAL))
    }

    /// Replaces the plain residual by the scaled residual, if only the plain one is within `limit`.
    fn apply_scaled_residual(&mut self, vectors: &mut impl CgVectors, limit: f64) -> Result<()> {
        if !self.b_is_zero()
            && self.relative_residual() <= limit
            && let Some(scaled) = vectors.scaled_residual(self.scale)?
        {
            let residual = scaled.relative(self.b_norm);
            if residual > limit || residual.is_nan() {
                self.products.rr = residual * self.b_norm * residual * self.b_norm;
            }
        }
        Ok(())
    }

    /// The factor that turns the scaled system's x into the original system's.
    pub fn inverse_scale(&self) -> f64 {
        1.0 / self.scale
    }

    /// |r| / |b|, where r is the true residual once the solve has ended. While only the scaled residual keeps the
    /// solve from converging, the scaled residual is returned instead.
    pub fn relative_residual(&self) -> f64 {
        if self.b_is_zero() { 0.0 } else { self.products.rr.sqrt() / self.b_norm }
    }

    /// Whether all of b is zero.
    pub fn b_is_zero(&self) -> bool {
        self.b_norm == 0.0
    }

    /// The iterations so far.
    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    /// The time spent in iterations, without set-up and checks.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// Why the solve has ended, if it has.
    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }

    /// The error message for a solve that has ended without meeting its criteria.
    pub fn failure(&self) -> Option<String> {
        let (iterations, residual, tolerance) =
            (self.iterations, self.relative_residual(), self.criteria.tolerance);
        Some(match self.outcome? {
            Outcome::Converged => return None,
            Outcome::OutOfIterations if self.criteria.run_to_limit => return None,
            Outcome::OutOfIterations => format!(
                "did not converge in {iterations} iterations: the relative residual is {residual:.3e}, \
                 and the tolerance is {tolerance:e}"
            ),
            Outcome::Stagnated => format!(
                "did not converge: after {iterations} iterations the true relative residual stagnates at \
                 {residual:.3e}; rounding errors put a tolerance of {tolerance:e} out of reach"
            ),
            Outcome::Indefinite => format!(
                "the matrix is not positive definite: iteration {} met a direction p with p'Ap <= 0",
                iterations + 1
            ),
            Outcome::OutOfRange => format!(
                "numbers left the range of double precision after {iterations} iterations: \
                 the system is singular, or needs scaling"
            ),
        })
    }
}
