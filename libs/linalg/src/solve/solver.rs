//! One solve: it runs the attempts one after the other, and decides by the true residual when to stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use newt::{Comm, Result};
use newt_parallel::stage;
use serde::{Deserialize, Serialize};

use super::options::{Method, Preconditioner};
use super::progress::{Failure, Progress};
use super::system::{Diagonal, Setup, System};
use crate::cg::{History, MIN_RESIDUAL, ScaledResidual, max_norm, scale_for};
use crate::krylov::vectors::{dot, zeros};
use crate::krylov::{self, BiCgStab, Cg, Context, Health, Iterate, Workspace, gmres_cycle};

/// x is copied as the best so far whenever the residual has fallen by this factor.
const SAVED_FALL: f64 = 0.01;
/// In a system of up to this many rows, or after a factorisation, rounding errors in Ax may cancel the residual of a
/// huge x by luck. The residual is then confirmed in twice the precision, and may be this many times the tolerance.
const MAX_CONFIRMED_ROWS: usize = 10_000;
const MAX_CONFIRMED_EXCESS: f64 = 2.0;
/// The multiplications of one rank in a stage, which take some tenths of a second.
const STAGE_WORK: u64 = 200_000_000;

/// This rank's part of one solve of Ax = b. It can be saved between any two calls.
#[derive(Clone, Serialize, Deserialize)]
pub struct Solver {
    /// b times `scale`, a power of two that keeps squares in range. x and the residual are scaled likewise.
    pub(super) b: Arc<Vec<f64>>,
    scale: f64,
    pub(super) b_norm: f64,
    pub(super) tolerance: f64,
    pub(super) iterate: Iterate,
    /// The relative residual, or the scaled one while only that misses the tolerance.
    pub(super) residual: f64,
    is_scaled: bool,
    /// The least residual that was noted, and its x, which is empty if it is zero.
    pub(super) best: (f64, Vec<f64>),
    pub(super) attempt: usize,
    /// The attempt's set-up, unless that is the system's own.
    pub(super) setup: Option<Arc<Setup>>,
    recurrence: Option<Recurrence>,
    pub(super) progress: Progress,
    pub(super) iterations: u64,
    history: History,
    pub(super) outcome: Option<Result<(), Failure>>,
    pub(super) setup_time: Duration,
    time: Duration,
    #[serde(skip)]
    pub(super) scratch: Scratch,
}

#[derive(Clone, Serialize, Deserialize)]
enum Recurrence {
    Cg(Cg),
    BiCgStab(BiCgStab),
}

/// Buffers that clones and checkpoints leave out.
#[derive(Default)]
pub(super) struct Scratch {
    work: Workspace,
    spare: Vec<f64>,
}

impl Clone for Scratch {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Solver {
    /// Starts a solve from the guess `initial`, or else from zero. Both vectors have this rank's entries.
    ///
    /// Cost: three all-reduces, and an all-to-all for each vector if the matrix was reordered.
    pub fn new(comm: &mut Comm, a: &System, b: Vec<f64>, initial: Option<Vec<f64>>) -> Result<Solver> {
        let (started, rows) = (Instant::now(), a.operator().rows());
        let mut b = a.operand(comm, a.with_signs(b))?;
        b.truncate(rows);
        let scale = scale_for(comm.all_reduce(max_norm(&b), f64::max)?);
        b.iter_mut().for_each(|b| *b *= scale);
        let b_norm = comm.all_reduce(dot(&b, &b), newt::sum)?.sqrt();
        let mut guess = initial.filter(|_| b_norm > 0.0).map(|x| a.operand(comm, x)).transpose()?;
        guess.iter_mut().flatten().for_each(|x| *x *= scale);
        let (has_guess, x) = (guess.is_some(), guess.unwrap_or_else(|| zeros(a.operator().width())));
        let mut solver = Solver {
            iterate: Iterate { x, r: b.clone(), norm: b_norm },
            b: Arc::new(b),
            scale,
            b_norm,
            tolerance: a.tolerance,
            residual: f64::from(b_norm > 0.0),
            is_scaled: false,
            best: (1.0, Vec::new()),
            attempt: a.first.0,
            setup: None,
            recurrence: None,
            progress: Progress::new(0),
            iterations: 0,
            history: History::default(),
            outcome: None,
            setup_time: Duration::ZERO,
            time: Duration::ZERO,
            scratch: Scratch::default(),
        };
        if has_guess {
            solver.check(comm, a)?;
            solver.keep_best(comm, a, true)?;
        }
        solver.history.record(0, solver.residual);
        // A guess within the tolerance still gets one iteration. Otherwise x would never change in a series of solves
        // in which each starts from the previous solution.
        if solver.residual <= MIN_RESIDUAL || a.max_iterations == 0 {
            solver.outcome =
                Some(if solver.has_converged() { Ok(()) } else { Err(Failure::OutOfIterations) });
        }
        Ok(Solver { time: started.elapsed(), ..solver })
    }

