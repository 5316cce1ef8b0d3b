//! Distributed sparse matrices and solvers.
//!
//! [`matrix_market`] reads a matrix into [`sparse`] rows, and [`solve`] solves any system with them. [`linear`] has
//! plain conjugate gradients, and [`cg`] has the parts of that solver, for programs that need another operator or that
//! run as MapReduce jobs.

mod amg;
pub mod cg;
mod direct;
mod distributed;
mod geometric;
mod krylov;
pub mod linear;
pub mod matrix_market;
mod ordering;
pub mod solve;
pub mod sparse;
