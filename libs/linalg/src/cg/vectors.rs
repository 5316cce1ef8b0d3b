//! One rank's or part's entries of the solver's vectors, and the work on them that needs no communication.

use pulp::Arch;
use serde::{Deserialize, Serialize};

use super::column::Column;
use super::pass::next_direction;
use super::sweep::{Multiply, Part, Sweep};
use super::{Layout, Operator, ScaledResidual};

/// The b of Ax = b.
#[derive(Clone, Copy)]
pub enum RightHandSide<'a> {
    /// A times a vector of ones. It is computed when needed, which saves a vector.
    RowSums,
    /// This rank's entries.
    Given(&'a [f64]),
}

/// The solution, the residual and the direction. s = Ap is kept apart, since a checkpoint can do without it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Vectors {
    own: std::ops::Range<usize>,
    x: Column<0>,
    r: Column<1>,
    /// With ghosts.
    pub p: Column<2>,
}

/// s = Ap.
pub type Product = Column<3>;

impl Vectors {
    pub fn zero(layout: &Layout) -> Self {
        let (padded, width) = (layout.padded(), layout.width());
        Self { own: layout.own(), x: Column::zero(padded), r: Column::zero(padded), p: Column::zero(width) }
    }

    pub fn x(&self) -> &[f64] {
        &self.x[..self.own.len()]
    }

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

    pub fn largest_of_r(&self) -> f64 {
        largest(&self.r)
    }

    pub fn squares_of_r(&self, scale: f64) -> f64 {
        self.r.iter().map(|value| value * scale).map(|value| value * value).sum()
    }

    /// What these rows add to the scaled residual, if r belongs to `scale` times b.
    pub fn scaled_residual(
        &self,
        operator: &impl Operator,
        b: RightHandSide,
        scale: f64,
    ) -> Option<ScaledResidual> {
        let (weights, rows) = (operator.row_weights()?, self.own.len());
        let measure = |b: &[f64]| ScaledResidual::of(operator, &weights[..rows], [&self.r[..rows], b], scale);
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
            *s = Column::zero(self.r.len());
        }
        Arch::new().dispatch(Multiply { operator, operand: &mut self.p, product: s });
    }

    /// Sets r to `scale` times r, less Ax. The ghosts of p must be those of x. Overwrites p and s.
    pub fn subtract_product(&mut self, operator: &impl Operator, scale: f64, s: &mut Product) {
        self.p[self.own.clone()].copy_from_slice(&self.x[..self.own.len()]);
        self.multiply(operator, s);
        for (r, s) in self.r.iter_mut().zip(s.iter()) {
            *r = *r * scale - *s;
        }
    }

    /// The entry of p that the next sweep will give a row. `weight` is the row's preconditioner, or else one.
    #[inline]
    pub fn next_direction(&self, (alpha, beta): (f64, f64), s: &[f64], row: usize, weight: f64) -> f64 {
        next_direction(alpha, beta, weight, self.r[row], self.p[self.own.start + row], s[row])
    }

    /// Does a [`Sweep`]. The ghosts of p must hold their new values.
    pub fn sweep(&mut self, operator: &impl Operator, (alpha, beta): (f64, f64), s: &mut [f64]) -> [f64; 5] {
        self.sweep_part(operator, (alpha, beta), s, Part::Whole)
    }

    pub(super) fn sweep_part(
        &mut self,
        operator: &impl Operator,
        (alpha, beta): (f64, f64),
        s: &mut [f64],
        part: Part,
    ) -> [f64; 5] {
        let Self { x, r, p, .. } = self;
        Arch::new().dispatch(Sweep { operator, alpha, beta, x, r, p, s, part })
    }
}

/// The maximum norm.
pub fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()))
}
