//! What the ranks of a container share of the transport: the connections, and the thread that serves them.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use newt_protocol::{Epoch, EpochAssignment};

use super::connector::Connector;
use super::frame::Header;
use super::host::Host;
use super::local::{LocalRanks, OnLoss};
use super::mesh::Mesh;
use super::permit::CoreSemaphore;
use super::rendezvous::Rendezvous;
use crate::threads::{self, ThreadPool};

/// How often the sockets are served while all ranks compute. A receiver that never read would look like a
/// dead network to the sender's kernel.
const IO_INTERVAL: Duration = Duration::from_millis(50);
/// How often the I/O thread looks for the end of the epoch while it blocks on the sockets.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);
/// How long the rendezvous blocks on the sockets. A frame that a connecting thread has read wakes nobody.
const RENDEZVOUS_INTERVAL: Duration = Duration::from_millis(2);
/// How many connections a container opens at once.
const CONNECTING_THREADS: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Cores {
    /// How many cores the container has to itself.
    pub free: usize,
    /// How many cores the container may use, if there is a limit.
    pub max: Option<usize>,
}

/// What a container has sent to the others since the job began, or since it last recovered or changed size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetworkUse {
    /// The number of frames sent. Frames are the unit of cost in [`Comm`](crate::Comm)'s docs.
    pub frames: u64,
    /// The number of other containers to which a TCP connection is open.
    pub connections: u64,
    /// The bytes of all frames sent, before any encryption.
    pub bytes: u64,
    /// How many of those bytes went through shared memory instead of TCP.
    pub shared_memory_bytes: u64,
}

#[derive(Default)]
#[repr(align(128))]
struct Sent {
    frames: AtomicU64,
    tcp_bytes: AtomicU64,
    shared_memory_bytes: AtomicU64,
}

