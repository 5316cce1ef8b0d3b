//! Trial division by wheel factorization, with a vectorized filter that spares most exact divisions.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

/// Remainders below this are exact in double precision, with room to spare.
pub const MAX_DIVISOR: u64 = 1_000_000_000_000_000;
/// Multiples of these primes are never tried.
pub const WHEEL_PRIMES: [u64; 6] = [2, 3, 5, 7, 11, 13];
const MODULUS: u64 = 2 * 3 * 5 * 7 * 11 * 13;

/// This many candidates share one reciprocal as an estimate. They lie within 2^8 of the middle candidate.
const GROUP: usize = 64;
/// How many vectors go through each step together, to hide its latency.
const VECTORS: usize = 4;
/// From this divisor on, two Newton steps refine the shared estimate to each reciprocal, to within 2^-48.
const MIN_FILTERED_DIVISOR: u64 = 1 << 20;
/// With limbs of this size, a computed quotient is off by well under one half before it is rounded.
const LIMB_BITS: usize = 43;
/// Adding and subtracting this constant rounds a double to a whole number.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// The *spokes*: the numbers below `MODULUS` that no wheel prime divides, in groups.
pub struct Wheel(Vec<[f64; GROUP]>);

impl Wheel {
    pub fn new() -> Self {
        let spokes = (1..MODULUS).filter(|spoke| WHEEL_PRIMES.iter().all(|prime| spoke % prime != 0));
        Self(spokes.map(|spoke| spoke as f64).collect::<Vec<_>>().as_chunks().0.to_vec())
    }

    /// The divisors of `number` in `range` that no wheel prime divides, in ascending order.
    pub fn divisors(&self, number: u128, range: Range<u64>) -> Vec<u64> {
        let arch = Arch::new();
        // Without fused multiply-add in hardware, the filter would cost more than it saves.
        arch.dispatch(Search { wheel: self, number, range, may_filter: !matches!(arch, Arch::Scalar) })
    }
}

struct Search<'a> {
    wheel: &'a Wheel,
    number: u128,
    range: Range<u64>,
    may_filter: bool,
}

impl WithSimd for Search<'_> {
    type Output = Vec<u64>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<u64> {
        match self.number >> (2 * LIMB_BITS) {
            0 => self.run::<S, 2>(simd),
            _ => self.run::<S, 3>(simd),
        }
    }
}

impl Search<'_> {
    #[inline(always)]
    fn run<S: Simd, const LIMBS: usize>(self, simd: S) -> Vec<u64> {
        let Search { wheel, number, range, may_filter } = self;
        let limbs: [f64; LIMBS] = std::array::from_fn(|limb| {
            ((number >> ((LIMBS - 1 - limb) * LIMB_BITS)) & ((1 << LIMB_BITS) - 1)) as f64
        });
        let mut found = Vec::new();
        for base in (range.start / MODULUS..range.end.div_ceil(MODULUS)).map(|cycle| cycle * MODULUS) {
            let is_filtered = may_filter && base >= MIN_FILTERED_DIVISOR;
            for spokes in &wheel.0 {
                if !is_filtered || any_divides(simd, &limbs, base as f64, spokes) {
                    let candidates = spokes.iter().map(|&spoke| base + spoke as u64);
                    found.extend(candidates.filter(|&odd| range.contains(&odd) && divides(odd, number)));
                }
            }
        }
        found
    }
}

