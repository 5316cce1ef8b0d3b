//! The V-cycle, with Chebyshev relaxation. On the coarse levels, more and more ranks' blocks are empty.

use newt::{Comm, Result};
use pulp::Arch;
use serde::{Deserialize, Serialize};

use super::grid::Grid;
use super::laplacian::Laplacian;
use crate::cg::scale_for;
use crate::krylov::vectors::dot;
use crate::krylov::{Preconditioner, Workspace};

/// The weights of two Jacobi steps that together damp the eigenvalues of D⁻¹A from 1/3 to 2 most evenly. The coarse
/// level cannot represent those.
const WEIGHTS: [f32; 2] = [0.5695, 1.7319];
/// Relaxation alone solves a level with at most this side, or with more than this shift.
const MAX_COARSEST_SIDE: usize = 3;
const MAX_COARSENED_SHIFT: f64 = 4.0;

#[derive(Serialize, Deserialize)]
pub struct Multigrid {
    /// From the finest to the coarsest.
    grids: Vec<Grid>,
}

impl Multigrid {
    /// Cost: an all-to-all for each level.
    pub fn new(comm: &mut Comm, a: &Laplacian) -> Result<Multigrid> {
        let (mut blocks, mut gap, mut shift, mut grids) =
            (a.blocks.clone(), 1.0, a.shift, Vec::<Grid>::new());
        loop {
            let needs_shell =
                grids.last().map_or(!blocks.block(comm.rank())[0].is_empty(), |finer| !finer.is_empty());
            grids.push(Grid::new(comm, &blocks, gap, shift, needs_shell)?);
            if blocks.side() <= MAX_COARSEST_SIDE || shift > MAX_COARSENED_SHIFT {
                return Ok(Multigrid { grids });
            }
            (gap, shift) = ((gap + (blocks.side() % 2) as f64) / 2.0, 4.0 * shift);
            blocks = blocks.coarsened();
        }
    }
}

impl Preconditioner for Multigrid {
    fn apply(
        &self,
        comm: &mut Comm,
        work: &mut Workspace,
        r: &[f64],
        norm: f64,
        z: &mut [f64],
    ) -> Result<f64> {
        let vectors = work.levels(self.grids.iter().map(|grid| [grid.width(); 3]));
        // The factor keeps the vectors within the range of single precision.
        let (finest, factor) = (&self.grids[0], scale_for(norm));
        let (length, inverse) = (finest.line_length().max(1), factor.recip());
        for ((y, z), r) in finest.lines().zip(r.chunks(length)) {
            vectors[0][0][finest.start(y, z) + 1..]
                .iter_mut()
                .zip(r)
                .for_each(|(b, r)| *b = (factor * r) as f32);
        }
        cycle(comm, &self.grids, vectors)?;
        let lines = finest.lines().zip(r.chunks(length).zip(z.chunks_mut(length)));
        Ok(lines.fold(0.0, |sum, ((y, z), (r, out))| {
            let x = &vectors[0][1][finest.start(y, z) + 1..];
            out.iter_mut().zip(x).for_each(|(out, &x)| *out = inverse * f64::from(x));
            sum + dot(r, out)
        }))
    }
}

/// Runs a statement for each line of a grid, with the CPU's widest instructions.
macro_rules! for_lines {
    ($grid:expr, |$line:ident| $statement:expr) => {
        Arch::new().dispatch(
            #[inline(always)]
            || {
                for $line in $grid.lines() {
                    $statement;
                }
            },
        )
    };
}

/// Sets the first level's x to an approximate solution for its b.
fn cycle(comm: &mut Comm, grids: &[Grid], vectors: &mut [[Vec<f32>; 3]]) -> Result<()> {
    let ([grid, coarser @ ..], [[b, x, spare], coarse @ ..]) = (grids, vectors) else { return Ok(()) };
    let relax = |comm: &mut Comm, weight: f32, from: &mut [f32], to: &mut [f32]| {
        grid.halo.update(comm, from)?;
        let step = |x, residual, diagonal| x + weight * residual / diagonal;
        for_lines!(grid, |line| grid.map_residual(line, [b, from], to, step));
        anyhow::Ok(())
    };
    for_lines!(grid, |line| grid.relax_from_zero(line, WEIGHTS[0], b, spare));
    relax(comm, WEIGHTS[1], spare, x)?;
    if let Some(next) = coarser.first() {
        grid.halo.update(comm, x)?;
        for_lines!(grid, |line| grid.map_residual(line, [b, x], spare, |_, residual, _| residual));
        grid.halo.update(comm, spare)?;
        Arch::new().dispatch(
            #[inline(always)]
            || grid.restrict(spare, next, &mut coarse[0][0]),
        );
        cycle(comm, coarser, coarse)?;
        next.halo.update(comm, &mut coarse[0][1])?;
        Arch::new().dispatch(
            #[inline(always)]
            || grid.interpolate(next, &coarse[0][1], x),
        );
    }
    relax(comm, WEIGHTS[1], x, spare)?;
    relax(comm, WEIGHTS[0], spare, x)
}
