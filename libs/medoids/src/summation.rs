//! Exact sums of distances, at the speed of vector instructions.

use newt_parallel::exact_sum::ExactSum;

use crate::simd::{larger, vectorized};

const LANES: usize = 16;
/// The sum of one chunk has at most this many bits more than the chunk's largest value.
const HEADROOM_BITS: u32 = 11;
const CHUNK_VALUES: usize = 1 << (HEADROOM_BITS - 1);
const EXPONENT_MASK: u64 = 0x7ff << 52;

/// Does what [`ExactSum::add_slice`] does, for values that are not negative.
pub(super) fn add_distances(sum: &mut ExactSum, distances: &[f64]) {
    for chunk in distances.chunks(CHUNK_VALUES) {
        let (blocks, rest) = chunk.as_chunks();
        match vectorized!(in_two_parts(blocks)) {
            Some(parts) => sum.add_slice(&parts),
            None => sum.add_slice(blocks.as_flattened()),
        }
        sum.add_slice(rest);
    }
}

/// Two numbers with the same exact sum as the values, or `None` if their sizes span more than about 2^30.
///
/// Adding and subtracting a large power of two splits a value at a fixed bit, and the leading pieces then add
/// up without rounding (the error-free extraction of Rump, Ogita and Oishi, 2008).
#[inline(always)]
fn in_two_parts(blocks: &[[f64; LANES]]) -> Option<[f64; 2]> {
    let mut largest = [f64::MIN_POSITIVE; LANES];
    for block in blocks {
        for (largest, &value) in largest.iter_mut().zip(block) {
            *largest = larger(value, *largest);
        }
    }
    let power = largest.iter().fold(0, |max, value| max.max(value.to_bits() & EXPONENT_MASK));
    let coarse = f64::from_bits(power) * (2u64 << HEADROOM_BITS) as f64;
    let fine = coarse / (1u64 << (f64::MANTISSA_DIGITS - HEADROOM_BITS)) as f64;
    let (mut high, mut low, mut lost) = ([0.0; LANES], [0.0; LANES], [0; LANES]);
    for block in blocks {
        for lane in 0..LANES {
            let leading = (coarse + block[lane]) - coarse;
            let rest = block[lane] - leading;
            let middle = (fine + rest) - fine;
            high[lane] += leading;
            low[lane] += middle;
            lost[lane] |= (rest - middle).to_bits();
        }
    }
    (lost == [0; LANES]).then(|| [high.iter().sum(), low.iter().sum()])
}

#[cfg(test)]
mod tests {
    use newt::rand::RngExt;

    use super::*;

    #[test]
    fn no_bit_is_lost_at_any_size_or_spread() {
        let mut random = crate::random::seeded_rng(1);
        for lowest in [0u64, 1, 30, 1000, 1970] {
            for (spread, count) in [(1, 2500), (20, 1024), (33, 100), (60, 1000), (5, 3)] {
                let bits = lowest << 52..(lowest + spread) << 52;
                let values: Vec<_> =
                    (0..count).map(|_| f64::from_bits(random.random_range(bits.clone()))).collect();
                let mut sum = ExactSum::default();
                add_distances(&mut sum, &values);
                values.iter().for_each(|value| sum.add(-value));
                assert_eq!(sum.value(), 0.0, "exponents from {lowest}, {spread} apart");
            }
        }
    }
}
