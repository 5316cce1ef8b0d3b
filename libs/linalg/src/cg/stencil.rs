//! The 7-point Laplacian on a cube with a zero boundary, without a stored matrix.

use std::cell::Cell;
use std::ops::Range;

use newt::{Comm, Result};
use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::lanes::{LANES, Lanes, Shared};
use super::{Extent, Layout, Operator, Wanted};
use crate::sparse::{MAX_DIMENSION, Partition};

/// About how many rows make a block.
const BLOCK_ROWS: usize = 256;

/// A grid of `side` cubed points, numbered with x fastest. A *line* is the points that share y and z.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cube {
    pub side: usize,
}

impl Cube {
    pub const MAX_SIDE: usize = 1587;

    pub fn points(self) -> usize {
        const { assert!(Self::MAX_SIDE.pow(3) <= MAX_DIMENSION) };
        self.side.pow(3)
    }

    /// Whole lines for each rank, which stays even when there are more ranks than planes.
    pub fn partition(self, ranks: usize) -> Partition {
        Partition::in_groups(self.side * self.side, self.side, ranks)
    }

    pub fn coordinates(self, point: usize) -> [usize; 3] {
        [point % self.side, point / self.side % self.side, point / (self.side * self.side)]
    }

    /// Appends the Laplacian's entries in the row of `point`, by rising column.
    pub fn laplacian_row(self, point: usize, entries: &mut Vec<(u32, f64)>) {
        let strides = [1, self.side, self.side * self.side];
        let axes = self.coordinates(point).into_iter().zip(strides);
        let before = axes.clone().rev().filter(|&(at, _)| at > 0);
        entries.extend(before.map(|(_, stride)| ((point - stride) as u32, -1.0)));
        entries.push((point as u32, 6.0));
        let after = axes.filter(|&(at, _)| at + 1 < self.side);
        entries.extend(after.map(|(_, stride)| ((point + stride) as u32, -1.0)));
    }

    /// The lines outside `own` that touch one inside it, in rising order.
    fn neighbouring_lines(self, own: Range<usize>) -> Vec<usize> {
        let (mut lines, mut entries) = (Vec::new(), Vec::new());
        for line in own.clone() {
            entries.clear();
            self.laplacian_row(line * self.side, &mut entries);
            let touched = entries.iter().map(|&(point, _)| point as usize / self.side);
            lines.extend(touched.filter(|line| !own.contains(line)));
        }
        lines.sort_unstable();
        lines.dedup();
        lines
    }
}

/// The Laplacian plus a multiple of the identity.
#[derive(Serialize, Deserialize)]
pub struct Stencil {
    cube: Cube,
    diagonal: f64,
    lines: Range<usize>,
    lines_per_block: usize,
    /// A plane of ghosts on each side. Those beyond the cube are never written, and so are its boundary.
    layout: Layout,
    /// Only keeps its place in the stored form.
    unused: Vec<f64>,
}

impl Stencil {
    pub fn new(comm: &mut Comm, cube: Cube, shift: f64) -> Result<Self> {
        let (mut stencil, wanted) = Self::plan(comm.rank(), comm.ranks(), cube, shift);
        stencil.layout.agree(comm, &wanted)?;
        Ok(stencil)
    }

    /// One rank's share, whose layout is still a [plan](Layout::plan).
    pub fn plan(rank: usize, ranks: usize, cube: Cube, shift: f64) -> (Self, Wanted) {
        let side = cube.side;
        let partition = cube.partition(ranks);
        let own = partition.range(rank);
        let lines = own.start / side..own.end / side;
        let ghosts = cube.neighbouring_lines(lines.clone()).into_iter();
        let ghosts = ghosts.flat_map(|line| line * side..(line + 1) * side);
        let ghosts = ghosts.map(|row| (row, row as isize - own.start as isize));
        let (layout, wanted) = Layout::plan(rank, partition, (side * side, side * side), ghosts);
        (Self::with_layout(cube, shift, lines, layout), wanted)
    }

    pub(super) fn with_layout(cube: Cube, shift: f64, lines: Range<usize>, layout: Layout) -> Self {
        let lines_per_block = (BLOCK_ROWS / cube.side).max(1);
        Self { cube, diagonal: 6.0 + shift, lines, lines_per_block, layout, unused: Vec::new() }
    }

    /// The Laplacian plus another multiple of the identity.
    pub fn shifted(&self, shift: f64) -> impl Operator {
        Shifted { stencil: self, diagonal: 6.0 + shift }
    }

    /// A block's lines, counted from this rank's first.
    #[inline(always)]
    fn block_lines(&self, block: usize) -> Range<usize> {
        block * self.lines_per_block..((block + 1) * self.lines_per_block).min(self.lines.len())
    }

