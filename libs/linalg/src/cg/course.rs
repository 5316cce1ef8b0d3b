//! The decisions of preconditioned conjugate gradients, wherever the vectors are.
//!
//! This is the predict-and-recompute form. The next z·r, which β needs before the residual is updated, is
//! predicted from inner products of the present iteration, and then computed afresh for α. An iteration
//! thereby takes one neighbour exchange, one pass over memory and one reduction, and converges as the
//! textbook's does.

use std::time::{Duration, Instant};

use newt::Result;
use serde::{Deserialize, Serialize};

use super::ScaledResidual;
use super::history::History;

/// Below this relative residual the recurrence says nothing about x, and only heads for underflow.
const SPENT: f64 = 1e-20;

/// How often the true residual may fail to halve between checks before the solver gives up.
const MAX_STALLS: i32 = 4;

/// A predicted z·r below this share of the last one is mostly rounding error, as after the iteration that solves
/// penalised rows. The old direction is then dropped.
const MIN_BETA: f64 = 1e-14;

/// The vectors of a solve, on all ranks or in all parts.
pub trait CgVectors {
    /// Sets r to `scale` times b, less Ax.
    fn compute_residual(&mut self, scale: f64) -> Result<()>;

    /// Does a [`Sweep`](super::sweep::Sweep) everywhere, and gives the sums of its inner products.
    fn sweep(&mut self, alpha: f64, beta: f64) -> Result<[f64; 5]>;

    /// Measures r, which belongs to `scale` times b, in all rows. `None` if the plain residual is to decide alone.
    fn scaled_residual(&mut self, scale: f64) -> Result<Option<ScaledResidual>>;
}

/// When to stop.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StoppingCriteria {
    /// For the norm of b - Ax, relative to that of b, and for the [`ScaledResidual`].
    pub tolerance: f64,
    pub max_iterations: u64,
    /// Go on to `max_iterations` even after reaching the tolerance.
    pub exact: bool,
}

/// Why the solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// The true residual is within the tolerance.
    Converged,
    OutOfIterations,
    /// Rounding keeps the true residual above the tolerance.
    Stagnated,
    /// A direction had p·Ap <= 0.
    Indefinite,
    /// A number overflowed or underflowed.
    OutOfRange,
}

/// Inner products over all ranks, with z = M⁻¹r and s = Ap.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Products {
    ps: f64,
    zs: f64,
    /// s·M⁻¹s
    ss: f64,
    zr: f64,
    /// r·r, or more where [`CgState::confirm`] has found that too small.
    rr: f64,
}

/// How a solve is going. It is the same everywhere, but for the time and the history.
#[derive(Clone, Serialize, Deserialize)]
pub struct CgState {
    goal: StoppingCriteria,
    products: Products,
    /// The power of two that brings b near one while the solve runs, so that its squares stay in range.
    scale: f64,
    b_norm: f64,
    /// Whether r was computed as b - Ax rather than by the recurrence.
    r_is_true: bool,
    /// The least true residual among the checks that failed.
    best: f64,
    stalls: i32,
    iterations: u64,
    time: Duration,
    outcome: Option<Outcome>,
    history: Option<History>,
}

/// The scale for a b whose largest entry has this size.
pub fn scale_for(largest: f64) -> f64 {
    libm::scalbn(1.0, -libm::frexp(largest).1.clamp(-1000, 1000))
}

impl CgState {
    pub fn new(goal: StoppingCriteria) -> Self {
        Self {
            goal,
            products: Products::default(),
            scale: 1.0,
            b_norm: 0.0,
            r_is_true: false,
            best: f64::INFINITY,
            stalls: 0,
            iterations: 0,
            time: Duration::ZERO,
            outcome: None,
            history: None,
        }
    }

    /// Has the solve that has just begun remember its residuals, for [`CgState::history`].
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
    pub fn begin(&mut self, space: &mut impl CgVectors, scale: f64, b_norm: f64) -> Result<()> {
        *self = Self { scale, b_norm, ..Self::new(self.goal) };
        self.restart(space)
    }

    /// Changes the tolerance of the solve that has just begun.
    pub fn set_tolerance(&mut self, tolerance: f64) {
        self.goal.tolerance = tolerance;
    }

    /// Runs at most `budget` iterations. Returns the outcome if the solve has ended.
    pub fn advance(&mut self, space: &mut impl CgVectors, budget: u64) -> Result<Option<Outcome>> {
        let pause = self.iterations.saturating_add(budget);
        while self.outcome.is_none() {
            if let Some(outcome) = self.verdict() {
                if !self.r_is_true {
                    self.restart(space)?;
                }
                self.outcome = Some(outcome);
            } else if self.needs_check() {
                self.restart(space)?;
                if self.relative_residual() > self.best / 2.0 {
                    self.stalls += 1;
                }
                self.best = self.best.min(self.relative_residual());
            } else if self.iterations == pause {
                break;
            } else {
                let started = Instant::now();
                while self.iterations < pause && self.verdict().is_none() && !self.needs_check() {
                    self.iterate(space)?;
                    self.record();
                }
                self.time += started.elapsed();
            }
        }
        Ok(self.outcome)
    }

