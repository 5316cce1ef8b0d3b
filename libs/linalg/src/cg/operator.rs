//! What the solver needs of a matrix, whether the matrix is stored or computed.

use super::lanes::SharedVector;
use super::layout::Layout;
use super::lines::Lines;

/// How far a block of rows extends, counted from this rank's first row.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The first row of the next block.
    pub end: usize,
    /// The block's product reads only the operand's ghosts and its entries before this row. It is at least `end`.
    pub reach: usize,
}

/// This rank's rows of a symmetric matrix, in consecutive blocks that fit in the fastest cache.
pub trait Operator {
    /// The shape of the vectors that the operator multiplies.
    fn layout(&self) -> &Layout;

    /// The cost of a product on all ranks together, counted in stored entries.
    fn work(&self) -> u64;

    /// The Jacobi preconditioner as a [padded](Layout) vector, or `None` to solve without a preconditioner.
    fn inverse_diagonal(&self) -> Option<&[f64]> {
        None
    }

    /// One over each diagonal entry, with or without a preconditioner. An operator whose diagonal is always
    /// constant gives `None` on every rank.
    fn row_weights(&self) -> Option<&[f64]> {
        None
    }

    /// The operator as a stencil without a preconditioner, if it is one. That has a faster sweep of its own.
    fn as_lines(&self) -> Option<Lines> {
        None
    }

    /// The number of blocks.
    fn blocks(&self) -> usize;

    /// Where a block ends, and how much of the operand its product reads.
    fn extent(&self, block: usize) -> Extent;

    /// Sets a block's rows of `product`, a padded vector, from `operand`, a vector with ghosts. About once for
    /// every eight rows it calls `interleave`, which may change entries beyond the block's extent.
    fn multiply<S: pulp::Simd>(
        &self,
        simd: S,
        block: usize,
        operand: &SharedVector,
        product: &SharedVector,
        interleave: impl FnMut(),
    );
}
