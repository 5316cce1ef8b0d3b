//! One rank's or part's entries of the solver's vectors, and the work on them that needs no communication.

use pulp::Arch;
use serde::{Deserialize, Serialize};

use super::aligned::AlignedVec;
use super::layout::Layout;
use super::line_sweep::{self, LineSweep};
use super::operator::Operator;
use super::pass::next_direction;
use super::scaled::ScaledResidual;
use super::sweep::{Multiply, Sweep, SweepKind};

/// The b of Ax = b.
#[derive(Clone, Copy)]
pub enum RightHandSide<'a> {
    /// A times a vector of ones. It is computed when needed, which saves a vector.
    RowSums,
    /// This rank's entries.
    Given(&'a [f64]),
}

/// The solution, the residual and the direction. s = Ap is kept apart, since a checkpoint can do without it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Vectors {
    own: std::ops::Range<usize>,
    x: AlignedVec<0>,
    r: AlignedVec<1>,
    /// The direction, as a vector with ghosts.
    pub p: AlignedVec<2>,
}

/// The padded vector s = Ap. After a sweep, only the rows that neighbours need are sure to be in it.
pub type Product = AlignedVec<3>;

impl Vectors {
    /// Vectors of zeros.
    pub fn zero(layout: &Layout) -> Self {
        let (padded, width) = (layout.padded(), layout.width());
        Self {
            own: layout.own(),
            x: AlignedVec::zero(padded),
            r: AlignedVec::zero(padded),
            p: AlignedVec::zero(width),
        }
    }

    /// This rank's entries of x.
    pub fn x(&self) -> &[f64] {
        &self.x[..self.own.len()]
    }

    /// The same entries, for setting a first guess.
    pub fn x_mut(&mut self) -> &mut [f64] {
        &mut self.x[..self.own.len()]
    }

    /// Sets r to b. Overwrites p.
    pub fn load(&mut self, operator: &impl Operator, b: RightHandSide) {
        match b {
            RightHandSide::Given(values) => self.r[..self.own.len()].copy_from_slice(values),
            RightHandSide::RowSums => {
                operator.layout().fill(&mut self.p, 1.0);
                Arch::new().dispatch(Multiply { operator, operand: &mut self.p, product: &mut self.r });
            }
        }
    }

    /// The maximum norm of this rank's entries of r.
    pub fn r_max_norm(&self) -> f64 {
        max_norm(&self.r)
    }

    /// The sum of the squares of this rank's entries of `scale` · r.
    pub fn r_sum_of_squares(&self, scale: f64) -> f64 {
        self.r.iter().map(|value| value * scale).map(|value| value * value).sum()
    }

    /// This rank's contribution to the scaled residual. r must be the residual for `scale` · b.
    pub fn scaled_residual(
        &self,
        operator: &impl Operator,
        b: RightHandSide,
        scale: f64,
    ) -> Option<ScaledResidual> {
        let (weights, rows) = (operator.row_weights()?, self.own.len());
        let is_preconditioned = operator.inverse_diagonal().is_some();
        let measure =
            |b: &[f64]| ScaledResidual::of(is_preconditioned, &weights[..rows], [&self.r[..rows], b], scale);
        Some(match b {
            RightHandSide::Given(b) => measure(b),
            RightHandSide::RowSums => {
                let mut spare = Self::zero(operator.layout());
                spare.load(operator, b);
                measure(&spare.r[..rows])
            }
        })
    }

    /// Sets s to Ap.
    pub fn multiply(&mut self, operator: &impl Operator, s: &mut Product) {
        if s.len() != self.r.len() {
            *s = AlignedVec::zero(self.r.len());
        }
        Arch::new().dispatch(Multiply { operator, operand: &mut self.p, product: s });
    }

    /// Sets r = `scale` · r - Ax. The ghosts of p must be those of x. Overwrites p and s.
    pub fn subtract_product(&mut self, operator: &impl Operator, scale: f64, s: &mut Product) {
        self.p[self.own.clone()].copy_from_slice(&self.x[..self.own.len()]);
        self.multiply(operator, s);
        for (r, s) in self.r.iter_mut().zip(s.iter()) {
            *r = *r * scale - *s;
        }
    }

    /// The entry of p that the next sweep will give a row that a neighbour needs. `weight` is the row's preconditioner, or else one.
    #[inline]
    pub fn next_direction(&self, (alpha, beta): (f64, f64), s: &[f64], row: usize, weight: f64) -> f64 {
        next_direction(alpha, beta, weight, self.r[row], self.p[self.own.start + row], s[row])
    }

    /// Does x += αp, r -= αs, p = z + βp and s = Ap, and returns this rank's terms of p·s, z·s, s·M⁻¹s, z·r and r·r.
    /// The ghosts of p must already hold their new values.
    pub fn sweep(
        &mut self,
        operator: &impl Operator,
        (alpha, beta): (f64, f64),
        s: &mut [f64],
        kind: SweepKind,
    ) -> [f64; 5] {
        let Self { x, r, p, .. } = self;
        match operator.as_lines() {
            Some(lines) => {
                let recomputes = line_sweep::recomputes(&lines);
                Arch::new().dispatch(LineSweep { lines, recomputes, alpha, beta, x, r, p, s, kind })
            }
            None => Arch::new().dispatch(Sweep { operator, alpha, beta, x, r, p, s, kind }),
        }
    }
}

/// The maximum norm.
pub fn max_norm(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |max: f64, value| max.max(value.abs()))
}
