//! The 7-point Laplacian on a cube with a zero boundary, without a stored matrix.

use std::borrow::Borrow;
use std::ops::Range;

use newt::{Comm, Result};
use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::lanes::SharedVector;
use super::layout::{GhostRequests, Layout};
use super::lines::Lines;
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
    fn own_lines(&self) -> Lines {
        let Self { cube, diagonal, ref lines, .. } = *self;
        let offset = self.layout().own().start;
        Lines { side: cube.side, first: lines.start, count: lines.len(), offset, diagonal }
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

    fn as_lines(&self) -> Option<Lines> {
        Some(self.own_lines())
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
        let lines = self.own_lines();
        for line in self.block_lines(block) {
            lines.multiply(simd, line, operand, &product[line * lines.side..], |_| interleave());
        }
    }
}
