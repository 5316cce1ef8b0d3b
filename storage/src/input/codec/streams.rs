//! Reads streams that follow each other in one file, for the formats whose decoders stop after the first.

use std::io::{self, BufRead, Read};

use crate::error::damaged;

/// The decoder of one stream, which takes no byte past the stream's end.
pub(super) trait Stream: Read {
    type Stored: BufRead;

    fn start(stored: Self::Stored) -> Self;
    fn into_stored(self) -> Self::Stored;
}

/// Reads concatenated streams. It holds the current stream's decoder, or `None` after the last.
pub(super) struct Streams<S>(Option<S>);

impl<S: Stream> Streams<S> {
    pub fn new(stored: S::Stored) -> Self {
        Streams(Some(S::start(stored)))
    }
}

impl<S: Stream> Read for Streams<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.0 {
            let count = stream.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Some(mut stored) = self.0.take().map(S::into_stored) {
                let is_at_end = stored.fill_buf().map(<[u8]>::is_empty);
                // A failure here must not look like the end of the file to the next call.
                self.0 = (!matches!(is_at_end, Ok(true))).then(|| S::start(stored));
                is_at_end?;
            }
        }
        Ok(0)
    }
}

pub(super) type Zlib<R> = flate2::bufread::ZlibDecoder<R>;

impl<R: BufRead> Stream for Zlib<R> {
    type Stored = R;

    fn start(stored: R) -> Self {
        Zlib::new(stored)
    }

    fn into_stored(self) -> R {
        self.into_inner()
    }
}

pub(super) type Lz4Frame<R> = lz4_flex::frame::FrameDecoder<WithinFrame<R>>;

impl<R: BufRead> Stream for Lz4Frame<R> {
    type Stored = R;

    fn start(stored: R) -> Self {
        Lz4Frame::new(WithinFrame(stored))
    }

    fn into_stored(self) -> R {
        self.into_inner().0
    }
}

/// Makes the end of the file an error. Between two blocks, `lz4_flex` would take it for the end of the frame.
pub(super) struct WithinFrame<R>(R);

impl<R: Read> Read for WithinFrame<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(damaged("the file ends inside a frame")),
            count => Ok(count),
        }
    }
}
