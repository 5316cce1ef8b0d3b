//! Writes a compressed file.

use std::io::{self, BufWriter, IntoInnerError, Write};

use bzip2::write::BzEncoder;
use flate2::write::{GzEncoder, ZlibEncoder};

use super::Codec;
use super::blocks::{Algorithm, BlockWriter};

/// Compressors are slow on small writes.
const BUFFER_BYTES: usize = 64 << 10;

/// Compresses with a [`Codec`], at the level that Hadoop uses by default. It is buffered, and its output is
/// complete only after [`finish`](Self::finish).
pub struct Encoder<W: Write>(BufWriter<Compressor<W>>);

enum Compressor<W: Write> {
    Gzip(GzEncoder<W>),
    Deflate(ZlibEncoder<W>),
    Bzip2(BzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
    Blocks(BlockWriter<W>),
}

impl Codec {
    /// An encoder that compresses all that it is given into `writer`.
    pub fn encoder<W: Write>(self, writer: W) -> io::Result<Encoder<W>> {
        let compressor = match self {
            Codec::Gzip => Compressor::Gzip(GzEncoder::new(writer, flate2::Compression::default())),
            Codec::Deflate => Compressor::Deflate(ZlibEncoder::new(writer, flate2::Compression::default())),
            Codec::Bzip2 => Compressor::Bzip2(BzEncoder::new(writer, bzip2::Compression::best())),
            Codec::Zstd => {
                let mut encoder = zstd::Encoder::new(writer, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Compressor::Zstd(encoder)
            }
            Codec::Snappy => Compressor::Blocks(BlockWriter::new(Algorithm::Snappy, writer)),
            Codec::Lz4 => Compressor::Blocks(BlockWriter::new(Algorithm::Lz4, writer)),
        };
        Ok(Encoder(BufWriter::with_capacity(BUFFER_BYTES, compressor)))
    }
}

impl<W: Write> Encoder<W> {
    /// Ends the stream, and gives the writer back.
    pub fn finish(self) -> io::Result<W> {
        match self.0.into_inner().map_err(IntoInnerError::into_error)? {
            Compressor::Gzip(encoder) => encoder.finish(),
            Compressor::Deflate(encoder) => encoder.finish(),
            Compressor::Bzip2(encoder) => encoder.finish(),
            Compressor::Zstd(encoder) => encoder.finish(),
            Compressor::Blocks(encoder) => encoder.finish(),
        }
    }
}

impl<W: Write> Write for Encoder<W> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    /// Does nothing, since a stream that is not finished cannot be read anyway.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<W: Write> Write for Compressor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Compressor::Gzip(encoder) => encoder.write(bytes),
            Compressor::Deflate(encoder) => encoder.write(bytes),
            Compressor::Bzip2(encoder) => encoder.write(bytes),
            Compressor::Zstd(encoder) => encoder.write(bytes),
            Compressor::Blocks(encoder) => encoder.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
