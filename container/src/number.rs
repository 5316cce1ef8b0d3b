//! Plain numbers, whose slices travel as raw bytes, and the usual reductions.

use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Add, Deref, Range};

use crate::payload::Payload;

mod sealed {
    pub trait Sealed {
        /// The type's name in Rust.
        const NAME: &str;
    }
}

/// An integer or floating-point type of up to 64 bits. Slices of these move without being encoded.
pub trait Number: sealed::Sealed + bytemuck::Pod + fmt::Debug + Send + Sync {}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl sealed::Sealed for $number {
            const NAME: &str = stringify!($number);
        }
        impl Number for $number {}
    )*};
}
numbers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

/// Numbers that another rank sent, still in the buffer that they arrived in. Dereferences to `[N]`.
pub struct Numbers<N> {
    payload: Payload,
    bytes: Range<usize>,
    of: PhantomData<N>,
}

impl<N> Numbers<N> {
    pub(crate) fn new(payload: Payload) -> Self {
        let bytes = 0..payload.len();
        Numbers::within(payload, bytes)
    }

    /// The numbers in a range of a payload, which must start on an 8-byte boundary.
    pub(crate) fn within(payload: Payload, mut bytes: Range<usize>) -> Self {
        bytes.end -= bytes.len() % size_of::<N>();
        Numbers { payload, bytes, of: PhantomData }
    }
}

impl<N: Number> Deref for Numbers<N> {
    type Target = [N];

    #[inline]
    fn deref(&self) -> &[N] {
        bytemuck::cast_slice(&self.payload[self.bytes.clone()])
    }
}

impl<N: Number> AsRef<[N]> for Numbers<N> {
    fn as_ref(&self) -> &[N] {
        self
    }
}

impl<N: Number> fmt::Debug for Numbers<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}

/// The reduction that adds.
#[inline]
pub fn sum<T: Add<Output = T>>(left: T, right: T) -> T {
    left + right
}

/// The reduction that keeps the smaller value. A tie goes to the lower rank, and a NaN is always kept.
#[inline]
pub fn min<T: PartialOrd>(left: T, right: T) -> T {
    prefer(left, right, Ordering::Less)
}

/// The reduction that keeps the larger value. A tie goes to the lower rank, and a NaN is always kept.
#[inline]
pub fn max<T: PartialOrd>(left: T, right: T) -> T {
    prefer(left, right, Ordering::Greater)
}

#[inline]
fn prefer<T: PartialOrd>(left: T, right: T, wanted: Ordering) -> T {
    let takes_right = match right.partial_cmp(&left) {
        Some(order) => order == wanted,
        None => left.partial_cmp(&left).is_some(),
    };
    if takes_right { right } else { left }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nan_is_never_hidden() {
        for (left, right) in [(f64::NAN, 1.0), (1.0, f64::NAN)] {
            assert!(min(left, right).is_nan() && max(left, right).is_nan());
        }
        assert_eq!((min(2, 1), max(1, 2)), (1, 2));
    }
}
