//! The Markov chains of a matrix: random walks whose weights add up to a row of (I - C)^-1.

use anyhow::{Result, ensure};
use newt_linalg::sparse::SparseRows;
use newt_parallel::random::Random;

/// How many chains are interleaved, so that their cache misses overlap.
const LANES: usize = 8;

/// C = I - diag(d)^-1 A, as an alias table for each row, so that a step takes constant time.
pub struct Chains {
    rows: Vec<Row>,
    slots: Vec<Slot>,
    /// d, the diagonal of A.
    pub diagonal: Vec<f64>,
    /// The infinity norm of C, which is below one.
    pub norm: f64,
}

struct Row {
    first_slot: usize,
    slots: usize,
    /// The sum of the entries' magnitudes. A step picks an entry in proportion to its magnitude, so this sum is also
    /// the magnitude of any entry divided by its probability.
    sum: f64,
}

/// One cell of a row's alias table. All cells are equally likely, and each holds two entries at most.
#[derive(Clone, Copy)]
struct Slot {
    /// The second entry is taken if 32 random bits exceed this.
    threshold: u32,
    columns: [u32; 2],
    signs: [i8; 2],
}

impl Chains {
    /// Fails unless the matrix is strictly diagonally dominant by rows.
    pub fn new(matrix: &SparseRows) -> Result<Self> {
        let mut chains = Self { rows: Vec::new(), slots: Vec::new(), diagonal: Vec::new(), norm: 0.0 };
        let mut probabilities = Vec::new();
        for row in matrix.own() {
            let ((columns, values), diagonal) = (matrix.row(row), matrix.get(row, row));
            let entries = columns.iter().zip(values);
            let others = entries.filter(|&(&column, &value)| column as usize != row && value != 0.0);
            let total = others.clone().fold(0.0, |total, (_, value)| total + value.abs());
            let sum = total / diagonal.abs();
            ensure!(
                sum < 1.0,
                "the matrix is not strictly diagonally dominant: in row {}, the diagonal entry is {diagonal:?} \
                 and the sizes of the others add up to {total:?}",
                row + 1
            );
            let first_slot = chains.slots.len();
            probabilities.clear();
            for (&column, &value) in others {
                let sign = if (value < 0.0) == (diagonal < 0.0) { -1 } else { 1 };
                chains.slots.push(Slot { threshold: u32::MAX, columns: [column; 2], signs: [sign; 2] });
                probabilities.push(value.abs() / total);
            }
            fill_aliases(&mut chains.slots[first_slot..], &mut probabilities);
            chains.rows.push(Row { first_slot, slots: probabilities.len(), sum });
            chains.diagonal.push(diagonal);
            chains.norm = chains.norm.max(sum);
        }
        Ok(chains)
    }

    /// Runs `count` chains from `start`, and calls `add` with each weight and its column. The weight of one with
    /// which every chain starts is not passed to `add`. Returns the number of steps.
    #[inline]
    pub fn run(
        &self,
        start: usize,
        count: u64,
        cutoff: f64,
        random: &mut Random,
        mut add: impl FnMut(usize, f64),
    ) -> u64 {
        if self.rows[start].slots == 0 {
            return 0;
        }
        let mut lanes = [(start, 1.0); LANES];
        let mut active = count.min(LANES as u64) as usize;
        let (mut waiting, mut steps) = (count - active as u64, 0);
        while active > 0 {
            for lane in (0..active).rev() {
                let (from, weight) = lanes[lane];
                let (to, factor) = self.step(from, random.bits());
                let weight = weight * factor;
                add(to, weight);
                steps += 1;
                lanes[lane] = if weight.abs() >= cutoff && self.rows[to].slots > 0 {
                    (to, weight)
                } else if waiting > 0 {
                    waiting -= 1;
                    (start, 1.0)
                } else {
                    active -= 1;
                    lanes[active]
                };
            }
        }
        steps
    }

    /// The next row, and what the weight is multiplied by. The row must not be empty.
    #[inline]
    fn step(&self, from: usize, bits: u64) -> (usize, f64) {
        let row = &self.rows[from];
        // The whole part picks a slot, and the fraction one of its entries.
        let scaled = u128::from(bits) * row.slots as u128;
        let slot = &self.slots[row.first_slot + (scaled >> 64) as usize];
        let side = usize::from((scaled >> 32) as u32 > slot.threshold);
        (slot.columns[side] as usize, row.sum * f64::from(slot.signs[side]))
    }
}

/// Vose's method: an entry with less than a slot's worth of probability gives the rest of its slot to a likelier one.
fn fill_aliases(slots: &mut [Slot], probabilities: &mut [f64]) {
    probabilities.iter_mut().for_each(|it| *it *= slots.len() as f64);
    let (mut small, mut large): (Vec<_>, Vec<_>) =
        (0..slots.len()).partition(|&entry| probabilities[entry] < 1.0);
    while let (Some(lighter), Some(&heavier)) = (small.pop(), large.last()) {
        slots[lighter].threshold = (probabilities[lighter] * (1u64 << 32) as f64) as u32;
        slots[lighter].columns[1] = slots[heavier].columns[0];
        slots[lighter].signs[1] = slots[heavier].signs[0];
        probabilities[heavier] -= 1.0 - probabilities[lighter];
        if probabilities[heavier] < 1.0 {
            small.extend(large.pop());
        }
    }
}
