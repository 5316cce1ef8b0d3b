//! Reads Matrix Market matrices, and vectors in any format.
//!
//! Each rank parses its own part of the input and sends the entries to the owners of their rows. Every rank
//! must make the same calls, and for bad input every rank gets the same error: the first fault in the input,
//! with its file and line.

use std::convert::identity;

use anyhow::{anyhow, bail};
use newt::mapreduce::Jobs;
use newt::{Comm, Input, InputPath, Position, Result};
use newt_formats::entries::{Entries, Format, Header, Symmetry};
use newt_formats::vector::{self, VectorOptions};
use newt_parallel::memory;
use newt_parallel::partitioned::Partitioned;
use newt_parallel::ranks::on_first_rank;

use crate::sparse::{Flaw, Partition, SparseRows};

/// The least memory that an entry takes while a matrix is read: in transit, and in its row.
const BYTES_PER_ENTRY: u64 = 16 + 12;

/// A Matrix Market file whose header has been read.
pub struct MatrixFile {
    input: Input,
    entries: Entries,
}

impl MatrixFile {
    /// Reads the header. A complex matrix is refused.
    ///
    /// Cost: rank 0 reads, and then one broadcast.
    pub fn open(comm: &mut Comm, path: &InputPath) -> Result<Self> {
        let input = comm.input(path)?;
        Ok(Self { entries: on_first_rank(comm, || Entries::matrix(&input, path.as_str()))?, input })
    }

    /// Like [`Self::open`], in a MapReduce program.
    pub fn open_for_jobs(jobs: &Jobs, path: &InputPath) -> Result<Self> {
        let input = jobs.input(path)?;
        Ok(Self { entries: Entries::matrix(&input, path.as_str())?, input })
    }

    /// The file's name, as errors give it.
    pub fn name(&self) -> &str {
        &self.entries.name
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.entries.header.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.entries.header.columns
    }

    /// Whether the file holds one triangle of a symmetric matrix.
    pub fn is_declared_symmetric(&self) -> bool {
        self.entries.header.symmetry == Symmetry::Symmetric
    }

    /// Fails unless the matrix has as many rows as columns.
    pub fn require_square(&self) -> Result<()> {
        let (rows, columns) = (self.rows(), self.columns());
        let reason = format!("the matrix is not square: it has {rows} rows and {columns} columns");
        if rows == columns { Ok(()) } else { Err(self.refuse(&reason)) }
    }

    /// An error that points at the header's size line.
    pub fn refuse(&self, reason: &str) -> anyhow::Error {
        self.entries.refuse(reason)
    }

    /// Refuses a header that declares far more rows than entries, or more entries than `parts` with `memory` each hold.
    fn check_size(&self, memory: Option<u64>, parts: usize) -> Result<()> {
        self.entries.check_rows()?;
        let Header { entries, format, .. } = self.entries.header;
        let bytes: u64 = self.input.files().iter().map(|file| file.length).sum();
        // A count that the file cannot hold is left for the reader to report. An array's zeros take no room.
        if format != Format::Array && entries <= bytes / 4 {
            memory::require_within(memory, entries / parts as u64 * BYTES_PER_ENTRY, self.name())?;
        }
        Ok(())
    }

    /// Reads the whole matrix, both triangles included, giving each rank about the same number of rows.
    ///
    /// Cost: each entry travels once to the owner of its row, and a mirrored entry also to the owner of its column.
    pub fn read(&self, comm: &mut Comm) -> Result<SparseRows> {
        self.check_size(comm.memory_limit(), comm.ranks())?;
        let partition = Partition::even(self.rows(), comm.ranks());
        let lists = self.entries.on_ranks(comm, &self.input, &partition, identity)?;
        let rows = SparseRows::assemble(partition, comm.rank(), lists, self.entries.header.mirror());
        match (comm.all_reduce(rows.as_ref().err().copied(), |a, b| a.into_iter().chain(b).min())?, rows) {
            (None, Ok(rows)) => Ok(rows),
            (Some(flaw), _) | (None, Err(flaw)) => bail!(on_first_rank(comm, || self.explain(flaw))?),
        }
    }

