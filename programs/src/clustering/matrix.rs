//! Tests whether a square table is a matrix of distances.
//!
//! The table is cut into square tiles, and each tile meets its mirror image on one rank or in one reducer.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;

use newt::mapreduce::{Jobs, Pairs, Records};
use newt::{Comm, Result};
use newt_parallel::fold::fold;
use serde::{Deserialize, Serialize};

use super::dataset::Dataset;
use super::splits::Splits;

/// The rows and columns of a tile. The rows of one tile's height are a *band*.
const TILE_SIDE: usize = 128;

/// How far an entry may differ from its mirror image, relative to the larger. Single precision stays within this.
const MAX_RELATIVE_ROUNDING: f64 = 1e-6;

/// How far rounding may move a zero, relative to the largest entry or to 1 if that is less. One minus a correlation
/// or a cosine has such errors.
const MAX_ROUNDING_OF_ZERO: f64 = 4e-7;

/// Consecutive rows of a square table.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub columns: &'a [Vec<f64>],
    pub first_row: usize,
}

/// An entry that no matrix of distances has.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Fault {
    row: usize,
    column: usize,
    value: f64,
    /// The entry's mirror image, if the fault is that they differ.
    mirror: Option<f64>,
}

/// Those rows of a tile that one strip has.
#[derive(Serialize, Deserialize)]
struct Block {
    rows: Range<usize>,
    columns: Range<usize>,
    /// Column after column.
    values: Vec<f64>,
}

/// What the first look at the table finds.
#[derive(Serialize, Deserialize)]
struct Extremes {
    largest: f64,
    /// The first of the diagonal entries that are farthest from zero.
    on_diagonal: Option<Fault>,
}

/// A fault of the table, if it has any. It is the same however the rows are spread.
///
/// Cost: one all-reduce. If the diagonal is zero, also an all-to-all for each band, and another all-reduce.
pub(super) fn fault_on_ranks(comm: &mut Comm, strip: Strip) -> Result<Option<Fault>> {
    let extremes = comm.all_reduce(strip.extremes(), Extremes::followed_by)?;
    if let Some(fault) = extremes.fault() {
        return Ok(Some(fault));
    }
    let (ranks, mut first) = (comm.ranks(), None);
    for band in 0..strip.bands() {
        let mut outgoing: Vec<Vec<(usize, Block)>> = (0..ranks).map(|_| Vec::new()).collect();
        strip.blocks(band).for_each(|(other, block)| outgoing[other % ranks].push((other, block)));
        let mut pairs = BTreeMap::<usize, Vec<Block>>::new();
        for (other, block) in comm.all_to_all(&outgoing)?.into_iter().flatten() {
            pairs.entry(other).or_default().push(block);
        }
        first = earliest(pairs.values().filter_map(|blocks| compare(blocks, extremes.zero())).chain(first));
    }
    Ok(comm.all_reduce(first, |one, other| earliest(one.into_iter().chain(other)))?)
}

/// The same, by jobs.
///
/// Cost: one job. If the diagonal is zero, also one that shuffles the table.
pub(super) fn fault_by_jobs(jobs: &mut Jobs, table: &Splits) -> Result<Option<Fault>> {
    let look = |own: Dataset| own.strip().extremes();
    let extremes = fold(jobs, "check the diagonal", table, look, Extremes::followed_by)?;
    if let Some(fault) = extremes.fault() {
        return Ok(Some(fault));
    }
    let faults = jobs
        .map("compare the triangles", table, |_, own, out: &mut Pairs<(usize, usize), Block>| {
            let strip = own.strip();
            for band in 0..strip.bands() {
                strip.blocks(band).try_for_each(|(other, block)| out.emit(&(band, other), block))?;
            }
            Ok(())
        })
        .reduce(|_, _, blocks, out: &mut Records<Fault>| {
            compare(&Vec::from_iter(blocks), extremes.zero()).map_or(Ok(()), |fault| out.push(fault))
        })?;
    Ok(earliest(jobs.collect(&faults)?.into_iter()))
}