pub(crate) struct Transport {
    pub local: LocalRanks,
    /// `None` if all ranks run in this container.
    pub(super) mesh: Option<Mesh>,
    /// Present if the local ranks outnumber the cores that they may use.
    pub semaphore: Option<Arc<CoreSemaphore>>,
    pub(super) has_core_per_rank: bool,
    pub(super) epoch: Epoch,
    sent: Sent,
    connector: Connector,
    connecting: ThreadPool,
    io_thread: OnceLock<Thread>,
    weak: Weak<Transport>,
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
        let mesh =
            (assignment.members.len() > 1).then(|| Mesh::new(assignment.members.clone())).transpose()?;
        Ok(Arc::new_cyclic(|weak| Transport {
            local,
            mesh,
            semaphore: cores.max.filter(|&max| local_ranks > max).map(CoreSemaphore::new),
            has_core_per_rank: local_ranks <= cores.free,
            epoch: assignment.epoch,
            sent: Sent::default(),
            connector,
            connecting: ThreadPool::new("connect", CONNECTING_THREADS),
            io_thread: OnceLock::new(),
            weak: weak.clone(),
        }))
    }

    /// Agrees with the other containers on who shares memory, with heaps of `heap_bytes` for each host, and
    /// starts the I/O thread. Returns `None` if the epoch ends first.
    pub fn join_host(&self, heap_bytes: Option<usize>) -> io::Result<Option<Arc<Host>>> {
        let Some(mesh) = &self.mesh else {
            let host = Arc::new(Host::new(&self.local.placement, 0, &[0], None)?);
            return Ok(Some(self.local.host.get_or_init(|| host).clone()));
        };
        let rendezvous = Rendezvous {
            local: &self.local,
            post: &|member, header, payload| self.post(member, header, &[payload], true),
            serve: &|| mesh.serve(&self.local, RENDEZVOUS_INTERVAL),
            arrived: Vec::new(),
        };
        let Ok(host) = rendezvous.run(&mesh.addresses, heap_bytes) else { return Ok(None) };
        let (host, weak) = (Arc::new(host?), self.weak.clone());
        self.local.host.get_or_init(|| host.clone());
        let io_thread = threads::spawn_helper("socket-io", move || serve_in_background(&weak))?;
        self.io_thread.get_or_init(|| io_thread.thread().clone());
        Ok(Some(host))
    }

    /// Whether a local rank sleeps, and nothing has woken it.
    pub fn is_asleep(&self, rank: usize) -> bool {
        self.local
            .host
            .get()
            .is_some_and(|host| host.index_of(rank).is_some_and(|it| host.segment.is_asleep(it)))
    }

    /// Sends a frame by TCP. Unless it `flushes`, a small frame waits for the next flush.
    #[inline]
    pub(super) fn post(&self, member: usize, header: &Header, payload: &[&[u8]], flushes: bool) {
        let Some(mesh) = &self.mesh else { return };
        let length = payload.iter().map(|piece| piece.len()).sum();
        self.sent.frames.fetch_add(1, Ordering::Relaxed);
        self.sent.tcp_bytes.fetch_add((Header::BYTES + length) as u64, Ordering::Relaxed);
        if mesh.post(&self.local, member, bytemuck::bytes_of(&header.encode(length)), payload, flushes) {
            self.connect(mesh, member);
        }
    }

    #[inline]
    pub(super) fn count_shared(&self, frame_bytes: usize) {
        self.sent.frames.fetch_add(1, Ordering::Relaxed);
        self.sent.shared_memory_bytes.fetch_add(frame_bytes as u64, Ordering::Relaxed);
    }

    /// Connects to a member on another thread, so that no rank waits for the handshake.
    #[cold]
    fn connect(&self, mesh: &Mesh, member: usize) {
        let (connector, weak) = (self.connector.clone(), self.weak.clone());
        let (address, greeting) = (mesh.addresses[member], (self.epoch, self.local.member));
        let queued = self.connecting.run(move || {
            if weak.upgrade().is_none_or(|transport| transport.local.check().is_err()) {
                return;
            }
            let outcome = connector.connect(address, greeting);
            if let Some(Transport { local, mesh: Some(mesh), .. }) = weak.upgrade().as_deref() {
                mesh.on_connected(local, member, outcome);
            }
        });
        mesh.or_abort(&self.local, member, queued);
    }

    pub(super) fn is_flushed_to(&self, member: usize) -> bool {
        self.mesh.as_ref().is_none_or(|mesh| mesh.is_flushed_to(member))
    }

    /// Writes as much of the backlogs as the kernel accepts, and returns whether any bytes were written.
    #[inline]
    pub(super) fn flush(&self) -> bool {
        self.mesh.as_ref().is_some_and(|mesh| mesh.flush(&self.local))
    }

    /// Flushes, and has the I/O thread write what remains, so that no peer waits for it while ranks compute.
    #[inline]
    pub fn flush_in_background(&self) {
        if let Some(mesh) = self.mesh.as_ref().filter(|mesh| !mesh.is_flushed()) {
            mesh.flush(&self.local);
            if !mesh.is_flushed() {
                self.wake_io_thread();
            }
        }
    }

    /// Flushes, reads from one member or else from all, and returns whether any bytes moved.
    #[inline]
    pub(super) fn serve_sockets(&self, member: Option<usize>) -> bool {
        let Transport { local, mesh: Some(mesh), .. } = self else { return false };
        mesh.flush(local)
            | member.map_or_else(|| mesh.receive_from_all(local), |member| mesh.receive_from(local, member))
    }

    pub(super) fn wake_io_thread(&self) {
        self.io_thread.get().map(Thread::unpark);
    }

    pub fn network_use(&self) -> NetworkUse {
        let shared_memory_bytes = self.sent.shared_memory_bytes.load(Ordering::Relaxed);
        NetworkUse {
            frames: self.sent.frames.load(Ordering::Relaxed),
            connections: self.mesh.as_ref().map_or(0, Mesh::connections) as u64,
            bytes: self.sent.tcp_bytes.load(Ordering::Relaxed) + shared_memory_bytes,
            shared_memory_bytes,
        }
    }
}

/// The I/O thread. It blocks on the sockets only while a rank sleeps or a backlog remains.
fn serve_in_background(weak: &Weak<Transport>) {
    while let Some(transport) = weak.upgrade().filter(|transport| transport.local.check().is_ok())
        && let Some(mesh) = &transport.mesh
    {
        if transport.local.sleepers.load(Ordering::SeqCst) > 0 || !mesh.is_flushed() {
            mesh.serve(&transport.local, IDLE_INTERVAL);
        } else {
            mesh.serve(&transport.local, Duration::ZERO);
            drop(transport);
            thread::park_timeout(IO_INTERVAL);
        }
    }
}
