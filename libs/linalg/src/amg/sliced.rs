//! Sliced ELLPACK storage in single precision, for the cycle.
//!
//! A *slice* has eight rows, and a *step* has one entry of each. A vector starts with eight entries that padding refers
//! to, then has the slices' rows, and last the ghosts. A *place* is an index into such a vector.

use serde::{Deserialize, Serialize};

pub const LANES: usize = 8;
/// A smaller entry changes nothing in a matrix with a unit diagonal, and its products might be slow subnormal numbers.
const MIN_ENTRY: f64 = 1e-20;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Step {
    places: [u32; LANES],
    values: [f32; LANES],
}

const PADDING: Step = Step { places: [0, 1, 2, 3, 4, 5, 6, 7], values: [0.0; LANES] };

#[derive(Serialize, Deserialize)]
pub struct Sliced {
    /// Where each slice starts, and then the number of steps.
    starts: Vec<usize>,
    steps: Vec<Step>,
}

impl Sliced {
    pub fn with_capacity(entries: usize) -> Sliced {
        Sliced { starts: vec![0], steps: Vec::with_capacity(entries / LANES) }
    }

    pub fn slices(&self) -> usize {
        self.starts.len() - 1
    }

    /// Appends a slice. `rows` holds the first `lengths` entries of its rows, each with its place.
    #[inline(always)]
    pub fn push(&mut self, rows: &[Vec<(u32, f32)>; LANES], lengths: [usize; LANES]) {
        let first = self.steps.len();
        self.steps.resize(first + lengths.into_iter().fold(0, usize::max), PADDING);
        for lane in 0..LANES {
            for (step, &entry) in self.steps[first..].iter_mut().zip(&rows[lane][..lengths[lane]]) {
                (step.places[lane], step.values[lane]) = entry;
            }
        }
        self.starts.push(self.steps.len());
    }

    /// The products of a slice's rows with `x`.
    #[inline(always)]
    pub fn multiply(&self, slice: usize, x: &[f32]) -> [f32; LANES] {
        let mut sums = [0.0; LANES];
        for Step { places, values } in &self.steps[self.starts[slice]..self.starts[slice + 1]] {
            let mut entries = [0.0; LANES];
            for lane in 0..LANES {
                entries[lane] = x[places[lane] as usize];
            }
            for lane in 0..LANES {
                sums[lane] += values[lane] * entries[lane];
            }
        }
        sums
    }

    /// Adds the product of the slice's transpose with `factors` to `y`, whose first eight entries become garbage.
    #[inline(always)]
    pub fn add_transposed(&self, slice: usize, factors: [f32; LANES], y: &mut [f32]) {
        for Step { places, values } in &self.steps[self.starts[slice]..self.starts[slice + 1]] {
            for lane in 0..LANES {
                y[places[lane] as usize] += values[lane] * factors[lane];
            }
        }
    }
}

/// An entry as it is stored.
#[inline(always)]
pub fn narrowed(value: f64) -> f32 {
    if value.abs() < MIN_ENTRY { 0.0 } else { value as f32 }
}

/// A slice's entries of a vector.
#[inline(always)]
pub fn lanes_of(vector: &mut [f32], slice: usize) -> &mut [f32; LANES] {
    &mut vector.as_chunks_mut().0[1 + slice]
}
