//! Starting threads with stacks of a known size, since YARN counts virtual memory too, and killing them all.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use parking_lot::Mutex;
use rustix::process::{Signal, getpid, kill_process};

/// Starts a thread that runs only the runtime's own code, which needs little stack.
pub(crate) fn spawn_helper(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    Builder::new().name(name.into()).stack_size(256 << 10).spawn(work)
}

type Work = Box<dyn FnOnce() + Send>;

/// Runs work on a bounded number of helper threads, which exist only while there is work.
pub(crate) struct ThreadPool {
    name: &'static str,
    max_threads: usize,
    /// The work that no thread has begun, and the number of threads.
    state: Arc<Mutex<(VecDeque<Work>, usize)>>,
}

impl ThreadPool {
    pub fn new(name: &'static str, max_threads: usize) -> ThreadPool {
        ThreadPool { name, max_threads, state: Arc::default() }
    }

    pub fn run(&self, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let (queue, threads) = &mut *self.state.lock();
        if *threads < self.max_threads {
            let state = self.state.clone();
            let next = move || {
                let (queue, threads) = &mut *state.lock();
                *threads -= usize::from(queue.is_empty());
                queue.pop_front()
            };
            spawn_helper(self.name, || std::iter::from_fn(next).for_each(|work: Work| work()))?;
            *threads += 1;
        }
        queue.push_back(Box::new(work));
        Ok(())
    }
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
