//! The checkpoint file that holds one rank's state or fixed data.
//!
//! The file begins with eight bytes: `NEWTCKP` and the format version. Blocks follow, each a [`Header`] and up to 1
//! MiB of bincode. A block is checked before it is decoded, so that damage is never mistaken for data, and neither
//! the writer nor the reader needs the whole encoding in memory.

use std::io::{self, Read, Write};

use bincode::config::{Configuration, Fixint, LittleEndian};
use bincode::error::{DecodeError, EncodeError};
use crc32fast::Hasher;
use newt_protocol::Digest;
use newt_storage::block::Header;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How users' values are encoded, in checkpoints and in messages. Fixed-width integers keep the encoding of long
/// vectors close to a copy.
pub const CONFIG: Configuration<LittleEndian, Fixint> = bincode::config::standard().with_fixed_int_encoding();
const MAGIC: [u8; 8] = *b"NEWTCKP\x01";
const BLOCK_BYTES: usize = 1 << 20;
/// The limit on what decoding may allocate. A type that does not read what it wrote can decode an absurd length,
/// which the limit turns into an error instead of an abort.
const MAX_DECODED_BYTES: usize = 1 << 40;
/// A tighter limit, for files of up to a sixteenth of this size. bincode's limit has to be a constant.
const MAX_SMALL_DECODED_BYTES: usize = 1 << 28;

/// Why a checkpoint file cannot be written or read.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// Storage failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is not what was written.
    #[error("{0}")]
    Damaged(&'static str),
    /// The program's type cannot be encoded, or does not decode what it encoded.
    #[error("{0}")]
    Encoding(String),
}

/// Extends the digest of a file's contents by one block.
fn append(digest: &mut Digest, block: Header) {
    let mut crc = Hasher::new_with_initial_len(digest.crc32, digest.bytes);
    crc.combine(&Hasher::new_with_initial_len(block.crc32, block.length as u64));
    *digest = Digest { bytes: digest.bytes + block.length as u64, crc32: crc.finalize() };
}

/// Streams `value` into `sink`.
pub fn write<T: Serialize>(value: &T, sink: &mut dyn Write) -> Result<Digest, FileError> {
    sink.write_all(&MAGIC)?;
    let mut writer =
        BlockWriter { sink, block: vec![0; BLOCK_BYTES].into(), filled: 0, digest: Digest::default() };
    bincode::serde::encode_into_std_write(value, &mut writer, CONFIG).map_err(|error| match error {
        EncodeError::Io { inner, .. } => FileError::Io(inner),
        other => FileError::Encoding(other.to_string()),
    })?;
    writer.flush()?;
    Ok(writer.digest)
}

/// Reads what [`write()`] wrote, which must be the contents that `expected` describes.
pub fn read<T: DeserializeOwned>(source: &mut dyn Read, expected: Digest) -> Result<T, FileError> {
    if read_array(source)? != MAGIC {
        return Err(FileError::Damaged("it is no checkpoint file of format version 1"));
    }
    let mut reader =
        BlockReader { source, expected, block: Vec::new(), used: 0, digest: Digest::default(), fault: None };
    let decoded = if expected.bytes <= MAX_SMALL_DECODED_BYTES as u64 / 16 {
        bincode::serde::decode_from_reader(&mut reader, CONFIG.with_limit::<MAX_SMALL_DECODED_BYTES>())
    } else {
        bincode::serde::decode_from_reader(&mut reader, CONFIG.with_limit::<MAX_DECODED_BYTES>())
    };
    if let Some(fault) = reader.fault {
        return Err(fault);
    }
    let is_used_up = reader.used == reader.block.len() && reader.digest.bytes == expected.bytes;
    // The type can be blamed only if the whole file is intact, so the rest is checked too.
    while reader.digest.bytes < expected.bytes {
        reader.next_block()?;
    }
    match decoded {
        _ if reader.digest != expected => Err(FileError::Damaged("it does not match its manifest")),
        Ok(value) if is_used_up => Ok(value),
        Ok(_) => Err(FileError::Encoding("it reads less than it wrote".into())),
        Err(error) => Err(FileError::Encoding(error.to_string())),
    }
}

struct BlockWriter<'a> {
    sink: &'a mut dyn Write,
    block: Box<[u8]>,
    filled: usize,
    digest: Digest,
}

impl BlockWriter<'_> {
    #[cold]
    fn write_across_blocks(&mut self, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(BLOCK_BYTES) {
            self.flush()?;
            self.block[..piece.len()].copy_from_slice(piece);
            self.filled = piece.len();
        }
        Ok(())
    }
}

