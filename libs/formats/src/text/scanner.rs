//! The fast path for numbers: parses the plain number at the start of a text, rounded correctly.

use super::cell::Decimal;

/// Whole numbers of this many digits are exact as doubles, so one division rounds correctly.
const MAX_EXACT_DIGITS: usize = 15;
const POWERS_OF_TEN: [u64; MAX_EXACT_DIGITS + 1] = {
    let (mut powers, mut exponent) = ([1; MAX_EXACT_DIGITS + 1], 1);
    while exponent <= MAX_EXACT_DIGITS {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};
/// After [`short`] has failed, this many numbers go straight to the general parser, since they are probably long too.
const LONG_RUN: u32 = 16;
/// A longer number with a decimal comma is left to the slow path.
const MAX_COPIED_BYTES: usize = 32;

pub struct Scanner {
    decimal: Decimal,
    /// How many more numbers skip [`short`].
    long_ahead: u32,
}

impl Scanner {
    pub fn new(decimal: Decimal) -> Self {
        Self { decimal, long_ahead: 0 }
    }

    /// The decimal mark.
    #[inline(always)]
    pub fn mark(&self) -> u8 {
        if self.decimal == Decimal::Point { b'.' } else { b',' }
    }

    /// The number at the start of `text`, and the text after it.
    #[inline(always)]
    pub fn scan<'a>(&mut self, text: &'a [u8]) -> Option<(f64, &'a [u8])> {
        if self.long_ahead == 0 {
            if let Some(found) = short(text, self.mark()) {
                return Some(found);
            }
            self.long_ahead = LONG_RUN;
        }
        self.long_ahead -= 1;
        let (value, length) = match self.decimal {
            Decimal::Point => fast_float2::parse_partial(text).ok()?,
            Decimal::Comma => long_with_comma(text)?,
        };
        Some((value, &text[length..]))
    }
}

/// Parses a number of at most [`MAX_EXACT_DIGITS`] digits without an exponent.
#[inline(always)]
fn short(text: &[u8], mark: u8) -> Option<(f64, &[u8])> {
    let is_negative = *text.first()? == b'-';
    let rest = &text[usize::from(is_negative)..];
    let (mut digits, whole) = leading_digits(rest);
    let (mut rest, mut decimals) = (&rest[whole..], 0);
    if let [first, fraction @ ..] = rest
        && *first == mark
    {
        let more;
        (more, decimals) = leading_digits(fraction);
        digits = digits.wrapping_mul(*POWERS_OF_TEN.get(decimals)?).wrapping_add(more);
        rest = &fraction[decimals..];
    }
    if !(1..=MAX_EXACT_DIGITS).contains(&(whole + decimals)) || matches!(rest, [b'e' | b'E', ..]) {
        return None;
    }
    let size = digits as i64 as f64 / POWERS_OF_TEN[decimals] as i64 as f64;
    Some((f64::from_bits(size.to_bits() | u64::from(is_negative) << 63), rest))
}

fn long_with_comma(text: &[u8]) -> Option<(f64, usize)> {
    let mut swapped = [0; MAX_COPIED_BYTES];
    for (copy, &byte) in swapped.iter_mut().zip(text) {
        *copy = match byte {
            b',' => b'.',
            b'.' => b',',
            _ => byte,
        };
    }
    fast_float2::parse_partial(swapped).ok().filter(|&(_, length)| length < MAX_COPIED_BYTES)
}

/// The whole number of up to 19 digits, without a leading zero, that `text` starts with, and what follows it.
#[inline(always)]
pub fn leading_integer(text: &[u8]) -> Option<(u64, &[u8])> {
    let (number, digits) = leading_digits(text);
    (digits == 1 || digits > 1 && text[0] != b'0').then(|| (number, &text[digits..]))
}

/// The number that up to 19 digits at the start of `text` make, and how many they are.
#[inline(always)]
fn leading_digits(text: &[u8]) -> (u64, usize) {
    let (mut number, mut digits) = eight_digits(text);
    if digits == 8 {
        for byte in text[8..].iter().take(11).take_while(|byte| byte.is_ascii_digit()) {
            number = number * 10 + u64::from(byte - b'0');
            digits += 1;
        }
    }
    (number, digits)
}

/// Like [`leading_digits`] for up to 8 digits. One word converts them all, so no branch depends on their count.
#[inline(always)]
fn eight_digits(text: &[u8]) -> (u64, usize) {
    const EACH: u64 = u64::MAX / 0xff;
    // Near the end of a line two loads overlap, and zeros stand for the bytes that are missing.
    let bytes = match (text.first_chunk(), text.first_chunk().zip(text.last_chunk())) {
        (Some(&all), _) => u64::from_le_bytes(all),
        (_, Some((&low, &high))) => {
            u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << (8 * (text.len() - 4))
        }
        _ => text.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u64::from(byte)),
    };
    let values = bytes ^ (EACH * u64::from(b'0'));
    let above_nine = (values.wrapping_add(EACH * (0x7f - 9)) | values) & (EACH * 0x80);
    let digits = above_nine.trailing_zeros() / 8;
    let singles = values.unbounded_shl(64 - 8 * digits);
    let pairs = (singles * 10 + (singles >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    ((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff, digits as usize)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn whole_numbers_of_every_length_end_at_any_other_byte() {
        for digits in ["9081726354453627180", "9999999999999999999"] {
            for length in 1..=digits.len() {
                assert_eq!(
                    leading_integer(&digits.as_bytes()[..length]),
                    Some((digits[..length].parse().unwrap(), &[][..]))
                );
                for next in (0..=u8::MAX).filter(|byte| !byte.is_ascii_digit()) {
                    let line = [&digits.as_bytes()[..length], &[next], b"12345678"].concat();
                    assert_eq!(
                        leading_integer(&line),
                        Some((digits[..length].parse().unwrap(), &line[length..]))
                    );
                }
            }
        }
        assert_eq!((leading_integer(b"007"), leading_integer(b"x")), (None, None));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn both_ways_and_marks_give_the_bits_of_the_standard_library(
            sign in select(&["", "-", "+"][..]),
            (digits, length, point) in (any::<u64>(), 1..20usize, 0..22usize),
            exponent in select(&["", "", "e3", "E-20"][..]),
        ) {
            let mut number = format!("{digits:020}")[20 - length..].to_owned();
            if point <= length {
                number.insert(point, '.');
            }
            let number = format!("{sign}{number}{exponent}");
            let expected = number.parse::<f64>().unwrap().to_bits();
            for (decimal, mark) in [(Decimal::Point, "."), (Decimal::Comma, ",")] {
                let text = number.replace('.', mark) + ";7";
                for long_ahead in [0, 1] {
                    let found = Scanner { decimal, long_ahead }.scan(text.as_bytes());
                    prop_assert_eq!(found.map(|(value, rest)| (value.to_bits(), rest)), Some((expected, &b";7"[..])));
                }
            }
        }
    }
}
