//! What local disk and HDFS each provide. [`Storage`](crate::Storage) documents the promises.

use std::ops::Range;

use crate::error::Fault;
use crate::{Entry, Location, Stamp};

pub(crate) type Outcome<T> = Result<T, Fault>;

pub(crate) trait FileSystem: Send + Sync {
    fn stat(&self, at: &Location) -> Outcome<Entry>;
    /// In any order.
    fn list(&self, dir: &Location) -> Outcome<Vec<Entry>>;
    fn open(&self, at: &Location) -> Outcome<Box<dyn Source>>;
    fn create(&self, at: &Location, replication: Option<u32>) -> Outcome<Box<dyn Sink>>;
    fn create_dir(&self, at: &Location) -> Outcome<()>;
    fn create_dir_all(&self, at: &Location) -> Outcome<()>;
    /// The parent exists.
    fn create_private_dir(&self, at: &Location) -> Outcome<()>;
    fn rename(&self, from: &Location, to: &Location) -> Outcome<()>;
    fn replace(&self, from: &Location, to: &Location) -> Outcome<()>;
    fn remove(&self, at: &Location) -> Outcome<()>;
    fn move_to_trash(&self, at: &Location, original: &Location) -> Outcome<bool>;
    fn contains(&self, dir: &Location, at: &Location) -> Outcome<bool>;
    fn is_same_file_system(&self, a: &Location, b: &Location) -> Outcome<bool>;
    fn holds_mount_point(&self, at: &Location) -> Outcome<bool>;
}

/// A file open for reading.
pub(crate) trait Source: Send {
    fn length(&self) -> u64;
    /// As fresh as the file system gives it for an open file.
    fn stamp(&self) -> Outcome<Stamp>;
    /// Reads from the start of `wanted`, which is not empty and lies within the file. The rest of it
    /// may be fetched ahead.
    fn read(&mut self, wanted: Range<u64>, buffer: &mut [u8]) -> Outcome<usize>;
}

/// A file open for writing.
pub(crate) trait Sink: Send {
    fn write(&mut self, bytes: &[u8]) -> Outcome<()>;
    fn close(self: Box<Self>, sync: bool) -> Outcome<()>;
}

pub(crate) fn is_a_directory() -> Fault {
    Fault::failed("it is a directory")
}

pub(crate) fn not_a_directory() -> Fault {
    Fault::failed("it is not a directory")
}
