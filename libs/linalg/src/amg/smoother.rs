//! Gauss-Seidel relaxation that updates a slice of eight rows at a time.
//!
//! The rows of each window are coloured and sorted so that those of a slice are rarely coupled, and have similar
//! lengths. Couplings within a slice, and those to other ranks, use old values. Where they are large, the diagonal is
//! enlarged as in Baker's l1 smoother, so that the relaxation converges for any positive definite matrix.

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::sliced::{LANES, Sliced, lanes_of, narrowed};
use crate::distributed::{Halo, Matrix};
use crate::krylov::Operator;

/// The rows that are reordered among each other. Their entries of a vector fit in the cache.
const WINDOW_ROWS: usize = 1024;
/// The relaxation converges if it divides by more than half the sum of the diagonal entry and of those entries that
/// meet old values.
const MIN_SHARE: f64 = 0.6;

/// Where a level's vectors have each row, and the factor that gives the level's matrix a unit diagonal when it
/// multiplies both rows and columns. Both go on with the ghosts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub places: Vec<u32>,
    pub scales: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Smoother {
    /// The entries that refer to earlier slices, and all others but the unit diagonal.
    lower: Sliced,
    upper: Sliced,
    pub halo: Halo,
}

/// The place of the first ghost in a level with this many rows.
pub fn first_ghost(rows: usize) -> usize {
    LANES + rows.next_multiple_of(LANES)
}

impl Smoother {
    /// Also returns the rows in the order of their places.
    ///
    /// Cost: one neighbour exchange.
    pub fn new(comm: &mut Comm, a: &Matrix) -> Result<(Smoother, Layout, Vec<u32>)> {
        let (rows, mut order) = (a.rows(), Vec::with_capacity(a.rows()));
        let (mut places, mut scales) = (vec![u32::MAX; a.width()], vec![0.0; a.width()]);
        places[rows..].iter_mut().zip(first_ghost(rows) as u32..).for_each(|(place, new)| *place = new);
        for first in (0..rows).step_by(WINDOW_ROWS) {
            order.extend(order_window(a, first, WINDOW_ROWS.min(rows - first)));
            order[first..]
                .iter()
                .zip((LANES + first) as u32..)
                .for_each(|(&row, new)| places[row as usize] = new);
            for (scale, row) in scales[first..order.len()].iter_mut().zip(first..) {
                *scale = relaxed_diagonal(a, row, &places).sqrt().recip();
            }
        }
        a.halo.update(comm, &mut scales)?;

        let [mut lower, mut upper] = [(); 2].map(|()| Sliced::with_capacity(a.local.entries()));
        let [mut before, mut after]: [[Vec<(u32, f32)>; LANES]; 2] = Default::default();
        for (members, start) in order.chunks(LANES).zip((LANES as u32..).step_by(LANES)) {
            let [mut lower_lengths, mut upper_lengths] = [[0; LANES]; 2];
            for (lane, &row) in members.iter().enumerate() {
                let (row, before, after) = (row as usize, &mut before[lane], &mut after[lane]);
                let room = before.len().max(a.local.columns_of(row).len() + 1);
                before.resize(room, (0, 0.0));
                after.resize(room, (0, 0.0));
                let (mut below, mut above, mut diagonal) = (0, 0, 0.0);
                for (column, value) in a.local.row(row) {
                    let (place, value) = (places[column], value * scales[row] * scales[column]);
                    (before[below], after[above]) = ((place, narrowed(value)), (place, narrowed(value)));
                    diagonal += if column == row { value } else { 0.0 };
                    below += usize::from(place < start);
                    above += usize::from((place >= start) & (column != row));
                }
                // An enlarged diagonal leaves a difference to the true one.
                after[above] = (places[row], diagonal as f32 - 1.0);
                (lower_lengths[lane], upper_lengths[lane]) =
                    (below, above + usize::from(after[above].1 != 0.0));
            }
            lower.push(&before, lower_lengths);
            upper.push(&after, upper_lengths);
        }
        let halo = a.halo.clone().moved(|local| places[local as usize]);
        Ok((Smoother { lower, upper, halo }, Layout { places, scales }, order))
    }

    pub fn slices(&self) -> usize {
        self.lower.slices()
    }

    /// A forward sweep from x = 0.
    #[inline(always)]
    pub fn sweep_from_zero(&self, b: &mut [f32], x: &mut [f32]) {
        for slice in 0..self.slices() {
            let (b, lower) = (*lanes_of(b, slice), self.lower.multiply(slice, x));
            *lanes_of(x, slice) = std::array::from_fn(|lane| b[lane] - lower[lane]);
        }
    }

    /// A slice's residuals after [`Smoother::sweep_from_zero`], which has already accounted for the lower entries.
    #[inline(always)]
    pub fn residual(&self, slice: usize, x: &[f32]) -> [f32; LANES] {
        self.upper.multiply(slice, x).map(|sum| -sum)
    }

    /// Relaxes one slice of any x.
    #[inline(always)]
    pub fn relax(&self, slice: usize, b: &mut [f32], x: &mut [f32]) {
        let (b, lower, upper) =
            (*lanes_of(b, slice), self.lower.multiply(slice, x), self.upper.multiply(slice, x));
        *lanes_of(x, slice) = std::array::from_fn(|lane| b[lane] - lower[lane] - upper[lane]);
    }
}

/// Some consecutive rows, by colour and then by the lengths of their lower and their upper part.
fn order_window(a: &Matrix, first: usize, count: usize) -> impl Iterator<Item = u32> {
    // Each row's colour as a bit. Index 0 stands for the rows before the window, and the last for those after it.
    let mut colours = vec![0u64; count + 2];
    let index = |column: &u32| (*column as usize + 1).saturating_sub(first).min(count + 1);
    for row in 0..count {
        let taken =
            a.local.columns_of(first + row).iter().fold(0, |taken, column| taken | colours[index(column)]);
        colours[row + 1] =
            1 << if taken == u64::MAX { row as u32 % u64::BITS } else { taken.trailing_ones() };
    }
    colours[count + 1] = u64::MAX;
    let key = |row: usize| {
        let (columns, own) = (a.local.columns_of(first + row), colours[row + 1]);
        let lower = columns.iter().filter(|column| colours[index(column)] < own).count();
        [own.trailing_zeros() as usize, lower, columns.len(), row]
            .iter()
            .fold(0, |key, &it| key << 16 | it.min(0xffff) as u64)
    };
    let mut keys = Vec::from_iter((0..count).map(key));
    keys.sort_unstable();
    keys.into_iter().map(move |key| first as u32 + u32::from(key as u16))
}

/// The positive number by which the relaxation divides a row.
#[inline(always)]
fn relaxed_diagonal(a: &Matrix, row: usize, places: &[u32]) -> f64 {
    let (slice, mut diagonal, mut stale) = (places[row] / LANES as u32, 0.0, 0.0);
    for (column, value) in a.local.row(row) {
        diagonal += if column == row { value } else { 0.0 };
        let is_stale = (column != row) & ((column >= a.rows()) | (places[column] / LANES as u32 == slice));
        stale += if is_stale { value.abs() } else { 0.0 };
    }
    if diagonal <= 0.0 {
        let size: f64 = a.local.values_of(row).iter().map(|value| value.abs()).sum();
        return if size > 0.0 { size } else { 1.0 };
    }
    diagonal.max(MIN_SHARE * (diagonal + stale))
}
