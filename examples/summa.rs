//! Dense matrix multiplication by SUMMA (van de Geijn and Watts, 1997), on the rows and columns of a grid.

use std::ops::Range;

use newt::Group;
use newt::prelude::*;

/// Multiplies two square matrices, a(i, k) = i + k and b(k, j) = k - j
#[derive(Args, Serialize, Deserialize)]
struct Summa {
    /// Rows and columns of each matrix
    #[arg(long, default_value_t = 512)]
    size: usize,
    /// The most columns of A, and rows of B, that one stage broadcasts
    #[arg(long, default_value_t = 64)]
    panel: usize,
}

/// A rank's blocks of A and B. The groups are plain data, so they survive a recovery like the rest.
#[derive(Serialize, Deserialize)]
struct Operands {
    row: Group,
    column: Group,
    rows: Range<usize>,
    columns: Range<usize>,
    /// Column after column, so that a panel is one slice.
    a: Vec<f64>,
    /// Row after row.
    b: Vec<f64>,
}

/// Returns the lines in `panel` of a matrix whose lines have `length` entries. Within `comm`, one rank has them
/// in its `block`.
fn share_panel(
    comm: &mut Comm,
    size: usize,
    panel: &Range<usize>,
    block: &[f64],
    length: usize,
) -> Result<Vec<f64>> {
    let blocks = Blocks::new(size, comm.ranks());
    let (owner, mut lines) = (blocks.owner(panel.start), vec![0.0; panel.len() * length]);
    if comm.rank() == owner {
        let first = panel.start - blocks.range(owner).start;
        lines.copy_from_slice(&block[first * length..][..panel.len() * length]);
    }
    comm.broadcast_slice(owner, &mut lines)?;
    Ok(lines)
}

impl Program for Summa {
    type Fixed = Operands;
    /// The rank's block of the product, row after row.
    type State = Vec<f64>;
    /// The first index of the next panel.
    type Stage = usize;

    fn validate(&self) -> Result<()> {
        ensure!(self.size > 0 && self.panel > 0, "--size and --panel must be at least 1");
        Ok(())
    }

    fn start(&self, comm: &mut Comm) -> Result<(Operands, Vec<f64>, usize)> {
        let grid = Grid::new(comm.ranks(), &[false, false])?;
        let [columns, rows] = [0, 1].map(|axis| grid.block(comm.rank(), axis, self.size));
        let a = columns.clone().flat_map(|k| rows.clone().map(move |i| (i + k) as f64)).collect();
        let b = rows.clone().flat_map(|k| columns.clone().map(move |j| k as f64 - j as f64)).collect();
        let product = vec![0.0; rows.len() * columns.len()];
        Ok((Operands { row: grid.row(comm)?, column: grid.column(comm)?, rows, columns, a, b }, product, 0))
    }

    fn step(
        &self,
        first: usize,
        own: &Operands,
        product: &mut Vec<f64>,
        comm: &mut Comm,
    ) -> Result<Next<usize>> {
        // A panel ends where a block of A or of B does, so that it has one owner in each row and each column.
        let block_end = |group: &Group| {
            let blocks = Blocks::new(self.size, group.ranks());
            blocks.range(blocks.owner(first)).end
        };
        let panel =
            first..first.saturating_add(self.panel).min(block_end(&own.row)).min(block_end(&own.column));
        let (height, width) = (own.rows.len(), own.columns.len());
        let a = share_panel(&mut *comm.within(&own.row)?, self.size, &panel, &own.a, height)?;
        let b = share_panel(&mut *comm.within(&own.column)?, self.size, &panel, &own.b, width)?;
        for i in 0..height {
            for k in 0..panel.len() {
                let (factor, b_row) = (a[k * height + i], &b[k * width..][..width]);
                product[i * width..].iter_mut().zip(b_row).for_each(|(sum, b)| *sum += factor * b);
            }
        }
        comm.progress(panel.end as f64 / self.size as f64, "columns", panel.end as f64);
        Ok(Next::stage_if(panel.end < self.size, panel.end))
    }

    fn finish(&self, own: &Operands, product: &Vec<f64>, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let places = own.rows.clone().flat_map(|i| own.columns.clone().map(move |j| (i, j)));
        for ((i, j), value) in places.zip(product) {
            writeln!(out, "{i}\t{j}\t{value}")?;
        }
        out.result(&comm.all_reduce(product.iter().sum::<f64>(), newt::sum)?)
    }
}

fn main() -> ExitCode {
    newt::main::<Summa>()
}
