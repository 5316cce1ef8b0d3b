//! Adds the data of `--key` to a stored field, without changing the bytes of jobs that have no key.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The bits of the stored form's first byte, which say what follows.
const HAS_VALUE: u8 = 1;
const HAS_KEY: u8 = 2;

/// An optional value and an optional key. Without a key, bincode gives this type the bytes of an `Option<T>`,
/// which is what version 0.1.0 stored.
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
        deserializer.deserialize_tuple(3, Fields(PhantomData))
    }
}

struct Fields<T, K>(PhantomData<(T, K)>);

impl<'de, T: Deserialize<'de>, K: Deserialize<'de>> Visitor<'de> for Fields<T, K> {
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
