//! A row of a classical interpolation, which keeps only its largest few weights.

use crate::distributed::{Accumulator, Numbering};

/// More weights would barely speed up convergence, but would fill the coarse matrices.
pub const MAX_WEIGHTS: usize = 4;

/// Coarse points, by their local indices, with their weights. Unused entries come last, and have a weight of zero.
#[derive(Clone, Copy, Default)]
pub struct Weights([(u32, f32); MAX_WEIGHTS]);

impl Weights {
    /// The row of a coarse point itself.
    pub fn unit(column: u32) -> Weights {
        let mut weights = Weights::default();
        weights.0[0] = (column, 1.0);
        weights
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (u32, f64)> {
        self.0.iter().take_while(|entry| entry.1 != 0.0).map(|&(column, weight)| (column, f64::from(weight)))
    }

    /// The first coarse point, which in a coarse point's row is that point itself.
    #[inline(always)]
    pub fn first(&self) -> u32 {
        self.0[0].0
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0[0].1 == 0.0
    }

    #[inline(always)]
    pub fn sum(&self) -> f64 {
        self.0.iter().map(|entry| f64::from(entry.1)).sum()
    }

    /// Takes the largest of the accumulated terms, and scales them to have `factor` times the sum of all.
    #[inline(always)]
    pub fn largest(terms: &mut Accumulator<f64>, factor: f64) -> Weights {
        let (mut kept, mut count, mut total) = ([(0, 0.0f64); MAX_WEIGHTS], 0, 0.0);
        terms.drain(|column, term| {
            total += term;
            if count < MAX_WEIGHTS {
                kept[count] = (column, term);
                count += 1;
            } else {
                let smaller = |one: usize, other: usize| {
                    if kept[other].1.abs() <= kept[one].1.abs() { other } else { one }
                };
                let least = (1..MAX_WEIGHTS).fold(0, smaller);
                if term.abs() > kept[least].1.abs() {
                    kept[least] = (column, term);
                }
            }
        });
        let scale = factor * total / kept.iter().map(|entry| entry.1).sum::<f64>();
        let weights = kept.map(|(column, term)| (column, (scale * term) as f32));
        if count > 0 && weights[..count].iter().all(|entry| entry.1.is_normal()) {
            return Weights(weights);
        }
        let mut usable = weights.into_iter().filter(|entry| entry.1.is_normal());
        Weights(std::array::from_fn(|_| usable.next().unwrap_or_default()))
    }

    /// Appends the row as a record for another rank.
    pub fn write(&self, numbering: &Numbering, record: &mut Vec<u64>) {
        let word = |(column, weight)| {
            u64::from(numbering.global(column)) << 32 | u64::from((weight as f32).to_bits())
        };
        record.extend(self.iter().map(word));
    }

    pub fn read(numbering: &mut Numbering, record: &[u64]) -> Weights {
        let mut entries =
            record.iter().map(|&word| (numbering.local((word >> 32) as u32), f32::from_bits(word as u32)));
        Weights(std::array::from_fn(|_| entries.next().unwrap_or_default()))
    }
}
