//! Reads Matrix Market matrices, and vectors in that form or as one value a line.
//!
//! Each rank parses its own part of the input and sends the entries to the owners of their rows. Every rank
//! must make the same calls, and for bad input every rank gets the same error: the first fault in the input,
//! with its file and line.

mod by_jobs;
mod fields;
mod header;
mod source;
mod whole;

use std::ops::Range;

use anyhow::anyhow;
use newt::{Comm, InputPath, Result};

pub(crate) use self::by_jobs::read_vector_by_jobs;
pub(crate) use self::fields::unexpected;
pub(crate) use self::header::is_banner;
use self::header::{Format, Header, Symmetry};
use self::source::{Preamble, Source};
pub(crate) use self::whole::{read_square_matrix, read_whole_vector};
use crate::sparse::route::Entry;
use crate::sparse::{Flaw, Partition, SparseRows};
use newt_parallel::memory;
use newt_parallel::ranks::first_of_ranks;

/// How many more rows a matrix may have than its entries can fill. It bounds what a header makes us allocate.
const MAX_EMPTY_ROWS: u64 = 10_000_000;

/// The least memory that an entry takes while a matrix is read: in transit, and in its row.
const BYTES_PER_ENTRY: u64 = 16 + 12;

/// A Matrix Market file whose header has been read.
pub struct MatrixFile {
    source: Source,
    preamble: Preamble,
}

impl MatrixFile {
    /// Reads the header. A complex matrix is refused.
    pub fn open(comm: &mut Comm, path: &InputPath) -> Result<Self> {
        let source = Source::open(comm, path)?;
        let preamble = source.preamble(comm, true)?;
        Self::with_preamble(source, preamble, path)
    }

    fn with_preamble(source: Source, preamble: Option<Preamble>, path: &InputPath) -> Result<Self> {
        Ok(Self { source, preamble: preamble.ok_or_else(|| anyhow!("{path} has no Matrix Market banner"))? })
    }

    /// The file's name, as errors give it.
    pub fn name(&self) -> &str {
        self.source.name()
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.preamble.header.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.preamble.header.columns
    }

    /// Whether the file holds one triangle of a symmetric matrix.
    pub fn is_declared_symmetric(&self) -> bool {
        self.preamble.header.symmetry == Symmetry::Symmetric
    }

    /// An error that points at the header's size line.
    pub fn refuse(&self, reason: &str) -> anyhow::Error {
        anyhow!("{}: {reason}", self.preamble.place)
    }

    /// Refuses sizes that the file does not bear out, or that `parts` cannot hold with `memory` each.
    fn check_size(&self, memory: Option<u64>, parts: usize) -> Result<()> {
        let Header { rows, entries, format, .. } = self.preamble.header;
        if rows as u64 > entries.saturating_mul(2).saturating_add(MAX_EMPTY_ROWS) {
            return Err(self.refuse(&format!(
                "the header declares {rows} rows but only {entries} entries; \
                 at most {MAX_EMPTY_ROWS} rows may be empty"
            )));
        }
        // A count that the file cannot hold is left for the reader to report. An array's zeros take no room.
        if format != Format::Array && entries <= self.source.bytes() / 4 {
            memory::require_within(memory, entries / parts as u64 * BYTES_PER_ENTRY, self.name())?;
        }
        Ok(())
    }

    /// Reads the whole matrix, both triangles included, giving each rank about as many rows.
    pub fn read(&self, comm: &mut Comm) -> Result<SparseRows> {
        self.check_size(comm.memory_limit(), comm.ranks())?;
        let partition = Partition::even(self.rows(), comm.ranks());
        let lists = self.source.entries(comm, &self.preamble, &partition, |entry| entry)?;
        let rows = SparseRows::assemble(partition, comm.rank(), lists, self.preamble.header.mirror());
        match (comm.all_reduce(rows.as_ref().err().copied(), |a, b| a.into_iter().chain(b).min())?, rows) {
            (None, Ok(rows)) => Ok(rows),
            (Some(flaw), _) | (None, Err(flaw)) => Err(match flaw {
                Flaw::Overflow(place) => self.source.overflow_at(place),
                Flaw::BothTriangles(place) => self.both_triangles(comm, place)?,
            }),
        }
    }

    fn both_triangles(&self, comm: &mut Comm, (row, column): (u32, u32)) -> Result<anyhow::Error> {
        let mut find = |row, column| {
            self.source.line_of_entry(comm, &self.preamble, row, column).map(|at| (at, row, column))
        };
        let mut places = [find(row, column)?, find(column, row)?];
        places.sort_unstable();
        self.source.both_triangles(places)
    }
}

/// Reads a vector with an entry for each row of `partition`, and returns this rank's entries.
///
/// It is a Matrix Market file with one column or one row, or one value a line in one file or several.
pub fn read_vector(comm: &mut Comm, path: &InputPath, partition: &Partition) -> Result<Vec<f64>> {
    let (source, length) = (Source::open(comm, path)?, partition.rows());
    let lists =
        match source.preamble(comm, false)? {
            None => source.values(comm, partition)?,
            Some(preamble) => {
                preamble.expect_vector(length)?;
                let rows = preamble.header.rows;
                source.entries(comm, &preamble, partition, |entry| {
                    if rows == 1 { entry.transposed() } else { entry }
                })?
            }
        };
    let own = partition.range(comm.rank());
    let vector = gather_vector(own.clone(), lists);
    let overflowed = own.zip(&vector).find(|(_, value)| !value.is_finite()).map(|(row, _)| row);
    first_of_ranks(comm, overflowed)?.map_or(Ok(vector), |row| Err(overflow_in(path, row)))
}

fn gather_vector(own: Range<usize>, lists: Vec<Vec<Entry>>) -> Vec<f64> {
    let mut vector = vec![0.0; own.len()];
    for entry in lists.into_iter().flatten() {
        vector[entry.row as usize - own.start] += entry.value;
    }
    vector
}

fn overflow_in(path: &InputPath, row: usize) -> anyhow::Error {
    anyhow!("{path}: the sum of the entries in row {} overflows", row + 1)
}
