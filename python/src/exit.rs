//! Finishing the rank once the interpreter has shut down, and so has run exit handlers and closed the script's files.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering;

use pyo3::ffi;

use crate::runtime::{IS_FORKED, RANK, wait_for_the_end};

/// Returns whether the interpreter had room for the handler.
pub fn finish_at_exit() -> bool {
    // SAFETY: the handler calls nothing of Python, as `Py_AtExit` demands.
    unsafe { ffi::Py_AtExit(Some(finish)) == 0 }
}

/// Writes what C libraries have buffered, since the process will be killed.
pub fn flush_c_streams() {
    // SAFETY: a null pointer stands for all open streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

extern "C" fn finish() {
    if !IS_FORKED.load(Ordering::Relaxed) {
        flush_c_streams();
        // Only a daemon thread can still be within a call, and the rank cannot finish beside it.
        if let Some(rank) = RANK.try_lock().as_deref_mut().and_then(Option::as_mut) {
            rank.finish();
            wait_for_the_end();
        }
    }
}
