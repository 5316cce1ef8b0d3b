//! The distributed data structures that the solvers of [`solve`](crate::solve) share.
//!
//! A *ghost* is a rank's copy of an entry that another rank owns. A *global* index counts from the first row of rank 0.
//! A *local* index counts a rank's own entries first, and then its ghosts.

mod accumulator;
mod csr;
mod halo;
mod matrix;
mod numbering;
mod permutation;

pub use accumulator::Accumulator;
pub use csr::{Csr, Graph};
pub use halo::Halo;
pub use matrix::Matrix;
pub use numbering::Numbering;
pub use permutation::Permutation;
