//! Moving frames between ranks in one epoch: by shared memory within a container, and by TCP between them.
//!
//! An epoch's containers are its *members*, numbered from 0. There is no thread per connection: a waiting
//! rank moves the sockets' data itself, and one I/O thread does so while all ranks sleep or compute.

mod connector;
mod frame;
mod link;
mod listener;
mod local;
mod mesh;
mod permit;

use std::io;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use newt_protocol::{Epoch, EpochAssignment};

pub(crate) use self::connector::Connector;
pub(crate) use self::frame::{Frame, Header, Kind, MAX_PAYLOAD_BYTES};
pub(crate) use self::link::garbled;
pub(crate) use self::listener::PeerListener;
use self::local::{LocalRanks, OnLoss};
pub(crate) use self::mesh::Mesh;
pub use self::mesh::NetworkUse;
pub(crate) use self::permit::{CorePermit, WaitClock};
use self::permit::{CoreSemaphore, Pause};
use crate::buffer::Buffer;
use crate::{CommError, threads};

/// How often a rank with a core of its own polls shared memory before it yields: a few microseconds.
const SPINS: u32 = 200;
/// How often such a rank polls a socket before it yields: about one round trip on loopback.
const SOCKET_SPINS: u32 = 40;
/// How long a rank yields without any progress before it sleeps.
const YIELD_FOR: Duration = Duration::from_micros(500);
/// How often the sockets are served while all ranks compute. A receiver that never read would look like a
/// dead network to the sender's kernel.
const IO_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) struct Cores {
    /// How many cores the container has to itself.
    pub free: usize,
    /// How many cores the container may use, if there is a limit.
    pub max: Option<usize>,
}

/// Where a waiting rank expects data from: this container, mainly one other member, or any member.
#[derive(Clone, Copy)]
pub(crate) enum Listen {
    Here,
    Member(usize),
    Anywhere,
}

/// Whether a waiting rank is about to sleep, and so has time to check for a deadlock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AboutToSleep {
    No,
    Yes,
}

pub(crate) struct Transport {
    pub local: LocalRanks,
    /// `None` if all ranks run in this container.
    pub mesh: Option<Mesh>,
    /// Present if the local ranks outnumber the cores that they may use.
    pub semaphore: Option<Arc<CoreSemaphore>>,
    has_core_per_rank: bool,
    epoch: Epoch,
    connector: Connector,
    io_thread: OnceLock<Thread>,
    weak: Weak<Transport>,
}

/// Reassembles arbitrary bytes into frames.
#[cfg(fuzzing)]
pub fn fuzz_frames(mut bytes: &[u8]) {
    let mut assembler = link::Assembler::default();
    while assembler.read(&mut bytes, &mut |_| Ok(())).is_ok() {}
}

impl Transport {
    pub fn open(
        assignment: &EpochAssignment,
        cores: Cores,
        connector: Connector,
        on_loss: OnLoss,
    ) -> io::Result<Arc<Transport>> {
        let local = LocalRanks::new(assignment, on_loss);
        let local_ranks = local.iter().count();
        let mesh = (local.members > 1).then(|| Mesh::new(assignment.members.clone())).transpose()?;
        let transport = Arc::new_cyclic(|weak| Transport {
            local,
            mesh,
            semaphore: cores.max.filter(|&max| local_ranks > max).map(CoreSemaphore::new),
            has_core_per_rank: local_ranks <= cores.free,
            epoch: assignment.epoch,
            connector,
            io_thread: OnceLock::new(),
            weak: weak.clone(),
        });
        if transport.mesh.is_some() {
            let weak = transport.weak.clone();
            let io_thread = threads::spawn_helper("socket-io", move || serve_in_background(&weak))?;
            transport.io_thread.get_or_init(|| io_thread.thread().clone());
        }
        Ok(transport)
    }

    /// Sends a frame to the rank in its header, from the caller's own memory.
    pub fn post(&self, header: Header, payload: &[&[u8]]) {
        match self.local.remote_member(header.to as usize).zip(self.mesh.as_ref()) {
            Some((member, mesh)) => self.post_to_member(mesh, member, &header, payload),
            None => self.post_owned(header, Buffer::joined(payload)),
        }
    }

