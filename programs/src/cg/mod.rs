//! `cg`: solves a linear system. This file has the options, and what the BSP and the MapReduce forms share.

mod bsp;
mod jobs;

use std::io::Write;

use anyhow::{Context, anyhow, bail, ensure};
use clap::{ArgGroup, Args};
use newt::{Choice, Engine, InputPath, OutputPath, Result};
use newt_formats::output::OutputFormat;
use newt_formats::vector::VectorOptions;
use newt_linalg::cg::{
    CgState, Cube, GhostRequests, Layout, Operator, Outcome, RightHandSide, Stencil, StoppingCriteria,
    StoredMatrix,
};
use newt_linalg::linear::Preconditioner;
use newt_linalg::matrix_market::MatrixFile;
use newt_linalg::sparse::{Partition, SparseRows};
use newt_parallel::engine::EngineName;
use newt_parallel::memory;
use serde::{Deserialize, Serialize};

use crate::plot_option::svg_path;

/// The version of the saved state, on every engine.
const STATE_VERSION: u32 = 3;

/// Evaluates an expression with the operator in a [`Matrix`], so that the kernels are compiled for each type.
macro_rules! with_operator {
    ($matrix:expr, |$operator:ident| $expression:expr) => {
        match $matrix {
            Matrix::Stored($operator) => $expression,
            Matrix::Stencil($operator) => $expression,
        }
    };
}
use with_operator;

/// Solves Ax = b for a symmetric positive definite A, by conjugate gradients.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
#[command(group(ArgGroup::new("system").required(true).args(["matrix", "laplace"])))]
pub struct Cg {
    /// A, as a Matrix Market file
    #[arg(long, value_name = "FILE")]
    matrix: Option<InputPath>,

    /// A is the 7-point Laplacian on N x N x N points
    #[arg(long, value_name = "N")]
    laplace: Option<usize>,

    /// Store the Laplacian as a matrix, instead of applying its stencil
    #[arg(long, conflicts_with = "matrix")]
    assembled: bool,

    /// b, as one value a line, a column of a table or a Matrix Market file [default: A times a vector of ones]
    #[arg(long, value_name = "FILE")]
    rhs: Option<InputPath>,

    #[command(flatten)]
    #[serde(default)]
    rhs_format: VectorOptions,

    /// The first guess for x, in any form that b may have [default: zero]
    #[arg(long, value_name = "FILE")]
    #[serde(default)]
    initial: Option<InputPath>,

    /// Stop when |b - Ax| is at most this fraction of |b|, and also small once each row is divided by its diagonal entry
    #[arg(long, value_name = "T", default_value = "1e-8")]
    tolerance: f64,

    /// Fail after this many iterations [default: 100 times the unknowns]
    #[arg(long, value_name = "N")]
    max_iterations: Option<u64>,

    /// Run exactly this many iterations, and succeed even without converging
    #[arg(long, value_name = "N", conflicts_with = "max_iterations")]
    iterations: Option<u64>,

    /// How to precondition A
    #[arg(long, value_enum, default_value = "jacobi")]
    preconditioner: Preconditioner,

    /// Draw the relative residual of each iteration
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    plot: Option<OutputPath>,

    /// What runs the solver
    #[arg(long, value_enum, default_value = "bsp")]
    engine: EngineName,

    /// False in the stored options of jobs that 0.1.0 began, whose journals have no stage for the scaled residual.
    #[arg(skip = true)]
    #[serde(default)]
    journals_scaled_residual: bool,

    /// The format of the output
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    #[serde(default)]
    output_format: OutputFormat,
}

/// One rank's or part's rows of A and b.
#[derive(Serialize, Deserialize)]
pub struct System {
    matrix: Matrix,
    b: Option<Vec<f64>>,
    read_seconds: Option<f64>,
}

#[derive(Serialize, Deserialize)]
enum Matrix {
    Stored(StoredMatrix),
    Stencil(Stencil),
}

#[derive(Serialize)]
struct Summary {
    unknowns: usize,
    iterations: u64,
    converged: bool,
    relative_residual: f64,
    ms_per_iteration: Option<f64>,
    read_seconds: Option<f64>,
}

impl System {
    fn layout(&self) -> &Layout {
        with_operator!(&self.matrix, |a| a.layout())
    }

    fn first_row(&self, part: usize) -> u64 {
        self.layout().partition().range(part).start as u64
    }

    fn b(&self) -> RightHandSide<'_> {
        self.b.as_deref().map_or(RightHandSide::RowSums, RightHandSide::Given)
    }
}

