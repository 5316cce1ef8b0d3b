//! `cg` as a BSP program.

use std::time::Instant;

use newt::{Comm, InputPath, Next, Output, Program, Result};
use newt_formats::output;
use newt_formats::vector::{self, VectorOptions};
use newt_linalg::cg::{self, Solver};
use newt_linalg::matrix_market::MatrixFile;
use newt_linalg::sparse::{SparseRows, checks};
use serde::{Deserialize, Serialize};

use super::{Cg, Matrix, STATE_VERSION, System, conclude, refuse_for, with_operator};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Iterate,
}

/// Reads, balances and checks the matrix. Also returns the seconds that the slowest rank spent reading.
fn read_matrix(comm: &mut Comm, path: &InputPath) -> Result<(SparseRows, f64)> {
    let started = Instant::now();
    let file = MatrixFile::open(comm, path)?;
    file.require_square()?;
    let rows = file.read(comm)?;
    let read_seconds = comm.all_reduce(started.elapsed().as_secs_f64(), f64::max)?;
    let rows = rows.balanced(comm)?;
    refuse_for(&file, checks::on_ranks(comm, &rows, file.is_declared_symmetric())?)?;
    Ok((rows, read_seconds))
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
        let (rows, read_seconds) =
            self.matrix.as_ref().map(|path| read_matrix(comm, path)).transpose()?.unzip();
        let owners = match &rows {
            Some(rows) => rows.partition().clone(),
            None => self.partition_laplacian(comm.memory_limit(), comm.ranks())?,
        };
        let (mut matrix, requests) = self.plan(rows.as_ref(), &owners, comm.rank())?;
        with_operator!(&mut matrix, |a| a.connect(comm, &requests))?;
        // Free the rows before the vectors are allocated.
        drop((rows, requests));
        let b = self.rhs.as_ref().map(|path| vector::read(comm, path, &owners, &self.rhs_format));
        let system = System { matrix, b: b.transpose()?, read_seconds };

        let mut solver = Solver::new(system.layout(), self.criteria(owners.rows()));
        if let Some(path) = &self.initial {
            solver.x_mut().copy_from_slice(&vector::read(comm, path, &owners, &VectorOptions::default())?);
        }
        with_operator!(&system.matrix, |a| solver.begin(comm, a, system.b()))?;
        self.check_row_sums(&solver.state)?;
        if self.plot.is_some() && comm.rank() == 0 {
            solver.state.keep_history();
        }
        Ok((system, solver, Stage::Iterate))
    }

    fn step(&self, _: Stage, system: &System, solver: &mut Solver, comm: &mut Comm) -> Result<Next<Stage>> {
        let budget = with_operator!(&system.matrix, |a| cg::iterations_per_stage(a));
        let outcome = with_operator!(&system.matrix, |a| solver.advance(comm, a, system.b(), budget))?;
        comm.progress(self.fraction_done(&solver.state), "residual", solver.state.relative_residual());
        Ok(Next::stage_if(outcome.is_none(), Stage::Iterate))
    }

    fn finish(&self, system: &System, solver: &Solver, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let (state, unknowns) = (&solver.state, system.layout().partition().rows());
        let mut maxima = [cg::max_norm(solver.x()), state.time().as_secs_f64()];
        comm.all_reduce_slice(&mut maxima, f64::max)?;
        conclude(state, unknowns, maxima, system.read_seconds, |summary| out.result(summary))?;
        if let Some(path) = self.plot.as_ref().filter(|_| comm.rank() == 0) {
            out.write_to(path, |svg| self.draw(svg, state, unknowns))?;
        }
        if out.wanted() {
            out.set_part_suffix(self.output_format.suffix())?;
            output::write_vector(out, self.output_format, system.first_row(comm.rank()), solver.x())?;
        }
        Ok(())
    }
}