impl Strip<'_> {
    fn rows(self) -> Range<usize> {
        self.first_row..self.first_row + self.columns.first().map_or(0, Vec::len)
    }

    fn bands(self) -> usize {
        self.columns.len().div_ceil(TILE_SIDE)
    }

    fn extremes(self) -> Extremes {
        let entry = |row: usize| Fault {
            row,
            column: row,
            value: self.columns[row][row - self.first_row],
            mirror: None,
        };
        Extremes {
            largest: self.columns.iter().flatten().copied().fold(0.0, f64::max),
            on_diagonal: farthest_from_zero(self.rows().map(entry)),
        }
    }

    /// This strip's part of a band's tiles up to the diagonal and of their mirror images, each with the other band
    /// that it lies in.
    fn blocks(self, band: usize) -> impl Iterator<Item = (usize, Block)> {
        (0..=band).flat_map(move |other| {
            let mirror = if other < band { self.block(other, band) } else { None };
            self.block(band, other).into_iter().chain(mirror).map(move |block| (other, block))
        })
    }

    fn block(self, row_band: usize, column_band: usize) -> Option<Block> {
        let within = |band: usize, all: Range<usize>| {
            all.start.max(band * TILE_SIDE)..all.end.min((band + 1) * TILE_SIDE)
        };
        let (rows, columns) = (within(row_band, self.rows()), within(column_band, 0..self.columns.len()));
        if rows.is_empty() {
            return None;
        }
        let places = rows.start - self.first_row..rows.end - self.first_row;
        let values = self.columns[columns.clone()].iter().flat_map(|column| &column[places.clone()]);
        Some(Block { values: values.copied().collect(), rows, columns })
    }
}

impl Extremes {
    fn followed_by(self, later: Extremes) -> Extremes {
        let on_diagonal = farthest_from_zero(self.on_diagonal.into_iter().chain(later.on_diagonal));
        Extremes { largest: self.largest.max(later.largest), on_diagonal }
    }

    /// The size up to which an entry counts as zero.
    fn zero(&self) -> f64 {
        MAX_ROUNDING_OF_ZERO * self.largest.min(1.0)
    }

    fn fault(&self) -> Option<Fault> {
        self.on_diagonal.filter(|entry| entry.value.abs() > self.zero())
    }
}

impl Block {
    fn entries(&self) -> impl Iterator<Item = ((usize, usize), f64)> {
        let places = self.columns.clone().flat_map(|column| self.rows.clone().map(move |row| (row, column)));
        places.zip(self.values.iter().copied())
    }
}

/// The first fault in the blocks that make up a tile and its mirror image.
fn compare(blocks: &[Block], zero: f64) -> Option<Fault> {
    let cell = |row: usize, column: usize| {
        (usize::from(row < column) * TILE_SIDE + column % TILE_SIDE) * TILE_SIDE + row % TILE_SIDE
    };
    let mut cells = vec![0.0; 2 * TILE_SIDE * TILE_SIDE];
    blocks
        .iter()
        .flat_map(Block::entries)
        .for_each(|((row, column), value)| cells[cell(row, column)] = value);
    earliest(blocks.iter().flat_map(Block::entries).filter_map(|((row, column), value)| {
        let mirror = cells[cell(column, row)];
        let differs = (value - mirror).abs() > zero + MAX_RELATIVE_ROUNDING * value.max(mirror);
        // A negative mirror image is the fault itself.
        let mirror = Some(mirror).filter(|&mirror| differs && value.min(mirror) >= -zero);
        (value < -zero || mirror.is_some()).then_some(Fault { row, column, value, mirror })
    }))
}

fn earliest(faults: impl Iterator<Item = Fault>) -> Option<Fault> {
    faults.min_by_key(|fault| (fault.row, fault.column))
}

fn farthest_from_zero(entries: impl Iterator<Item = Fault>) -> Option<Fault> {
    entries.reduce(|best, next| if next.value.abs() > best.value.abs() { next } else { best })
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (row, column, value) = (self.row + 1, self.column + 1, self.value);
        let rule = match self.mirror {
            Some(_) => "is not symmetric",
            None if row == column => "is not zero on the diagonal",
            None => "has a negative entry",
        };
        write!(f, "the matrix of distances {rule}: row {row}, column {column} is {value:?}")?;
        if let Some(mirror) = self.mirror {
            write!(f, ", but row {column}, column {row} is {mirror:?}")?;
        }
        write!(f, " (counting from 1, without names)")
    }
}
