//! Limiting how many ranks compute at once to the container's cores, and timing how long each rank waits.
//!
//! A rank that waits for other ranks gives up its core and is no longer *active*. A rank that waits for storage
//! lends its core but stays active, because it keeps its buffers. Active ranks may outnumber the cores only while the
//! container has memory to spare.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use newt_storage::WaitHooks;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::procfs;

/// The unused memory that allows one active rank beyond the cores. It covers the buffers of a file on HDFS.
const FIRST_EXTRA_RANK_BYTES: u64 = 64 << 20;
/// The unused memory for each further one. It is ample, since ranks become active before they have allocated.
const NEXT_EXTRA_RANK_BYTES: u64 = 256 << 20;
/// How often a rank that wants its core back checks for a deadlock.
const DEADLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);

thread_local! {
    /// The permit of this thread's rank. Only a wait that outlasts its spinning uses the permit, so that
    /// fast collectives pay nothing for it.
    static PERMIT: RefCell<Option<CorePermit>> = const { RefCell::new(None) };
    static THREAD_ID: Option<u32> = procfs::thread_id();
}

/// Shares a container's cores among its ranks.
pub(crate) struct CoreSemaphore {
    cores: usize,
    usage: Mutex<Usage>,
    /// Where ranks wait for a core after storage. They go first, so that their buffers are freed soon.
    reclaiming: Condvar,
    /// Where ranks wait to become active.
    entering: Condvar,
}

#[derive(Default)]
struct Usage {
    /// The threads of the ranks that have a core.
    holders: Vec<Option<u32>>,
    active: usize,
    releases: u64,
    /// Whether lending a core has led to a deadlock, after which no core is lent again.
    has_deadlocked: bool,
}

impl CoreSemaphore {
    pub fn new(cores: usize) -> Arc<CoreSemaphore> {
        let (usage, reclaiming, entering) = Default::default();
        Arc::new(CoreSemaphore { cores, usage, reclaiming, entering })
    }

    /// Waits for a core and for room to become active. `unused_memory` is asked only if the answer matters.
    fn enter(&self, unused_memory: impl Fn() -> u64) {
        let has_room = |active: usize| {
            active.checked_sub(self.cores).is_none_or(|extra| {
                unused_memory() >= FIRST_EXTRA_RANK_BYTES + extra as u64 * NEXT_EXTRA_RANK_BYTES
            })
        };
        let mut usage = self.usage.lock();
        self.entering.wait_while(&mut usage, |it| it.holders.len() >= self.cores || !has_room(it.active));
        usage.active += 1;
        usage.holders.push(THREAD_ID.with(|id| *id));
    }

    fn leave(&self) {
        let mut usage = self.usage.lock();
        usage.active -= 1;
        self.release(usage);
    }

    /// Returns whether the core was lent. If so, `reclaim` must follow.
    fn lend(&self) -> bool {
        let usage = self.usage.lock();
        let lends = !usage.has_deadlocked;
        if lends {
            self.release(usage);
        }
        lends
    }

    /// Waits for a core, unless all their holders are blocked. They may wait for a lock that the program held
    /// during the storage call, and since they do not compute, this rank can go on without taking anything from them.
    fn reclaim(&self) {
        let mut usage = self.usage.lock();
        while usage.holders.len() >= self.cores {
            let releases = usage.releases;
            if self.reclaiming.wait_for(&mut usage, DEADLOCK_CHECK_INTERVAL).timed_out()
                && usage.releases == releases
                && !usage.holders.iter().any(|id| id.is_some_and(procfs::is_running))
            {
                usage.has_deadlocked = true;
                break;
            }
        }
        usage.holders.push(THREAD_ID.with(|id| *id));
    }