    /// Sends a frame to the rank in its header. Within the container, nothing is copied.
    pub fn post_owned(&self, header: Header, payload: Buffer) {
        match self.local.mailbox(header.to as usize) {
            Some(mailbox) => mailbox.put(Frame { header, payload }),
            None => self.post(header, &[&payload]),
        }
    }

    #[inline]
    pub fn post_to_member(&self, mesh: &Mesh, member: usize, header: &Header, payload: &[&[u8]]) {
        if mesh.post(&self.local, member, header, payload) {
            self.connect(mesh, member);
        }
    }

    /// Connects to a member on a thread of its own, so that no rank waits for the handshake.
    #[cold]
    fn connect(&self, mesh: &Mesh, member: usize) {
        let (connector, weak) = (self.connector.clone(), self.weak.clone());
        let (address, greeting) = (mesh.addresses[member], (self.epoch, self.local.member));
        let spawned = threads::spawn_helper("connect", move || {
            let outcome = connector.connect(address, greeting);
            if let Some(Transport { local, mesh: Some(mesh), .. }) = weak.upgrade().as_deref() {
                mesh.on_connected(local, member, outcome);
            }
        });
        mesh.or_abort(&self.local, member, spawned.map(drop));
    }

    /// Writes out what was posted to `rank`, and returns whether the kernel has accepted all of it.
    pub fn flush_to(&self, rank: usize) -> bool {
        self.local.remote_member(rank).zip(self.mesh.as_ref()).is_none_or(|(member, mesh)| {
            mesh.flush_to(&self.local, member);
            mesh.is_flushed_to(member)
        })
    }

    pub fn network_use(&self) -> NetworkUse {
        self.mesh.as_ref().map(Mesh::network_use).unwrap_or_default()
    }

    /// Spins, then yields, then sleeps, until `ready` returns a value or fails, or the epoch ends.
    #[inline]
    pub fn wait<T>(
        &self,
        listen: Listen,
        mut ready: impl FnMut(AboutToSleep) -> Result<Option<T>, CommError>,
    ) -> Result<T, CommError> {
        let spins = match listen {
            _ if !self.has_core_per_rank => 0,
            Listen::Here => SPINS,
            Listen::Member(_) | Listen::Anywhere => SOCKET_SPINS,
        };
        let mut idle = 0u32;
        let (mut yielding_since, mut pause) = (None, None);
        let wake_io_thread = || _ = self.io_thread.get().map(Thread::unpark);
        loop {
            if let Some(value) = ready(AboutToSleep::No)? {
                return Ok(value);
            }
            self.local.check()?;
            idle = idle.saturating_add(1);
            if self.serve_sockets(listen, idle) {
                (idle, yielding_since) = (0, None);
            } else if idle <= spins {
                std::hint::spin_loop();
            } else {
                pause.get_or_insert_with(Pause::begin);
                // With a semaphore, yielding would keep a core busy that the container has not been given.
                if self.semaphore.is_none()
                    && yielding_since.get_or_insert_with(Instant::now).elapsed() < YIELD_FOR
                {
                    thread::yield_now();
                } else if let Some(value) = self.local.sleep(|| ready(AboutToSleep::Yes), wake_io_thread)? {
                    return Ok(value);
                }
            }
        }
    }

    #[inline]
    fn serve_sockets(&self, listen: Listen, idle: u32) -> bool {
        let Transport { local, mesh: Some(mesh), .. } = self else { return false };
        match listen {
            Listen::Here => false,
            Listen::Member(member) if !idle.is_multiple_of(16) => {
                mesh.flush(local) | mesh.receive_from(local, member)
            }
            Listen::Member(_) | Listen::Anywhere => mesh.flush(local) | mesh.receive_from_all(local),
        }
    }
}

/// The I/O thread. It blocks on the sockets only while a rank sleeps or a backlog remains.
fn serve_in_background(weak: &Weak<Transport>) {
    while let Some(transport) = weak.upgrade().filter(|transport| transport.local.check().is_ok())
        && let Some(mesh) = &transport.mesh
    {
        if transport.local.has_sleepers() || !mesh.is_flushed() {
            mesh.serve(&transport.local, IO_INTERVAL);
        } else {
            mesh.serve(&transport.local, Duration::ZERO);
            drop(transport);
            thread::park_timeout(IO_INTERVAL);
        }
    }
}
