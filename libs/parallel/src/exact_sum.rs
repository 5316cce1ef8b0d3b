//! A sum of doubles that does not depend on their order, nor on how they are split among ranks.

use serde::{Deserialize, Serialize};

/// How many neighbouring exponents share a bin. A value then fills 68 of a bin's 128 bits, so 2^58 values fit.
const BIN_BITS: usize = 16;
const BINS: usize = 2048 / BIN_BITS;
const FRACTION_BITS: u32 = 52;
/// The smallest double is two to this power.
const MIN_EXPONENT: i32 = -1074;

/// The exact sum of some doubles, rounded only when it is read. It takes 2 KiB.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExactSum {
    /// Bin i counts units of 2^(i * BIN_BITS + LOWEST_EXPONENT).
    bins: Vec<i128>,
    /// The sum of the infinities and NaNs.
    not_finite: f64,
}

impl Default for ExactSum {
    fn default() -> Self {
        Self { bins: vec![0; BINS], not_finite: 0.0 }
    }
}

impl ExactSum {
    /// Adds a value.
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.add_slice(&[value]);
    }

    /// Adds each of the values.
    #[inline]
    pub fn add_slice(&mut self, values: &[f64]) {
        let bins = &mut self.bins[..BINS];
        for &value in values {
            let bits = value.to_bits();
            let exponent = (bits >> FRACTION_BITS) as usize & 0x7ff;
            if exponent == 0x7ff {
                self.not_finite += value;
                continue;
            }
            let mantissa = bits & ((1 << FRACTION_BITS) - 1) | u64::from(exponent > 0) << FRACTION_BITS;
            let position = exponent.saturating_sub(1);
            let scale = (bits as i64 >> 63 | 1) << (position % BIN_BITS);
            bins[position / BIN_BITS] += i128::from(mantissa as i64) * i128::from(scale);
        }
    }

    /// Adds another sum.
    pub fn merge(&mut self, other: &Self) {
        for (bin, more) in self.bins.iter_mut().zip(&other.bins) {
            *bin += more;
        }
        self.not_finite += other.not_finite;
    }

    /// The double nearest to the sum.
    pub fn value(&self) -> f64 {
        if self.not_finite != 0.0 {
            // The sign of a NaN would depend on the CPU.
            return if self.not_finite.is_nan() { f64::NAN } else { self.not_finite };
        }
        let (sign, digits) = match self.digits(1) {
            Some(digits) => (1.0, digits),
            None => (-1.0, self.digits(-1).unwrap_or_default()),
        };
        let length = digits.iter().rposition(|&digit| digit != 0).map_or(0, |top| top + 1);
        let (low, high) = digits[..length].split_at(length.saturating_sub(128 / BIN_BITS));
        let leading = high.iter().rev().fold(0, |sum, &digit| sum << BIN_BITS | u128::from(digit));
        // The lower digits can only break a tie.
        let sticky = u128::from(low.iter().any(|&digit| digit != 0));
        sign * libm::scalbn((leading | sticky) as f64, (low.len() * BIN_BITS) as i32 + MIN_EXPONENT)
    }

    /// The digits of `sign` times the sum, lowest first, unless that is negative.
    fn digits(&self, sign: i128) -> Option<Vec<u16>> {
        let mut carry = 0;
        let digits = self.bins.iter().chain(&[0; 128 / BIN_BITS]).map(|bin| {
            let total = carry + sign * bin;
            carry = total >> BIN_BITS;
            total as u16
        });
        let digits = digits.collect();
        (carry == 0).then_some(digits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(values: &[f64]) -> f64 {
        let mut sum = ExactSum::default();
        sum.add_slice(values);
        sum.value()
    }

    #[test]
    fn nothing_is_lost_before_the_one_rounding() {
        assert_eq!(sum(&[]).to_bits(), 0);
        assert_eq!(sum(&[1e300, 5e-324, -1e300]), 5e-324);
        assert_eq!(sum(&[f64::MAX, f64::MAX, -f64::MAX]), f64::MAX);
        assert_eq!(sum(&[-f64::MAX, -f64::MAX]), f64::NEG_INFINITY);
        assert_eq!(sum(&[-0.1; 10]), -1.0);
        assert_eq!(sum(&[1.0, f64::EPSILON / 2.0]), 1.0);
        assert_eq!(sum(&[1.0, f64::EPSILON / 2.0, 1e-300]), 1.0 + f64::EPSILON);
        assert_eq!(sum(&[1.0, f64::INFINITY]), f64::INFINITY);
        assert!(sum(&[f64::NEG_INFINITY, f64::INFINITY]).is_nan());
    }

    #[test]
    fn any_split_gives_the_sum_of_whole_numbers() {
        let whole: Vec<i128> = (0..500u64)
            .map(|i| i128::from(i.wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64 >> 12) << (i % 60))
            .collect();
        let values: Vec<f64> = whole.iter().map(|&value| value as f64).collect();
        for cut in [0, 1, 77, 500] {
            let (mut left, mut right) = (ExactSum::default(), ExactSum::default());
            left.add_slice(&values[..cut]);
            values[cut..].iter().rev().for_each(|&value| right.add(value));
            right.merge(&left);
            assert_eq!(right.value(), whole.iter().sum::<i128>() as f64);
        }
    }
}
