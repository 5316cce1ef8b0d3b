//! Sums that use vector instructions, and still have the same bits on every CPU.

use pulp::Arch;

/// Runs `work`, which must be `#[inline(always)]`, with the CPU's widest instructions.
///
/// Given straight to [`Arch::dispatch`], a closure that could run twice is called through a shim without them.
#[inline(always)]
pub(super) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    Arch::new().dispatch(work)
}

/// The sum of `term(one[i], other[i])`, in an order that depends only on the length.
#[inline(always)]
pub(super) fn sum_of(one: &[f64], other: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    sum_in_lanes::<8>(one, other, term)
}

/// The same in another order, which is quicker for hundreds of terms.
#[inline(always)]
pub(super) fn long_sum_of(one: &[f64], other: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    sum_in_lanes::<16>(one, other, term)
}

#[inline(always)]
fn sum_in_lanes<const LANES: usize>(one: &[f64], other: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((ones, one_rest), (others, other_rest)) = (one.as_chunks::<LANES>(), other.as_chunks::<LANES>());
    debug_assert_eq!(one.len(), other.len());
    let mut sums = [0.0; LANES];
    for (one, other) in ones.iter().zip(others) {
        for lane in 0..LANES {
            sums[lane] += term(one[lane], other[lane]);
        }
    }
    let mut rest = 0.0;
    for (&one, &other) in one_rest.iter().zip(other_rest) {
        rest += term(one, other);
    }
    sums.iter().fold(rest, |total, sum| total + sum)
}
