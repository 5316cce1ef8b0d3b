//! The distributed conjugate gradient method, and the operators that it runs on.

mod column;
mod course;
mod history;
mod iteration;
mod lanes;
mod layout;
mod mirror;
mod pass;
mod prefetch;
mod scaled;
mod slices;
mod stencil;
mod stored;
mod sweep;
#[cfg(test)]
mod tests;
mod vectors;

use lanes::Shared;

pub use course::{CgState, CgVectors, Outcome, StoppingCriteria, scale_for};
pub use iteration::{Solver, iterations_per_stage};
pub use layout::{Layout, Wanted};
pub use scaled::ScaledResidual;
pub use stencil::{Cube, Stencil};
pub use stored::StoredMatrix;
pub use vectors::{Product, RightHandSide, Vectors, largest};

/// How far a block of rows extends, in rows of this rank.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The block ends before this row, and the next one starts here.
    pub end: usize,
    /// The block's product depends on no entry from this one on, ghosts aside. At least `end`.
    pub reach: usize,
}

/// This rank's rows of a symmetric matrix, in consecutive blocks that fit in the fastest cache.
pub trait Operator {
    fn layout(&self) -> &Layout;

    /// The number of entries on all ranks, or what an equal cost would be.
    fn work(&self) -> u64;

    /// The Jacobi preconditioner, if one is to be used, padded with zeros to [`Layout::padded`].
    fn inverse_diagonal(&self) -> Option<&[f64]>;

    /// One over each diagonal entry, with or without a preconditioner. `None`, on every rank, for an operator whose
    /// diagonal is always constant.
    fn row_weights(&self) -> Option<&[f64]>;

    fn blocks(&self) -> usize;

    fn extent(&self, block: usize) -> Extent;

    /// Sets a block's rows of `product`, a padded vector, from `operand`, a vector with ghosts.
    /// Calls `pace` about once for every eight rows, which may change entries beyond the block's extent.
    fn multiply<S: pulp::Simd>(
        &self,
        simd: S,
        block: usize,
        operand: &Shared,
        product: &Shared,
        pace: impl FnMut(),
    );
}
