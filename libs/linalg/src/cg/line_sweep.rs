//! The sweep for a stencil. It gives the bits of the general sweep, with less overhead and less memory traffic.
//!
//! A stencil's product is so cheap that alternating with the other steps every eight rows would cost more than it
//! hides. So each step is a tight loop over whole lines, and prefetches for the others.
//!
//! If the vectors are too large for the caches, s = Ap is not kept between sweeps. It is computed again from the old
//! p, one plane ahead of the updates, and a sweep then reads and writes three vectors instead of four. Only the
//! rank's first and last plane of s are kept, since they depend on ghosts and the neighbours' next p depends on them.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::lanes::{LANES, Lanes, SharedVector, groups_of, share};
use super::lines::Lines;
use super::pass::next_direction;
use super::prefetch::prefetch;
use super::sweep::SweepKind;

/// From this many rows on, which take 32 MiB in the four vectors, computing s again is faster than fetching it.
const MIN_RECOMPUTED_ROWS: usize = 1 << 20;
/// With fewer planes, the two that are kept would leave little to save, and too little room for the buffers.
const MIN_RECOMPUTED_PLANES: usize = 6;
/// About how many rows each step takes at a time if s is kept.
const STEP_ROWS: usize = 256;
/// The prefetch distance.
const ROWS_AHEAD: usize = 384;

/// Whether the sweeps over these lines keep only two planes of s. The answer must not depend on the machine, because
/// MapReduce jobs store s.
pub fn recomputes(lines: &Lines) -> bool {
    lines.rows() >= MIN_RECOMPUTED_ROWS && lines.count >= MIN_RECOMPUTED_PLANES * lines.side
}

/// The arguments of [`Vectors::sweep`](super::Vectors::sweep), for dispatch to the best instruction set.
pub struct LineSweep<'a> {
    pub lines: Lines,
    /// Needs lines of at least eight rows, and at least [`MIN_RECOMPUTED_PLANES`].
    pub recomputes: bool,
    pub alpha: f64,
    pub beta: f64,
    pub x: &'a mut [f64],
    pub r: &'a mut [f64],
    pub p: &'a mut [f64],
    pub s: &'a mut [f64],
    pub kind: SweepKind,
}

impl WithSimd for LineSweep<'_> {
    type Output = [f64; 5];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> [f64; 5] {
        let Self { lines, recomputes, alpha, beta, x, r, p, s, kind } = self;
        let (x, r, operand, s) = (share(x), share(r), share(p), share(s));
        let (p, sums) = (&operand[lines.offset..], [Lanes::splat(simd, 0.0); 4]);
        let mut steps = Steps { simd, lines, alpha, beta, x, r, p, operand, s, summed: 0, sums };
        let (updates, multiplies) = (kind != SweepKind::Products, kind != SweepKind::Updates);
        if recomputes {
            steps.run_recomputing(updates, multiplies);
        } else {
            steps.run_keeping(updates, multiplies);
        }
        if multiplies {
            steps.sum_before(s.len(), &s[steps.summed..]);
        }
        // If the compiler saw single lanes being read here, it would keep the sums in scalar registers in every loop.
        let [ps, rs, ss, rr] = std::hint::black_box(steps.sums);
        [ps.sum(), rs.sum(), ss.sum(), rr.sum(), rr.sum()]
    }
}

struct Steps<'a, S> {
    simd: S,
    lines: Lines,
    alpha: f64,
    beta: f64,
    x: &'a SharedVector,
    r: &'a SharedVector,
    /// The direction from the rank's first row on, and in `operand` with its ghosts.
    p: &'a SharedVector,
    operand: &'a SharedVector,
    s: &'a SharedVector,
    /// The number of rows in `sums`, which is a multiple of eight.
    summed: usize,
    /// p·s, r·s, s·s and r·r.
    sums: [Lanes<S>; 4],
}

