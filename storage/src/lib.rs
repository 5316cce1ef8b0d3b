//! One blocking interface over local disk and HDFS.
//!
//! [`Storage`] works on [`Location`]s and behaves alike on both file systems. [`Input`] divides the
//! lines of some files among any number of readers.
//!
//! Calls block, so they belong on plain threads or in `spawn_blocking`, not in async tasks. HDFS runs
//! on a private runtime of two threads that starts on first use.

pub mod block;
mod blocking;
mod error;
mod expand;
mod file_system;
mod fingerprint;
mod hdfs;
mod immutable;
mod input;
mod local;
mod location;
mod metadata;
mod order;
mod pattern;
mod reader;
mod resolve;
mod storage;
mod table_formats;
mod viewfs;
mod writer;

pub use blocking::WaitHooks;
pub use error::{Error, Result};
pub use fingerprint::Fingerprint;
pub use immutable::ImmutableFiles;
pub use input::{Baseline, Codec, Encoder, Input, InputFile, Line, Lines, Position};
pub use location::Location;
pub use metadata::{Block, DataNode, Entry, Stamp};
pub use reader::Reader;
pub use resolve::Bare;
pub use storage::Storage;
pub use writer::Writer;