    #[inline(always)]
    fn multiply_line<S: Simd>(
        &self,
        simd: S,
        diagonal: f64,
        line: usize,
        operand: &Shared,
        product: &Shared,
        pace: &mut impl FnMut(),
    ) {
        let side = self.cube.side;
        let (start, y) = (self.layout.own().start + line * side, (self.lines.start + line) % side);
        let from = |start: usize| &operand[start..][..side];
        let around = Surroundings {
            diagonal,
            centre: from(start),
            south: (y > 0).then(|| from(start - side)),
            north: (y + 1 < side).then(|| from(start + side)),
            below: from(start - side * side),
            above: from(start + side * side),
        };
        let product = &product[line * side..][..side];
        if side < LANES {
            for (x, product) in product.iter().enumerate() {
                product.set(around.point(x));
            }
            return;
        }
        let Surroundings { centre, south, north, below, above, .. } = around;
        let (west, east) = (from(start - 1), from(start + 1));
        let (diagonal, zero) = (Lanes::splat(simd, diagonal), Lanes::splat(simd, 0.0));
        for group in 0..side.div_ceil(LANES) {
            pace();
            // The last group overlaps the one before it, rather than being short.
            let x = (group * LANES).min(side - LANES);
            let along = Lanes::load(simd, west, x) + Lanes::load(simd, east, x);
            let south = if let Some(line) = south { Lanes::load(simd, line, x) } else { zero };
            let north = if let Some(line) = north { Lanes::load(simd, line, x) } else { zero };
            let vertical = Lanes::load(simd, below, x) + Lanes::load(simd, above, x);
            (diagonal * Lanes::load(simd, centre, x) - (along + (south + north) + vertical))
                .store(product, x);
        }
        // The ends took a neighbour from the next line, where the boundary is.
        product[0].set(around.point(0));
        product[side - 1].set(around.point(side - 1));
    }
}

/// A line of the operand, and those beside it that lie within the cube.
struct Surroundings<'a> {
    diagonal: f64,
    centre: &'a Shared,
    south: Option<&'a Shared>,
    north: Option<&'a Shared>,
    below: &'a Shared,
    above: &'a Shared,
}

impl Surroundings<'_> {
    #[inline(always)]
    fn point(&self, x: usize) -> f64 {
        let along = |x: usize| self.centre.get(x).map_or(0.0, Cell::get);
        let across = |line: Option<&Shared>| line.map_or(0.0, |line| line[x].get());
        let along = along(x.wrapping_sub(1)) + along(x + 1);
        let across = across(self.south) + across(self.north);
        self.diagonal * self.centre[x].get() - (along + across + (self.below[x].get() + self.above[x].get()))
    }
}

impl Operator for Stencil {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn work(&self) -> u64 {
        self.cube.points() as u64
    }

    /// The diagonal is constant, and dividing by it would change no iterate.
    fn inverse_diagonal(&self) -> Option<&[f64]> {
        None
    }

    fn row_weights(&self) -> Option<&[f64]> {
        None
    }

    fn blocks(&self) -> usize {
        self.lines.len().div_ceil(self.lines_per_block)
    }

    #[inline(always)]
    fn extent(&self, block: usize) -> Extent {
        let side = self.cube.side;
        let end = self.block_lines(block).end * side;
        Extent { end, reach: (end + side * side).min(self.layout.rows()) }
    }

    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        block: usize,
        operand: &Shared,
        product: &Shared,
        mut pace: impl FnMut(),
    ) {
        for line in self.block_lines(block) {
            self.multiply_line(simd, self.diagonal, line, operand, product, &mut pace);
        }
    }
}

/// A stencil with another diagonal.
struct Shifted<'a> {
    stencil: &'a Stencil,
    diagonal: f64,
}

impl Operator for Shifted<'_> {
    fn layout(&self) -> &Layout {
        self.stencil.layout()
    }

    fn work(&self) -> u64 {
        self.stencil.work()
    }

    fn inverse_diagonal(&self) -> Option<&[f64]> {
        None
    }

    fn row_weights(&self) -> Option<&[f64]> {
        None
    }

    fn blocks(&self) -> usize {
        self.stencil.blocks()
    }

    #[inline(always)]
    fn extent(&self, block: usize) -> Extent {
        self.stencil.extent(block)
    }

    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        block: usize,
        operand: &Shared,
        product: &Shared,
        mut pace: impl FnMut(),
    ) {
        for line in self.stencil.block_lines(block) {
            self.stencil.multiply_line(simd, self.diagonal, line, operand, product, &mut pace);
        }
    }
}