    /// Like [`Self::read`] for a square matrix, whose rows are divided among the reducers by [`Partition::even`].
    pub fn read_by_jobs(&self, jobs: &mut Jobs, path: &InputPath) -> Result<Partitioned<SparseRows>> {
        self.check_size(jobs.memory_limit(), jobs.reducers())?;
        let (owners, splits) = (Partition::even(self.rows(), jobs.reducers()), jobs.lines(path)?);
        let read = self.entries.by_jobs(jobs, &splits, &owners, identity, |part, batches| {
            SparseRows::assemble(owners.clone(), part, batches, self.entries.header.mirror())
        })?;
        let flaws = read.map_collect(jobs, "check the entries", |rows| rows.as_ref().err().copied())?;
        if let Some(flaw) = flaws.into_iter().flatten().min() {
            bail!(self.explain(flaw)?);
        }
        Partitioned::from_fn(jobs, "keep the rows", |part| match &*read.get(part)? {
            Ok(rows) => Ok(rows.clone()),
            Err(_) => bail!("{path} changed while it was being read"),
        })
    }

    /// Reads, on this thread, a square matrix that has at least as many entries as rows.
    pub fn read_whole(&self) -> Result<SparseRows> {
        let Header { rows, columns, entries, .. } = self.entries.header;
        if rows != columns {
            return Err(self.refuse(&format!("the matrix is not square: {rows} x {columns}")));
        }
        let mut given = Vec::new();
        self.entries.for_each(&self.input, |_, entry| given.push(entry))?;
        // Each row takes memory, so a short file must not be able to declare a huge number of them.
        if entries < rows as u64 {
            return Err(self.refuse(&format!("{entries} entries cannot fill the diagonal of {rows} rows")));
        }
        SparseRows::assemble(Partition::even(rows, 1), 0, vec![given], self.entries.header.mirror())
            .or_else(|flaw| bail!(self.explain(flaw)?))
    }

    /// The error message for a flaw. To find the lines at fault, this thread may read the whole file again.
    fn explain(&self, flaw: Flaw) -> Result<String> {
        let (row, column) = match flaw {
            Flaw::Overflow((i, j)) => {
                let (name, i, j) = (self.name(), i + 1, j + 1);
                return Ok(format!("{name}: the sum of the entries at ({i}, {j}) overflows"));
            }
            Flaw::BothTriangles(place) => place,
        };
        let mut places: Vec<(Position, u32, u32)> = Vec::new();
        self.entries.for_each(&self.input, |at, entry| {
            let is_either = [(row, column), (column, row)].contains(&(entry.row, entry.column));
            if is_either && places.iter().all(|&(_, seen, _)| seen != entry.row + 1) {
                places.push((at, entry.row + 1, entry.column + 1));
            }
        })?;
        let [(earlier, ..), (later, i, j)] = places[..] else {
            return Err(anyhow!("{} changed while it was being read", self.name()));
        };
        let other = match earlier.file == later.file {
            true => format!("line {}", self.input.line_number(earlier)?),
            false => self.input.place(earlier)?,
        };
        Ok(format!(
            "{}: entry ({i}, {j}) is also given as ({j}, {i}) on {other}; \
             a symmetric file holds only one of the two, so remove one or declare the matrix general",
            self.input.place(later)?
        ))
    }
}

/// Reads a vector with an entry for each row of `partition`, and returns this rank's entries.
///
/// It is a Matrix Market file with one column or one row, one value a line, or the only column of numbers in a table.
pub fn read_vector(comm: &mut Comm, path: &InputPath, partition: &Partition) -> Result<Vec<f64>> {
    vector::read(comm, path, partition, &VectorOptions::default())
}
