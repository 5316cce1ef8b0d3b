//! What a caller may tell the solver.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a system is solved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// Conjugate gradients, for a symmetric definite matrix
    Cg,
    /// BiCGStab, for any matrix
    Bicgstab,
    /// GMRES, which is sturdier than BiCGStab but needs more memory
    Gmres,
    /// LU factorisation with pivoting, on one rank
    Direct,
}

/// The approximation of the matrix that speeds up an iterative method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Preconditioner {
    /// Classical algebraic multigrid, for scalar problems such as diffusion
    Amg,
    /// Algebraic multigrid by smoothed aggregation, for elasticity
    Aggregation,
    /// Geometric multigrid, for the Laplacian on a cube
    Geometric,
    /// Divide by the diagonal
    Jacobi,
    /// Use A as it is
    None,
}

/// The settings of a [`System`](super::System). The defaults suit any matrix.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// A solve ends when the norm of b - Ax is at most this times that of b, and is also small once each row is divided
    /// by its diagonal entry.
    pub tolerance: f64,
    /// A solve fails after this many iterations. By default that is 100 times the unknowns.
    pub max_iterations: Option<u64>,
    /// The only method to use.
    pub method: Option<Method>,
    /// The only preconditioner to use.
    pub preconditioner: Option<Preconditioner>,
    /// For elasticity, the positions of the nodes, with a vector for each of two or three axes. The ranks give
    /// consecutive shares of any size, and a node's unknowns must be consecutive rows.
    pub coordinates: Vec<Vec<f64>>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            tolerance: 1e-8,
            max_iterations: None,
            method: None,
            preconditioner: None,
            coordinates: Vec::new(),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Method::Cg => "conjugate gradients",
            Method::Bicgstab => "BiCGStab",
            Method::Gmres => "GMRES",
            Method::Direct => "a direct factorisation",
        })
    }
}

impl fmt::Display for Preconditioner {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Preconditioner::Amg => "classical algebraic multigrid",
            Preconditioner::Aggregation => "multigrid by smoothed aggregation",
            Preconditioner::Geometric => "geometric multigrid",
            Preconditioner::Jacobi => "the Jacobi preconditioner",
            Preconditioner::None => "no preconditioner",
        })
    }
}
