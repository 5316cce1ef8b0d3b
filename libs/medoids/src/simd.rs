//! Helpers for loops that use vector instructions, and whose results still have the same bits on every CPU.

/// Evaluates an expression with the CPU's widest instructions. Only inlined code gets those instructions, so
/// the functions that the expression calls must be `#[inline(always)]`.
macro_rules! vectorized {
    ($work:expr) => {
        $crate::simd::dispatch(
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use vectorized;

/// Makes `work` an `FnOnce`. `pulp` would call any other closure through a shim without wide instructions.
#[inline(always)]
pub fn dispatch<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

/// The maximum in one instruction, where `f64::max` needs several. Returns `other` if either is NaN.
#[inline(always)]
pub fn larger(one: f64, other: f64) -> f64 {
    if one > other { one } else { other }
}

/// The counterpart of [`larger`].
#[inline(always)]
pub fn smaller(one: f64, other: f64) -> f64 {
    if one < other { one } else { other }
}

/// The sum of `term(one[i], other[i])`, in an order that depends only on the length and on `LANES`.
/// Sixteen lanes are faster than eight for hundreds of terms.
#[inline(always)]
pub fn lane_sum<const LANES: usize>(one: &[f64], other: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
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
