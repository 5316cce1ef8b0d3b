//! The stored bytes of one column in one row group.

use std::io::{self, BufReader, Read, Seek};
use std::ops::Range;
use std::sync::Arc;

use newt::StorageError;
use parking_lot::Mutex;
use parquet::file::metadata::ColumnChunkMetaData;

/// Where a chunk lies in its file. A negative start or size gives a range that lies in no file.
pub(super) fn range_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    // Some writers give the offset 0 for a page that they did not write.
    let start =
        chunk.dictionary_page_offset().filter(|&at| at != 0).unwrap_or(chunk.data_page_offset()) as u64;
    start..start.saturating_add(chunk.compressed_size() as u64)
}

trait Stored: Read + Seek + Send {}

impl<T: Read + Seek + Send> Stored for T {}

/// A chunk that is opened once and read page by page. Offsets count from its start, and clones share the stream.
#[derive(Clone)]
pub(super) struct Chunk(Arc<Mutex<Stream>>);

struct Stream {
    bytes: BufReader<Box<dyn Stored>>,
    position: u64,
    /// The first storage error. The `parquet` crate turns some errors into text, but recovery needs an outage's type.
    failure: Option<StorageError>,
}

impl Chunk {
    pub fn new(bytes: impl Read + Seek + Send + 'static) -> Chunk {
        let stream = Stream { bytes: BufReader::new(Box::new(bytes)), position: 0, failure: None };
        Chunk(Arc::new(Mutex::new(stream)))
    }

    pub fn failure(&self) -> Option<StorageError> {
        self.0.lock().failure.take()
    }

    pub fn at(&self, position: u64) -> Cursor {
        Cursor { chunk: self.clone(), position }
    }
}

/// Reads a [`Chunk`] from a position on.
pub(super) struct Cursor {
    chunk: Chunk,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Stream { bytes, position, failure } = &mut *self.chunk.0.lock();
        let count = bytes
            .seek_relative(self.position.wrapping_sub(*position) as i64)
            .and_then(|()| bytes.read(buffer))
            .inspect_err(|error| *failure = failure.take().or(StorageError::find(error).cloned()))?;
        self.position += count as u64;
        *position = self.position;
        Ok(count)
    }
}
