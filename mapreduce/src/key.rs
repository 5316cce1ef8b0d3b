//! The order-preserving encoding of keys, which lets the shuffle sort bytes without knowing the keys' type.

use std::borrow::Cow;

/// A type that a job can sort and group by: `str`, `[u8]`, or any [`KeyField`].
pub trait Key: ToOwned {
    /// Returns bytes that sort as the keys do, and are equal only for equal keys. `scratch` starts empty.
    fn to_bytes<'a>(&'a self, scratch: &'a mut Vec<u8>) -> &'a [u8];

    /// Decodes what `to_bytes` returned.
    fn from_bytes(bytes: &[u8]) -> Option<Cow<'_, Self>>;
}

impl Key for [u8] {
    #[inline]
    fn to_bytes<'a>(&'a self, _: &'a mut Vec<u8>) -> &'a [u8] {
        self
    }

    #[inline]
    fn from_bytes(bytes: &[u8]) -> Option<Cow<'_, Self>> {
        Some(Cow::Borrowed(bytes))
    }
}

impl Key for str {
    #[inline]
    fn to_bytes<'a>(&'a self, _: &'a mut Vec<u8>) -> &'a [u8] {
        self.as_bytes()
    }

    #[inline]
    fn from_bytes(bytes: &[u8]) -> Option<Cow<'_, Self>> {
        str::from_utf8(bytes).ok().map(Cow::Borrowed)
    }
}

impl<F: KeyField> Key for F {
    #[inline]
    fn to_bytes<'a>(&'a self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        self.put(scratch);
        scratch
    }

    #[inline]
    fn from_bytes(mut bytes: &[u8]) -> Option<Cow<'_, Self>> {
        F::take(&mut bytes).map(Cow::Owned)
    }
}

/// A key, or one field of a tuple key: an integer, `f64`, `String`, `Vec<u8>`, `()`, or a tuple of two or
/// three fields. `f64` sorts by `total_cmp`, and the others by `Ord`.
pub trait KeyField: Clone {
    /// Appends bytes that sort as the fields do. No field's bytes may be a prefix of another's.
    fn put(&self, into: &mut Vec<u8>);

    /// Reads a field from the front of `bytes`, and leaves the rest there.
    fn take(bytes: &mut &[u8]) -> Option<Self>;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl KeyField for $integer {
            #[inline]
            fn put(&self, into: &mut Vec<u8>) {
                into.extend_from_slice(&(self ^ <$integer>::MIN).to_be_bytes());
            }

            #[inline]
            fn take(bytes: &mut &[u8]) -> Option<Self> {
                let (field, rest) = bytes.split_first_chunk()?;
                *bytes = rest;
                Some(<$integer>::from_be_bytes(*field) ^ <$integer>::MIN)
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128);

impl KeyField for usize {
    #[inline]
    fn put(&self, into: &mut Vec<u8>) {
        (*self as u64).put(into);
    }

    #[inline]
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        u64::take(bytes)?.try_into().ok()
    }
}

/// Maps the bits of an `f64` to an integer that sorts by `total_cmp`. The function is its own inverse.
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

impl KeyField for f64 {
    fn put(&self, into: &mut Vec<u8>) {
        flip_negative(self.to_bits() as i64).put(into);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(f64::from_bits(flip_negative(i64::take(bytes)?) as u64))
    }
}

/// Escapes a zero byte as (0, 1), and ends with (0, 0), so that no field is a prefix of another.
fn put_escaped(bytes: &[u8], into: &mut Vec<u8>) {
    for piece in bytes.split(|&byte| byte == 0) {
        into.extend_from_slice(piece);
        into.extend_from_slice(&[0, 1]);
    }
    into.pop();
    into.push(0);
}

impl KeyField for Vec<u8> {
    fn put(&self, into: &mut Vec<u8>) {
        put_escaped(self, into);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let mut field = Vec::new();
        loop {
            let zero = bytes.iter().position(|&byte| byte == 0)?;
            let is_end = *bytes.get(zero + 1)? == 0;
            field.extend_from_slice(&bytes[..zero + usize::from(!is_end)]);
            *bytes = &bytes[zero + 2..];
            if is_end {
                return Some(field);
            }
        }
    }
}

impl KeyField for String {
    fn put(&self, into: &mut Vec<u8>) {
        put_escaped(self.as_bytes(), into);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        String::from_utf8(KeyField::take(bytes)?).ok()
    }
}

impl KeyField for () {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut &[u8]) -> Option<Self> {
        Some(())
    }
}

macro_rules! tuple {
    ($($field:ident $place:tt),*) => {
        impl<$($field: KeyField),*> KeyField for ($($field,)*) {
            #[inline]
            fn put(&self, into: &mut Vec<u8>) {
                $(self.$place.put(into);)*
            }

            #[inline]
            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(($($field::take(bytes)?,)*))
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn bytes_of(key: &impl KeyField) -> Vec<u8> {
        key.to_bytes(&mut Vec::new()).to_vec()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn tuples_keep_their_order_and_read_back(keys in [(vec(0..3u8, 0..3), -2..2i32, any::<u64>()), (vec(0..3u8, 0..3), -2..2i32, any::<u64>())]) {
            let bytes = keys.each_ref().map(bytes_of);
            prop_assert_eq!(bytes[0].cmp(&bytes[1]), keys[0].cmp(&keys[1]));
            prop_assert_eq!(Key::from_bytes(&bytes[0]), Some(Cow::Borrowed(&keys[0])));
        }

        #[test]
        fn floats_keep_their_total_order_and_their_bits(bits in any::<[u64; 2]>()) {
            let keys = bits.map(f64::from_bits);
            let bytes = keys.each_ref().map(bytes_of);
            prop_assert_eq!(bytes[0].cmp(&bytes[1]), keys[0].total_cmp(&keys[1]));
            prop_assert_eq!(f64::from_bytes(&bytes[0]).map(|key| key.to_bits()), Some(bits[0]));
        }
    }
}
