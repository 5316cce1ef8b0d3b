//! Points that are known only by a matrix of their distances.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::medoids::Points;

/// Each point has its row of the matrix up to the diagonal, so that the row's length is the point's number. That is
/// half the matrix, and gives a distance the same bits in both directions. Lists made by `select` share the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Distances {
    rows: Vec<Arc<[f64]>>,
}

impl Distances {
    /// From the columns of `count` rows of a matrix, from row `first` on. Each column is dropped once it is copied.
    pub(super) fn new(
        columns: impl IntoIterator<Item = impl AsRef<[f64]>>,
        first: usize,
        count: usize,
    ) -> Self {
        let mut rows: Vec<Vec<f64>> = (first..first + count).map(Vec::with_capacity).collect();
        for (number, column) in columns.into_iter().enumerate() {
            let below_diagonal =
                rows.iter_mut().zip(column.as_ref()).skip((number + 1).saturating_sub(first));
            // Rounding can leave a zero slightly negative.
            below_diagonal.for_each(|(row, &value)| row.push(if value > 0.0 { value } else { 0.0 }));
        }
        Distances { rows: rows.into_iter().map(Arc::from).collect() }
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

    /// What a further list takes, which also suits the cost of looking a distance up.
    fn bytes(&self) -> u64 {
        size_of_val(&self.rows[..]) as u64
    }
}
