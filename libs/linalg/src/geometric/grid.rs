//! One level of geometric multigrid on one rank: its stencil and its transfers, in single precision.
//!
//! A level's vectors have the rank's block within a shell of ghosts, which is zero outside the cube. A cube may have any
//! side, so on a coarse level the gap between the last point and the boundary may be less than the spacing.

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::blocks::Blocks;
use crate::distributed::Halo;

#[derive(Serialize, Deserialize)]
pub struct Grid {
    axes: [Axis; 3],
    shift: f32,
    pub halo: Halo,
}

/// The block's extent along one axis. Its arrays include the ghost at each end.
#[derive(Serialize, Deserialize)]
struct Axis {
    /// 1 if the block starts at an odd index, which is that of a coarse point, and otherwise 0.
    parity: usize,
    length: usize,
    /// The axis' share of each point's diagonal entry.
    diagonals: Vec<f32>,
    /// The weight of the two coarse points beside each point. A coarse point is beside itself twice.
    weights: Vec<f32>,
}

impl Grid {
    /// `gap` is the last point's distance from the boundary, in spacings. A rank whose block of the finer level is
    /// empty has no use for a shell.
    ///
    /// Cost: one all-to-all.
    pub fn new(comm: &mut Comm, blocks: &Blocks, gap: f64, shift: f64, needs_shell: bool) -> Result<Grid> {
        let (block, side) = (blocks.block(comm.rank()), blocks.side());
        let axes = block.each_ref().map(|range| {
            let is_last = (range.start..range.end + 2).map(|at| at == side);
            let last_weight = if side % 2 == 1 { gap / (1.0 + gap) } else { 0.5 };
            Axis {
                parity: range.start % 2,
                length: range.len(),
                diagonals: is_last
                    .clone()
                    .map(|is_last| if is_last { 1.0 + 1.0 / gap as f32 } else { 2.0 })
                    .collect(),
                weights: is_last.map(|is_last| if is_last { last_weight as f32 } else { 0.5 }).collect(),
            }
        });
        let [nx, ny, nz] = axes.each_ref().map(|axis| axis.length);
        let place = |x, y, z| (z * (ny + 2) + y) * (nx + 2) + x;
        let mut shell = Vec::new();
        for (y, z) in (0..nz + 2).flat_map(|z| (0..ny + 2).map(move |y| (y, z))).filter(|_| needs_shell) {
            let is_inner = (1..=ny).contains(&y) && (1..=nz).contains(&z);
            let ghost = |x| ([block[0].start + x, block[1].start + y, block[2].start + z], place(x, y, z));
            shell.extend((0..nx + 2).step_by(if is_inner { nx + 1 } else { 1 }).map(ghost));
        }
        let own_place = |local| place(local % nx + 1, local / nx % ny + 1, local / nx / ny + 1);
        Ok(Grid { halo: blocks.halo(comm, shell.into_iter(), own_place)?, axes, shift: shift as f32 })
    }

    /// The length of the level's vectors.
    pub fn width(&self) -> usize {
        self.axes.iter().map(|axis| axis.length + 2).product()
    }

    /// The number of points in a line.
    pub fn line_length(&self) -> usize {
        self.axes[0].length
    }

    pub fn is_empty(&self) -> bool {
        self.axes.iter().any(|axis| axis.length == 0)
    }

    /// The y and z of the block's lines, counted from the shell.
    #[inline(always)]
    pub fn lines(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let [_, ny, nz] = self.axes.each_ref().map(|axis| if self.is_empty() { 0 } else { axis.length });
        (1..=nz).flat_map(move |z| (1..=ny).map(move |y| (y, z)))
    }

    /// The place of a line's first ghost.
    #[inline(always)]
    pub fn start(&self, y: usize, z: usize) -> usize {
        (z * (self.axes[1].length + 2) + y) * (self.axes[0].length + 2)
    }

    /// Sets a line of x to the result of one damped Jacobi step from zero.
    #[inline(always)]
    pub fn relax_from_zero(&self, (y, z): (usize, usize), weight: f32, b: &[f32], x: &mut [f32]) {
        let (nx, at, rest) = (self.line_length(), self.start(y, z) + 1, self.diagonal_across(y, z));
        let (b, diagonals, x) = (&b[at..][..nx], &self.axes[0].diagonals[1..][..nx], &mut x[at..][..nx]);
        for i in 0..nx {
            x[i] = weight * b[i] / (diagonals[i] + rest);
        }
    }

