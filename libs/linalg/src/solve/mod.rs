//! The solver of `solve`, for your own programs. It takes any square sparse matrix, and chooses how to solve it.
//!
//! A [`System`] is a matrix with its set-up, which serves any number of right-hand sides. Keep it in `Fixed`, and the
//! [`Solver`] in `State`. Every rank makes the same calls. The choices follow from the matrix and from how the
//! iterations go, and never from a clock, so the same number of ranks always gives the same bits.

mod choice;
mod fallback;
mod nodes;
mod options;
mod progress;
mod solver;
mod survey;
mod system;

pub use options::{Method, Options, Preconditioner};
pub use progress::Failure;
pub use solver::Solver;
pub use system::System;
