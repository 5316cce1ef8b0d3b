//! Limiting how many ranks compute at once to the container's cores, and timing how long each rank waits.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

thread_local! {
    /// The permit of this thread's rank. Only a wait that outlasts its spinning uses the permit, so that
    /// fast collectives pay nothing for it.
    static PERMIT: RefCell<Option<CorePermit>> = const { RefCell::new(None) };
}

/// Counts the cores on which no rank is computing.
pub(crate) struct CoreSemaphore {
    free: Mutex<usize>,
    freed: Condvar,
}

impl CoreSemaphore {
    pub fn new(cores: usize) -> Arc<CoreSemaphore> {
        Arc::new(CoreSemaphore { free: Mutex::new(cores), freed: Condvar::new() })
    }
}

/// The total length of a rank's finished waits, and the start of its current wait.
#[derive(Default)]
pub(crate) struct WaitClock(Mutex<(Duration, Option<Instant>)>);

impl WaitClock {
    pub fn read(&self) -> Duration {
        let (ended, since) = *self.0.lock();
        ended + since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

/// A rank's right to a core. The rank holds it while computing, and releases it during a long wait.
pub(crate) struct CorePermit {
    pub clock: Arc<WaitClock>,
    pub semaphore: Option<Arc<CoreSemaphore>>,
}

impl CorePermit {
    /// Runs a rank on this thread. The time before and after `rank` counts as waiting.
    pub fn run<T>(self, rank: impl FnOnce() -> T) -> T {
        self.clock.0.lock().1 = Some(Instant::now());
        self.acquire();
        PERMIT.set(Some(self));
        let outcome = rank();
        with_permit(CorePermit::release);
        outcome
    }

    fn acquire(&self) {
        if let Some(CoreSemaphore { free, freed }) = self.semaphore.as_deref() {
            let mut free = free.lock();
            freed.wait_while(&mut free, |free| *free == 0);
            *free -= 1;
        }
        let (ended, since) = &mut *self.clock.0.lock();
        *ended += since.take().map_or(Duration::ZERO, |since| since.elapsed());
    }

    fn release(&self) {
        self.clock.0.lock().1 = Some(Instant::now());
        if let Some(CoreSemaphore { free, freed }) = self.semaphore.as_deref() {
            *free.lock() += 1;
            freed.notify_one();
        }
    }
}

fn with_permit(act: fn(&CorePermit)) {
    PERMIT.with_borrow(|permit| permit.as_ref().map(act));
}

/// A guard that releases this thread's permit, and acquires it again when dropped.
pub(super) struct Pause(());

impl Pause {
    pub fn begin() -> Pause {
        with_permit(CorePermit::release);
        Pause(())
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        with_permit(CorePermit::acquire);
    }
}
