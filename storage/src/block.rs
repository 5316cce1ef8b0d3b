//! The header of a checksummed block, which checkpoints and MapReduce's intermediate files share.
//!
//! The header is the payload's length and then its CRC-32, four little-endian bytes each.

/// The size of a header.
pub const HEADER_BYTES: usize = 8;

/// What a block's header says of its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The payload's length in bytes.
    pub length: usize,
    /// The payload's CRC-32.
    pub crc32: u32,
}

impl Header {
    /// The header for a payload of less than 4 GiB.
    pub fn of(payload: &[u8]) -> Header {
        Header { length: payload.len(), crc32: crc32fast::hash(payload) }
    }

    /// The header as it is stored.
    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        (u64::from(self.crc32) << 32 | self.length as u64).to_le_bytes()
    }

    /// The header that [`Header::to_bytes`] gave.
    pub fn from_bytes(bytes: [u8; HEADER_BYTES]) -> Header {
        let word = u64::from_le_bytes(bytes);
        Header { length: word as u32 as usize, crc32: (word >> 32) as u32 }
    }

    /// Whether `payload` is intact. An empty one never is: a crash leaves zeros in a file, and a header of zeros
    /// would describe it.
    pub fn describes(self, payload: &[u8]) -> bool {
        !payload.is_empty() && self == Header::of(payload)
    }
}
