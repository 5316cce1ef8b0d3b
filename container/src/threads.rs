//! Starting threads with stacks of a known size, since YARN counts virtual memory too, and killing them all.

use std::io;
use std::thread::{Builder, JoinHandle};

use rustix::process::{Signal, getpid, kill_process};

/// Starts a thread that runs only the runtime's own code, which needs little stack.
pub(crate) fn spawn_helper(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    Builder::new().name(name.into()).stack_size(256 << 10).spawn(work)
}

/// A thread for a program's code, with the stack that a main thread would have.
pub fn program_thread(name: impl Into<String>) -> Builder {
    Builder::new().name(name.into()).stack_size(8 << 20)
}

/// Ends this process as suddenly as a real crash: no destructor runs, and nothing is flushed.
#[cold]
pub fn crash() {
    let _ = kill_process(getpid(), Signal::KILL);
}