impl Cg {
    fn check_options(&self) -> Result<()> {
        if let Some(side) = self.laplace {
            ensure!((1..=Cube::MAX_SIDE).contains(&side), "--laplace must be from 1 to {}", Cube::MAX_SIDE);
        }
        ensure!(self.tolerance > 0.0 && self.tolerance < 1.0, "--tolerance must be above 0 and below 1");
        Ok(())
    }

    fn cube(&self) -> Result<Cube> {
        Ok(Cube { side: self.laplace.context("give --matrix or --laplace")? })
    }

    /// Divides the Laplacian's rows into `parts`. Fails if a part would need more than `memory_limit`.
    fn partition_laplacian(&self, memory_limit: Option<u64>, parts: usize) -> Result<Partition> {
        let (cube, numbers_per_row) = (self.cube()?, if self.assembled { 11 } else { 4 });
        let bytes = (cube.points() / parts) as u64 * numbers_per_row * 8;
        memory::require_within(memory_limit, bytes, &format!("--laplace {}", cube.side))?;
        Ok(cube.partition(parts))
    }

    /// Builds one part's operator from its `rows` of the file, or without them from the Laplacian.
    fn plan(
        &self,
        rows: Option<&SparseRows>,
        owners: &Partition,
        part: usize,
    ) -> Result<(Matrix, GhostRequests)> {
        let (owners, jacobi) = (owners.clone(), self.preconditioner == Preconditioner::Jacobi);
        let (matrix, requests) = if let Some(rows) = rows {
            StoredMatrix::plan(part, owners, jacobi, |row, to| rows.copy_row(row, to))
        } else if self.assembled {
            let cube = self.cube()?;
            StoredMatrix::plan(part, owners, jacobi, |row, to| cube.laplacian_row(row, to))
        } else {
            let (stencil, requests) = Stencil::plan(part, owners.ranks(), self.cube()?, 0.0);
            return Ok((Matrix::Stencil(stencil), requests));
        };
        Ok((Matrix::Stored(matrix), requests))
    }

    fn criteria(&self, unknowns: usize) -> StoppingCriteria {
        let criteria = StoppingCriteria::converge(self.tolerance, unknowns);
        let max_iterations = self.iterations.or(self.max_iterations).unwrap_or(criteria.max_iterations);
        StoppingCriteria { max_iterations, run_to_limit: self.iterations.is_some(), ..criteria }
    }

    /// Without `--rhs`, b is A times a vector of ones, which is zero only if A is singular.
    fn check_row_sums(&self, state: &CgState) -> Result<()> {
        let Some(path) = self.matrix.as_ref().filter(|_| self.rhs.is_none()) else { return Ok(()) };
        ensure!(!state.b_is_zero(), "{path}: the matrix is not positive definite: every row sums to zero");
        Ok(())
    }

    fn fraction_done(&self, state: &CgState) -> f64 {
        let done = match self.iterations {
            Some(total) => state.iterations() as f64 / total as f64,
            None => libm::log(state.relative_residual()) / libm::log(self.tolerance),
        };
        if done.is_nan() { 0.0 } else { done.clamp(0.0, 1.0) }
    }

    fn draw(&self, svg: &mut dyn Write, state: &CgState, unknowns: usize) -> Result<()> {
        let title = format!("Conjugate gradients on {unknowns} unknowns");
        Ok(newt_plot::convergence(svg, &title, &state.history(), self.tolerance)?)
    }
}

fn refuse_for(file: &MatrixFile, fault: Option<String>) -> Result<()> {
    fault.map_or(Ok(()), |fault| Err(anyhow!("{}: {fault}", file.name())))
}

/// Passes the summary of a solve that has ended to `report`, and then fails if the solve has failed.
fn conclude(
    state: &CgState,
    unknowns: usize,
    [x_norm, seconds]: [f64; 2],
    read_seconds: Option<f64>,
    report: impl FnOnce(&Summary) -> Result<()>,
) -> Result<()> {
    let iterations = state.iterations();
    // The solver works on a scaled system, whose solution may be in range although the original system's is not.
    let representable = x_norm.is_normal() || iterations == 0 || state.b_is_zero();

    report(&Summary {
        unknowns,
        iterations,
        converged: state.outcome() == Some(Outcome::Converged) && representable,
        relative_residual: state.relative_residual(),
        ms_per_iteration: (iterations > 0).then(|| seconds * 1e3 / iterations as f64),
        read_seconds,
    })?;
    if let Some(failure) = state.failure() {
        bail!(failure);
    }
    ensure!(representable, "the solution is outside the range of double precision: scale the system");
    Ok(())
}

impl Choice for Cg {
    const STATE_VERSION: u32 = STATE_VERSION;

    fn engine(self) -> Result<Engine> {
        self.engine.select(self)
    }
}
