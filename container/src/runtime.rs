//! The parts of this crate that the MapReduce engines build on. Programs do not use them.

use std::sync::Arc;

use crate::Comm;
pub use crate::job::{Job, add_to_counter, note_progress};
pub use crate::output::{check_file_name, check_part_suffix, remove_part, result_json, take_part};
pub use crate::panic::{catch_panic, keep_backtraces, log_panic, panic_as_error};
pub use crate::threads::{crash, program_thread};
pub use crate::worker::{Executor, serve};
#[cfg(fuzzing)]
pub use crate::{checkpoint::fuzz_checkpoint, transport::fuzz_frames};

/// The job that a rank belongs to.
pub fn job_of(comm: &Comm) -> &Arc<Job> {
    &comm.context.job
}

/// Returns a function that tells whether the rank's epoch is still running.
pub fn is_live(comm: &Comm) -> impl Fn() -> bool + Send + Sync + use<> {
    let transport = comm.context.transport.clone();
    move || transport.local.check().is_ok()
}
