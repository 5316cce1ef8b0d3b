//! This process's one rank, and the turning of its errors into exceptions.

use std::sync::atomic::{AtomicBool, Ordering};

use newt::script::{self, ScriptRank};
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pyo3::create_exception!(newt, Error, PyRuntimeError, "A call on NEWT has failed.");

pub static RANK: Mutex<Option<ScriptRank>> = Mutex::new(None);
/// Whether a worker has started this process. Otherwise the rank is made when it is first needed, and is alone.
pub static IS_IN_JOB: AtomicBool = AtomicBool::new(false);
/// Set in a copy that `fork` has made, which shares the rank's connections but is no rank.
pub static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Calls the rank, and lets Python's other threads run meanwhile.
///
/// If the epoch has ended, the call never returns, and the worker ends the process. The script thus cannot mistake a
/// lost peer for an error of its own, and act on it.
#[inline]
pub fn with_rank<T: Send>(
    py: Python,
    call: impl FnOnce(&mut ScriptRank) -> newt::Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| {
        if IS_FORKED.load(Ordering::Relaxed) {
            return Err(Error::new_err("only the rank's own process can call NEWT or MPI, not one that it has forked"));
        }
        let Some(mut guard) = RANK.try_lock() else {
            return Err(Error::new_err(
                "a rank can make only one call on NEWT or MPI at a time; MPI.THREAD_MULTIPLE is not supported",
            ));
        };
        let rank = match &mut *guard {
            Some(rank) => rank,
            none => none.insert(script::alone().map_err(exception)?),
        };
        call(rank).map_err(|error| unless_interruption(rank, error))
    })
}

#[cold]
fn unless_interruption(rank: &mut ScriptRank, error: newt::Error) -> PyErr {
    if IS_IN_JOB.load(Ordering::Relaxed) && ScriptRank::is_interruption(&error) {
        rank.fail(error);
        wait_for_the_end();
    }
    error.downcast().unwrap_or_else(exception)
}

pub fn exception(error: newt::Error) -> PyErr {
    Error::new_err(format!("{error:#}"))
}

/// Keeps the rank's connections open until the worker ends the process, so that no peer takes the rank for lost.
pub fn wait_for_the_end() -> ! {
    loop {
        std::thread::park();
    }
}
