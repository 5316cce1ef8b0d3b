//! The points of `--metric precomputed`, which are known only by a matrix of their distances.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use newt_medoids::Points;

/// Each point has its row of the matrix up to the diagonal, so the row's length is the point's index. Storing
/// one triangle halves the memory and makes distances exactly symmetric. `select` shares the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Distances {
    rows: Vec<Arc<[f64]>>,
}

impl Distances {
    /// Takes the matrix rows with these `numbers`, by column. Only the entries below the diagonal are read.
    pub(super) fn new(columns: &[Vec<f64>], numbers: Range<usize>) -> Self {
        let row = |number: usize| {
            let values = columns[..number].iter().map(|column| column[column.len() - (numbers.end - number)]);
            // Rounding can leave a zero slightly negative.
            values.map(|value| if value > 0.0 { value } else { 0.0 }).collect()
        };
        Distances { rows: numbers.clone().map(row).collect() }
    }

    /// Like `new`, but first frees the entries above the diagonal, so that the rows can reuse their memory.
    pub(super) fn consuming(mut columns: Vec<Vec<f64>>, numbers: Range<usize>) -> Self {
        for (number, column) in columns.iter_mut().enumerate() {
            column.drain(..(number + 1).saturating_sub(numbers.start).min(numbers.len()));
            column.shrink_to_fit();
        }
        Self::new(&columns, numbers)
    }

    /// The memory of the rows, which [`Points::bytes`] leaves out.
    pub(super) fn row_bytes(&self) -> u64 {
        self.rows.iter().map(|row| size_of_val(&**row) as u64).sum()
    }
}

impl Points for Distances {
    fn len(&self) -> usize {
        self.rows.len()
    }

    fn select(&self, indices: &[usize]) -> Self {
        Distances { rows: indices.iter().map(|&index| self.rows[index].clone()).collect() }
    }

    fn append(&mut self, other: &Self) {
        self.rows.extend_from_slice(&other.rows);
    }

    fn distances(&self, source: &Self, from: usize, start: usize, out: &mut [f64]) {
        let origin = &source.rows[from];
        for (distance, row) in out.iter_mut().zip(&self.rows[start..]) {
            *distance = match row.len().cmp(&origin.len()) {
                Ordering::Less => origin[row.len()],
                Ordering::Equal => 0.0,
                Ordering::Greater => row[origin.len()],
            };
        }
    }

    fn obeys_triangle(&self) -> bool {
        false
    }

    /// Counts only the pointers, since lists share their rows. That size also suits the cost of a lookup.
    fn bytes(&self) -> u64 {
        size_of_val(&self.rows[..]) as u64
    }
}
