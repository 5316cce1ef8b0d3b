//! Detects compression, and reads and writes it as Hadoop's codecs do. No other code decides on compression.

mod blocks;
mod encoder;
mod streams;

use std::fmt;
use std::io::{self, BufReader, Read};

use self::blocks::{Algorithm, BlockReader};
pub use self::encoder::Encoder;
use self::streams::{Lz4Frame, Streams, Zlib};

/// How much of a compressed file is fetched at a time.
const READ_BYTES: usize = 128 << 10;

/// The first suffix of each codec is the one that Hadoop writes.
const SUFFIXES: [(&str, Codec); 8] = [
    (".gz", Codec::Gzip),
    (".gzip", Codec::Gzip),
    (".deflate", Codec::Deflate),
    (".bz2", Codec::Bzip2),
    (".zst", Codec::Zstd),
    (".zstd", Codec::Zstd),
    (".snappy", Codec::Snappy),
    (".lz4", Codec::Lz4),
];

/// One of Hadoop's compression codecs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Codec {
    /// `GzipCodec`.
    Gzip,
    /// `DefaultCodec` and `DeflateCodec`, which write the zlib format.
    Deflate,
    /// `BZip2Codec`.
    Bzip2,
    /// `ZStandardCodec`.
    Zstd,
    /// `SnappyCodec`: Snappy in Hadoop's block framing.
    Snappy,
    /// `Lz4Codec`: LZ4 in Hadoop's block framing.
    Lz4,
}

impl Codec {
    /// The suffix that Hadoop gives the codec's files, with its dot.
    pub fn suffix(self) -> &'static str {
        SUFFIXES.iter().find(|(_, codec)| *codec == self).map_or("", |(suffix, _)| suffix)
    }

    /// Decompresses one stream, or several that follow each other. The errors of `reader` pass unchanged.
    pub fn decoder(self, reader: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        let stored = BufReader::with_capacity(READ_BYTES, reader);
        Ok(match self {
            Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            Codec::Deflate => Box::new(Streams::<Zlib<_>>::new(stored)),
            Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stored)),
            Codec::Zstd => Box::new(zstd::Decoder::with_buffer(stored)?),
            Codec::Snappy => Box::new(BlockReader::new(Algorithm::Snappy, stored)),
            Codec::Lz4 => Box::new(BlockReader::new(Algorithm::Lz4, stored)),
        })
    }

    /// The codec that a file's suffix names, in any letter case.
    pub(super) fn of_name(name: &str) -> Option<Codec> {
        let suffix = &name[name.rfind('.')?..];
        SUFFIXES.iter().find(|(known, _)| known.eq_ignore_ascii_case(suffix)).map(|&(_, codec)| codec)
    }
}

/// How a file is compressed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Compression {
    Hadoop(Codec),
    /// What the `lz4` command writes.
    Lz4Frames,
    /// Snappy's own framing format.
    SnappyFrames,
}

impl Compression {
    /// Judges by a file's first bytes, and then by its name.
    pub fn of_file(name: &str, head: &[u8]) -> Option<Compression> {
        Compression::of_head(head).or_else(|| Codec::of_name(name).map(Compression::Hadoop))
    }

    /// Judges by magic bytes alone, which deflate and Hadoop's block framing do not have.
    pub fn of_head(head: &[u8]) -> Option<Compression> {
        Some(match head {
            [0x1f, 0x8b, ..] => Compression::Hadoop(Codec::Gzip),
            // Text may start with "BZh", so the mark of the first block, or of the stream's end, counts too.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Compression::Hadoop(Codec::Bzip2)
            }
            // The second pattern is a skippable frame, with which `pzstd` starts its files.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Compression::Hadoop(Codec::Zstd)
            }
            [0x04, 0x22, 0x4d, 0x18, ..] => Compression::Lz4Frames,
            _ if head.starts_with(b"\xff\x06\0\0sNaPpY") => Compression::SnappyFrames,
            _ => return None,
        })
    }

    pub fn decoder(self, reader: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        let buffered = |reader| BufReader::with_capacity(READ_BYTES, reader);
        match self {
            Compression::Hadoop(codec) => codec.decoder(reader),
            Compression::Lz4Frames => Ok(Box::new(Streams::<Lz4Frame<_>>::new(buffered(reader)))),
            Compression::SnappyFrames => Ok(Box::new(snap::read::FrameDecoder::new(buffered(reader)))),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Compression::Hadoop(Codec::Gzip) => "gzip",
            Compression::Hadoop(Codec::Deflate) => "deflate",
            Compression::Hadoop(Codec::Bzip2) => "bzip2",
            Compression::Hadoop(Codec::Zstd) => "zstd",
            Compression::Hadoop(Codec::Snappy) => "Hadoop Snappy",
            Compression::Hadoop(Codec::Lz4) => "Hadoop LZ4",
            Compression::Lz4Frames => "LZ4",
            Compression::SnappyFrames => "Snappy",
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::Error;
    use crate::error::FsError;

    struct Outage;

    impl Read for Outage {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(FsError::Unavailable("no DataNode answers".into()).during("read", "a file").into())
        }
    }

    #[test]
    fn an_outage_at_any_byte_keeps_its_type() {
        let text = b"some text, and some more text\n";
        let mut files = Vec::from(SUFFIXES.map(|(_, codec)| {
            let mut encoder = codec.encoder(Vec::new()).unwrap();
            encoder.write_all(text).unwrap();
            (Compression::Hadoop(codec), encoder.finish().unwrap())
        }));
        let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
        lz4.write_all(text).unwrap();
        files.push((Compression::Lz4Frames, lz4.finish().unwrap()));
        let mut snappy = snap::write::FrameEncoder::new(Vec::new());
        snappy.write_all(text).unwrap();
        files.push((Compression::SnappyFrames, snappy.into_inner().unwrap()));

        for (compression, stored) in files {
            let stored = stored.repeat(2);
            for length in 0..=stored.len() {
                let reader = io::Cursor::new(stored[..length].to_vec()).chain(Outage);
                let error = compression.decoder(reader).unwrap().read_to_end(&mut Vec::new()).unwrap_err();
                assert!(
                    Error::find(&error).is_some_and(Error::is_transient),
                    "{compression}, {length}: {error}"
                );
            }
        }
    }
}