    /// Like [`Solver::new`], at the same cost, for a further right-hand side of the same system. If this solve has
    /// succeeded by a sturdier method, the next starts with that.
    pub fn next(
        &mut self,
        comm: &mut Comm,
        a: &System,
        b: Vec<f64>,
        initial: Option<Vec<f64>>,
    ) -> Result<()> {
        let (attempt, setup, scratch) = match self.failure() {
            None => (self.attempt, self.setup.take(), std::mem::take(&mut self.scratch)),
            Some(_) => (a.first.0, None, Scratch::default()),
        };
        (self.iterate.x, self.iterate.r, self.b) = Default::default();
        *self = Solver { attempt, setup, scratch, ..Solver::new(comm, a, b, initial)? };
        Ok(())
    }

    /// Changes the tolerance of the solve that has just begun.
    pub fn set_tolerance(&mut self, tolerance: f64) {
        self.tolerance = tolerance;
    }

    /// Iterates for about as long as a stage should take, and returns whether the solve has ended.
    ///
    /// Cost per iteration: three to five all-reduces, and with multigrid five neighbour exchanges for each level.
    pub fn advance(&mut self, comm: &mut Comm, a: &System) -> Result<bool> {
        let (started, setup_time) = (Instant::now(), self.setup_time);
        let work = a.work(self.setup(a)) / comm.ranks() as u64;
        let budget = (STAGE_WORK / work.max(1)).clamp(1, stage::max_iterations(comm.ranks()).div_ceil(4));
        let pause = self.iterations + budget;
        while self.outcome.is_none() && self.iterations < pause {
            self.step(comm, a)?;
        }
        if self.outcome.is_some() {
            self.recurrence = None;
        }
        self.time += started.elapsed().saturating_sub(self.setup_time - setup_time);
        Ok(self.outcome.is_some())
    }

    /// Iterates to the end, with no checkpoint on the way, and gives this rank's entries of x. It is an error if the
    /// solve fails.
    ///
    /// Cost per iteration: as for [`Solver::advance`].
    pub fn solve(&mut self, comm: &mut Comm, a: &System) -> Result<Vec<f64>> {
        while !self.advance(comm, a)? {}
        self.failure_message().map_or_else(|| self.x(comm, a), |message| Err(anyhow::anyhow!(message)))
    }

    /// This rank's entries of the solution, or after a failure of the best x that was found.
    ///
    /// Cost: one all-to-all if the matrix was reordered.
    pub fn x(&self, comm: &mut Comm, a: &System) -> Result<Vec<f64>> {
        let inverse = self.scale.recip();
        a.to_callers_order(comm, self.iterate.x[..self.b.len()].iter().map(|x| x * inverse).collect())
    }

    /// Whether the solve has met its tolerance.
    pub fn is_converged(&self) -> bool {
        self.outcome == Some(Ok(()))
    }

    /// Why the solve has ended without meeting its tolerance, if it has.
    pub fn failure(&self) -> Option<Failure> {
        self.outcome?.err()
    }

    /// The same as a sentence for the user.
    pub fn failure_message(&self) -> Option<String> {
        Some(self.failure()?.describe(self.iterations, self.residual, self.tolerance))
    }

