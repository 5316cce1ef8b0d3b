//! The *sweep*: the local work of one iteration, in a single pass over memory.
//!
//! The vector updates run just far enough ahead of the matrix product for it to find its operands updated,
//! and the inner products follow right behind it, so each finds in the cache what the one before left there.
//! The three alternate every eight rows. With longer stretches, memory would idle while the product computes.

use pulp::{Simd, WithSimd};

use super::lanes::{LANES, share};
use super::operator::Operator;
use super::pass::Pass;

/// The updates prepare for at most this many blocks beyond the one that is being multiplied.
const BLOCKS_AHEAD: usize = 2;

/// The arguments of [`Vectors::sweep`](super::Vectors::sweep), for dispatch to the best instruction set.
pub struct Sweep<'a, A> {
    pub operator: &'a A,
    pub alpha: f64,
    pub beta: f64,
    pub x: &'a mut [f64],
    pub r: &'a mut [f64],
    pub p: &'a mut [f64],
    pub s: &'a mut [f64],
    pub kind: SweepKind,
}

/// How much of a sweep to do. `Updates` followed by `Products` gives the same bits as `Whole`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SweepKind {
    /// The updates, the matrix product and the inner products.
    Whole,
    /// Only the updates of x, r and p, which need no ghosts. The inner products are returned as zeros.
    Updates,
    /// Only s and the inner products.
    Products,
}

impl<A: Operator> WithSimd for Sweep<'_, A> {
    type Output = [f64; 5];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> [f64; 5] {
        match self.operator.inverse_diagonal() {
            Some(weights) => self.run::<S, true>(simd, weights),
            None => self.run::<S, false>(simd, &[]),
        }
    }
}

impl<A: Operator> Sweep<'_, A> {
    #[inline(always)]
    fn run<S: Simd, const JACOBI: bool>(self, simd: S, weights: &[f64]) -> [f64; 5] {
        let Self { operator, alpha, beta, x, r, p, s, kind } = self;
        let (layout, blocks, p, s) = (operator.layout(), operator.blocks(), share(p), share(s));
        let vectors = [share(x), share(r), &p[layout.own().start..], s];
        let mut pass = Pass::<S, JACOBI>::new(simd, layout.rows(), (alpha, beta), vectors, weights);
        match kind {
            SweepKind::Whole => {}
            SweepKind::Updates => {
                pass.update_before(layout.rows());
                return [0.0; 5];
            }
            SweepKind::Products => pass.updated = layout.padded() / LANES,
        }
        let mut multiplied = 0;
        for block in 0..blocks {
            let extent = operator.extent(block);
            pass.update_before(extent.reach);
            let soon_needed = operator.extent((block + BLOCKS_AHEAD).min(blocks - 1)).reach / LANES;
            operator.multiply(
                simd,
                block,
                p,
                s,
                #[inline(always)]
                || {
                    if pass.updated < soon_needed {
                        pass.update_group();
                    } else {
                        // The updates are far ahead, as with scattered columns, and have left nothing in the cache.
                        pass.read_ahead(pass.summed + extent.end / LANES - multiplied);
                    }
                    if pass.summed < multiplied {
                        pass.sum_group();
                    }
                },
            );
            pass.sum_before(multiplied);
            multiplied = extent.end / LANES;
        }
        pass.finish()
    }
}

/// Sets `product`, a padded vector, to the operator times `operand`, a vector with ghosts.
pub struct Multiply<'a, A> {
    pub operator: &'a A,
    /// Only read, but [`share`] needs a mutable slice.
    pub operand: &'a mut [f64],
    pub product: &'a mut [f64],
}

impl<A: Operator> WithSimd for Multiply<'_, A> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for block in 0..self.operator.blocks() {
            self.operator.multiply(simd, block, share(self.operand), share(self.product), || {});
        }
    }
}
