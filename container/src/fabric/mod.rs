//! The data plane of one epoch: shared memory between a container's ranks, TCP between containers.

mod frame;
mod link;
mod mesh;
mod round;
mod seat;
mod switchboard;
mod tree;
mod waiting;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use newt_protocol::{Epoch, EpochAssignment};

use self::frame::Mailbox;
pub(crate) use self::frame::{Frame, Header, Kind, MAX_PAYLOAD};
use self::mesh::Mesh;
pub use self::mesh::NetworkUse;
use self::round::Table;
pub(crate) use self::round::{Glance, Small};
use self::seat::Turns;
pub(crate) use self::seat::{Seat, WaitClock};
pub(crate) use self::switchboard::Switchboard;
pub(crate) use self::tree::{Combine, Partial, fold};
use self::waiting::Bell;
pub(crate) use self::waiting::{Drowsy, Listen};
use crate::CommError;
use crate::buffer::Buffer;

/// Told of the first member whose connection fails, and how.
pub(crate) type OnLoss = Box<dyn Fn(usize, String) + Send + Sync>;

/// The cores of a container.
#[derive(Clone, Copy)]
pub(crate) struct Cores {
    /// How many it has to itself.
    pub free: usize,
    /// How many it may use, if there is a limit.
    pub most: Option<usize>,
}

/// What the ranks of one container share during one epoch.
pub(crate) struct Fabric {
    weak: Weak<Fabric>,
    epoch: Epoch,
    member: usize,
    members: usize,
    placement: Arc<[u32]>,
    /// For each rank that runs here, its place among those that do.
    seats: Vec<Option<u32>>,
    /// By seat.
    mailboxes: Vec<Mailbox>,
    round_frames: Mailbox,
    table: Table,
    mesh: Option<Mesh>,
    bell: Bell,
    /// Where the ranks outnumber the cores that they may use.
    pub turns: Option<Arc<Turns>>,
    aborted: AtomicBool,
    on_loss: OnLoss,
}

/// Puts a stream of bytes together into frames.
#[cfg(fuzzing)]
pub fn fuzz_frames(mut bytes: &[u8]) {
    let mut assembler = link::Assembler::default();
    while assembler.read(&mut bytes, &mut |_| Ok(())).is_ok() {}
}

impl Fabric {
    /// Sets up the epoch of `plan`.
    pub fn open(
        plan: &EpochAssignment,
        cores: Cores,
        board: &Switchboard,
        on_loss: OnLoss,
    ) -> io::Result<Arc<Fabric>> {
        let mut next_seat = 0..;
        let seat = |&member: &u32| if member == plan.member { next_seat.next() } else { None };
        let seats: Vec<_> = plan.placement.iter().map(seat).collect();
        let local_ranks = next_seat.start as usize;
        let mesh =
            (plan.members.len() > 1).then(|| Mesh::new(plan.members.clone(), board.dialer())).transpose()?;
        let fabric = Arc::new_cyclic(|weak| Fabric {
            weak: weak.clone(),
            epoch: plan.epoch,
            member: plan.member as usize,
            members: plan.members.len(),
            placement: plan.placement.clone(),
            seats,
            mailboxes: (0..local_ranks).map(|_| Mailbox::default()).collect(),
            round_frames: Mailbox::default(),
            table: Table::new(local_ranks),
            mesh,
            bell: Bell::new(local_ranks <= cores.free),
            turns: cores.most.filter(|&most| local_ranks > most).map(|most| Arc::new(Turns::new(most))),
            aborted: AtomicBool::new(false),
            on_loss,
        });
        fabric.start_watch()?;
        board.route_to(&fabric);
        Ok(fabric)
    }

    #[inline]
    pub fn ranks(&self) -> usize {
        self.placement.len()
    }

    /// The ranks that run here, ascending.
    pub fn local_ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks()).filter(|&rank| self.seats[rank].is_some())
    }

    /// The other container that runs `rank`, if it does not run here.
    #[inline]
    pub fn remote_member(&self, rank: usize) -> Option<usize> {
        Some(self.placement[rank] as usize).filter(|&member| member != self.member)
    }

    #[inline]
    fn mailbox(&self, rank: usize) -> Option<&Mailbox> {
        Some(&self.mailboxes[(*self.seats.get(rank)?)? as usize])
    }

    /// Moves the frames that have come for `rank` to the end of `into`, and says whether there were any.
    #[inline]
    pub fn collect(&self, rank: usize, into: &mut Vec<Frame>) -> bool {
        self.mailbox(rank).is_some_and(|mailbox| mailbox.drain(into))
    }

    /// Sends a frame to the rank in its header, from the caller's own memory.
    pub fn post(&self, header: Header, payload: &[&[u8]]) {
        match self.remote_member(header.to as usize).zip(self.mesh.as_ref()) {
            Some((member, mesh)) => mesh.post(self, member, &header, payload),
            None => self.hand_over(header, Buffer::joined(payload)),
        }
    }

    /// Sends a frame to the rank in its header. Within the container, nothing is copied.
    pub fn hand_over(&self, header: Header, payload: Buffer) {
        match self.mailbox(header.to as usize) {
            Some(mailbox) => mailbox.put(Frame { header, payload }),
            None => self.post(header, &[&payload]),
        }
    }

    /// Pushes out what was posted to `rank`, and says whether all of it has left.
    pub fn flush_to(&self, rank: usize) -> bool {
        self.remote_member(rank).zip(self.mesh.as_ref()).is_none_or(|(member, mesh)| {
            mesh.flush_to(self, member);
            mesh.is_flushed_to(member)
        })
    }

    pub fn network_use(&self) -> NetworkUse {
        self.mesh.as_ref().map(Mesh::network_use).unwrap_or_default()
    }

    /// Fails once the epoch is over.
    #[inline]
    pub fn check(&self) -> Result<(), CommError> {
        if self.aborted.load(Ordering::Relaxed) { Err(CommError::Interrupted) } else { Ok(()) }
    }

    /// Ends the epoch for all ranks here, and says whether it was still going.
    ///
    /// The connections stay open until the fabric is dropped, or peers would blame this container.
    pub fn abort(&self) -> bool {
        let was_going = !self.aborted.swap(true, Ordering::SeqCst);
        self.ring();
        was_going
    }

    fn lose(&self, member: usize, detail: String) {
        if self.abort() {
            (self.on_loss)(member, detail);
        }
    }
}
