//! The Miller-Rabin primality test, which spares the search for the divisors of a prime.

use newt_parallel::random::Random;

const BASES: [u128; 13] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41];
/// The smallest strong pseudoprime to all of `BASES` (Sorenson and Webster). Below it, the test is a proof.
pub const PROVEN_BELOW: u128 = 3_317_044_064_679_887_385_961_981;
/// Larger numbers get this many random bases too. A composite passes for at most a quarter of all bases.
const RANDOM_BASES: usize = 40;

pub fn is_prime(number: u128) -> bool {
    if number < 2 || BASES.iter().any(|&base| number.is_multiple_of(base)) {
        return BASES.contains(&number);
    }
    let mut random = Random::new(number as u64);
    let further = std::iter::repeat_with(|| {
        2 + (u128::from(random.bits()) << 64 | u128::from(random.bits())) % (number - 3)
    });
    let further = further.take(if number < PROVEN_BELOW { 0 } else { RANDOM_BASES });
    BASES.into_iter().chain(further).all(|base| passes(number, base))
}

/// Whether `number` is a strong probable prime to `base`.
fn passes(number: u128, base: u128) -> bool {
    let twos = (number - 1).trailing_zeros();
    let power = repeat(base, (number - 1) >> twos, 1, |a, b| multiply(a, b, number));
    let squares = std::iter::successors(Some(power), |&power| Some(multiply(power, power, number)));
    power == 1 || squares.take(twos as usize).any(|power| power == number - 1)
}

fn multiply(a: u128, b: u128, modulus: u128) -> u128 {
    repeat(a, b, 0, |a, b| if a >= modulus - b { a - (modulus - b) } else { a + b })
}

/// Combines `total` with `times` copies of `value`, by binary exponentiation.
fn repeat(mut value: u128, mut times: u128, mut total: u128, combine: impl Fn(u128, u128) -> u128) -> u128 {
    while times > 0 {
        if times & 1 == 1 {
            total = combine(total, value);
        }
        (value, times) = (combine(value, value), times >> 1);
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_numbers_agree_with_division() {
        for number in 0..3000u128 {
            let expected = number > 1 && (2..number).all(|divisor| number % divisor != 0);
            assert_eq!(is_prime(number), expected, "{number}");
        }
    }

    #[test]
    fn strong_pseudoprimes_are_detected() {
        assert!(BASES.iter().all(|&base| passes(PROVEN_BELOW, base)));
        for number in
            [3_215_031_751, 3_825_123_056_546_413_051, 318_665_857_834_031_151_167_461, PROVEN_BELOW]
        {
            assert!(!is_prime(number), "{number}");
        }
        assert!(is_prime((1 << 127) - 1) && is_prime(u128::MAX - 158));
    }
}
