//! What NEWT's other engines share with the BSP one. None of it is for programs.

use std::sync::Arc;

use newt_protocol::Progress;
use newt_storage::Writer;
use parking_lot::Mutex;
use rustix::process::{Signal, getpid, kill_process};

pub use crate::context::Job;
pub use crate::output::{check_file_name, check_part_suffix, result_json};
pub use crate::panic::{catch_panic, keep_backtraces, log_panic, panic_as_error};
pub use crate::threads::PROGRAM_STACK;
pub use crate::worker::{Service, serve};
use crate::{Comm, Output};
#[cfg(fuzzing)]
pub use crate::{checkpoint::fuzz_checkpoint, fabric::fuzz_frames};

/// The job that a rank belongs to.
pub fn job_of(comm: &Comm) -> &Arc<Job> {
    &comm.context.job
}

/// Tells whether a rank's epoch is still going on.
pub fn is_live(comm: &Comm) -> impl Fn() -> bool + Send + Sync + use<> {
    let fabric = comm.context.fabric.clone();
    move || fabric.check().is_ok()
}

/// Takes a rank's part file, which the caller then has to finish.
pub fn take_part(output: &mut Output) -> Option<Writer> {
    output.part.take()
}

/// Removes the rank's part file, and gives the output's directory, if there is one, for the tasks' own parts.
pub fn remove_part(output: &mut Output) -> anyhow::Result<Option<newt_storage::Location>> {
    output.remove_part()
}

/// Leaves a program's word on its progress for the next heartbeat.
pub fn note_progress(progress: &Mutex<Option<Progress>>, done: f64, figure: &str, value: f64) {
    let mut progress = progress.lock();
    let figure =
        progress.take().map(|old| old.figure).filter(|old| old == figure).unwrap_or_else(|| figure.into());
    let done = if done.is_nan() { 0.0 } else { done.clamp(0.0, 1.0) };
    *progress = Some(Progress { done, figure, value: value.is_finite().then_some(value) });
}

/// Ends this process as suddenly as a real crash: no destructor runs, and nothing is flushed.
#[cold]
pub fn crash() {
    let _ = kill_process(getpid(), Signal::KILL);
}
