//! How a rank waits: it spins, then yields, then sleeps, and after a while says what it is waiting for.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use newt_protocol::BlockedRank;
use parking_lot::Mutex;

use super::endpoint::Endpoint;
use super::permit::Pause;
use super::poll::{AboutToSleep, Awaited, POLL_INTERVAL, Poll, Polled};
use crate::CommError;

/// How often a rank with a core of its own polls shared memory before it yields: some microseconds.
const SPINS: u32 = 400;
/// How often such a rank polls a socket before it yields: about one round trip on loopback.
const SOCKET_SPINS: u32 = 40;
/// How long a rank yields without any progress before it sleeps.
const YIELD_FOR: Duration = Duration::from_micros(500);
/// How long a rank sleeps before it counts as blocked. Most sleeps are shorter, and so skip the description.
const BLOCKED_AFTER: Duration = Duration::from_millis(20);
/// A rank that waits for room polls less and less often, so that hundreds do not starve their receiver.
const MAX_ROOM_INTERVAL: Duration = Duration::from_millis(16);

/// Where a rank shows the worker's heartbeats that it is blocked.
#[derive(Default)]
pub(crate) struct BlockedState {
    /// How often the rank has been blocked in this epoch.
    pub times: u64,
    /// While it is blocked, its description, and the frames that it has sent less those that it has received.
    pub now: Option<(BlockedRank, u64)>,
    /// Since when nothing has moved in the rank's call, and that call's name. This includes a wait for room.
    pub stalled: Option<(Instant, &'static str)>,
}

/// What a wait needs to know of the call that waits.
pub(crate) struct Waiter<'a> {
    pub call: &'static str,
    pub state: &'a Mutex<BlockedState>,
    pub describe: &'a dyn Fn(Awaited) -> BlockedRank,
}

/// A wait's sleeps since anything last moved.
struct Sleeps<'a> {
    waiter: &'a Waiter<'a>,
    /// How long the next sleep lasts if the rank waits for room.
    interval: Duration,
    is_shown: bool,
}

impl<'a> Sleeps<'a> {
    fn new(waiter: &'a Waiter<'a>) -> Self {
        Sleeps { waiter, interval: POLL_INTERVAL, is_shown: false }
    }

    /// Shows heartbeats that the rank is stalled, until this is dropped.
    fn show(&mut self) {
        if !std::mem::replace(&mut self.is_shown, true) {
            self.waiter.state.lock().stalled = Some((Instant::now(), self.waiter.call));
        }
    }
}

impl Drop for Sleeps<'_> {
    fn drop(&mut self) {
        if self.is_shown {
            self.waiter.state.lock().stalled = None;
        }
    }
}

impl Endpoint {
    /// Advances the endpoint until `poll` is ready or fails, or the epoch ends.
    #[inline]
    pub fn wait<T>(
        &mut self,
        waiter: &Waiter,
        mut poll: impl FnMut(&mut Endpoint, AboutToSleep) -> Polled<T>,
    ) -> Result<T, CommError> {
        let mut idle = 0u32;
        let (mut yielding_since, mut pause, mut sleeps) = (None, None, None);
        loop {
            let awaited = match poll(self, AboutToSleep::No)? {
                Poll::Ready(value) => return Ok(value),
                Poll::Pending(awaited) => awaited,
            };
            self.check()?;
            idle = idle.saturating_add(1);
            let (served, spins) = self.serve_sockets(awaited, idle);
            if served | self.advance() {
                (idle, yielding_since, sleeps) = (0, None, None);
            } else if idle <= spins && self.transport.has_core_per_rank {
                std::hint::spin_loop();
            } else {
                pause.get_or_insert_with(Pause::begin);
                // With a semaphore, yielding would keep a core busy that the container has not been given.
                if self.transport.semaphore.is_none()
                    && yielding_since.get_or_insert_with(Instant::now).elapsed() < YIELD_FOR
                {
                    thread::yield_now();
                } else if let Some(value) =
                    self.sleep(sleeps.get_or_insert_with(|| Sleeps::new(waiter)), &mut poll)?
                {
                    return Ok(value);
                }
            }
        }
    }

    /// Gives other ranks a chance at this rank's core, for a program that polls in a loop.
    pub fn let_others_run(&self) {
        if !self.transport.has_core_per_rank {
            let _pause = Pause::begin();
            thread::yield_now();
        }
    }

    /// Serves the sockets that `awaited` may come through, and now and then all of them. Returns whether any
    /// bytes moved, and how often to spin.
    #[inline]
    fn serve_sockets(&self, awaited: Awaited, idle: u32) -> (bool, u32) {
        let member = match awaited {
            _ if self.host.has_all_ranks() => return (false, SPINS),
            Awaited::Rank(_) if idle.is_multiple_of(16) => None,
            Awaited::Rank(rank) if self.is_remote(rank) => Some(self.transport.local.member_of(rank)),
            Awaited::Rank(_) => return (self.transport.flush(), SPINS),
            Awaited::Any | Awaited::Room => None,
        };
        (self.transport.serve_sockets(member), SOCKET_SPINS)
    }

    /// Polls once more, and then sleeps until the rank is woken.
    #[cold]
    fn sleep<T>(
        &mut self,
        sleeps: &mut Sleeps,
        poll: &mut dyn FnMut(&mut Endpoint, AboutToSleep) -> Polled<T>,
    ) -> Result<Option<T>, CommError> {
        let (host, transport) = (self.host.clone(), self.transport.clone());
        let Some(index) = host.index_of(self.rank) else { return Ok(None) };
        host.segment.prepare_to_sleep(index);
        let (arrived, moved) = (self.arrivals.count, self.advance());
        let polled = self.check().and_then(|()| poll(self, AboutToSleep::Yes));
        // A send within `poll` may have taken in frames that the operation has not yet looked at.
        if let Ok(Poll::Pending(awaited)) = polled
            && !moved
            && self.arrivals.count == arrived
        {
            let waiter = sleeps.waiter;
            let needs_io_thread = !host.has_all_ranks();
            if needs_io_thread {
                transport.local.sleepers.fetch_add(1, Ordering::SeqCst);
                transport.wake_io_thread();
            }
            if awaited == Awaited::Room || self.has_backlog() {
                host.segment.sleep(index, Some(sleeps.interval));
                sleeps.interval = MAX_ROOM_INTERVAL.min(2 * sleeps.interval);
                if sleeps.interval == MAX_ROOM_INTERVAL {
                    sleeps.show();
                }
            } else {
                host.segment.sleep(index, Some(BLOCKED_AFTER));
                if host.segment.is_asleep(index) {
                    let blocked = ((waiter.describe)(awaited), self.under_way);
                    sleeps.show();
                    waiter.state.lock().times += 1;
                    waiter.state.lock().now = Some(blocked);
                    host.segment.sleep(index, None);
                    waiter.state.lock().now = None;
                }
            }
            transport.local.sleepers.fetch_sub(needs_io_thread.into(), Ordering::SeqCst);
        }
        host.segment.cancel_sleep(index);
        Ok(if let Poll::Ready(value) = polled? { Some(value) } else { None })
    }
}
