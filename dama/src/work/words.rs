//! The buffer that holds a slice's objects.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A vector of 64-bit words that is cheap to clone, and is serialized as its raw bytes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Words(Arc<Vec<u64>>);

impl From<Vec<u64>> for Words {
    fn from(words: Vec<u64>) -> Words {
        Words(Arc::new(words))
    }
}

impl Deref for Words {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.0
    }
}

impl Words {
    /// Gives mutable access, after copying the words if a snapshot or a cache shares them.
    pub fn to_mut(&mut self) -> &mut [u64] {
        Arc::make_mut(&mut self.0).as_mut_slice()
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl Serialize for Words {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.bytes())
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Words, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?;
        Ok(bytemuck::pod_collect_to_vec::<u8, u64>(&bytes).into())
    }
}
