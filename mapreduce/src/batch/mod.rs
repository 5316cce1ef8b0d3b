//! The batch engine's worker. Every worker runs the whole program, and reports each task set that it reaches.
//! The coordinator assigns the unfinished tasks, and then tells the workers where the results are.

mod blob;
mod executor;
mod in_process;
mod pass;
mod stored;

pub(crate) use self::blob::BlobWriter;
pub use self::executor::work;
pub use self::in_process::run_in_process;
pub(crate) use self::pass::{Attempt, Pass};
pub(crate) use self::stored::StoredTaskSet;
