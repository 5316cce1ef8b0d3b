//! Stores the rows' `--key` column, or its name, beside an optional field of a clustering job's saved data.
//!
//! Checkpoints and intermediate files that were written before `--key` existed hold a plain `Option` in that place.
//! This encoding reads those unchanged.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The bits of the stored form's first byte, which say what follows.
const HAS_VALUE: u8 = 1;
const HAS_KEY: u8 = 2;

/// An optional saved field, `value`, and the matching data of `--key`. Without a key, bincode gives this type the
/// same bytes as an `Option<T>`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct WithKey<T, K> {
    pub value: Option<T>,
    pub key: Option<K>,
}

impl<T: Serialize, K: Serialize> Serialize for WithKey<T, K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tag = self.value.as_ref().map_or(0, |_| HAS_VALUE) | self.key.as_ref().map_or(0, |_| HAS_KEY);
        let mut fields = serializer.serialize_tuple(1 + tag.count_ones() as usize)?;
        fields.serialize_element(&tag)?;
        self.value.iter().try_for_each(|value| fields.serialize_element(value))?;
        self.key.iter().try_for_each(|key| fields.serialize_element(key))?;
        fields.end()
    }
}

impl<'de, T: Deserialize<'de>, K: Deserialize<'de>> Deserialize<'de> for WithKey<T, K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The tuple has at most three elements: the tag, the value and the key.
        deserializer.deserialize_tuple(3, TupleVisitor(PhantomData))
    }
}

struct TupleVisitor<T, K>(PhantomData<(T, K)>);

impl<'de, T: Deserialize<'de>, K: Deserialize<'de>> Visitor<'de> for TupleVisitor<T, K> {
    type Value = WithKey<T, K>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a tag from 0 to 3, and the fields that it announces")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let tag = fields.next_element::<u8>()?.filter(|&tag| tag <= (HAS_VALUE | HAS_KEY));
        let tag = tag.ok_or_else(|| de::Error::invalid_value(de::Unexpected::Other("tag"), &self))?;
        let value = if tag & HAS_VALUE == 0 { None } else { fields.next_element()? };
        let key = if tag & HAS_KEY == 0 { None } else { fields.next_element()? };
        Ok(WithKey { value, key })
    }
}
