//! What a Krylov method works with.

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

/// A rank's rows of a square matrix A.
pub trait Operator {
    fn rows(&self) -> usize;

    /// The length of an operand, which has the rank's own entries and then room for ghosts.
    fn width(&self) -> usize;

    /// Sets the ghosts of `x`, and `product` to Ax. Returns this rank's terms of x·Ax. This is a collective.
    fn multiply(&self, comm: &mut Comm, x: &mut [f64], product: &mut [f64]) -> Result<f64>;
}

/// A cheap approximation M of A.
pub trait Preconditioner {
    /// Sets `z` to M⁻¹r, and returns this rank's terms of r·z. `norm` is within some powers of ten of the norm of r on
    /// all ranks. This is a collective.
    fn apply(
        &self,
        comm: &mut Comm,
        work: &mut Workspace,
        r: &[f64],
        norm: f64,
        z: &mut [f64],
    ) -> Result<f64>;
}

/// The vectors that one preconditioner keeps between its calls. No result depends on what an earlier call left there.
#[derive(Default)]
pub struct Workspace(Vec<[Vec<f32>; 3]>);

impl Workspace {
    /// Three vectors for each level of a multigrid hierarchy. A new one holds zeros.
    pub fn levels(&mut self, lengths: impl Iterator<Item = [usize; 3]>) -> &mut [[Vec<f32>; 3]] {
        if self.0.is_empty() {
            self.0.extend(lengths.map(|lengths| lengths.map(|length| vec![0.0; length])));
        }
        &mut self.0
    }
}

/// A rank's entries of the approximate solution x and of the residual r, and the norm of r on all ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct Iterate {
    /// Has an operand's length.
    pub x: Vec<f64>,
    pub r: Vec<f64>,
    pub norm: f64,
}

/// Whether a method can go on after a step. All ranks find the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Sound,
    /// The step would have divided by zero, or has shown that the method does not suit the matrix.
    BrokenDown,
}

pub struct Context<'a> {
    pub comm: &'a mut Comm,
    pub a: &'a dyn Operator,
    pub m: &'a dyn Preconditioner,
    pub work: &'a mut Workspace,
    /// An operand that a step may overwrite.
    pub spare: &'a mut [f64],
}

impl Context<'_> {
    /// The sum of the ranks' terms.
    pub fn sum(&mut self, terms: f64) -> Result<f64> {
        Ok(self.comm.all_reduce(terms, newt::sum)?)
    }
}
