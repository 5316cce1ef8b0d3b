//! The traits that local disk and HDFS implement. [`Storage`](crate::Storage) documents what each call does.

use std::ops::Range;

use crate::error::FsError;
use crate::{Entry, Location, Stamp};

pub(crate) type FsResult<T> = Result<T, FsError>;

pub(crate) trait FileSystem: Send + Sync {
    fn stat(&self, at: &Location) -> FsResult<Entry>;
    /// The entries may come in any order.
    fn list(&self, dir: &Location) -> FsResult<Vec<Entry>>;
    fn open(&self, at: &Location) -> FsResult<Box<dyn Source>>;
    fn create(&self, at: &Location, replication: Option<u32>) -> FsResult<Box<dyn Sink>>;
    fn create_dir(&self, at: &Location) -> FsResult<()>;
    fn create_dir_all(&self, at: &Location) -> FsResult<()>;
    /// The caller has created the parent.
    fn create_private_dir(&self, at: &Location) -> FsResult<()>;
    fn rename(&self, from: &Location, to: &Location) -> FsResult<()>;
    fn replace(&self, from: &Location, to: &Location) -> FsResult<()>;
    fn remove(&self, at: &Location) -> FsResult<()>;
    fn move_to_trash(&self, at: &Location, original: &Location) -> FsResult<bool>;
    fn contains(&self, dir: &Location, at: &Location) -> FsResult<bool>;
    fn is_same_file_system(&self, a: &Location, b: &Location) -> FsResult<bool>;
    fn holds_mount_point(&self, at: &Location) -> FsResult<bool>;
}

/// A file open for reading.
pub(crate) trait Source: Send {
    fn length(&self) -> u64;
    /// The open file's current stamp, or the one at opening if the file system cannot tell.
    fn stamp(&self) -> FsResult<Stamp>;
    /// Reads from the start of `wanted`, which is not empty and lies within the file. The rest of that range
    /// may be prefetched.
    fn read(&mut self, wanted: Range<u64>, buffer: &mut [u8]) -> FsResult<usize>;
}

/// A file open for writing.
pub(crate) trait Sink: Send {
    fn write(&mut self, bytes: &[u8]) -> FsResult<()>;
    fn close(self: Box<Self>, sync: bool) -> FsResult<()>;
}

pub(crate) fn is_a_directory() -> FsError {
    FsError::failed("it is a directory")
}

pub(crate) fn not_a_directory() -> FsError {
    FsError::failed("it is not a directory")
}
