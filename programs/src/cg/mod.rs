//! `cg`: solves a linear system.

mod bsp;
mod jobs;

use std::io::Write;

use anyhow::{anyhow, bail, ensure};
use clap::{ArgGroup, Args};
use newt::{Choice, Engine, InputPath, OutputPath, Result};
use newt_formats::output::OutputFormat;
use newt_formats::vector::VectorOptions;
use newt_parallel::engine::EngineName;
use serde::{Deserialize, Serialize};

use crate::plot_option::svg_path;
use newt_linalg::cg::{
    CgState, Cube, Layout, Operator, Outcome, RightHandSide, Stencil, StoppingCriteria, StoredMatrix,
};
use newt_linalg::linear::Preconditioner;
use newt_linalg::matrix_market::MatrixFile;

/// Of either form.
const STATE_VERSION: u32 = 3;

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
        match &self.matrix {
            Matrix::Stored(matrix) => matrix.layout(),
            Matrix::Stencil(stencil) => stencil.layout(),
        }
    }

    fn first_row(&self, part: usize) -> u64 {
        self.layout().partition().range(part).start as u64
    }

    fn b(&self) -> RightHandSide<'_> {
        self.b.as_deref().map_or(RightHandSide::RowSums, RightHandSide::Given)
    }
}

impl Cg {
    fn jacobi(&self) -> bool {
        self.preconditioner == Preconditioner::Jacobi
    }

    fn check_options(&self) -> Result<()> {
        if let Some(side) = self.laplace {
            ensure!((1..=Cube::MAX_SIDE).contains(&side), "--laplace must be from 1 to {}", Cube::MAX_SIDE);
        }
        ensure!(self.tolerance > 0.0 && self.tolerance < 1.0, "--tolerance must be above 0 and below 1");
        Ok(())
    }

    /// The least memory that each of `parts` needs for the Laplacian, and what to call that.
    fn laplacian_need(&self, cube: Cube, parts: usize) -> (u64, String) {
        let numbers_per_row = if self.assembled { 11 } else { 4 };
        ((cube.points() / parts) as u64 * numbers_per_row * 8, format!("--laplace {}", cube.side))
    }

    fn goal(&self, unknowns: usize) -> StoppingCriteria {
        let max_iterations = self.iterations.or(self.max_iterations).unwrap_or(100 * unknowns as u64);
        StoppingCriteria { tolerance: self.tolerance, max_iterations, exact: self.iterations.is_some() }
    }

    fn check_row_sums(&self, course: &CgState) -> Result<()> {
        match &self.matrix {
            Some(path) if self.rhs.is_none() && course.b_is_zero() => {
                bail!("{path}: the matrix is not positive definite: every row sums to zero")
            }
            _ => Ok(()),
        }
    }

    fn fraction_done(&self, course: &CgState) -> f64 {
        let done = match self.iterations {
            Some(total) => course.iterations() as f64 / total as f64,
            None => libm::log(course.relative_residual()) / libm::log(self.tolerance),
        };
        if done.is_nan() { 0.0 } else { done.clamp(0.0, 1.0) }
    }

    fn draw(&self, svg: &mut dyn Write, course: &CgState, unknowns: usize) -> Result<()> {
        let title = format!("Conjugate gradients on {unknowns} unknowns");
        Ok(newt_plot::convergence(svg, &title, &course.history(), self.tolerance)?)
    }
}

fn require_square(file: &MatrixFile) -> Result<()> {
    let (rows, columns) = (file.rows(), file.columns());
    if rows != columns {
        return Err(
            file.refuse(&format!("the matrix is not square: it has {rows} rows and {columns} columns"))
        );
    }
    Ok(())
}

fn refuse_for(file: &MatrixFile, fault: Option<String>) -> Result<()> {
    fault.map_or(Ok(()), |fault| Err(anyhow!("{}: {fault}", file.name())))
}

/// Gives `report` the result of a solve that has ended, and then fails if the solve has. `largest` is the maximum
/// norm of x.
fn conclude(
    course: &CgState,
    unknowns: usize,
    [largest, seconds]: [f64; 2],
    read_seconds: Option<f64>,
    report: impl FnOnce(&Summary) -> Result<()>,
) -> Result<()> {
    let iterations = course.iterations();
    // The solver works on a scaled system, whose solution may fit where the real one does not.
    let representable = largest.is_normal() || iterations == 0 || course.b_is_zero();

    report(&Summary {
        unknowns,
        iterations,
        converged: course.outcome() == Some(Outcome::Converged) && representable,
        relative_residual: course.relative_residual(),
        ms_per_iteration: (iterations > 0).then(|| seconds * 1e3 / iterations as f64),
        read_seconds,
    })?;
    if let Some(failure) = course.failure() {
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