    /// The residual of the recurrence at which the true one is computed.
    fn aim(&self) -> f64 {
        // After a stall, aim lower: x may be only just short of the tolerance.
        let aim = if self.goal.exact { 0.0 } else { libm::scalbn(self.goal.tolerance, -self.stalls) };
        aim.max(SPENT)
    }

    /// Whether the recurrence claims something that only the true residual can confirm.
    fn needs_check(&self) -> bool {
        let claimed = self.relative_residual() <= self.aim();
        !self.r_is_true && (claimed || self.iterations == self.goal.max_iterations)
    }

    fn verdict(&self) -> Option<Outcome> {
        let Products { ps, zs, ss, zr, rr } = self.products;
        let (residual, last) = (self.relative_residual(), self.iterations == self.goal.max_iterations);
        // A first guess within the tolerance is still improved once. Left alone, it would never change in a series
        // of solves that each start from the last.
        let may_stop = last || (!self.goal.exact && (self.iterations > 0 || residual <= SPENT));
        if ![ps, zs, ss, zr, rr, self.b_norm].iter().all(|product| product.is_finite()) {
            Some(Outcome::OutOfRange)
        } else if self.needs_check() {
            None
        } else if self.r_is_true && residual <= self.goal.tolerance && may_stop {
            Some(Outcome::Converged)
        } else if last {
            Some(Outcome::OutOfIterations)
        } else if !self.goal.exact && (self.stalls >= MAX_STALLS || residual <= SPENT) {
            Some(Outcome::Stagnated)
        } else if residual <= SPENT {
            None
        } else if ps <= 0.0 && zr.is_normal() {
            Some(Outcome::Indefinite)
        } else {
            [ps, ss, zr].iter().any(|product| !product.is_normal()).then_some(Outcome::OutOfRange)
        }
    }

    fn iterate(&mut self, space: &mut impl CgVectors) -> Result<()> {
        self.iterations += 1;
        if self.relative_residual() <= SPENT {
            // x is exact, and only the count of iterations is wanted: do the work, but stay in place.
            return self.sweep(space, 0.0, 0.0);
        }
        let Products { ps, zs, ss, zr, .. } = self.products;
        let alpha = zr / ps;
        let predicted = zr + alpha * (alpha * ss - 2.0 * zs);
        let beta = predicted / zr;
        self.r_is_true = false;
        self.sweep(space, alpha, if beta >= MIN_BETA { beta } else { 0.0 })?;
        self.confirm(space, self.aim())
    }

    fn sweep(&mut self, space: &mut impl CgVectors, alpha: f64, beta: f64) -> Result<()> {
        let [ps, zs, ss, zr, rr] = space.sweep(alpha, beta)?;
        self.products = Products { ps, zs, ss, zr, rr };
        Ok(())
    }

    /// Computes the true residual, and takes the first direction from it.
    fn restart(&mut self, space: &mut impl CgVectors) -> Result<()> {
        space.compute_residual(self.scale)?;
        self.r_is_true = true;
        self.sweep(space, 0.0, 0.0)?;
        self.confirm(space, self.goal.tolerance.max(SPENT))
    }

    /// If the plain residual is within `limit` but the scaled one is not, the scaled one takes its place.
    fn confirm(&mut self, space: &mut impl CgVectors, limit: f64) -> Result<()> {
        if !self.b_is_zero()
            && self.relative_residual() <= limit
            && let Some(scaled) = space.scaled_residual(self.scale)?
        {
            let residual = scaled.relative(self.b_norm);
            if residual > limit || residual.is_nan() {
                self.products.rr = residual * self.b_norm * residual * self.b_norm;
            }
        }
        Ok(())
    }

    /// What turns the x of the scaled system into the real one.
    pub fn inverse_scale(&self) -> f64 {
        1.0 / self.scale
    }

    /// The norm of the residual over that of b. Once the solve has ended, this is the true residual. While only the
    /// scaled residual keeps the solve from converging, it is that one.
    pub fn relative_residual(&self) -> f64 {
        if self.b_is_zero() { 0.0 } else { self.products.rr.sqrt() / self.b_norm }
    }

    pub fn b_is_zero(&self) -> bool {
        self.b_norm == 0.0
    }

    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    /// The time spent in iterations, without set-up and checks.
    pub fn time(&self) -> Duration {
        self.time
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }

    /// Why the solve has not met its goal, if it has ended without doing so.
    pub fn failure(&self) -> Option<String> {
        let (iterations, residual, tolerance) =
            (self.iterations, self.relative_residual(), self.goal.tolerance);
        Some(match self.outcome? {
            Outcome::Converged => return None,
            Outcome::OutOfIterations if self.goal.exact => return None,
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
