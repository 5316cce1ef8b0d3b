//! The job directory: its layout, fencing and commits.
//!
//! A job keeps all that it needs to go on after a failure in one directory, on HDFS or a local disk. [`layout`] names
//! the files, [`JobDir`] reads them, and [`rank_file`] is the format of a rank's part of a checkpoint. Workers only
//! stage files. The newest coordinator commits them with a [`FencedWriter`], and fencing keeps a coordinator that has
//! been replaced from changing anything.

mod archive;
mod assignment;
mod commit;
mod destination;
mod directory;
mod error;
mod fence;
mod finalize;
mod finished;
mod journal;
pub mod layout;
mod output_file;
pub mod rank_file;
mod replaced;
mod shipped;
mod writer;

pub use archive::{check_archive, unpack};
pub use assignment::Assignment;
pub use commit::RecoveredOutput;
pub use directory::{JobDir, append_event, events_in};
pub use error::Error;
pub use replaced::settle_replaced;
pub use writer::FencedWriter;
