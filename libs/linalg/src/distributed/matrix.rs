//! A square matrix whose rows are spread over the ranks.

use newt::{Comm, Result};
use newt_parallel::partition::Partition;
use serde::{Deserialize, Serialize};

use super::csr::Csr;
use super::halo::Halo;
use super::numbering::Numbering;
use crate::krylov::Operator;

/// What rounding leaves of a column's sum, relative to the sum of its entries' sizes.
const ROUNDING: f64 = 1e-14;
/// A shorter row is summed in one loop, since the CPU would mispredict the end of a second one too.
const MIN_UNROLLED_ENTRIES: usize = 16;

/// A rank's rows, with local column indices.
#[derive(Serialize, Deserialize)]
pub struct Matrix {
    pub owners: Partition,
    pub local: Csr<f64>,
    /// The global index of each ghost.
    pub ghosts: Vec<u32>,
    pub halo: Halo,
    /// The entries on all ranks.
    pub entries: u64,
}

impl Matrix {
    /// Takes this rank's rows, with global column indices.
    ///
    /// Cost: one all-to-all and one all-reduce.
    pub fn new(comm: &mut Comm, owners: Partition, mut local: Csr<f64>) -> Result<Matrix> {
        let mut numbering = Numbering::new(owners.range(comm.rank()));
        local.columns.iter_mut().for_each(|column| *column = numbering.local(*column));
        let halo = Halo::new(comm, &owners, &numbering.ghosts)?;
        let entries = comm.all_reduce(local.entries() as u64, newt::sum)?;
        Ok(Matrix { owners, local, ghosts: numbering.ghosts, halo, entries })
    }

    /// Whether each column sums to zero but for rounding.
    ///
    /// Cost: two neighbour exchanges and one all-reduce.
    pub fn has_zero_column_sums(&self, comm: &mut Comm) -> Result<bool> {
        let (mut sums, mut sizes) = (vec![0.0; self.width()], vec![0.0; self.width()]);
        for (&column, value) in self.local.columns.iter().zip(&self.local.values) {
            sums[column as usize] += value;
            sizes[column as usize] += value.abs();
        }
        self.halo.add_to_owners(comm, &mut sums)?;
        self.halo.add_to_owners(comm, &mut sizes)?;
        let vanish = sums[..self.rows()]
            .iter()
            .zip(sizes)
            .all(|(sum, size): (&f64, f64)| sum.abs() <= ROUNDING * size);
        Ok(comm.all_reduce(vanish, |one, other| one && other)?)
    }

    /// The norm of b - Ax, as if computed in twice the precision. The ghosts of `x` must be up to date.
    ///
    /// Cost: one all-reduce.
    pub fn accurate_residual(&self, comm: &mut Comm, x: &[f64], b: &[f64]) -> Result<f64> {
        let square = |(row, &b): (usize, &f64)| {
            // Both the product's and the sum's rounding errors are found exactly, after Ogita, Rump and Oishi.
            let (sum, errors) = self.local.row(row).fold((b, 0.0), |(sum, errors), (column, value)| {
                let product = -value * x[column];
                let next = sum + product;
                let added = next - sum;
                let lost = (sum - (next - added)) + (product - added);
                (next, errors + lost + libm::fma(-value, x[column], -product))
            });
            (sum + errors) * (sum + errors)
        };
        Ok(comm.all_reduce(b.iter().enumerate().map(square).sum::<f64>(), newt::sum)?.sqrt())
    }

    /// The diagonal entry of one of this rank's rows.
    #[inline(always)]
    pub fn diagonal(&self, row: usize) -> f64 {
        self.local.row(row).map(|(column, value)| if column == row { value } else { 0.0 }).sum()
    }
}

impl Operator for Matrix {
    fn rows(&self) -> usize {
        self.local.rows()
    }

    fn width(&self) -> usize {
        self.local.rows() + self.ghosts.len()
    }

    fn multiply(&self, comm: &mut Comm, x: &mut [f64], product: &mut [f64]) -> Result<f64> {
        self.halo.update(comm, x)?;
        let (mut columns, mut values, mut dot) = (&self.local.columns[..], &self.local.values[..], 0.0);
        for ((span, product), own) in self.local.starts.windows(2).zip(product).zip(&*x) {
            let (row_columns, row_values);
            (row_columns, columns) = columns.split_at(span[1] - span[0]);
            (row_values, values) = values.split_at(span[1] - span[0]);
            *product = row_product(row_columns, row_values, x);
            dot += own * *product;
        }
        Ok(dot)
    }
}

#[inline(always)]
fn row_product(mut columns: &[u32], mut values: &[f64], x: &[f64]) -> f64 {
    let mut sum = 0.0;
    if columns.len() >= MIN_UNROLLED_ENTRIES {
        // Four sums let the additions overlap.
        let (fours, four_values, mut sums);
        ((fours, columns), (four_values, values), sums) =
            (columns.as_chunks::<4>(), values.as_chunks::<4>(), [0.0; 4]);
        for (columns, values) in fours.iter().zip(four_values) {
            (0..4).for_each(|at| sums[at] += values[at] * x[columns[at] as usize]);
        }
        sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    }
    columns.iter().zip(values).fold(sum, |sum, (&column, value)| sum + value * x[column as usize])
}
