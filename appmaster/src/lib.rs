//! The coordinator and its drivers for YARN and local processes.
//!
//! [`coordinator`] decides and does no I/O. A driver feeds it what happens and carries out what it asks, so
//! `run` and `submit` share all of their logic.

mod acceptor;
mod address;
pub mod coordinator;
mod descriptors;
mod driver;
mod error;
mod launch;
mod sizing;
mod status;

pub use descriptors::{TooFewDescriptors, reserve_descriptors};
pub use driver::{Observer, run_locally, run_on_yarn};
pub use error::Error;
pub use launch::{
    LocalWorkers, Role, Uploads, WorkerAssignment, YarnAssignment, bootstrap_worker, python_command,
    this_executable,
};
pub use sizing::coordinator_memory_mb;
pub use status::{Snapshot, figure_text};
