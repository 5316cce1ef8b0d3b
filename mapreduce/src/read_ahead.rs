//! Threads that make reads before a task needs their results, so that the waits for storage overlap.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex};

/// The most reads that run in the background at once. Each holds one file or connection open.
const MAX_THREADS: usize = 16;
/// YARN counts the stacks as virtual memory.
const STACK_BYTES: usize = 1 << 20;

/// A pool whose threads start as they are needed, and end when it is dropped.
#[derive(Default)]
pub(crate) struct ReadAhead(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// A read is skipped if its [`Pending`] has been dropped.
    reads: VecDeque<Weak<dyn Run>>,
    threads: usize,
    is_closed: bool,
}

/// A read that has been asked for.
pub(crate) struct Pending<T>(Arc<Mutex<Slot<T>>>);

struct Slot<T> {
    read: Option<Box<dyn FnOnce() -> T + Send>>,
    outcome: Option<T>,
}

trait Run: Send + Sync {
    /// Makes the read, unless another thread has. The lock is held throughout, so the second thread waits.
    fn run(&self);
}

impl<T: Send> Run for Mutex<Slot<T>> {
    fn run(&self) {
        let mut slot = self.lock();
        if let Some(read) = slot.read.take() {
            slot.outcome = Some(read());
        }
    }
}

impl<T: Send> Pending<T> {
    /// Gives the read's outcome. If no thread has begun the read, this one makes it, so a busy pool delays nobody.
    pub fn wait(self) -> T {
        self.0.run();
        self.0.lock().outcome.take().expect("a read does not panic")
    }
}

impl ReadAhead {
    pub fn start<T: Send + 'static>(&self, read: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
        let slot = Arc::new(Mutex::new(Slot { read: Some(Box::new(read)), outcome: None }));
        let mut queue = self.0.queue.lock();
        queue.reads.push_back(Arc::downgrade(&slot) as _);
        if !self.0.changed.notify_one() && queue.threads < MAX_THREADS {
            let (shared, thread) = (self.0.clone(), std::thread::Builder::new().name("read_ahead".into()));
            // Without a thread, `wait` makes the read.
            queue.threads +=
                usize::from(thread.stack_size(STACK_BYTES).spawn(move || shared.serve()).is_ok());
        }
        Pending(slot)
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.0.queue.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn serve(&self) {
        while let Some(read) = self.next() {
            read.upgrade().inspect(|read| read.run());
        }
    }

    fn next(&self) -> Option<Weak<dyn Run>> {
        let mut queue = self.queue.lock();
        self.changed.wait_while(&mut queue, |queue| queue.reads.is_empty() && !queue.is_closed);
        queue.reads.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn reads_overlap_up_to_the_limit_and_a_full_pool_delays_nobody() {
        let (pool, barrier) = (ReadAhead::default(), Arc::new(Barrier::new(MAX_THREADS + 1)));
        let start = |number| {
            let barrier = barrier.clone();
            pool.start(move || (barrier.wait(), barrier.wait(), number).2)
        };
        let blocked = Vec::from_iter((0..MAX_THREADS).map(start));
        barrier.wait();
        let current = || std::thread::current().id();
        assert_eq!(pool.start(current).wait(), current());
        barrier.wait();
        assert!(blocked.into_iter().map(Pending::wait).eq(0..MAX_THREADS));
    }
}