    /// The iterations so far, of all methods that were tried.
    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    /// The norm of b - Ax over that of b. While only the residual that is divided by the diagonal misses the
    /// tolerance, it is that one.
    pub fn relative_residual(&self) -> f64 {
        self.residual
    }

    /// Evenly spaced iterations and the latest one, with their relative residuals.
    pub fn history(&self) -> Vec<(u64, f64)> {
        let earlier = self.history.points().filter(|point| point.0 < self.iterations && point.1.is_finite());
        earlier.chain([(self.iterations, self.residual)]).collect()
    }

    /// The method and the preconditioner that are in use.
    pub fn choice(&self, a: &System) -> (Method, Preconditioner) {
        (a.attempts[self.attempt].method, a.attempts[self.attempt].preconditioner)
    }

    /// The time that this rank took to set up other preconditioners than the first, and the rest of its time.
    pub fn times(&self) -> (Duration, Duration) {
        (self.setup_time, self.time)
    }

    pub(super) fn setup<'a>(&'a self, a: &'a System) -> &'a Setup {
        self.setup.as_ref().unwrap_or(&a.first.1)
    }

    fn has_converged(&self) -> bool {
        self.residual <= self.tolerance
    }

    /// Takes one iteration, or for GMRES those up to a restart, and draws the consequences.
    fn step(&mut self, comm: &mut Comm, a: &System) -> Result<()> {
        let (attempt, threshold) = (a.attempts[self.attempt], self.progress.check_threshold(self.tolerance));
        let threshold = threshold.max(MIN_RESIDUAL);
        let target = self.iterate.norm * (threshold / self.residual).min(0.5);
        let (health, norms) = self.iterate(comm, a, target)?;
        for norm in &norms {
            self.iterations += 1;
            self.history.record(self.iterations, norm / self.b_norm);
        }
        let is_true = self.recurrence.is_none();
        if is_true {
            self.check(comm, a)?
        } else {
            self.measure(comm, a, threshold)?
        }
        let is_claimed = self.residual <= threshold || (is_true && norms.last() <= Some(&target));
        let (is_last, is_sound) =
            (self.iterations >= a.max_iterations, health == Health::Sound && self.residual.is_finite());
        let has_stagnated = self.progress.has_stagnated(attempt.patience, self.iterations, self.residual);
        if !is_true {
            if is_sound && !(is_claimed || is_last || has_stagnated) {
                // Geometric multigrid cannot diverge, so it is spared the memory for a copy.
                if self.residual < SAVED_FALL * self.best.0
                    && attempt.preconditioner != Preconditioner::Geometric
                {
                    self.save_best();
                }
                return Ok(());
            }
            self.check(comm, a)?;
        }
        if self.has_converged() && !self.confirm(comm, a)? {
            self.give_up(comm, a, Failure::Rounding)?;
        } else if self.has_converged() {
            let largest = comm.all_reduce(max_norm(&self.iterate.x[..self.b.len()]), f64::max)? / self.scale;
            self.outcome = Some(if largest.is_normal() { Ok(()) } else { Err(Failure::OutOfRange) });
        } else if is_last {
            // Each step of CG lowers the error, even if the residual rises.
            self.keep_best(comm, a, attempt.method == Method::Cg)?;
            self.outcome = Some(Err(Failure::OutOfIterations));
        } else if !is_sound {
            self.give_up(comm, a, Failure::BrokenDown)?;
        } else if is_claimed && self.progress.has_stalled(self.residual) {
            self.give_up(comm, a, Failure::Rounding)?;
        } else if has_stagnated && !is_claimed {
            self.give_up(comm, a, Failure::Stagnated)?;
        }
        Ok(())
    }

