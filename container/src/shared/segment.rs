//! The layout of a host's shared memory, and the flags by which its ranks sleep and wake each other.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::time::{Duration, Instant};

use super::heap::{Block, Heap};
use super::mapping::{LINE_BYTES, Mapping};
use super::queue::{QUEUE_LINES, Queue};
use super::system::kernel;

/// A line for each side of the slots, which tells whether a rank sleeps in an inline all-reduce.
const HEAD_LINES: usize = 2;
/// The size of all ranks' slots on one side. Each rank reads all of them, so more would be slower than frames.
const SLOTS_BYTES: usize = 16 << 10;
const MIN_HEAP_BYTES: usize = 32 << 10;
const MAX_FRAGMENT_HEAP_BYTES: usize = 1 << 20;

const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;

/// The size of a segment's parts.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub ranks: usize,
    /// The lines of a slot. Each rank has a line for its futex, and two slots.
    slot_lines: usize,
    /// The lines of each rank's queue and heaps.
    link_lines: usize,
}

impl Layout {
    /// For the ranks of one container, which need no queues or heaps.
    pub fn private(ranks: usize) -> Layout {
        Layout { ranks, slot_lines: 1 + SLOTS_BYTES / LINE_BYTES / ranks.max(2), link_lines: 0 }
    }

    /// For ranks of several containers, whose heaps share `bytes`.
    pub fn shared(ranks: usize, bytes: usize) -> Layout {
        Layout {
            link_lines: QUEUE_LINES + (bytes / ranks).max(MIN_HEAP_BYTES) / LINE_BYTES,
            ..Layout::private(ranks)
        }
    }

    pub fn lines(self) -> usize {
        self.link(self.ranks)
    }

    #[inline]
    fn link(self, index: usize) -> usize {
        self.futex(self.ranks) + index * self.link_lines
    }

    #[inline]
    fn futex(self, index: usize) -> usize {
        HEAD_LINES + index * (1 + 2 * self.slot_lines)
    }
}

/// A host's shared memory. Its methods name a rank by its index among the host's ranks.
pub(crate) struct Segment {
    mapping: Arc<Mapping>,
    pub layout: Layout,
}

impl Segment {
    pub fn new(mapping: Mapping, layout: Layout) -> Segment {
        Segment { mapping: Arc::new(mapping), layout }
    }

    pub fn is_shared(&self) -> bool {
        self.layout.link_lines > 0
    }

    /// One of a rank's two slots for the inline all-reduce.
    #[inline]
    pub fn slot(&self, index: usize, side: usize) -> &[AtomicU64] {
        let lines = self.layout.slot_lines;
        self.mapping.lines(self.layout.futex(index) + 1 + side * lines, lines).as_flattened()
    }

    /// The number of the inline all-reduce, on this side of the slots, in which some rank sleeps.
    #[inline]
    pub fn slept_in(&self, side: usize) -> &AtomicU64 {
        &self.mapping.line(side)[0]
    }

    #[inline]
    pub fn queue(&self, index: usize) -> Queue<'_> {
        Queue { mapping: &self.mapping, first_line: self.layout.link(index) }
    }

    /// A rank's heaps for whole payloads and for fragments. Only that rank may ask for them, and only once.
    pub fn heaps(&self, index: usize) -> [Heap; 2] {
        let (start, end) = (self.layout.link(index) + QUEUE_LINES, self.layout.link(index + 1));
        let middle = end - ((end - start) / 4).min(MAX_FRAGMENT_HEAP_BYTES / LINE_BYTES);
        [start..middle, middle..end].map(|lines| Heap::new(self.mapping.clone(), lines))
    }

    #[inline]
    pub fn block(&self, first_line: usize, length: usize) -> Option<Block> {
        Block::open(self.mapping.clone(), first_line, length)
    }

    #[inline]
    fn futex(&self, index: usize) -> &AtomicU32 {
        self.mapping.futex(self.layout.futex(index))
    }

    /// Wakes a rank if it sleeps. Call this after changing anything that the rank may be waiting for.
    #[inline]
    pub fn wake(&self, index: usize) {
        // Pairs with the fence in `prepare_to_sleep`: either the sleeper sees the change, or we see the sleeper.
        fence(SeqCst);
        let futex = self.futex(index);
        if futex.load(Relaxed) == ASLEEP && futex.swap(AWAKE, SeqCst) == ASLEEP {
            kernel::wake(futex);
        }
    }

    /// Wakes a rank whatever its flag says. A peer may have died between clearing the flag and the system call.
    pub fn interrupt(&self, index: usize) {
        self.futex(index).store(AWAKE, SeqCst);
        kernel::wake(self.futex(index));
    }

    /// Marks a rank as asleep. It must check once more for what it waits for, before it calls `sleep`.
    pub fn prepare_to_sleep(&self, index: usize) {
        self.futex(index).store(ASLEEP, Relaxed);
        fence(SeqCst);
    }

    pub fn cancel_sleep(&self, index: usize) {
        self.futex(index).store(AWAKE, Relaxed);
    }

    /// Whether a rank has prepared to sleep, and nothing has woken it since.
    pub fn is_asleep(&self, index: usize) -> bool {
        self.futex(index).load(Acquire) == ASLEEP
    }

    /// Sleeps until the rank is woken or the timeout passes.
    pub fn sleep(&self, index: usize, timeout: Option<Duration>) {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        while self.is_asleep(index) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return;
            }
            kernel::sleep(self.futex(index), ASLEEP, left);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_whose_waker_died_halfway_can_be_interrupted() {
        let layout = Layout::private(1);
        let segment = Segment::new(Mapping::private(layout.lines()).unwrap(), layout);
        segment.prepare_to_sleep(0);
        std::thread::scope(|scope| {
            scope.spawn(|| segment.sleep(0, None));
            // The thread is then almost certainly in the kernel, where a cleared flag alone does not wake it.
            std::thread::sleep(Duration::from_millis(50));
            segment.futex(0).store(AWAKE, SeqCst);
            segment.interrupt(0);
        });
        assert!(!segment.is_asleep(0));
    }
}
