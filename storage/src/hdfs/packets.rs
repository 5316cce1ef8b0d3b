//! The size of the packets in which blocks are written.
//!
//! A DataNode writes and acknowledges each packet by itself, so it needs less CPU time for larger ones, and for
//! ones that consist of whole pages. hdfs-native takes their size from the NameNode's defaults, once for each client.

use bytes::Bytes;
use prost::Message;

use super::messages::{TransferDefaults, Wrapped};
use super::open_files::Reply;

const LARGE_PAYLOAD_BYTES: u32 = 256 << 10;
/// A packet's size also counts its header, and the checksum of each chunk of its payload.
const HEADER_BYTES: u32 = 33;
const CHECKSUM_BYTES: u32 = 4;
/// hdfs-native queues 200 packets for a pipeline, and has one more in each of three hands.
pub(super) const MAX_UNACKNOWLEDGED_BYTES: u64 = 203 * LARGE_PAYLOAD_BYTES as u64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Packets {
    /// For writers that limit the unacknowledged bytes themselves.
    Large,
    /// The size that the NameNode gives, which is 64 KiB by default.
    Standard,
}

/// Amends the length-delimited reply to `getServerDefaults`, so that it asks for large packets.
pub(super) fn enlarge(reply: Bytes) -> Reply {
    let mut fields = reply.clone();
    prost::decode_length_delimiter(&mut fields)?;
    let defaults = Wrapped::<TransferDefaults>::decode(fields.clone())?.inner.unwrap_or_default();
    let chunks = LARGE_PAYLOAD_BYTES.checked_div(defaults.chunk_bytes).unwrap_or(0);
    // An encrypted transfer may go through SASL, which wraps at most 64 KiB at a time.
    if chunks == 0 || defaults.is_encrypted {
        return Ok(reply);
    }
    let packet_bytes = HEADER_BYTES + chunks * (defaults.chunk_bytes + CHECKSUM_BYTES);
    // Protobuf merges a message that is repeated into the earlier one.
    let addition = Wrapped { inner: Some(TransferDefaults { packet_bytes, ..defaults }) }.encode_to_vec();
    let mut amended = Vec::new();
    prost::encoding::encode_varint((fields.len() + addition.len()) as u64, &mut amended);
    amended.extend(fields.iter().chain(&addition));
    Ok(amended.into())
}