    #[inline(always)]
    fn diagonal_across(&self, y: usize, z: usize) -> f32 {
        self.axes[1].diagonals[y] + self.axes[2].diagonals[z] + self.shift
    }

    /// Sets a line of `out` to `combine` of each point's x, residual and diagonal entry.
    #[inline(always)]
    pub fn map_residual(
        &self,
        (y, z): (usize, usize),
        [b, x]: [&[f32]; 2],
        out: &mut [f32],
        combine: impl Fn(f32, f32, f32) -> f32,
    ) {
        let (nx, at, rest) = (self.line_length(), self.start(y, z) + 1, self.diagonal_across(y, z));
        let (line, plane) = (self.start(1, 0), self.start(0, 1));
        let (centre, west, east) = (&x[at..][..nx], &x[at - 1..][..nx], &x[at + 1..][..nx]);
        let (south, north) = (&x[at - line..][..nx], &x[at + line..][..nx]);
        let (below, above) = (&x[at - plane..][..nx], &x[at + plane..][..nx]);
        let (b, diagonals, out) = (&b[at..][..nx], &self.axes[0].diagonals[1..][..nx], &mut out[at..][..nx]);
        for i in 0..nx {
            let (around, diagonal) =
                ((west[i] + east[i]) + (south[i] + north[i]) + (below[i] + above[i]), diagonals[i] + rest);
            out[i] = combine(centre[i], b[i] + (around - diagonal * centre[i]), diagonal);
        }
    }

    /// Sets the coarse level's b from this level's residual, by the transpose of the interpolation.
    #[inline(always)]
    pub fn restrict(&self, residual: &[f32], coarse: &Grid, coarse_b: &mut [f32]) {
        let [across, along, up] = &self.axes;
        let mut sums = vec![0.0; across.length + 2];
        for (y, z) in coarse.lines() {
            sums.fill(0.0);
            for (fine_z, z_weight) in up.around(z) {
                for (fine_y, y_weight) in along.around(y) {
                    let line = &residual[self.start(fine_y, fine_z)..];
                    sums.iter_mut().zip(line).for_each(|(sum, value)| *sum += y_weight * z_weight * value);
                }
            }
            sums.iter_mut().zip(&across.weights).for_each(|(sum, weight)| *sum *= weight);
            let out = &mut coarse_b[coarse.start(y, z) + 1..][..coarse.line_length()];
            // The weights sum to eight, and the coarse stencil stands for four times the spacing's square.
            for (out, three) in out.iter_mut().zip(sums[1 - across.parity..].windows(3).step_by(2)) {
                *out = 0.5 * (three[0] + three[2]) + three[1];
            }
        }
    }

    /// Adds the trilinear interpolation of the coarse level's x to this level's.
    #[inline(always)]
    pub fn interpolate(&self, coarse: &Grid, coarse_x: &[f32], x: &mut [f32]) {
        let ([across, along, up], length) = (&self.axes, coarse.line_length() + 2);
        let (mut sums, mut spread) = (vec![0.0; length], vec![[0.0; 2]; length - 1]);
        for (y, z) in self.lines() {
            let ([south, north], [below, above]) = (along.beside(y), up.beside(z));
            let line = |y, z| &coarse_x[coarse.start(y, z)..][..length];
            let lines = [line(south, below), line(north, below), line(south, above), line(north, above)];
            let weight = along.weights[y] * up.weights[z];
            for (i, sum) in sums[..length].iter_mut().enumerate() {
                *sum = weight * ((lines[0][i] + lines[1][i]) + (lines[2][i] + lines[3][i]));
            }
            for ((pair, left), right) in spread.iter_mut().zip(&sums).zip(&sums[1..]) {
                *pair = [left + right, right + right];
            }
            let changes = spread.as_flattened()[across.parity..].iter().zip(&across.weights[1..]);
            for (x, (change, weight)) in x[self.start(y, z) + 1..][..across.length].iter_mut().zip(changes) {
                *x += weight * change;
            }
        }
    }
}

impl Axis {
    /// The three points that a coarse point is interpolated to, with their weights.
    #[inline(always)]
    fn around(&self, coarse: usize) -> [(usize, f32); 3] {
        let at = 2 * coarse - self.parity;
        [(at - 1, self.weights[at - 1]), (at, 1.0), (at + 1, self.weights[at + 1])]
    }

    /// The two coarse points beside a point.
    #[inline(always)]
    fn beside(&self, fine: usize) -> [usize; 2] {
        [(fine + self.parity) / 2, (fine + self.parity).div_ceil(2)]
    }
}
