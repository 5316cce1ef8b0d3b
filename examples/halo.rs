//! A halo solver that overlaps its exchange with computing: it updates the inner rows while the edges travel.

use std::ops::Range;

use newt::prelude::*;

/// Lets heat spread from the first edge of a plate, which is held at 1 while the other edges are held at 0
#[derive(Args, Serialize, Deserialize)]
struct Diffusion {
    /// Cells across the plate
    #[arg(long, default_value_t = 256)]
    width: usize,
    /// Cells along the plate. Each rank has a strip of rows
    #[arg(long, default_value_t = 256)]
    height: usize,
    /// Time steps
    #[arg(long, default_value_t = 1000)]
    steps: u64,
    /// Wait for the neighbours' rows before computing anything
    #[arg(long)]
    blocking: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Field {
    /// The rank's rows between two halo rows. Each row has a boundary cell at both ends.
    cells: Vec<f64>,
    steps: u64,
}

/// Each stage ends in a barrier, so it should do more than one small step.
const STEPS_PER_STAGE: u64 = 100;

impl Diffusion {
    fn stride(&self) -> usize {
        self.width + 2
    }

    fn row(&self, y: usize) -> Range<usize> {
        y * self.stride()..(y + 1) * self.stride()
    }

    fn update(&self, old: &[f64], new: &mut [f64], rows: impl Iterator<Item = usize>) {
        for y in rows {
            let [before, here, after] = [y - 1, y, y + 1].map(|y| &old[self.row(y)]);
            let around = here.windows(3).zip(before[1..].iter().zip(&after[1..]));
            for (cell, (across, (before, after))) in new[self.row(y)][1..].iter_mut().zip(around) {
                *cell = 0.2 * (across[0] + across[1] + across[2] + before + after);
            }
        }
    }

    fn advance(&self, grid: &Grid, old: &mut [f64], new: &mut [f64], comm: &mut Comm) -> Result<()> {
        let last = old.len() / self.stride() - 2;
        let (lower_edge, upper_edge) = (&old[self.row(1)], &old[self.row(last)]);
        let halo = if self.blocking {
            let halo = grid.exchange(comm, 0, lower_edge, upper_edge)?;
            self.update(old, new, 2..last);
            halo
        } else {
            let request = grid.start_exchange(comm, 0, lower_edge, upper_edge)?;
            self.update(old, new, 2..last);
            comm.wait(request)?
        };
        for (y, row) in [(0, halo.below), (last + 1, halo.above)] {
            row.inspect(|row| old[self.row(y)].copy_from_slice(row));
        }
        self.update(old, new, [1, last].into_iter());
        Ok(())
    }
}

impl Program for Diffusion {
    type Fixed = Grid;
    type State = Field;
    type Stage = ();

    fn start(&self, comm: &mut Comm) -> Result<(Grid, Field, ())> {
        let grid = Grid::new(comm.ranks(), &[false])?;
        let rows = grid.block(comm.rank(), 0, self.height);
        ensure!(!rows.is_empty(), "--height {} is too small for {} ranks", self.height, comm.ranks());
        let mut cells = vec![0.0; (rows.len() + 2) * self.stride()];
        if rows.start == 0 {
            cells[self.row(0)].fill(1.0);
        }
        Ok((grid, Field { cells, steps: 0 }, ()))
    }

    fn step(&self, _: (), grid: &Grid, field: &mut Field, comm: &mut Comm) -> Result<Next<()>> {
        let (steps, mut next) = (STEPS_PER_STAGE.min(self.steps - field.steps), field.cells.clone());
        for _ in 0..steps {
            self.advance(grid, &mut field.cells, &mut next, comm)?;
            std::mem::swap(&mut field.cells, &mut next);
        }
        field.steps += steps;
        Ok(Next::stage_if(field.steps < self.steps, ()))
    }

    fn finish(&self, _: &Grid, field: &Field, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let own = &field.cells[self.stride()..field.cells.len() - self.stride()];
        for row in own.chunks(self.stride()).filter(|_| comm.has_output()) {
            writeln!(out, "{:?}", &row[1..=self.width])?;
        }
        out.result(&comm.all_reduce(own.iter().sum::<f64>(), newt::sum)?)
    }
}

fn main() -> ExitCode {
    newt::main::<Diffusion>()
}