impl<S: Simd> Steps<'_, S> {
    #[inline(always)]
    fn run_keeping(&mut self, updates: bool, multiplies: bool) {
        let Self { lines: Lines { side, count, .. }, x, r, p, s, .. } = *self;
        let step = (STEP_ROWS / side).max(1);
        for first in (0..count + side).step_by(step) {
            let rows = first.min(count) * side..(first + step).min(count) * side;
            if updates {
                self.update(rows.clone(), &s[rows.start..], [x, s]);
            }
            // A line's product needs the new p of the next plane.
            let behind = first.saturating_sub(side)..(first + step).saturating_sub(side).min(count);
            if multiplies {
                for line in behind.clone() {
                    self.multiply(line, &s[line * side..], [r, p], (line + side) * side);
                }
                self.sum_before(behind.end * side, &s[self.summed..]);
            }
        }
    }

    #[inline(always)]
    fn run_recomputing(&mut self, updates: bool, multiplies: bool) {
        let Self { lines: Lines { side, count, .. }, x, r, p, s, .. } = *self;
        let (plane, inner) = (side * side, side..count - side);
        // The inner planes of s are free. They hold a ring of old products, and one line of the new product after
        // the few rows before it that are not yet summed.
        let (ring, pending) = s[plane..].split_at(plane + side);
        let old_product = |line: usize| &ring[line % (side + 1) * side..];
        for line in 0..count + side {
            let start = line * side;
            if updates && line < count {
                if inner.contains(&(line + side)) {
                    let far = &p[2 * plane..];
                    self.multiply(line + side, old_product(line + side), [x, far], start);
                }
                let old = if inner.contains(&line) { old_product(line) } else { &s[start..] };
                self.update(start..start + side, old, []);
            }
            if multiplies && line >= side {
                let (line, start, end) = (line - side, start - plane, start - plane + side);
                let product = &pending[start % LANES..];
                self.multiply(line, product, [r], start + plane);
                if !inner.contains(&line) {
                    copy(&product[..side], &s[start..]);
                }
                let before = self.summed;
                self.sum_before(end, pending);
                Lanes::load(self.simd, pending, self.summed - before).store(pending, 0);
            }
        }
    }

    /// Multiplies one line, and meanwhile prefetches the vectors `soon` from beyond the row `at`.
    #[inline(always)]
    fn multiply<const N: usize>(
        &self,
        line: usize,
        product: &SharedVector,
        soon: [&SharedVector; N],
        at: usize,
    ) {
        self.lines.multiply(
            self.simd,
            line,
            self.operand,
            product,
            #[inline(always)]
            |row| soon.iter().for_each(|vector| prefetch(vector, at + ROWS_AHEAD + row)),
        );
    }

    /// Updates x, r and p from the old s, which `old` has from the first of these rows on.
    #[inline(always)]
    fn update<const N: usize>(&self, rows: Range<usize>, old: &SharedVector, soon: [&SharedVector; N]) {
        let Self { simd, alpha, beta, .. } = *self;
        let (x, r, p, s) =
            (&self.x[rows.clone()], &self.r[rows.clone()], &self.p[rows.clone()], &old[..rows.len()]);
        // The rows before the first whole group go singly, so that no store spans two cache lines.
        let head = (rows.start.wrapping_neg() % LANES).min(rows.len());
        let groups = (rows.len() - head) / LANES;
        for at in (0..head).chain(head + groups * LANES..rows.len()) {
            let (direction, residual, product) = (p[at].get(), r[at].get(), s[at].get());
            x[at].set(x[at].get() + alpha * direction);
            r[at].set(residual - alpha * product);
            p[at].set(next_direction(alpha, beta, 1.0, residual, direction, product));
        }
        let (alpha, beta) = (Lanes::splat(simd, alpha), Lanes::splat(simd, beta));
        let (x, r) = (groups_of(x, head, groups), groups_of(r, head, groups));
        let (p, s) = (groups_of(p, head, groups), groups_of(s, head, groups));
        for group in 0..groups {
            soon.iter().for_each(|vector| prefetch(vector, rows.start + ROWS_AHEAD + group * LANES));
            let direction = Lanes::load(simd, &p[group], 0);
            let residual = Lanes::load(simd, &r[group], 0) - alpha * Lanes::load(simd, &s[group], 0);
            (Lanes::load(simd, &x[group], 0) + alpha * direction).store(&x[group], 0);
            residual.store(&r[group], 0);
            (residual + beta * direction).store(&p[group], 0);
        }
    }

    /// Adds the whole groups before `row` to the sums. `product` has the new s from the first row not yet summed.
    #[inline(always)]
    fn sum_before(&mut self, row: usize, product: &SharedVector) {
        let (simd, groups) = (self.simd, (row - self.summed) / LANES);
        let (r, p) = (groups_of(self.r, self.summed, groups), groups_of(self.p, self.summed, groups));
        let [mut ps, mut rs, mut ss, mut rr] = self.sums;
        for ((r, p), s) in r.iter().zip(p).zip(groups_of(product, 0, groups)) {
            let (r, p, s) = (Lanes::load(simd, r, 0), Lanes::load(simd, p, 0), Lanes::load(simd, s, 0));
            (ps, rs, ss, rr) = (ps + p * s, rs + r * s, ss + s * s, rr + r * r);
        }
        self.sums = [ps, rs, ss, rr];
        self.summed += groups * LANES;
    }
}

#[inline(always)]
fn copy(from: &SharedVector, to: &SharedVector) {
    to.iter().zip(from).for_each(|(to, from)| to.set(from.get()));
}
