//! How a process is started, and how it learns its role and its job.
//!
//! No shell ever parses a user's text. That text travels in files and pipes.

mod bootstrap;
mod local;
mod node_dirs;
mod python;
mod role;
mod worker_assignment;
mod worker_command;
mod yarn;

pub use self::bootstrap::bootstrap_worker;
pub use self::local::{LocalWorkers, this_executable};
pub use self::python::python_command;
pub use self::role::Role;
pub use self::worker_assignment::WorkerAssignment;
pub(crate) use self::worker_assignment::{job_host, node_host, secret_in, yarn_variable};
pub use self::yarn::{Uploads, YarnAssignment};
