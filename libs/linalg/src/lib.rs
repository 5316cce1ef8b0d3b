//! Distributed sparse matrices and solvers.
