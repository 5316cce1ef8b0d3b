//! Seeded random samples of the input, which every rank and task can draw for itself.

use std::collections::BTreeSet;

use newt::rand::rngs::Xoshiro256PlusPlus;
use newt::rand::{Rng, RngExt, SeedableRng};

pub(crate) fn seeded_rng(seed: u64) -> impl Rng {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

/// The ascending indices of a seed's sample `number`: `size` distinct indices below `total`, or all of them.
pub fn draw_sample(total: usize, size: usize, seed: u64, number: usize) -> Vec<usize> {
    let stream = seeded_rng(seed).next_u64().wrapping_add(number as u64);
    draw(total, size.min(total), &mut seeded_rng(stream))
}

/// Draws `count` distinct indices below `total` by Floyd's algorithm, and returns them in ascending order.
pub(crate) fn draw(total: usize, count: usize, random: &mut impl Rng) -> Vec<usize> {
    let mut drawn = BTreeSet::new();
    for last in total - count..total {
        if !drawn.insert(random.random_range(0..=last)) {
            drawn.insert(last);
        }
    }
    drawn.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_hold_different_indices_and_cover_the_input_evenly() {
        let mut hits = [0; 10];
        for number in 0..200 {
            let sample = draw_sample(10_000, 100, 7, number);
            assert!(sample.len() == 100 && sample.is_sorted_by(|a, b| a < b));
            sample.iter().for_each(|index| hits[index / 1000] += 1);
        }
        // 200 is nearly five standard deviations.
        assert!(hits.iter().all(|count| (1800..2200).contains(count)), "{hits:?}");
        assert_eq!(draw_sample(3, 5, 7, 0), [0, 1, 2]);
    }
}
