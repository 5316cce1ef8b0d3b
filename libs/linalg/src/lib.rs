//! Distributed sparse matrices and solvers.
//!
//! [`matrix_market`] reads a matrix into [`sparse`] rows, and [`linear`] solves a system with them. [`cg`] has the
//! parts of that solver, for programs that need another operator or that run as MapReduce jobs.

pub mod cg;
pub mod linear;
pub mod matrix_market;
pub mod sparse;
