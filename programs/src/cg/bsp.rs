//! `cg` as a BSP program.

use std::time::Instant;

use anyhow::bail;
use newt::{Comm, InputPath, Next, Output, Program, Result};
use newt_formats::{output, vector};
use newt_parallel::memory;
use serde::{Deserialize, Serialize};

use super::{Cg, Matrix, STATE_VERSION, System, conclude, refuse_for, require_square};
use newt_linalg::cg::{self, Cube, Solver, Stencil, StoredMatrix};
use newt_linalg::matrix_market::MatrixFile;
use newt_linalg::sparse::checks;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Iterate,
}

impl Cg {
    fn read_matrix(&self, comm: &mut Comm, path: &InputPath) -> Result<System> {
        let started = Instant::now();
        let file = MatrixFile::open(comm, path)?;
        require_square(&file)?;
        let matrix = file.read(comm)?;
        let read_seconds = Some(comm.all_reduce(started.elapsed().as_secs_f64(), f64::max)?);
        let matrix = matrix.balanced(comm)?;
        refuse_for(&file, checks::on_ranks(comm, &matrix, file.is_declared_symmetric())?)?;
        let partition = matrix.partition().clone();
        let stored = StoredMatrix::new(comm, partition, self.jacobi(), |row, to| matrix.copy_row(row, to))?;
        Ok(System { matrix: Matrix::Stored(stored), b: None, read_seconds })
    }

    fn laplacian(&self, comm: &mut Comm, cube: Cube) -> Result<Matrix> {
        let (bytes, what) = self.laplacian_need(cube, comm.ranks());
        memory::require(comm, bytes, &what)?;
        if !self.assembled {
            return Ok(Matrix::Stencil(Stencil::new(comm, cube, 0.0)?));
        }
        let partition = cube.partition(comm.ranks());
        let stored =
            StoredMatrix::new(comm, partition, self.jacobi(), |row, to| cube.laplacian_row(row, to))?;
        Ok(Matrix::Stored(stored))
    }
}

impl Program for Cg {
    const STATE_VERSION: u32 = STATE_VERSION;

    type Fixed = System;
    type State = Solver;
    type Stage = Stage;

    fn validate(&self) -> Result<()> {
        self.check_options()
    }

    fn start(&self, comm: &mut Comm) -> Result<(System, Solver, Stage)> {
        let mut system = match (&self.matrix, self.laplace) {
            (Some(path), _) => self.read_matrix(comm, path)?,
            (None, Some(side)) => {
                System { matrix: self.laplacian(comm, Cube { side })?, b: None, read_seconds: None }
            }
            (None, None) => bail!("give --matrix or --laplace"),
        };
        if let Some(path) = &self.rhs {
            system.b = Some(vector::read(comm, path, system.layout().partition(), &self.rhs_format)?);
        }

        let mut solver = Solver::new(system.layout(), self.goal(system.layout().partition().rows()));
        match &system.matrix {
            Matrix::Stored(matrix) => solver.begin(comm, matrix, system.b())?,
            Matrix::Stencil(stencil) => solver.begin(comm, stencil, system.b())?,
        }
        self.check_row_sums(&solver.course)?;
        if self.plot.is_some() && comm.rank() == 0 {
            solver.course.keep_history();
        }
        Ok((system, solver, Stage::Iterate))
    }

    fn step(&self, _: Stage, system: &System, solver: &mut Solver, comm: &mut Comm) -> Result<Next<Stage>> {
        let outcome = match &system.matrix {
            Matrix::Stored(a) => solver.advance(comm, a, system.b(), cg::iterations_per_stage(a))?,
            Matrix::Stencil(a) => solver.advance(comm, a, system.b(), cg::iterations_per_stage(a))?,
        };
        comm.progress(self.fraction_done(&solver.course), "residual", solver.course.relative_residual());
        Ok(Next::stage_if(outcome.is_none(), Stage::Iterate))
    }

    fn finish(&self, system: &System, solver: &Solver, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let (course, unknowns) = (&solver.course, system.layout().partition().rows());
        let mut most = [cg::largest(solver.x()), course.time().as_secs_f64()];
        comm.all_reduce_slice(&mut most, f64::max)?;
        conclude(course, unknowns, most, system.read_seconds, |summary| out.result(summary))?;
        if let Some(path) = self.plot.as_ref().filter(|_| comm.rank() == 0) {
            out.write_to(path, |svg| self.draw(svg, course, unknowns))?;
        }
        if out.wanted() {
            out.set_part_suffix(self.output_format.suffix())?;
            output::write_vector(out, self.output_format, system.first_row(comm.rank()), solver.x())?;
        }
        Ok(())
    }
}
