//! The product of the 7-point stencil with a vector, one grid line at a time.

use std::cell::Cell;

use pulp::Simd;

use super::lanes::{LANES, Lanes, SharedVector, groups_of};

/// A rank's consecutive lines of a cube, and the stencil on them.
#[derive(Clone, Copy)]
pub struct Lines {
    /// The number of points in a line, and of lines in a plane.
    pub(super) side: usize,
    /// The cube's number for the rank's first line.
    pub(super) first: usize,
    pub(super) count: usize,
    /// Where the rank's own entries start in a vector with ghosts.
    pub(super) offset: usize,
    pub(super) diagonal: f64,
}

impl Lines {
    #[inline(always)]
    pub(super) fn rows(&self) -> usize {
        self.count * self.side
    }

    /// Sets the start of `product` to one line of the product with `operand`, a vector with ghosts. For about every
    /// eighth point it calls `interleave` with the point's x.
    #[inline(always)]
    pub(super) fn multiply<S: Simd>(
        &self,
        simd: S,
        line: usize,
        operand: &SharedVector,
        product: &SharedVector,
        interleave: impl FnMut(usize),
    ) {
        let Lines { side, diagonal, .. } = *self;
        let (start, y) = (self.offset + line * side, (self.first + line) % side);
        let from = |start: usize| &operand[start..][..side];
        let around = Neighbourhood {
            diagonal,
            centre: from(start),
            south: if y > 0 { from(start - side) } else { &[] },
            north: if y + 1 < side { from(start + side) } else { &[] },
            below: from(start - side * side),
            above: from(start + side * side),
        };
        let product = &product[..side];
        if side < LANES {
            for (x, product) in product.iter().enumerate() {
                product.set(around.point(x));
            }
            return;
        }
        let along = [from(start - 1), from(start + 1)];
        if y > 0 && y + 1 < side {
            around.line::<S, true>(simd, along, product, interleave);
        } else {
            around.line::<S, false>(simd, along, product, interleave);
        }
        // The groups gave each end of the line a neighbour from another line, instead of the boundary's zero.
        product[0].set(around.point(0));
        product[side - 1].set(around.point(side - 1));
    }
}

/// A line of the operand, and the four lines beside it. A line outside the cube is empty.
struct Neighbourhood<'a> {
    diagonal: f64,
    centre: &'a SharedVector,
    south: &'a SharedVector,
    north: &'a SharedVector,
    below: &'a SharedVector,
    above: &'a SharedVector,
}

impl Neighbourhood<'_> {
    #[inline(always)]
    fn point(&self, x: usize) -> f64 {
        let at = |line: &SharedVector, x: usize| line.get(x).map_or(0.0, Cell::get);
        let along = at(self.centre, x.wrapping_sub(1)) + at(self.centre, x + 1);
        let across = at(self.south, x) + at(self.north, x);
        self.diagonal * self.centre[x].get() - (along + across + (self.below[x].get() + self.above[x].get()))
    }

    /// Multiplies eight points at a time. `INNER` says that no line is empty, which spares the loop its branches.
    #[inline(always)]
    fn line<S: Simd, const INNER: bool>(
        &self,
        simd: S,
        along: [&SharedVector; 2],
        product: &SharedVector,
        mut interleave: impl FnMut(usize),
    ) {
        let side = product.len();
        self.groups::<S, INNER>(simd, along, product, (0, side / LANES), &mut interleave);
        if !side.is_multiple_of(LANES) {
            // The last group overlaps the one before it, rather than being short.
            self.groups::<S, INNER>(simd, along, product, (side - LANES, 1), &mut interleave);
        }
    }

    /// Multiplies `count` groups, from the point `first` on.
    #[inline(always)]
    fn groups<S: Simd, const INNER: bool>(
        &self,
        simd: S,
        [west, east]: [&SharedVector; 2],
        product: &SharedVector,
        (first, count): (usize, usize),
        interleave: &mut impl FnMut(usize),
    ) {
        let (has_south, has_north) = (INNER || !self.south.is_empty(), INNER || !self.north.is_empty());
        let (centre, product) = (groups_of(self.centre, first, count), groups_of(product, first, count));
        let (west, east) = (groups_of(west, first, count), groups_of(east, first, count));
        let (below, above) = (groups_of(self.below, first, count), groups_of(self.above, first, count));
        let south = if has_south { groups_of(self.south, first, count) } else { centre };
        let north = if has_north { groups_of(self.north, first, count) } else { centre };
        let (diagonal, zero) = (Lanes::splat(simd, self.diagonal), Lanes::splat(simd, 0.0));
        for at in 0..count {
            interleave(first + at * LANES);
            let along = Lanes::load(simd, &west[at], 0) + Lanes::load(simd, &east[at], 0);
            let south = if has_south { Lanes::load(simd, &south[at], 0) } else { zero };
            let north = if has_north { Lanes::load(simd, &north[at], 0) } else { zero };
            let vertical = Lanes::load(simd, &below[at], 0) + Lanes::load(simd, &above[at], 0);
            (diagonal * Lanes::load(simd, &centre[at], 0) - (along + (south + north) + vertical))
                .store(&product[at], 0);
        }
    }
}
