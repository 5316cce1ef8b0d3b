//! The bytes that a script's checkpoint is made of.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

/// Bytes that do not change, and that may lie in the interpreter's own memory.
#[derive(Clone)]
pub struct Part(Arc<dyn AsRef<[u8]> + Send + Sync>);

impl Part {
    /// Keeps `bytes` alive for as long as the part is needed.
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Part {
        Part(Arc::new(bytes))
    }
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.as_ref())
    }
}

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Part, D::Error> {
        ByteBuf::deserialize(deserializer).map(Part::new)
    }
}
