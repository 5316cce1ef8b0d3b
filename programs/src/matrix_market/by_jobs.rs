//! Reads a matrix or a vector by MapReduce jobs: one counts each split's lines, and one parses them.

use anyhow::{bail, ensure};
use newt::mapreduce::{Jobs, Splits};
use newt::{InputPath, Result};
use newt_parallel::fold::gather;
use newt_parallel::shares::{Record, Shares};

use super::fields::Fields;
use super::source::{Preamble, Source, vector_entry};
use super::{MatrixFile, gather_vector, overflow_in, whole};
use crate::sparse::route::Entry;
use crate::sparse::{Partition, SparseRows};

/// The lines of data in a file, numbered from 0.
struct Numbered<'a> {
    source: &'a Source,
    preamble: Option<&'a Preamble>,
    splits: Splits,
    /// The number of each split's first.
    firsts: Vec<u64>,
    total: u64,
}

impl<'a> Numbered<'a> {
    fn count(
        jobs: &mut Jobs,
        path: &InputPath,
        source: &'a Source,
        preamble: Option<&'a Preamble>,
    ) -> Result<Self> {
        let splits = jobs.lines(path)?;
        let mut firsts = gather(jobs, "count the lines", &splits, |mut lines| {
            let mut count = 0;
            while let Some(line) = lines.next_line()? {
                count += u64::from(source.data(preamble, line).is_some());
            }
            Ok(count)
        })?;
        let mut total = 0;
        firsts.iter_mut().for_each(|count| (*count, total) = (total, total + *count));
        Ok(Self { source, preamble, splits, firsts, total })
    }

    /// Has `build` make each part from the entries in its rows, and if `is_mirrored` from those in its columns too.
    fn read<T: Record>(
        &self,
        jobs: &mut Jobs,
        owners: &Partition,
        is_mirrored: bool,
        parse: impl Fn(u64, Fields) -> Result<Option<Entry>, String> + Sync,
        build: impl Fn(usize, Vec<Vec<Entry>>) -> T + Sync,
    ) -> Result<Shares<T>> {
        if let Some(preamble) = self.preamble.filter(|preamble| self.total < preamble.header.entries) {
            // Its sizes cannot be trusted with memory. A faulty line still comes before the file's end.
            self.parse(jobs, owners, false, |number, fields| parse(number, fields).map(|_| None), |_, _| ())?;
            bail!("{}: {}", self.source.last_place()?, preamble.shortfall(self.total));
        }
        self.parse(jobs, owners, is_mirrored, &parse, build)
    }

    fn parse<T: Record>(
        &self,
        jobs: &mut Jobs,
        owners: &Partition,
        is_mirrored: bool,
        parse: impl Fn(u64, Fields) -> Result<Option<Entry>, String> + Sync,
        build: impl Fn(usize, Vec<Vec<Entry>>) -> T + Sync,
    ) -> Result<Shares<T>> {
        Shares::read(
            jobs,
            "read the entries",
            &self.splits,
            |split, mut lines, outbox| {
                let mut number = self.firsts[split];
                while let Some(line) = lines.next_line()? {
                    let Some(fields) = self.source.data(self.preamble, line) else { continue };
                    match parse(number, fields) {
                        Ok(Some(entry)) => {
                            let [own, other] =
                                [entry.row, entry.column].map(|row| owners.owner(row as usize));
                            outbox.push(own, entry)?;
                            if is_mirrored && other != own {
                                outbox.push(other, entry)?;
                            }
                        }
                        Ok(None) => {}
                        Err(fault) => return Ok(Some((line.at, fault))),
                    }
                    number += 1;
                }
                Ok(None)
            },
            |part, batches| Ok(build(part, batches)),
        )
    }
}

impl MatrixFile {
    pub(crate) fn open_for_jobs(jobs: &Jobs, path: &InputPath) -> Result<Self> {
        let source = Source::new(jobs.input(path)?, path)?;
        let preamble = source.read_preamble(true)?;
        Self::with_preamble(source, preamble, path)
    }

    /// Like [`Self::read`] for a square matrix, with as many parts as there are reducers.
    pub(crate) fn read_by_jobs(
        &self,
        jobs: &mut Jobs,
        path: &InputPath,
    ) -> Result<(Shares<SparseRows>, Partition)> {
        let (source, preamble) = (&self.source, &self.preamble);
        self.check_size(jobs.memory_limit(), jobs.reducers())?;
        let (owners, mirror) = (Partition::even(self.rows(), jobs.reducers()), preamble.header.mirror());
        let read = Numbered::count(jobs, path, source, Some(preamble))?.read(
            jobs,
            &owners,
            mirror.is_some(),
            |number, fields| preamble.entry(number, fields),
            |part, batches| SparseRows::assemble(owners.clone(), part, batches, mirror),
        )?;
        let flaws = read.glean(jobs, "check the entries", |rows| rows.as_ref().err().copied())?;
        match flaws.into_iter().flatten().min() {
            Some(flaw) => Err(whole::explain(source, preamble, flaw)?),
            None => {
                let rows = Shares::make(jobs, "keep the rows", |part| match &*read.get(part)? {
                    Ok(rows) => Ok(rows.clone()),
                    Err(_) => bail!("{path} changed while it was being read"),
                })?;
                Ok((rows, owners))
            }
        }
    }
}

/// Like [`read_vector`](super::read_vector).
pub fn read_vector_by_jobs(
    jobs: &mut Jobs,
    path: &InputPath,
    owners: &Partition,
) -> Result<Shares<Vec<f64>>> {
    let (source, length) = (Source::new(jobs.input(path)?, path)?, owners.rows() as u64);
    let preamble = source.read_preamble(false)?;
    preamble.as_ref().map(|preamble| preamble.expect_vector(owners.rows())).transpose()?;
    let lines = Numbered::count(jobs, path, &source, preamble.as_ref())?;
    let vector = lines.read(
        jobs,
        owners,
        false,
        |number, fields| match &preamble {
            None => vector_entry(number, length, fields),
            Some(preamble) => Ok(preamble.entry(number, fields)?.map(|entry| Entry {
                row: entry.row.max(entry.column),
                column: 0,
                ..entry
            })),
        },
        |part, batches| gather_vector(owners.range(part), batches),
    )?;
    ensure!(
        preamble.is_some() || lines.total == length,
        "{path}: expected {length} values, found {}",
        lines.total
    );
    let overflows = vector
        .glean(jobs, "check the values", |values| values.iter().position(|value| !value.is_finite()))?;
    match (0..).zip(overflows).find_map(|(part, row)| Some(owners.range(part).start + row?)) {
        Some(row) => Err(overflow_in(path, row)),
        None => Ok(vector),
    }
}
