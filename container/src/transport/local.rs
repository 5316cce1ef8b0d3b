//! The part of the transport that is in shared memory: mailboxes, wake-ups, and the flag that ends the epoch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, fence};

use newt_protocol::EpochAssignment;
use parking_lot::{Condvar, Mutex};

use super::frame::{Frame, Header, Kind, Mailbox};
use crate::CommError;

/// Called with the first member whose connection fails, and a description of the failure.
pub(crate) type OnLoss = Box<dyn Fn(usize, String) + Send + Sync>;

/// A condition variable that costs the notifying thread no lock while no rank sleeps.
#[derive(Default)]
#[repr(align(128))]
struct Notifier {
    sleepers: AtomicUsize,
    notifications: Mutex<u64>,
    notified: Condvar,
}

/// The ranks of this container during one epoch.
pub(crate) struct LocalRanks {
    /// This container's number among the epoch's `members`.
    pub member: usize,
    pub members: usize,
    /// The member that runs each rank.
    placement: Arc<[u32]>,
    /// For each rank that runs here, its index among the local ranks, and so in `mailboxes`.
    pub local_index: Vec<Option<u32>>,
    mailboxes: Vec<Mailbox>,
    pub all_reduce_frames: Mailbox,
    notifier: Notifier,
    aborted: AtomicBool,
    on_loss: OnLoss,
}

impl LocalRanks {
    pub(super) fn new(assignment: &EpochAssignment, on_loss: OnLoss) -> LocalRanks {
        let mut indices = 0..;
        let index = |&member: &u32| if member == assignment.member { indices.next() } else { None };
        LocalRanks {
            member: assignment.member as usize,
            members: assignment.members.len(),
            placement: assignment.placement.clone(),
            local_index: assignment.placement.iter().map(index).collect(),
            mailboxes: (0..indices.start).map(|_| Mailbox::default()).collect(),
            all_reduce_frames: Mailbox::default(),
            notifier: Notifier::default(),
            aborted: AtomicBool::new(false),
            on_loss,
        }
    }

    /// The number of ranks in the whole job.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.placement.len()
    }

    /// The ranks that run here, ascending.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks()).filter(|&rank| self.local_index[rank].is_some())
    }

    /// The member that runs `rank`, unless the rank runs here.
    #[inline]
    pub fn remote_member(&self, rank: usize) -> Option<usize> {
        Some(self.placement[rank] as usize).filter(|&member| member != self.member)
    }

    #[inline]
    pub(super) fn mailbox(&self, rank: usize) -> Option<&Mailbox> {
        Some(&self.mailboxes[(*self.local_index.get(rank)?)? as usize])
    }

    pub(super) fn mailbox_for(&self, header: &Header) -> Option<&Mailbox> {
        if header.kind == Kind::AllReduce {
            Some(&self.all_reduce_frames)
        } else {
            self.mailbox(header.to as usize)
        }
    }

    /// Moves the frames in `rank`'s mailbox to the end of `into`, and returns whether there were any.
    #[inline]
    pub fn collect(&self, rank: usize, into: &mut Vec<Frame>) -> bool {
        self.mailbox(rank).is_some_and(|mailbox| mailbox.drain(into))
    }

    /// Fails once the epoch has ended.
    #[inline]
    pub fn check(&self) -> Result<(), CommError> {
        if self.aborted.load(Ordering::Relaxed) { Err(CommError::Interrupted) } else { Ok(()) }
    }

    /// Ends the epoch for all local ranks, and returns whether it was still running. The connections stay
    /// open until the transport is dropped, because peers would otherwise report this container as lost.
    pub fn abort(&self) -> bool {
        let was_running = !self.aborted.swap(true, Ordering::SeqCst);
        self.notify_all();
        was_running
    }

    pub fn abort_for_peer(&self, member: usize, detail: String) {
        if self.abort() {
            (self.on_loss)(member, detail);
        }
    }

    /// Wakes the sleeping ranks. Call this after changing anything that a rank may be waiting for.
    #[inline]
    pub fn notify_all(&self) {
        // Pairs with the fence in `sleep`: either the sleeper sees the change, or we see the sleeper.
        fence(Ordering::SeqCst);
        if self.notifier.sleepers.load(Ordering::Relaxed) > 0 {
            *self.notifier.notifications.lock() += 1;
            self.notifier.notified.notify_all();
        }
    }

    pub(super) fn has_sleepers(&self) -> bool {
        self.notifier.sleepers.load(Ordering::SeqCst) > 0
    }

    /// Asks `ready` once more, and if it has no value, calls `before_sleep` and sleeps until a notification.
    #[cold]
    pub(super) fn sleep<T>(
        &self,
        ready: impl FnOnce() -> Result<Option<T>, CommError>,
        before_sleep: impl FnOnce(),
    ) -> Result<Option<T>, CommError> {
        let Notifier { sleepers, notifications, notified } = &self.notifier;
        sleepers.fetch_add(1, Ordering::SeqCst);
        let seen = *notifications.lock();
        fence(Ordering::SeqCst);
        let outcome = self.check().and_then(|()| ready());
        if let Ok(None) = outcome {
            before_sleep();
            notified.wait_while(&mut notifications.lock(), |count| *count == seen);
        }
        sleepers.fetch_sub(1, Ordering::SeqCst);
        outcome
    }
}
