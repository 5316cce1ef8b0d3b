//! The worker process, and the runtime for bulk-synchronous parallel (BSP) programs inside it.
//!
//! `worker` takes commands from the coordinator, and starts one thread per `rank`. A rank runs a [`Program`],
//! which calls [`Comm`]. `Comm` is built on `collective`, which is built on `transport`, and that on `shared`.

mod array;
mod buffer;
mod checkpoint;
mod codec;
mod collective;
mod comm;
mod context;
mod error;
mod fault_injector;
mod grid;
mod in_process;
mod inbox;
mod job;
mod number;
mod output;
mod panic;
mod partition;
mod paths;
mod payload;
mod procfs;
mod program;
mod rank;
pub mod runtime;
mod saved_files;
#[doc(hidden)]
pub mod script;
mod shared;
mod threads;
mod transport;
mod worker;
mod zarr;

pub use array::Array;
pub use comm::{ANY_RANK, ANY_TAG, Comm, Envelope, Group, Received, Request, SubComm, Tagged};
pub use error::CommError;
pub use grid::{Grid, Halo};
pub use in_process::{TestDriver, TestOutcome, run_in_process};
pub use inbox::{Inbox, Message, Messages, Tag};
pub use newt_storage::{Codec, Encoder, Error as StorageError, Input, InputFile, Line, Lines, Position};
pub use number::{Number, Numbers, max, min, sum};
pub use output::Output;
pub use partition::Blocks;
pub use paths::{InputPath, OutputPath};
pub use program::{Next, Program};
pub use rank::Engine;
pub use transport::NetworkUse;
pub use worker::{WorkerConfig, WorkerError, work};
