//! The 7-point Laplacian on a cube with a zero boundary, without a stored matrix.

use std::borrow::Borrow;
use std::cell::Cell;
use std::ops::Range;

use newt::{Comm, Result};
use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::lanes::{LANES, Lanes, SharedVector};
use super::layout::{GhostRequests, Layout};
use super::operator::{Extent, Operator};
use crate::sparse::{MAX_DIMENSION, Partition};

/// About how many rows make a block.
const BLOCK_ROWS: usize = 256;

/// A grid of `side` cubed points, numbered with x fastest. A *line* is the points that share y and z.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cube {
    /// The number of points along each axis.
    pub side: usize,
}

impl Cube {
    /// The longest side whose points a matrix can index.
    pub const MAX_SIDE: usize = 1587;

    /// The number of points.
    pub fn points(self) -> usize {
        const { assert!(Self::MAX_SIDE.pow(3) <= MAX_DIMENSION) };
        self.side.pow(3)
    }

    /// Gives each rank whole lines. Whole planes would be uneven when there are more ranks than planes.
    pub fn partition(self, ranks: usize) -> Partition {
        Partition::in_groups(self.side * self.side, self.side, ranks)
    }

    /// A point's x, y and z.
    #[inline]
    pub fn coordinates(self, point: usize) -> [usize; 3] {
        [point % self.side, point / self.side % self.side, point / (self.side * self.side)]
    }

    /// Appends the Laplacian's entries in the row of `point`, by rising column.
    #[inline]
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

/// This rank's rows of the Laplacian plus `shift` times the identity. `L` is the layout, or a reference to it.
///
/// The stencil has no preconditioner, because dividing by a constant diagonal would change no iterate.
#[derive(Serialize, Deserialize)]
pub struct Stencil<L = Layout> {
    cube: Cube,
    diagonal: f64,
    lines: Range<usize>,
    lines_per_block: usize,
    /// Has a plane of ghosts on each side. Ghosts outside the cube stay zero, and so form its boundary.
    layout: L,
    /// Never read. Stored checkpoints have a vector in this position, and could not be decoded without the field.
    reserved: Vec<f64>,
}

impl Stencil {
    /// Builds one rank's rows without communication. On BSP ranks, [`Stencil::connect`] must follow.
    pub fn plan(rank: usize, ranks: usize, cube: Cube, shift: f64) -> (Self, GhostRequests) {
        let side = cube.side;
        let partition = cube.partition(ranks);
        let own = partition.range(rank);
        let lines = own.start / side..own.end / side;
        let ghosts = cube.neighbouring_lines(lines.clone()).into_iter();
        let ghosts = ghosts.flat_map(|line| line * side..(line + 1) * side);
        let ghosts = ghosts.map(|row| (row, row as isize - own.start as isize));
        let (layout, requests) = Layout::plan(rank, partition, (side * side, side * side), ghosts);
        let lines_per_block = (BLOCK_ROWS / side).max(1);
        (Self { cube, diagonal: 6.0 + shift, lines, lines_per_block, layout, reserved: Vec::new() }, requests)
    }

    /// Tells the other ranks which of their entries this rank needs. Cost: one all-to-all.
    pub fn connect(&mut self, comm: &mut Comm, requests: &GhostRequests) -> Result<()> {
        self.layout.connect(comm, requests)
    }

    /// The same rows with another shift.
    pub fn shifted(&self, shift: f64) -> Stencil<&Layout> {
        let Self { cube, ref lines, lines_per_block, ref layout, .. } = *self;
        let (diagonal, lines) = (6.0 + shift, lines.clone());
        Stencil { cube, diagonal, lines, lines_per_block, layout, reserved: Vec::new() }
    }
}

impl<L: Borrow<Layout>> Stencil<L> {
    /// A block's lines, counted from this rank's first.
    #[inline(always)]
    fn block_lines(&self, block: usize) -> Range<usize> {
        block * self.lines_per_block..((block + 1) * self.lines_per_block).min(self.lines.len())
    }

    #[inline(always)]
    fn multiply_line<S: Simd>(
        &self,
        simd: S,
        line: usize,
        operand: &SharedVector,
        product: &SharedVector,
        interleave: &mut impl FnMut(),
    ) {
        let (side, diagonal) = (self.cube.side, self.diagonal);
        let (start, y) = (self.layout().own().start + line * side, (self.lines.start + line) % side);
        let from = |start: usize| &operand[start..][..side];
        let around = Neighbourhood {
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
        let Neighbourhood { centre, south, north, below, above, .. } = around;
        let (west, east) = (from(start - 1), from(start + 1));
        let (diagonal, zero) = (Lanes::splat(simd, diagonal), Lanes::splat(simd, 0.0));
        for group in 0..side.div_ceil(LANES) {
            interleave();
            // The last group overlaps the one before it, rather than being short.
            let x = (group * LANES).min(side - LANES);
            let along = Lanes::load(simd, west, x) + Lanes::load(simd, east, x);
            let south = if let Some(line) = south { Lanes::load(simd, line, x) } else { zero };
            let north = if let Some(line) = north { Lanes::load(simd, line, x) } else { zero };
            let vertical = Lanes::load(simd, below, x) + Lanes::load(simd, above, x);
            (diagonal * Lanes::load(simd, centre, x) - (along + (south + north) + vertical))
                .store(product, x);
        }
        // The loop gave each end of the line a neighbour from another line, instead of the boundary's zero.
        product[0].set(around.point(0));
        product[side - 1].set(around.point(side - 1));
    }
}

/// A line of the operand, and the four lines beside it. `None` is a line outside the cube.
struct Neighbourhood<'a> {
    diagonal: f64,
    centre: &'a SharedVector,
    south: Option<&'a SharedVector>,
    north: Option<&'a SharedVector>,
    below: &'a SharedVector,
    above: &'a SharedVector,
}

impl Neighbourhood<'_> {
    #[inline(always)]
    fn point(&self, x: usize) -> f64 {
        let along = |x: usize| self.centre.get(x).map_or(0.0, Cell::get);
        let across = |line: Option<&SharedVector>| line.map_or(0.0, |line| line[x].get());
        let along = along(x.wrapping_sub(1)) + along(x + 1);
        let across = across(self.south) + across(self.north);
        self.diagonal * self.centre[x].get() - (along + across + (self.below[x].get() + self.above[x].get()))
    }
}

impl<L: Borrow<Layout>> Operator for Stencil<L> {
    #[inline(always)]
    fn layout(&self) -> &Layout {
        self.layout.borrow()
    }

    fn work(&self) -> u64 {
        self.cube.points() as u64
    }

    fn blocks(&self) -> usize {
        self.lines.len().div_ceil(self.lines_per_block)
    }

    #[inline(always)]
    fn extent(&self, block: usize) -> Extent {
        let side = self.cube.side;
        let end = self.block_lines(block).end * side;
        Extent { end, reach: (end + side * side).min(self.layout().rows()) }
    }

    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        block: usize,
        operand: &SharedVector,
        product: &SharedVector,
        mut interleave: impl FnMut(),
    ) {
        for line in self.block_lines(block) {
            self.multiply_line(simd, line, operand, product, &mut interleave);
        }
    }
}
