//! Writes a file through a buffer, and computes its CRC-32 on the way.

use std::{fmt, io};

use crate::file_system::{FsResult, Sink};
use crate::{Location, Result};

const BUFFER_BYTES: usize = 256 << 10;

/// A buffered file that is being written. It is complete only after [`finish`](Self::finish).
///
/// After one failure every call fails, so a file with a gap is never finished. Its I/O errors wrap an
/// [`Error`](crate::Error). On HDFS, readers need not see anything before `finish`.
pub struct Writer {
    location: Location,
    sink: FsResult<Box<dyn Sink>>,
    buffer: Vec<u8>,
    /// The checksum of the bytes that have left the buffer.
    checksum: crc32fast::Hasher,
}

impl Writer {
    pub(crate) fn new(location: Location, sink: Box<dyn Sink>) -> Writer {
        Writer { location, sink: Ok(sink), buffer: Vec::new(), checksum: crc32fast::Hasher::new() }
    }

    /// Closes the file durably: synced to a local disk, or acknowledged by its DataNodes.
    pub fn finish(self) -> Result<()> {
        self.close(true)
    }

    /// Like [`finish`](Self::finish), and gives the CRC-32 of all that was written.
    pub fn finish_with_crc32(mut self) -> Result<u32> {
        self.drain()?;
        let crc32 = self.checksum.clone().finalize();
        self.finish().map(|()| crc32)
    }

    /// Closes the file without waiting for a local disk, for files that a crash may lose.
    pub fn finish_unsynced(self) -> Result<()> {
        self.close(false)
    }

    #[inline]
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > BUFFER_BYTES || self.sink.is_err() {
            self.drain()?;
            if bytes.len() >= BUFFER_BYTES {
                self.checksum.update(bytes);
                return send(&mut self.sink, bytes).map_err(|error| error.during("write", &self.location));
            }
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        send(&mut self.sink, &self.buffer).map_err(|error| error.during("write", &self.location))?;
        self.checksum.update(&self.buffer);
        self.buffer.clear();
        Ok(())
    }

    fn close(mut self, sync: bool) -> Result<()> {
        self.drain()?;
        self.sink.and_then(|sink| sink.close(sync)).map_err(|error| error.during("write", &self.location))
    }
}

/// Writes to the sink. A failure replaces the sink with the error, so that every later call fails too.
fn send(sink: &mut FsResult<Box<dyn Sink>>, bytes: &[u8]) -> FsResult<()> {
    let outcome = sink.as_mut().map_err(|error| error.clone())?.write(bytes);
    outcome.inspect_err(|error| *sink = Err(error.clone()))
}

impl io::Write for Writer {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes)?;
        Ok(bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        Ok(self.append(bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(self.drain()?)
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Writer({})", self.location)
    }
}
