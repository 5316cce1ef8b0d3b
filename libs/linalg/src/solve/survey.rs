//! The properties of a matrix on which the choice of a method rests, found in one pass over its entries.
//!
//! A wrong finding cannot give a wrong x, since only the true residual ends a solve with success.

use newt::{Comm, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::cg::scale_for;
use crate::distributed::Csr;

/// What rounding leaves of a sum that should vanish, relative to the norm of its terms.
const ROUNDING: f64 = 1e-12;
/// The same for the sum of one row, relative to its diagonal entry.
const ROW_ROUNDING: f64 = 1e-14;
/// A row *balances* if its sum is at most this share of its diagonal entry. If most do, a constant is nearly in the
/// null space, as for a differential operator, and Jacobi would need hundreds of iterations.
const MAX_BALANCED_SUM: f64 = 0.01;
/// The rows of each rank that are tested for the translations of elasticity.
const SAMPLED_ROWS: usize = 3000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Survey {
    /// Whether the matrix is symmetric once the rows with a negative diagonal entry are negated.
    pub is_symmetric: bool,
    /// Rows that are wholly zero do not count.
    pub has_zero_on_diagonal: bool,
    pub is_balanced: bool,
    pub has_zero_row_sums: bool,
    /// If every column sums to zero, the matrix is singular, and a solution needs a b that sums to zero too. A few
    /// large entries can mislead the survey here, so the caller confirms it.
    pub has_zero_column_sums: bool,
    /// 2 or 3 if the rows look like the displacements of nodes in that many dimensions, and otherwise 1.
    pub node_rows: usize,
}

impl Survey {
    /// That of the Laplacian on a cube.
    pub const LAPLACIAN: Survey = Survey {
        is_symmetric: true,
        has_zero_on_diagonal: false,
        is_balanced: true,
        has_zero_row_sums: false,
        has_zero_column_sums: false,
        node_rows: 1,
    };

    /// Negates the rows with a negative diagonal entry, and returns those too. `rows` has global column indices, and
    /// starts with row `first` of `size`.
    ///
    /// Cost: two all-reduces.
    pub fn take(
        comm: &mut Comm,
        rows: &mut Csr<f64>,
        first: usize,
        size: usize,
    ) -> Result<(Survey, Vec<u32>)> {
        let sample = (0..rows.rows()).step_by(rows.rows().div_ceil(SAMPLED_ROWS).max(1) | 1);
        let beside_diagonal =
            |row| rows.row(row).filter(move |entry| entry.0 != first + row).map(|entry| entry.1.abs());
        let typical = sample.clone().flat_map(beside_diagonal).fold(0.0, f64::max);
        let widest = rows.columns.iter().copied().max().map_or(0.0, f64::from);
        let mut maxima = [typical, widest];
        comm.all_reduce_slice(&mut maxima, f64::max)?;
        ensure!(maxima[1] < size.max(1) as f64, "the matrix is not square");

        // For random u and v, uᵀAv equals vᵀAu only if A is symmetric, and 1ᵀAv is zero only if all columns sum to zero.
        let (scale, mut negated) = (scale_for(maxima[0]), Vec::new());
        let [mut asymmetry, mut column_sums, mut squares, mut zeros, mut balanced, mut sumless] = [0.0; 6];
        for row in 0..rows.rows() {
            let [mut diagonal, mut sum, mut with_u, mut with_v, mut square] = [0.0; 5];
            for (column, value) in rows.row(row) {
                let ([u, v], beside) =
                    (noise(column), if column == first + row { 0.0 } else { value * scale });
                diagonal += if column == first + row { value } else { 0.0 };
                (sum, with_u, with_v, square) =
                    (sum + value, with_u + beside * u, with_v + beside * v, square + beside * beside);
            }
            let ([u, v], sign) = (noise(first + row), if diagonal < 0.0 { -1.0 } else { 1.0 });
            if diagonal < 0.0 {
                rows.values[rows.starts[row]..rows.starts[row + 1]]
                    .iter_mut()
                    .for_each(|value| *value = -*value);
                negated.push(row as u32);
            }
            asymmetry += sign * (u * with_v - v * with_u);
            column_sums += sign * (with_v + diagonal * scale * v);
            squares += square;
            zeros += f64::from(diagonal == 0.0 && square != 0.0);
            balanced += f64::from(sum.abs() <= MAX_BALANCED_SUM * diagonal.abs());
            sumless += f64::from(sum.abs() <= ROW_ROUNDING * diagonal.abs());
        }
        let share = |node_rows| {
            sample.clone().filter(|&row| resists_no_translation(rows, row, node_rows)).count() as f64
        };
        let mut sums = [
            asymmetry,
            column_sums,
            squares,
            zeros,
            balanced,
            sumless,
            sample.len() as f64,
            share(2),
            share(3),
        ];
        comm.all_reduce_slice(&mut sums, newt::sum)?;
        let [asymmetry, column_sums, squares, zeros, balanced, sumless, sampled, in_pairs, in_triples] = sums;
        let fits =
            |&(node_rows, count): &(usize, f64)| size.is_multiple_of(node_rows) && 2.0 * count > sampled;
        let survey = Survey {
            is_symmetric: asymmetry.abs() <= ROUNDING * squares.sqrt(),
            has_zero_on_diagonal: zeros > 0.0,
            is_balanced: 2.0 * balanced > size as f64,
            has_zero_row_sums: sumless == size as f64,
            has_zero_column_sums: column_sums.abs() <= ROUNDING * squares.sqrt(),
            node_rows: [(3, in_triples), (2, in_pairs)].into_iter().find(fits).map_or(1, |fit| fit.0),
        };
        Ok((survey, negated))
    }
}

/// Two numbers from -1 to 1 that depend on the index alone.
#[inline(always)]
fn noise(index: usize) -> [f64; 2] {
    let bits = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    [bits as i32, (bits >> 32) as i32].map(|half| f64::from(half) / f64::from(i32::MAX))
}

/// Whether a row couples all components of nodes with `node_rows` rows, and sums to zero over each component.
fn resists_no_translation(rows: &Csr<f64>, row: usize, node_rows: usize) -> bool {
    let mut components = vec![(0.0, 0.0); node_rows];
    for (column, value) in rows.row(row) {
        let (sum, size) = &mut components[column % node_rows];
        (*sum, *size) = (*sum + value, *size + value.abs());
    }
    components.iter().all(|(sum, size)| sum.abs() < 1e-5 * size)
}
