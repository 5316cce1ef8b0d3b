//! The BSP runtime inside a container: [`Program`], [`Comm`], the mesh and checkpoints.

mod buffer;
mod checkpoint;
mod codec;
mod comm;
mod context;
mod error;
mod fabric;
mod grid;
mod inbox;
mod input;
mod number;
mod output;
mod output_path;
mod panic;
mod partition;
mod program;
mod rank;
mod rehearsal;
pub mod runtime;
mod threads;
mod worker;

pub use comm::{Comm, Tagged};
pub use error::CommError;
pub use fabric::NetworkUse;
pub use grid::{Grid, Halo};
pub use inbox::{Inbox, Message, Messages, Tag};
pub use input::InputPath;
pub use newt_storage::{Codec, Encoder, Error as StorageError, Input, InputFile, Line, Lines, Position};
pub use number::{Number, Numbers, max, min, sum};
pub use output::Output;
pub use output_path::OutputPath;
pub use partition::Blocks;
pub use program::{Next, Program};
pub use rank::Engine;
pub use rehearsal::{Rehearsal, rehearse};
pub use worker::{Site, WorkerError, work};
