//! The ranks of this container: their mailboxes, and the flag that ends their epoch.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, fence};
use std::sync::{Arc, OnceLock};

use newt_protocol::EpochAssignment;

use super::frame::{Frame, Kind, Mailbox, garbled};
use super::host::Host;
use crate::CommError;

/// Called with the first member whose connection fails, and a description of the failure.
pub(crate) type OnLoss = Box<dyn Fn(usize, String) + Send + Sync>;

/// The ranks of this container during one epoch.
pub(crate) struct LocalRanks {
    /// This container's number among the epoch's members.
    pub member: usize,
    /// The member that runs each rank.
    pub(super) placement: Arc<[u32]>,
    /// For each rank that runs here, its index in `mailboxes`.
    local_index: Vec<Option<u32>>,
    mailboxes: Vec<Mailbox>,
    pub(super) rendezvous_frames: Mailbox,
    /// Set by the rendezvous, before any rank starts.
    pub(super) host: OnceLock<Arc<Host>>,
    /// How many ranks sleep while data for them may come by TCP.
    pub(super) sleepers: AtomicUsize,
    aborted: AtomicBool,
    on_loss: OnLoss,
}

impl LocalRanks {
    pub(super) fn new(assignment: &EpochAssignment, on_loss: OnLoss) -> LocalRanks {
        let mut indices = 0..;
        let index = |&member: &u32| if member == assignment.member { indices.next() } else { None };
        LocalRanks {
            member: assignment.member as usize,
            placement: assignment.placement.clone(),
            local_index: assignment.placement.iter().map(index).collect(),
            mailboxes: (0..indices.start).map(|_| Mailbox::default()).collect(),
            rendezvous_frames: Mailbox::default(),
            host: OnceLock::new(),
            sleepers: AtomicUsize::new(0),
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

    /// The member that runs `rank`.
    #[inline]
    pub fn member_of(&self, rank: usize) -> usize {
        self.placement[rank] as usize
    }

    #[inline]
    pub(super) fn mailbox(&self, rank: usize) -> Option<&Mailbox> {
        Some(&self.mailboxes[(*self.local_index.get(rank)?)? as usize])
    }

    /// Hands a frame that came by TCP to its rank.
    pub(super) fn deliver(&self, frame: Frame) -> io::Result<()> {
        if frame.header.kind == Kind::Rendezvous {
            self.rendezvous_frames.put(frame);
            return Ok(());
        }
        let to = frame.header.to as usize;
        let is_from_a_rank = (frame.header.from as usize) < self.ranks();
        self.mailbox(to).filter(|_| is_from_a_rank).ok_or_else(garbled)?.put(frame);
        self.started_host().inspect(|host| host.wake(to));
        Ok(())
    }

    /// The host, unless no rank has started. A rank that starts later sees what was changed before this call.
    fn started_host(&self) -> Option<&Arc<Host>> {
        fence(Ordering::SeqCst);
        self.host.get()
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
        if let Some(host) = self.started_host() {
            self.iter()
                .filter_map(|rank| host.index_of(rank))
                .for_each(|index| host.segment.interrupt(index));
        }
        was_running
    }

    pub fn abort_for_peer(&self, member: usize, detail: String) {
        if self.abort() {
            (self.on_loss)(member, detail);
        }
    }
}
