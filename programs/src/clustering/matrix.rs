//! Checks whether a square table is a matrix of distances: symmetric, non-negative and zero on the diagonal.
//!
//! The table is cut into square tiles, and one rank or reducer compares each tile with its mirror image.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;

use newt::mapreduce::{Jobs, Pairs, Records, Source};
use newt::{Comm, Result};
use newt_parallel::fold::fold;
use serde::{Deserialize, Serialize};

/// The rows and columns of a tile. The rows of one tile's height are a *band*.
const TILE_SIDE: usize = 128;

/// An entry may differ from its mirror image by this fraction of the larger, as single precision needs.
const MAX_RELATIVE_ROUNDING: f64 = 1e-6;

/// Rounding may move a zero by this fraction of the largest entry, or of 1 if that is less. A distance
/// computed as one minus a correlation or a cosine has such errors.
const MAX_ROUNDING_OF_ZERO: f64 = 4e-7;

/// Consecutive rows of a square table.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub columns: &'a [Vec<f64>],
    pub first_row: usize,
}

/// An entry that no matrix of distances has.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Violation {
    row: usize,
    column: usize,
    value: f64,
    /// The value of the entry's mirror image, if the two differ.
    mirror: Option<f64>,
}

/// The rows of a tile that lie in one strip.
#[derive(Serialize, Deserialize)]
struct Block {
    rows: Range<usize>,
    columns: Range<usize>,
    /// The entries, in column-major order.
    values: Vec<f64>,
}

/// What the first pass over the table finds.
#[derive(Serialize, Deserialize)]
struct Extremes {
    largest: f64,
    /// The first of the diagonal entries that are farthest from zero.
    on_diagonal: Option<Violation>,
}

/// An entry that shows that the table is no matrix of distances. The number of ranks does not affect which.
///
/// Cost: one all-reduce. If the diagonal is zero, also an all-to-all for each band, and another all-reduce.
pub(super) fn check_on_ranks(comm: &mut Comm, strip: Strip) -> Result<Option<Violation>> {
    let extremes = comm.all_reduce(strip.extremes(), Extremes::merge)?;
    if let Some(violation) = extremes.violation() {
        return Ok(Some(violation));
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

/// Like [`check_on_ranks`], in MapReduce jobs. `strip_of` gives the rows of a split.
///
/// Cost: one job. If the diagonal is zero, also one that shuffles the table.
pub(super) fn check_in_jobs<S: Source>(
    jobs: &mut Jobs,
    table: &S,
    strip_of: fn(&S::Split) -> Strip,
) -> Result<Option<Violation>> {
    let extremes_of = |own| strip_of(&own).extremes();
    let extremes = fold(jobs, "check the diagonal", table, extremes_of, Extremes::merge)?;
    if let Some(violation) = extremes.violation() {
        return Ok(Some(violation));
    }
    let violations = jobs
        .map("compare the triangles", table, |_, own, out: &mut Pairs<(usize, usize), Block>| {
            let strip = strip_of(&own);
            for band in 0..strip.bands() {
                strip.blocks(band).try_for_each(|(other, block)| out.emit(&(band, other), block))?;
            }
            Ok(())
        })
        .reduce(|_, _, blocks, out: &mut Records<Violation>| {
            compare(&Vec::from_iter(blocks), extremes.zero()).map_or(Ok(()), |violation| out.push(violation))
        })?;
    Ok(earliest(jobs.collect(&violations)?.into_iter()))
}

impl Strip<'_> {
    fn rows(self) -> Range<usize> {
        self.first_row..self.first_row + self.columns.first().map_or(0, Vec::len)
    }

    fn bands(self) -> usize {
        self.columns.len().div_ceil(TILE_SIDE)
    }

    fn extremes(self) -> Extremes {
        let value = |row: usize| self.columns[row][row - self.first_row];
        let entry = |row| Violation { row, column: row, value: value(row), mirror: None };
        Extremes {
            largest: self.columns.iter().flatten().copied().fold(0.0, f64::max),
            on_diagonal: farthest_from_zero(self.rows().map(entry)),
        }
    }

    /// This strip's blocks of a band's tiles up to the diagonal, and of the mirror images of those tiles.
    /// Each block comes with the number of the other band that it lies in.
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
        let positions = rows.start - self.first_row..rows.end - self.first_row;
        let values = self.columns[columns.clone()].iter().flat_map(|column| &column[positions.clone()]);
        Some(Block { values: values.copied().collect(), rows, columns })
    }
}

impl Extremes {
    fn merge(self, later: Extremes) -> Extremes {
        let on_diagonal = farthest_from_zero(self.on_diagonal.into_iter().chain(later.on_diagonal));
        Extremes { largest: self.largest.max(later.largest), on_diagonal }
    }

    /// The size up to which an entry counts as zero.
    fn zero(&self) -> f64 {
        MAX_ROUNDING_OF_ZERO * self.largest.min(1.0)
    }

    fn violation(&self) -> Option<Violation> {
        self.on_diagonal.filter(|entry| entry.value.abs() > self.zero())
    }
}

impl Block {
    fn entries(&self) -> impl Iterator<Item = ((usize, usize), f64)> {
        let cells = self.columns.clone().flat_map(|column| self.rows.clone().map(move |row| (row, column)));
        cells.zip(self.values.iter().copied())
    }
}

/// The first violation in the blocks that make up a tile and its mirror image.
fn compare(blocks: &[Block], zero: f64) -> Option<Violation> {
    let cell = |row: usize, column: usize| {
        (usize::from(row < column) * TILE_SIDE + column % TILE_SIDE) * TILE_SIDE + row % TILE_SIDE
    };
    let mut cells = vec![0.0; 2 * TILE_SIDE * TILE_SIDE];
    let entries = || blocks.iter().flat_map(Block::entries);
    entries().for_each(|((row, column), value)| cells[cell(row, column)] = value);
    earliest(entries().filter_map(|((row, column), value)| {
        let mirror = cells[cell(column, row)];
        let differs = (value - mirror).abs() > zero + MAX_RELATIVE_ROUNDING * value.max(mirror);
        // If either entry is negative, that violation is reported instead of the asymmetry.
        let mirror = Some(mirror).filter(|&mirror| differs && value.min(mirror) >= -zero);
        (value < -zero || mirror.is_some()).then_some(Violation { row, column, value, mirror })
    }))
}

fn earliest(violations: impl Iterator<Item = Violation>) -> Option<Violation> {
    violations.min_by_key(|violation| (violation.row, violation.column))
}

fn farthest_from_zero(entries: impl Iterator<Item = Violation>) -> Option<Violation> {
    entries.reduce(|best, next| if next.value.abs() > best.value.abs() { next } else { best })
}

impl Display for Violation {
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
