//! The Markov chains of a matrix: random walks whose weights add up to a row of (I - C)^-1.

use anyhow::{Result, ensure};
use newt_parallel::random::Random;

use newt_linalg::sparse::SparseRows;

/// Chains that advance in turn, so that their waits for memory overlap.
const LANES: usize = 8;

/// C = I - diag(d)^-1 A, in the form that steps need.
pub struct Chains {
    rows: Vec<Row>,
    slots: Vec<Slot>,
    /// d.
    pub diagonal: Vec<f64>,
    /// The largest sum of sizes in a row of C. It is below one.
    pub norm: f64,
}

struct Row {
    first_slot: usize,
    slots: usize,
    /// The sum of its entries' sizes, which is also the size of C[j][k] / p for each of them.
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
        let mut shares = Vec::new();
        for row in matrix.own() {
            let ((columns, values), diagonal) = (matrix.row(row), matrix.get(row, row));
            let others = columns
                .iter()
                .zip(values)
                .filter(|&(&column, &value)| column as usize != row && value != 0.0);
            let total = others.clone().fold(0.0, |total, (_, value)| total + value.abs());
            let sum = total / diagonal.abs();
            ensure!(
                sum < 1.0,
                "the matrix is not strictly diagonally dominant: in row {}, the diagonal entry is {diagonal:?} \
                 and the sizes of the others add up to {total:?}",
                row + 1
            );
            let first_slot = chains.slots.len();
            shares.clear();
            for (&column, &value) in others {
                let sign = if (value < 0.0) == (diagonal < 0.0) { -1 } else { 1 };
                chains.slots.push(Slot { threshold: u32::MAX, columns: [column; 2], signs: [sign; 2] });
                shares.push(value.abs() / total);
            }
            fill_aliases(&mut chains.slots[first_slot..], &mut shares);
            chains.rows.push(Row { first_slot, slots: shares.len(), sum });
            chains.diagonal.push(diagonal);
            chains.norm = chains.norm.max(sum);
        }
        Ok(chains)
    }

    /// Runs `count` chains from `start`, and calls `add` with each weight and its column. That leaves out the one
    /// that every chain has at its start. Gives the number of steps.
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

/// Vose's method: an entry with less than a slot's worth of probability lends the rest of its slot to one with more.
fn fill_aliases(slots: &mut [Slot], shares: &mut [f64]) {
    shares.iter_mut().for_each(|share| *share *= slots.len() as f64);
    let (mut small, mut large): (Vec<_>, Vec<_>) = (0..slots.len()).partition(|&entry| shares[entry] < 1.0);
    while let (Some(lender), Some(&taker)) = (small.pop(), large.last()) {
        slots[lender].threshold = (shares[lender] * (1u64 << 32) as f64) as u32;
        (slots[lender].columns[1], slots[lender].signs[1]) = (slots[taker].columns[0], slots[taker].signs[0]);
        shares[taker] -= 1.0 - shares[lender];
        if shares[taker] < 1.0 {
            small.extend(large.pop());
        }
    }
}