/// Whether any `base + spoke` divides the number with these `limbs`, by long division in floating point. A
/// quotient may be off by one, but each remainder is exact and smaller in magnitude than its divisor.
#[inline(always)]
fn any_divides<S: Simd, const LIMBS: usize>(
    simd: S,
    limbs: &[f64; LIMBS],
    base: f64,
    spokes: &[f64; GROUP],
) -> bool {
    let guess = simd.splat_f64s(1.0 / (base + spokes[GROUP / 2]));
    let (zero, one, rounder) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0), simd.splat_f64s(ROUNDER));
    let (minus_base, radix) = (simd.splat_f64s(-base), simd.splat_f64s((1u64 << LIMB_BITS) as f64));
    let mut min = one;
    for spokes in S::as_simd_f64s(spokes).0.as_chunks::<VECTORS>().0 {
        let (mut negated, mut reciprocals, mut remainders) = (*spokes, [guess; VECTORS], [zero; VECTORS]);
        for divisor in &mut negated {
            *divisor = simd.sub_f64s(minus_base, *divisor);
        }
        for _ in 0..2 {
            for at in 0..VECTORS {
                let error = simd.mul_add_f64s(negated[at], reciprocals[at], one);
                reciprocals[at] = simd.mul_add_f64s(reciprocals[at], error, reciprocals[at]);
            }
        }
        let top = simd.splat_f64s(limbs[0]);
        for at in 0..VECTORS {
            let quotient = simd.sub_f64s(simd.mul_add_f64s(top, reciprocals[at], rounder), rounder);
            remainders[at] = simd.mul_add_f64s(quotient, negated[at], top);
        }
        for &limb in &limbs[1..] {
            let limb = simd.splat_f64s(limb);
            for at in 0..VECTORS {
                let shifted = simd.mul_f64s(remainders[at], radix);
                let rounded = simd.mul_add_f64s(simd.add_f64s(shifted, limb), reciprocals[at], rounder);
                let quotient = simd.sub_f64s(rounded, rounder);
                remainders[at] = simd.add_f64s(simd.mul_add_f64s(quotient, negated[at], shifted), limb);
            }
        }
        for remainder in remainders {
            min = simd.min_f64s(min, simd.abs_f64s(remainder));
        }
    }
    simd.reduce_min_f64s(min) == 0.0
}

/// The exact test: multiplying by the inverse modulo 2^128 gives the quotient, if there is a whole one.
fn divides(odd: u64, number: u128) -> bool {
    // Newton's iteration finds the inverse. Five bits are right at first, and each step doubles their number.
    let short =
        (0..4).fold(odd.wrapping_mul(3) ^ 2, |x, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x))));
    let (odd, short) = (u128::from(odd), u128::from(short));
    let inverse = short.wrapping_mul(2u128.wrapping_sub(odd * short));
    number.wrapping_mul(inverse).checked_mul(odd).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use newt_parallel::random::Random;

    #[test]
    fn the_groups_hold_every_spoke_and_are_narrow() {
        let wheel = Wheel::new();
        let spokes: u64 = WHEEL_PRIMES.iter().map(|prime| prime - 1).product();
        assert_eq!((wheel.0.len() * GROUP) as u64, spokes);
        assert!(wheel.0.iter().all(|group| group.iter().all(|it| (it - group[GROUP / 2]).abs() < 256.0)));
    }

    #[test]
    fn divisors_of_every_size_are_found_with_and_without_the_filter() {
        let (wheel, mut random) = (Wheel::new(), Random::new(1));
        for case in 0..4000 {
            let near = 17 + random.below(MAX_DIVISOR >> (case % 36));
            let is_tried = |number: &u64| WHEEL_PRIMES.iter().all(|&prime| !number.is_multiple_of(prime));
            let divisor = (near..near + 100).find(is_tried).unwrap();
            let bits = (u128::from(random.bits()) << 64 | u128::from(random.bits())) >> random.below(76);
            let number = bits - bits % u128::from(divisor);
            let range = divisor - random.below(16)..divisor + 1 + random.below(400);
            let expected: Vec<_> =
                range.clone().filter(is_tried).filter(|&tried| number.is_multiple_of(tried.into())).collect();
            assert!(expected.contains(&divisor));
            assert_eq!(wheel.divisors(number, range.clone()), expected, "{number}");
            let unfiltered = Search { wheel: &wheel, number, range, may_filter: false };
            assert_eq!(unfiltered.with_simd(pulp::Scalar::new()), expected);
        }
    }
}