impl Write for BlockWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(room) = self.block.get_mut(self.filled..self.filled + bytes.len()) else {
            return self.write_across_blocks(bytes);
        };
        room.copy_from_slice(bytes);
        self.filled += bytes.len();
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let block = &self.block[..std::mem::take(&mut self.filled)];
        if !block.is_empty() {
            let header = Header::of(block);
            append(&mut self.digest, header);
            self.sink.write_all(&header.to_bytes())?;
            self.sink.write_all(block)?;
        }
        Ok(())
    }
}

struct BlockReader<'a> {
    source: &'a mut dyn Read,
    expected: Digest,
    block: Vec<u8>,
    used: usize,
    digest: Digest,
    /// The first error in reading, kept here because serde would turn it into text.
    fault: Option<FileError>,
}

impl BlockReader<'_> {
    fn next_block(&mut self) -> Result<(), FileError> {
        let header = Header::from_bytes(read_array(self.source)?);
        if !(1..=BLOCK_BYTES).contains(&header.length) {
            return Err(FileError::Damaged("a block has an impossible length"));
        }
        self.block.resize(header.length, 0);
        self.used = 0;
        read_exactly(self.source, &mut self.block)?;
        if !header.describes(&self.block) {
            return Err(FileError::Damaged("a block's checksum is wrong"));
        }
        append(&mut self.digest, header);
        Ok(())
    }

    #[cold]
    fn read_across_blocks(&mut self, mut into: &mut [u8]) -> Result<(), DecodeError> {
        loop {
            let count = into.len().min(self.block.len() - self.used);
            into[..count].copy_from_slice(&self.block[self.used..][..count]);
            self.used += count;
            into = &mut into[count..];
            if into.is_empty() {
                return Ok(());
            }
            if self.digest.bytes < self.expected.bytes {
                self.fault = self.next_block().err();
                if self.fault.is_none() {
                    continue;
                }
            }
            return Err(DecodeError::Other("it reads more than it wrote"));
        }
    }
}

impl bincode::de::read::Reader for BlockReader<'_> {
    #[inline]
    fn read(&mut self, into: &mut [u8]) -> Result<(), DecodeError> {
        let Some(bytes) = self.block.get(self.used..self.used + into.len()) else {
            return self.read_across_blocks(into);
        };
        into.copy_from_slice(bytes);
        self.used += into.len();
        Ok(())
    }
}

fn read_array<const N: usize>(source: &mut dyn Read) -> Result<[u8; N], FileError> {
    let mut bytes = [0; N];
    read_exactly(source, &mut bytes).map(|()| bytes)
}

fn read_exactly(source: &mut dyn Read, into: &mut [u8]) -> Result<(), FileError> {
    source.read_exact(into).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof if error.get_ref().is_none() => FileError::Damaged("it is cut short"),
        _ => FileError::Io(error),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    type Sample = (String, Vec<f64>);

    fn stored<T: Serialize>(value: &T) -> (Vec<u8>, Digest) {
        let mut file = Vec::new();
        let digest = write(value, &mut file).unwrap();
        (file, digest)
    }

    #[test]
    fn values_longer_than_a_block_come_back() {
        let value: Sample = ("x".repeat(2 * BLOCK_BYTES + 3), (0..300_000).map(f64::from).collect());
        let (file, digest) = stored(&value);
        assert_eq!(read::<Sample>(&mut &file[..], digest).unwrap(), value);
        let (file, digest) = stored(&());
        read::<()>(&mut &file[..], digest).unwrap();
    }

    #[test]
    fn any_changed_or_missing_byte_is_damage() {
        let (file, digest) = stored::<Sample>(&("state".into(), vec![1.0, 2.0]));
        let is_damage =
            |mut file: &[u8]| matches!(read::<Sample>(&mut file, digest), Err(FileError::Damaged(_)));
        for at in 0..file.len() {
            let mut changed = file.clone();
            changed[at] ^= 0x10;
            assert!(is_damage(&changed) && is_damage(&file[..at]), "byte {at}");
        }
        assert!(is_damage(&stored::<Sample>(&("other".into(), vec![1.0, 2.0])).0));
    }

    #[test]
    fn a_type_that_does_not_fit_whole_contents_is_not_damage() {
        let (file, digest) = stored(&(1u64, f64::MAX));
        assert!(matches!(read::<u64>(&mut &file[..], digest), Err(FileError::Encoding(_))));
        assert!(matches!(read::<[u64; 3]>(&mut &file[..], digest), Err(FileError::Encoding(_))));
        assert!(matches!(read::<(u64, String)>(&mut &file[..], digest), Err(FileError::Encoding(_))));
        let (file, digest) = stored(&(1u64 << 39));
        assert!(matches!(read::<String>(&mut &file[..], digest), Err(FileError::Encoding(_))));
    }
}