    /// Runs the method, and returns the residual's norm after each iteration that it has completed.
    fn iterate(&mut self, comm: &mut Comm, a: &System, target: f64) -> Result<(Health, Vec<f64>)> {
        let Solver { iterate, recurrence, scratch: Scratch { work, spare }, .. } = self;
        if recurrence.is_none() && a.survey.has_zero_column_sums {
            // No step can remove the residual's mean, and a method that tried would diverge.
            let mean =
                comm.all_reduce(iterate.r.iter().sum::<f64>(), newt::sum)? / a.partition().rows() as f64;
            iterate.r.iter_mut().for_each(|r| *r -= mean);
            iterate.norm = comm.all_reduce(dot(&iterate.r, &iterate.r), newt::sum)?.sqrt();
        }
        let (setup, operator) = (&**self.setup.as_ref().unwrap_or(&a.first.1), a.operator());
        let diagonal = Diagonal(a.weights.as_deref().filter(|_| matches!(setup, Setup::Jacobi)));
        let m: &dyn krylov::Preconditioner = match setup {
            Setup::Algebraic(hierarchy) => hierarchy,
            Setup::Geometric(multigrid) => multigrid,
            Setup::Direct(direct) => direct,
            Setup::Jacobi | Setup::None => &diagonal,
        };
        if spare.len() != operator.width() {
            *spare = vec![0.0; operator.width()];
        }
        let context = &mut Context { comm, a: operator, m, work, spare };
        let recurrence = match (recurrence, a.attempts[self.attempt].method) {
            (Some(recurrence), _) => recurrence,
            (none, Method::Cg) => none.insert(Recurrence::Cg(Cg::new(operator))),
            (none, Method::Bicgstab) => none.insert(Recurrence::BiCgStab(BiCgStab::new(operator, iterate))),
            (_, method @ (Method::Gmres | Method::Direct)) => {
                let steps = if method == Method::Direct { 1 } else { a.max_iterations - self.iterations };
                let norms = gmres_cycle(context, iterate, target, steps)?;
                return Ok((if norms.is_empty() { Health::BrokenDown } else { Health::Sound }, norms));
            }
        };
        let health = match recurrence {
            Recurrence::Cg(cg) => cg.step(context, iterate)?,
            Recurrence::BiCgStab(bicgstab) => bicgstab.step(context, iterate, target)?,
        };
        Ok((health, Vec::from_iter((health == Health::Sound).then_some(iterate.norm))))
    }

    /// Replaces the recurrence's residual by the true one, from which the method starts again.
    pub(super) fn check(&mut self, comm: &mut Comm, a: &System) -> Result<()> {
        let Iterate { x, r, norm } = &mut self.iterate;
        a.operator().multiply(comm, x, r)?;
        r.iter_mut().zip(&*self.b).for_each(|(r, b)| *r = b - *r);
        *norm = comm.all_reduce(dot(r, r), newt::sum)?.sqrt();
        self.recurrence = None;
        self.measure(comm, a, self.tolerance)
    }

    /// Whether a small residual is not due to luck. If it is, it is replaced by the accurate one.
    fn confirm(&mut self, comm: &mut Comm, a: &System) -> Result<bool> {
        if a.partition().rows() > MAX_CONFIRMED_ROWS && a.attempts[self.attempt].method != Method::Direct {
            return Ok(true);
        }
        let Some(matrix) = a.sparse() else { return Ok(true) };
        let accurate = matrix.accurate_residual(comm, &self.iterate.x, &self.b)? / self.b_norm;
        let is_confirmed = accurate <= MAX_CONFIRMED_EXCESS * self.tolerance.max(f64::EPSILON);
        if !is_confirmed {
            self.residual = accurate;
        }
        Ok(is_confirmed)
    }

    /// Sets the residual to the plain one, or to the scaled one if only the plain one is within `limit`.
    fn measure(&mut self, comm: &mut Comm, a: &System, limit: f64) -> Result<()> {
        self.residual = self.iterate.norm / self.b_norm;
        if let Some(weights) = a.weights.as_ref().filter(|_| self.residual <= limit || self.is_scaled) {
            let own = ScaledResidual::of(true, weights, [&self.iterate.r, &self.b], 1.0);
            let scaled = comm.all_reduce(own, ScaledResidual::merge)?.relative(self.b_norm);
            if scaled > limit || scaled.is_nan() {
                self.residual = newt::max(self.residual, scaled);
                if !std::mem::replace(&mut self.is_scaled, true) {
                    self.progress.start_afresh();
                    self.best.0 = f64::INFINITY;
                }
            }
        }
        Ok(())
    }
}
