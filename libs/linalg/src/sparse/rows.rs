//! One rank's rows in compressed sparse row (CSR) form.

use std::ops::Range;

use newt::{Comm, Result, ensure};
use newt_formats::entries::MAX_DIMENSION;
use newt_parallel::partition::Partition;
use newt_parallel::route::Entry;
use serde::{Deserialize, Serialize};

use crate::distributed::Csr;

/// This rank's rows of a matrix. Indices are global and start at zero; each row is sorted by column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SparseRows {
    pub(super) partition: Partition,
    pub(super) own: Range<usize>,
    pub(super) starts: Vec<usize>,
    pub(super) columns: Vec<u32>,
    pub(super) values: Vec<f64>,
}

impl SparseRows {
    /// A square matrix with this many rows, shared as by [`Partition::even`]. `entries` is asked for the columns and
    /// values of each of this rank's rows, in any order. Values for the same column are added.
    ///
    /// Cost: no communication.
    pub fn from_fn<Entries: IntoIterator<Item = (usize, f64)>>(
        comm: &Comm,
        size: usize,
        mut entries: impl FnMut(usize) -> Entries,
    ) -> Result<SparseRows> {
        ensure!(size <= MAX_DIMENSION, "a matrix may have {MAX_DIMENSION} rows, not {size}");
        let partition = Partition::even(size, comm.ranks());
        let (own, mut starts, mut columns, mut values) =
            (partition.range(comm.rank()), vec![0], Vec::new(), Vec::new());
        for row in own.clone() {
            let mut given = Vec::from_iter(entries(row));
            given.sort_by_key(|&(column, _)| column);
            for terms in given.chunk_by(|a, b| a.0 == b.0) {
                let (column, value) = (terms[0].0, terms.iter().map(|term| term.1).sum::<f64>());
                ensure!(
                    column < size,
                    "row {row} has column {column}, but the columns are 0 to {}",
                    size - 1
                );
                ensure!(value.is_finite(), "the entry in row {row} and column {column} is {value}");
                columns.push(column as u32);
                values.push(value);
            }
            starts.push(columns.len());
        }
        Ok(SparseRows { partition, own, starts, columns, values })
    }

    /// Takes `rank`'s rows, which must be sorted by column.
    pub(crate) fn from_parts(partition: Partition, rank: usize, rows: Csr<f64>) -> SparseRows {
        let Csr { starts, columns, values } = rows;
        SparseRows { own: partition.range(rank), partition, starts, columns, values }
    }

    pub(crate) fn into_parts(self) -> (Partition, Csr<f64>) {
        (self.partition, Csr { starts: self.starts, columns: self.columns, values: self.values })
    }

    /// Which rank owns which rows.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// The rows that this rank owns.
    pub fn own(&self) -> Range<usize> {
        self.own.clone()
    }

    /// The columns and values of `row`, which this rank must own.
    #[inline]
    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let local = row - self.own.start;
        let span = self.starts[local]..self.starts[local + 1];
        (&self.columns[span.clone()], &self.values[span])
    }

    /// The value at a column in one of this rank's rows; zero if none is stored.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (columns, values) = self.row(row);
        columns.binary_search(&(column as u32)).map_or(0.0, |at| values[at])
    }

    /// Appends the columns and values of `row`.
    #[inline]
    pub fn copy_row(&self, row: usize, entries: &mut Vec<(u32, f64)>) {
        let (columns, values) = self.row(row);
        entries.extend(columns.iter().copied().zip(values.iter().copied()));
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        self.own().flat_map(|row| {
            let (columns, values) = self.row(row);
            columns.iter().zip(values).map(move |(&column, &value)| Entry { row: row as u32, column, value })
        })
    }
}
