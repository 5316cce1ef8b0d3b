//! The vector updates and the inner products of a sweep, which each advance by a group of eight rows at a time.

use std::cell::Cell;

use pulp::Simd;

use super::lanes::{LANES, Lanes, SharedVector};
use super::prefetch::prefetch;

/// The prefetch distance, in groups. The hardware prefetcher cannot follow as many streams as a sweep has.
const GROUPS_AHEAD: usize = 32;

type Group = [Cell<f64>; LANES];

/// One entry of the new p, rounded as a pass rounds it. Without a preconditioner, `weight` is one.
#[inline(always)]
pub fn next_direction(alpha: f64, beta: f64, weight: f64, r: f64, p: f64, s: f64) -> f64 {
    weight * (r - alpha * s) + beta * p
}

/// The progress of the updates and of the inner products. `weights` is the preconditioner, or empty without `JACOBI`.
pub struct Pass<'a, S, const JACOBI: bool> {
    simd: S,
    alpha: f64,
    beta: f64,
    x: &'a [Group],
    r: &'a [Group],
    p: &'a [Group],
    s: &'a [Group],
    weights: &'a [[f64; LANES]],
    rows: usize,
    /// The number of groups whose x, r and p are new.
    pub updated: usize,
    /// The number of groups in `sums`.
    pub summed: usize,
    sums: [Lanes<S>; 5],
}

impl<'a, S: Simd, const JACOBI: bool> Pass<'a, S, JACOBI> {
    /// Each vector starts at the rank's first row, and has room for a whole last group.
    #[inline(always)]
    pub fn new(
        simd: S,
        rows: usize,
        (alpha, beta): (f64, f64),
        [x, r, p, s]: [&'a SharedVector; 4],
        weights: &'a [f64],
    ) -> Self {
        let groups = rows.div_ceil(LANES);
        Self {
            simd,
            alpha,
            beta,
            x: &x.as_chunks().0[..groups],
            r: &r.as_chunks().0[..groups],
            p: &p.as_chunks().0[..groups],
            s: &s.as_chunks().0[..groups],
            weights: if JACOBI { &weights.as_chunks().0[..groups] } else { &[] },
            rows,
            updated: 0,
            summed: 0,
            sums: [Lanes::splat(simd, 0.0); 5],
        }
    }

    /// Updates the groups that have a row before `row`.
    #[inline(always)]
    pub fn update_before(&mut self, row: usize) {
        while self.updated < row.div_ceil(LANES).min(self.rows / LANES) {
            self.update_group();
        }
        let at = self.updated;
        if at * LANES < row {
            // Ghosts follow the last row directly, so a last, partial group goes one row at a time.
            for lane in 0..self.rows % LANES {
                let weight = if JACOBI { self.weights[at][lane] } else { 1.0 };
                let [x, r, p, s] = [self.x, self.r, self.p, self.s].map(|vector| &vector[at][lane]);
                x.set(x.get() + self.alpha * p.get());
                p.set(next_direction(self.alpha, self.beta, weight, r.get(), p.get(), s.get()));
                r.set(r.get() - self.alpha * s.get());
            }
            self.updated += 1;
        }
    }

    /// Updates the next group, which must be whole.
    #[inline(always)]
    pub fn update_group(&mut self) {
        let (simd, at) = (self.simd, self.updated);
        self.read_ahead(at);
        prefetch(self.x, at + GROUPS_AHEAD);
        let (alpha, beta) = (Lanes::splat(simd, self.alpha), Lanes::splat(simd, self.beta));
        let (x, r, p, s) = (&self.x[at], &self.r[at], &self.p[at], &self.s[at]);
        let direction = Lanes::load(simd, p, 0);
        let residual = Lanes::load(simd, r, 0) - alpha * Lanes::load(simd, s, 0);
        let z = if JACOBI { Lanes::new(simd, self.weights[at]) * residual } else { residual };
        (Lanes::load(simd, x, 0) + alpha * direction).store(x, 0);
        residual.store(r, 0);
        (z + beta * direction).store(p, 0);
        self.updated += 1;
    }

    /// Adds the groups before `group` to the sums.
    #[inline(always)]
    pub fn sum_before(&mut self, group: usize) {
        while self.summed < group {
            self.sum_group();
        }
    }

    /// Adds the next group to the sums. Its s must be new.
    #[inline(always)]
    pub fn sum_group(&mut self) {
        let (simd, at) = (self.simd, self.summed);
        let [ps, zs, ss, zr, rr] = &mut self.sums;
        let r = Lanes::load(simd, &self.r[at], 0);
        let p = Lanes::load(simd, &self.p[at], 0);
        let s = Lanes::load(simd, &self.s[at], 0);
        *ps = *ps + p * s;
        *rr = *rr + r * r;
        if JACOBI {
            let weight = Lanes::new(simd, self.weights[at]);
            let z = weight * r;
            *zs = *zs + z * s;
            *ss = *ss + weight * s * s;
            *zr = *zr + z * r;
        } else {
            *zs = *zs + r * s;
            *ss = *ss + s * s;
        }
        self.summed += 1;
    }

    /// Adds the remaining groups, and gives p·s, z·s, s·M⁻¹s, z·r, r·r.
    #[inline(always)]
    pub fn finish(mut self) -> [f64; 5] {
        self.sum_before(self.rows.div_ceil(LANES));
        // If the compiler saw single lanes being read here, it would keep the sums in scalar registers in every loop.
        let [ps, zs, ss, zr, rr] = std::hint::black_box(self.sums);
        [ps.sum(), zs.sum(), ss.sum(), if JACOBI { zr.sum() } else { rr.sum() }, rr.sum()]
    }

    /// Prefetches the group that is [`GROUPS_AHEAD`] after `group`, in each vector but x.
    #[inline(always)]
    pub fn read_ahead(&self, group: usize) {
        for vector in [self.r, self.p, self.s] {
            prefetch(vector, group + GROUPS_AHEAD);
        }
        if JACOBI {
            prefetch(self.weights, group + GROUPS_AHEAD);
        }
    }
}