    fn release(&self, mut usage: MutexGuard<Usage>) {
        if let Some(own) = THREAD_ID.with(|own| usage.holders.iter().position(|id| id == own)) {
            usage.holders.swap_remove(own);
        }
        usage.releases += 1;
        drop(usage);
        if !self.reclaiming.notify_one() {
            self.entering.notify_one();
        }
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

    fn start(&self) {
        self.0.lock().1 = Some(Instant::now());
    }

    fn stop(&self) {
        let (ended, since) = &mut *self.0.lock();
        *ended += since.take().map_or(Duration::ZERO, |since| since.elapsed());
    }
}

/// A rank's right to a core. The rank holds it while computing, and releases it during a long wait.
pub(crate) struct CorePermit {
    clock: Arc<WaitClock>,
    semaphore: Option<Arc<CoreSemaphore>>,
    /// The container's memory in bytes, if it has a limit.
    memory_limit: Option<u64>,
    is_lent: bool,
}

impl CorePermit {
    pub fn new(
        clock: Arc<WaitClock>,
        semaphore: Option<Arc<CoreSemaphore>>,
        memory_limit: Option<u64>,
    ) -> Self {
        CorePermit { clock, semaphore, memory_limit, is_lent: false }
    }

    /// Runs a rank on this thread. The time before and after `rank` counts as waiting.
    pub fn run<T>(self, rank: impl FnOnce() -> T) -> T {
        self.install();
        let outcome = rank();
        with_permit(Self::release);
        PERMIT.set(None);
        outcome
    }

    /// Makes this thread a rank from now on.
    pub fn install(mut self) {
        self.clock.start();
        self.acquire();
        PERMIT.set(Some(self));
        WaitHooks { before: || with_permit(Self::lend), after: || with_permit(Self::reclaim) }.install();
    }

    fn acquire(&mut self) {
        let unused = |limit: u64| limit.saturating_sub(procfs::resident_memory().unwrap_or(limit));
        if let Some(semaphore) = &self.semaphore {
            semaphore.enter(|| self.memory_limit.map_or(u64::MAX, unused));
        }
        self.clock.stop();
    }

    fn release(&mut self) {
        self.clock.start();
        if let Some(semaphore) = &self.semaphore {
            semaphore.leave();
        }
    }

    /// The clock stays stopped, because a rank that waits for storage holds up the others as if it computed.
    fn lend(&mut self) {
        self.is_lent = self.semaphore.as_ref().is_some_and(|semaphore| semaphore.lend());
    }

    fn reclaim(&mut self) {
        if std::mem::take(&mut self.is_lent)
            && let Some(semaphore) = &self.semaphore
        {
            self.clock.start();
            semaphore.reclaim();
            self.clock.stop();
        }
    }
}

fn with_permit(act: fn(&mut CorePermit)) {
    PERMIT.with_borrow_mut(|permit| permit.as_mut().map(act));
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

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    #[test]
    fn unused_memory_decides_how_many_ranks_wait_for_storage_at_once() {
        for (cores, unused_mb, allowed) in [(1, 0, 1), (1, 64, 2), (2, 319, 3), (2, 2000, 10)] {
            let (semaphore, in_storage) = (CoreSemaphore::new(cores), Barrier::new(allowed));
            let rank = || {
                semaphore.enter(|| unused_mb << 20);
                assert!(semaphore.lend());
                // Nobody passes the barrier unless the allowed number of ranks is active.
                in_storage.wait();
                semaphore.reclaim();
                let (active, computing) = semaphore.usage.lock().counts();
                semaphore.leave();
                assert!(active <= allowed && computing <= cores, "{active} active, {computing} computing");
            };
            thread::scope(|scope| (0..3 * allowed).for_each(|_| _ = scope.spawn(rank)));
        }
    }

    #[test]
    fn a_lock_that_is_held_during_a_storage_call_is_no_deadlock() {
        let (semaphore, lock) = (CoreSemaphore::new(1), Mutex::new(()));
        let has_borrower = Barrier::new(2);
        semaphore.enter(|| u64::MAX);
        let guard = lock.lock();
        assert!(semaphore.lend());
        thread::scope(|scope| {
            scope.spawn(|| {
                semaphore.enter(|| u64::MAX);
                has_borrower.wait();
                drop(lock.lock());
                assert!(!semaphore.lend(), "the next storage call would stall in the same way");
                semaphore.leave();
            });
            has_borrower.wait();
            semaphore.reclaim();
            drop(guard);
            semaphore.leave();
        });
        assert_eq!(semaphore.usage.lock().counts(), (0, 0));
    }

    impl Usage {
        fn counts(&self) -> (usize, usize) {
            (self.active, self.holders.len())
        }
    }
}
