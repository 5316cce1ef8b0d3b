//! A matrix that is held in memory, as an operator.

use std::sync::OnceLock;

use newt::{Comm, Result};
use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::lanes::SharedVector;
use super::layout::{GhostRequests, Layout};
use super::mirror::DiagonalIndex;
use super::operator::{Extent, Operator};
use super::slices::{BLOCK_ROWS, Row, Slices};
use crate::sparse::Partition;

/// This rank's rows of a square matrix.
#[derive(Serialize, Deserialize)]
pub struct StoredMatrix {
    layout: Layout,
    pub(super) slices: Slices,
    /// Each block's [`Extent::reach`].
    reaches: Vec<u32>,
    inverse_diagonal: Option<Vec<f64>>,
    /// The entries on all ranks after [`StoredMatrix::connect`], and on this rank before it.
    entries: u64,
    /// What `inverse_diagonal` would be, in a matrix without a preconditioner. It is computed when first needed.
    #[serde(skip)]
    row_weights: OnceLock<Vec<f64>>,
}

/// The columns that belong to other ranks, with a table that narrows the search for one.
#[derive(Default)]
struct Ghosts {
    columns: Vec<u32>,
    shift: u32,
    /// Where the columns with each value of `column >> shift` start.
    buckets: Vec<u32>,
}

impl Ghosts {
    fn new(mut columns: Vec<u32>) -> Self {
        columns.sort_unstable();
        columns.dedup();
        columns.shrink_to_fit();
        let Some(&last) = columns.last() else { return Self::default() };
        let shift = (last as usize / columns.len()).max(1).ilog2();
        let mut buckets = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            buckets.resize((column >> shift) as usize + 1, index as u32);
        }
        buckets.push(columns.len() as u32);
        Self { columns, shift, buckets }
    }

    /// The position of `column`, which must be a ghost, in `columns`.
    fn index(&self, column: u32) -> usize {
        let bucket = (column >> self.shift) as usize;
        let (start, end) = (self.buckets[bucket] as usize, self.buckets[bucket + 1] as usize);
        start + self.columns[start..end].partition_point(|&other| other < column)
    }
}

impl StoredMatrix {
    /// Builds one rank's rows without communication. On BSP ranks, [`StoredMatrix::connect`] must follow.
    ///
    /// `source` appends a row's columns and values, by rising column. It is asked for each row twice, so that no
    /// copy of the rows is needed. `jacobi` chooses the Jacobi preconditioner.
    pub fn plan(
        rank: usize,
        partition: Partition,
        jacobi: bool,
        source: impl Fn(usize, &mut Row),
    ) -> (Self, GhostRequests) {
        let own = partition.range(rank);
        let (mut foreign, mut entries, mut count) = (Vec::new(), Row::new(), 0u64);
        for row in own.clone() {
            entries.clear();
            source(row, &mut entries);
            count += entries.len() as u64;
            let columns = entries.iter().map(|&(column, _)| column);
            foreign.extend(columns.filter(|&column| !own.contains(&(column as usize))));
        }
        let ghosts = Ghosts::new(foreign);
        let before = ghosts.columns.partition_point(|&column| (column as usize) < own.start);
        // The ghosts lie on both sides of the rank's own entries, in the order of their columns.
        let ghost_place =
            |index: usize| (index + if index < before { 0 } else { own.len() }) as isize - before as isize;
        let places = (0..).zip(&ghosts.columns).map(|(index, &column)| (column as usize, ghost_place(index)));
        let margins = (before, ghosts.columns.len() - before);
        let (layout, requests) = Layout::plan(rank, partition, margins, places);

        let offset = layout.own().start;
        let mut inverse_diagonal = jacobi.then(|| vec![0.0; layout.padded()]);
        let (mut slices, mut diagonals, mut reaches) =
            (Slices::default(), DiagonalIndex::new(offset), Vec::new());
        let mut block = vec![Row::new(); BLOCK_ROWS];
        for first in (0..own.len()).step_by(BLOCK_ROWS) {
            let rows = &mut block[..BLOCK_ROWS.min(own.len() - first)];
            let mut reach = first + rows.len();
            for (row, entries) in (first..).zip(rows.iter_mut()) {
                entries.clear();
                source(own.start + row, entries);
                for (column, value) in entries {
                    let place = if own.contains(&(*column as usize)) {
                        let local = *column as usize - own.start;
                        reach = reach.max(local + 1);
                        if let Some(inverse) = inverse_diagonal.as_mut().filter(|_| local == row) {
                            inverse[row] = 1.0 / *value;
                        }
                        offset + local
                    } else {
                        offset.wrapping_add_signed(ghost_place(ghosts.index(*column)))
                    };
                    *column = place as u32;
                }
            }
            slices.push_block(rows, &mut diagonals);
            reaches.push(reach as u32);
        }
        slices.shrink_to_fit();
        let row_weights = OnceLock::new();
        (Self { layout, slices, reaches, inverse_diagonal, entries: count, row_weights }, requests)
    }

    /// Tells the other ranks which of their entries this rank needs. Cost: one all-to-all and one all-reduce.
    pub fn connect(&mut self, comm: &mut Comm, requests: &GhostRequests) -> Result<()> {
        self.layout.connect(comm, requests)?;
        self.entries = comm.all_reduce(self.entries, newt::sum)?;
        Ok(())
    }
}

impl Operator for StoredMatrix {
    #[inline]
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn work(&self) -> u64 {
        self.entries
    }

    fn inverse_diagonal(&self) -> Option<&[f64]> {
        self.inverse_diagonal.as_deref()
    }

    fn row_weights(&self) -> Option<&[f64]> {
        let find = || self.slices.diagonal(self.layout.own()).into_iter().map(f64::recip).collect();
        Some(self.inverse_diagonal.as_ref().unwrap_or_else(|| self.row_weights.get_or_init(find)))
    }

    fn blocks(&self) -> usize {
        self.reaches.len()
    }

    #[inline(always)]
    fn extent(&self, block: usize) -> Extent {
        Extent {
            end: ((block + 1) * BLOCK_ROWS).min(self.layout.rows()),
            reach: self.reaches[block] as usize,
        }
    }

    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        block: usize,
        operand: &SharedVector,
        product: &SharedVector,
        interleave: impl FnMut(),
    ) {
        self.slices.multiply(simd, block, operand, product, interleave);
    }
}
