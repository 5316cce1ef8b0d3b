//! A task's part of the output, plain or compressed.

use std::io::Write;

use newt::mapreduce::Text;
use newt::{Codec, Encoder, Result};

pub enum PartWriter<'a> {
    Plain(&'a mut Text),
    Compressed(Box<Encoder<&'a mut Text>>),
}

impl<'a> PartWriter<'a> {
    pub fn new(out: &'a mut Text, codec: Option<Codec>) -> Result<PartWriter<'a>> {
        Ok(match codec {
            Some(codec) => PartWriter::Compressed(Box::new(codec.encoder(out)?)),
            None => PartWriter::Plain(out),
        })
    }

    /// Writes the line that consists of `pieces`.
    #[inline]
    pub fn write_line(&mut self, pieces: &[&[u8]]) -> Result<()> {
        let mut pieces = pieces.iter().copied().chain([&b"\n"[..]]);
        Ok(match self {
            PartWriter::Plain(out) => pieces.try_for_each(|piece| out.write_all(piece)),
            PartWriter::Compressed(out) => pieces.try_for_each(|piece| out.write_all(piece)),
        }?)
    }

    pub fn finish(self) -> Result<()> {
        if let PartWriter::Compressed(encoder) = self {
            encoder.finish()?;
        }
        Ok(())
    }
}
