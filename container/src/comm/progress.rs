//! Keeping a rank's communication going while the rank computes.
//!
//! A rank holds its endpoint's lock during a call. If the call leaves work behind, such as an all-reduce that
//! has started, a *progress thread* takes the lock now and then. Most programs never need that thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};

use parking_lot::{Mutex, MutexGuard};

use crate::threads::{program_thread, spawn_helper};
use crate::transport::{Endpoint, POLL_INTERVAL};

/// The thread polls less and less often while nothing moves, down to one in this many intervals.
const MAX_BACKOFF: u32 = 8;
/// How often the thread finds nothing to do before it parks. Unparking it costs the rank a system call.
const MAX_IDLE_POLLS: u32 = 20;

struct Shared {
    endpoint: Mutex<Endpoint>,
    /// Whether an open request expects data by TCP, which would stall once the kernel's buffers are full.
    expects_data: AtomicBool,
    /// Set when the rank ends.
    is_closed: AtomicBool,
}

pub(super) struct SharedEndpoint {
    shared: Arc<Shared>,
    /// A thread that only moves frames, and one that runs tasks too. Only a task needs a program's large stack,
    /// which YARN counts. If a thread cannot be started, work goes on only during the rank's calls.
    threads: [OnceLock<Option<Thread>>; 2],
}

impl SharedEndpoint {
    pub fn new(endpoint: Endpoint) -> SharedEndpoint {
        let (expects_data, is_closed) = Default::default();
        let shared = Shared { endpoint: Mutex::new(endpoint), expects_data, is_closed };
        SharedEndpoint { shared: Arc::new(shared), threads: Default::default() }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, Endpoint> {
        self.shared.endpoint.lock()
    }

    pub fn set_expects_data(&self, expects_data: bool) {
        self.shared.expects_data.store(expects_data, Ordering::Relaxed);
    }

    /// Hands whatever a call leaves undone to other threads.
    #[inline]
    pub fn leave(&self, endpoint: &Endpoint) {
        endpoint.transport.flush_in_background();
        if self.shared.has_work(endpoint) {
            let runs_tasks = endpoint.has_tasks();
            self.threads[usize::from(runs_tasks)]
                .get_or_init(|| self.start(runs_tasks))
                .as_ref()
                .map(Thread::unpark);
        }
    }

    #[cold]
    fn start(&self, runs_tasks: bool) -> Option<Thread> {
        let shared = self.shared.clone();
        let work = move || make_progress(&shared, runs_tasks);
        let started =
            if runs_tasks { program_thread("progress").spawn(work) } else { spawn_helper("progress", work) };
        started.ok().map(|thread| thread.thread().clone())
    }
}

impl Shared {
    #[inline]
    fn has_work(&self, endpoint: &Endpoint) -> bool {
        endpoint.has_work() || self.expects_data.load(Ordering::Relaxed)
    }
}

impl Drop for SharedEndpoint {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::Relaxed);
        self.threads.iter().filter_map(OnceLock::get).flatten().for_each(Thread::unpark);
    }
}

fn make_progress(shared: &Shared, runs_tasks: bool) {
    let (mut backoff, mut idle_polls) = (1, 0);
    while !shared.is_closed.load(Ordering::Relaxed) {
        thread::sleep(POLL_INTERVAL * backoff);
        let endpoint = shared.endpoint.try_lock().filter(|endpoint| runs_tasks || !endpoint.has_tasks());
        match endpoint
            .filter(|endpoint| shared.has_work(endpoint) && endpoint.transport.local.check().is_ok())
        {
            Some(mut endpoint) => {
                let moved = endpoint.advance_with_sockets();
                endpoint.transport.flush_in_background();
                // Expected data is safe in the kernel's buffers for a while, and each poll interrupts a rank.
                let slower = if endpoint.has_work() { MAX_BACKOFF.min(backoff + 1) } else { MAX_BACKOFF };
                (backoff, idle_polls) = (if moved { 1 } else { slower }, 0);
            }
            None => idle_polls += 1,
        }
        if idle_polls > MAX_IDLE_POLLS {
            thread::park();
            (backoff, idle_polls) = (1, 0);
        }
    }
}
