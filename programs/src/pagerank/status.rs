//! The last field of `pagerank`'s state, whose first byte tells its stored forms apart.

use std::fmt;

use newt_graph::Timing;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Version 0.1.0 stored only `is_stalled`, as the byte 0 or 1. This bit says that the times follow.
const HAS_TIMING: u8 = 2;

#[derive(Clone, Copy)]
pub struct Status {
    /// Whether rounding has stopped the change from shrinking.
    pub is_stalled: bool,
    pub timing: Timing,
}

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (HAS_TIMING | u8::from(self.is_stalled), self.timing).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_tuple(2, Fields)
    }
}

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Status;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the status of pagerank")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Status, A::Error> {
        let flags: u8 = fields.next_element()?.ok_or_else(|| Error::invalid_length(0, &self))?;
        let timing = if flags & HAS_TIMING == 0 { None } else { fields.next_element()? };
        Ok(Status { is_stalled: flags & 1 == 1, timing: timing.unwrap_or_default() })
    }
}
