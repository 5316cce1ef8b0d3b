//! Conjugate gradients for your own programs: the solver of `cg`, on a matrix from a file or from your code.
//!
//! Keep the [`Matrix`] in `Fixed` and the [`Solver`] in `State`. Every rank makes the same calls.

use std::sync::Arc;

use newt::{Comm, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::cg::{self, Operator, RightHandSide, StoppingCriteria, StoredMatrix};
use crate::sparse::{Partition, SparseRows, checks};

/// This rank's rows of a symmetric positive definite matrix, stored for fast products.
#[derive(Serialize, Deserialize)]
pub struct Matrix(StoredMatrix);

/// How A is preconditioned, to speed up convergence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[non_exhaustive]
pub enum Preconditioner {
    /// Divide by the diagonal
    Jacobi,
    /// Use A as it is
    None,
}

/// When a solve ends.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Stop {
    /// When the norm of b - Ax is at most this times that of b. A solve that does not get there fails.
    Tolerance(f64),
    /// After exactly this many iterations, converged or not.
    Iterations(u64),
}

/// This rank's part of one solve of Ax = b.
#[derive(Clone, Serialize, Deserialize)]
pub struct Solver {
    inner: cg::Solver,
    b: Arc<Vec<f64>>,
}

impl Matrix {
    /// Fails if cheap tests show that the rows are not symmetric and positive definite.
    ///
    /// Cost: each entry travels once to its mirror image's rank.
    pub fn new(comm: &mut Comm, rows: &SparseRows, preconditioner: Preconditioner) -> Result<Matrix> {
        let (partition, jacobi) = (rows.partition(), preconditioner == Preconditioner::Jacobi);
        let widest = rows.own().filter_map(|row| rows.row(row).0.last()).max().copied();
        let widest = comm.all_reduce(widest, newt::max)?;
        ensure!(widest.is_none_or(|column| (column as usize) < partition.rows()), "the matrix is not square");
        if let Some(fault) = checks::on_ranks(comm, rows, false)? {
            bail!(fault);
        }
        let (mut matrix, requests) =
            StoredMatrix::plan(comm.rank(), partition.clone(), jacobi, |row, to| rows.copy_row(row, to));
        matrix.connect(comm, &requests)?;
        Ok(Matrix(matrix))
    }

    /// Which rank owns which rows, and so which entries of b and x.
    pub fn partition(&self) -> &Partition {
        self.0.layout().partition()
    }
}

impl Solver {
    /// Starts from x = 0. `b` has this rank's entries.
    ///
    /// Cost: about that of two iterations.
    pub fn new(comm: &mut Comm, a: &Matrix, b: Vec<f64>, stop: Stop) -> Result<Solver> {
        let zero = vec![0.0; b.len()];
        Solver::with_initial(comm, a, b, &zero, stop)
    }

    /// Like [`Solver::new`], at the same cost, but starts from a guess. `initial` has this rank's entries.
    pub fn with_initial(
        comm: &mut Comm,
        a: &Matrix,
        b: Vec<f64>,
        initial: &[f64],
        stop: Stop,
    ) -> Result<Solver> {
        let (given, rows) = (b.len(), a.partition().range(comm.rank()).len());
        ensure!(given == rows, "b has {given} entries here, but this rank owns {rows} rows");
        ensure!(
            initial.len() == rows,
            "the guess has {} entries here, but this rank owns {rows} rows",
            initial.len()
        );
        let criteria = match stop {
            Stop::Tolerance(tolerance) => {
                ensure!(tolerance > 0.0 && tolerance < 1.0, "the tolerance must be above 0 and below 1");
                StoppingCriteria::converge(tolerance, a.partition().rows())
            }
            Stop::Iterations(max_iterations) => {
                StoppingCriteria { tolerance: f64::EPSILON, max_iterations, run_to_limit: true }
            }
        };
        let mut inner = cg::Solver::new(a.0.layout(), criteria);
        inner.x_mut().copy_from_slice(initial);
        inner.begin(comm, &a.0, RightHandSide::Given(&b))?;
        Ok(Solver { inner, b: Arc::new(b) })
    }

    /// Iterates for about as long as a stage should take. Gives this rank's entries of x once the solve has ended.
    ///
    /// Cost per iteration: one neighbour exchange and one all-reduce.
    pub fn advance(&mut self, comm: &mut Comm, a: &Matrix) -> Result<Option<&[f64]>> {
        self.inner.advance(comm, &a.0, RightHandSide::Given(&self.b), cg::iterations_per_stage(&a.0))?;
        self.inner.state.failure().map_or(Ok(self.solution()), |failure| bail!(failure))
    }

    /// Iterates to the end, with no checkpoint on the way, and gives this rank's entries of x.
    ///
    /// Cost per iteration: as for [`Solver::advance`].
    pub fn solve(&mut self, comm: &mut Comm, a: &Matrix) -> Result<&[f64]> {
        while self.advance(comm, a)?.is_none() {}
        Ok(self.inner.x())
    }

    /// This rank's entries of x, if the solve has ended.
    pub fn solution(&self) -> Option<&[f64]> {
        self.inner.state.outcome().map(|_| self.inner.x())
    }

    /// The iterations so far.
    pub fn iterations(&self) -> u64 {
        self.inner.state.iterations()
    }

    /// The norm of b - Ax over that of b.
    pub fn relative_residual(&self) -> f64 {
        self.inner.state.relative_residual()
    }
}
