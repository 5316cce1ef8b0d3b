//! What follows when an attempt fails: keeping the best x, finding the cause, and turning to the next attempt.

use std::sync::Arc;
use std::time::Instant;

use newt::{Comm, Result};

use super::options::Method;
use super::progress::{Failure, Progress};
use super::solver::Solver;
use super::system::{Setup, System};

/// Rounding can account for a residual of up to this many times its estimate.
const ROUNDING_MARGIN: f64 = 30.0;

impl Solver {
    pub(super) fn save_best(&mut self) {
        self.best.0 = self.residual;
        self.best.1.clone_from(&self.iterate.x);
    }

    /// Keeps x as the best so far, or else goes back to the best. With `trusts_x`, any x with a finite residual is kept.
    pub(super) fn keep_best(&mut self, comm: &mut Comm, a: &System, trusts_x: bool) -> Result<()> {
        if self.residual < self.best.0 || (trusts_x && self.residual.is_finite()) {
            self.save_best();
            return Ok(());
        }
        self.iterate.x.clone_from(&self.best.1);
        self.iterate.x.resize(a.operator().width(), 0.0);
        self.check(comm, a)?;
        self.best.0 = self.residual;
        Ok(())
    }

    /// Goes on with the next attempt that can help, or else ends the solve.
    pub(super) fn give_up(&mut self, comm: &mut Comm, a: &System, symptom: Failure) -> Result<()> {
        self.keep_best(comm, a, false)?;
        let (failed, failure) = (a.attempts[self.attempt], self.cause(comm, a, symptom)?);
        let is_deficient = matches!(self.setup(a), Setup::Direct(direct) if direct.rank_deficiency > 0);
        let is_final = failure == Failure::Inconsistent
            || (failure == Failure::Rounding && failed.method != Method::Bicgstab);
        let later = a.attempts.iter().enumerate().skip(self.attempt + 1);
        for (index, attempt) in later.filter(|(_, it)| !is_final && (is_deficient || !it.keeps_tiny_pivots)) {
            a.require_memory(comm, attempt)?;
            if attempt.preconditioner != failed.preconditioner || attempt.method == Method::Direct {
                let started = Instant::now();
                let setup = a.set_up(comm, attempt)?;
                self.setup_time += started.elapsed();
                let Some(setup) = setup else { continue };
                (self.setup, self.scratch) = (Some(Arc::new(setup)), Default::default());
            }
            if !attempt.keeps_tiny_pivots {
                let verdict = if failure == Failure::BrokenDown { "broke down" } else { "was too slow" };
                comm.notice(format!("the attempt with {failed} {verdict}; going on with {attempt}"));
            }
            (self.attempt, self.progress) = (index, Progress::new(self.iterations));
            return Ok(());
        }
        self.outcome = Some(Err(failure));
        Ok(())
    }

    /// Why the attempt has failed. Neither rounding nor inconsistency is named without evidence, since both end the solve.
    fn cause(&self, comm: &mut Comm, a: &System, symptom: Failure) -> Result<Failure> {
        let attempt = a.attempts[self.attempt];
        // If the columns sum to zero, then so does every Ax, and the mean of b stays in the residual.
        let b_sum = comm.all_reduce(self.b.iter().sum::<f64>(), newt::sum)?;
        let least_residual = b_sum.abs() / (a.partition().rows() as f64).sqrt() / self.b_norm;
        let rounding = ROUNDING_MARGIN * a.rounding_error(comm, &self.iterate.x)? / self.b_norm;
        let is_off_balance =
            a.survey.has_zero_column_sums && least_residual > self.tolerance.max(1e2 * f64::EPSILON);
        Ok(if is_off_balance || attempt.keeps_tiny_pivots {
            Failure::Inconsistent
        } else if symptom != Failure::Rounding && attempt.method != Method::Direct {
            symptom
        } else if self.residual <= rounding {
            Failure::Rounding
        } else {
            Failure::Stagnated
        })
    }
}
