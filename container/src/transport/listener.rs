//! Accepting data connections from other containers. Each handshake runs on a short-lived thread.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use newt_net::{Channel, wire};
use newt_protocol::Epoch;
use parking_lot::{Condvar, Mutex};
use socket2::SockRef;

use super::{Connector, Transport};
use crate::threads;

/// Bounds the threads that incoming connections can tie up. Further connections wait in the accept queue.
const MAX_HANDSHAKES: usize = 256;
/// The standard library's queue of 128 would drop connections when all ranks send to one.
const ACCEPT_QUEUE: usize = 4096;
/// The longest that an unauthenticated connection keeps its thread while other connections wait for one.
const MAX_GRACE: Duration = Duration::from_millis(500);

/// A connection whose peer has not yet proved that it knows the job's secret.
struct Unauthenticated {
    stream: Arc<TcpStream>,
    since: Instant,
}

/// A container's listening socket. It outlives epochs, and hands each connection to the current transport.
pub(crate) struct PeerListener {
    pub address: SocketAddr,
    pub connector: Connector,
    current: Mutex<(Epoch, Weak<Transport>)>,
    epoch_changed: Condvar,
    /// The handshakes in progress, oldest first. An entry becomes `None` when its peer is authenticated.
    handshakes: Mutex<BTreeMap<u64, Option<Unauthenticated>>>,
}

impl PeerListener {
    pub fn open(socket: TcpListener, connector: Connector) -> io::Result<Arc<PeerListener>> {
        let (address, (current, epoch_changed, handshakes)) = (socket.local_addr()?, Default::default());
        let listener = Arc::new(PeerListener { address, connector, current, epoch_changed, handshakes });
        SockRef::from(&socket).listen(ACCEPT_QUEUE as i32)?;
        let weak = Arc::downgrade(&listener);
        threads::spawn_helper("listener", move || {
            for (number, stream) in (0..).zip(socket.incoming()) {
                let Some(listener) = weak.upgrade() else { return };
                if stream.and_then(|stream| listener.spawn_handshake(number, stream)).is_err() {
                    // The process is out of descriptors or threads, and needs time to free some.
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        })?;
        Ok(listener)
    }

    /// Hands the connections of `transport`'s epoch to it, and refuses those of earlier epochs.
    pub fn route_to(&self, transport: &Arc<Transport>) {
        *self.current.lock() = (transport.epoch, Arc::downgrade(transport));
        self.epoch_changed.notify_all();
    }

    fn spawn_handshake(self: Arc<Self>, number: u64, stream: TcpStream) -> io::Result<()> {
        while self.handshakes.lock().len() >= MAX_HANDSHAKES {
            self.evict_unauthenticated();
            std::thread::sleep(Duration::from_millis(1));
        }
        let (stream, listener, since) = (Arc::new(stream), self.clone(), Instant::now());
        self.handshakes.lock().insert(number, Some(Unauthenticated { stream: stream.clone(), since }));
        let spawned = threads::spawn_helper("handshake", move || {
            if let Err(error) = listener.handshake(number, stream) {
                tracing::debug!("refused a data connection: {error}");
            }
            listener.handshakes.lock().remove(&number);
        });
        spawned.map(drop).inspect_err(|_| _ = self.handshakes.lock().remove(&number))
    }

    /// Closes the oldest unauthenticated connection after a grace period. The period spares a burst of real
    /// peers, yet is so short that a peer behind a full queue of intruders is accepted within its timeout.
    fn evict_unauthenticated(&self) {
        let grace = (self.connector.timeout / (2 * ACCEPT_QUEUE / MAX_HANDSHAKES) as u32).min(MAX_GRACE);
        let mut handshakes = self.handshakes.lock();
        let oldest = handshakes.values_mut().find(|handshake| handshake.is_some());
        if let Some(evicted) = oldest.and_then(|oldest| oldest.take_if(|it| it.since.elapsed() > grace)) {
            let _ = evicted.stream.shutdown(Shutdown::Both);
        }
    }

    fn handshake(&self, number: u64, stream: Arc<TcpStream>) -> io::Result<()> {
        self.connector.configure(&stream)?;
        self.connector.secret.accept(&*stream)?;
        self.handshakes.lock().insert(number, None);
        let stream = Arc::into_inner(stream).ok_or(io::ErrorKind::ConnectionAborted)?;
        let stream = Channel::open(stream, self.connector.tls.as_ref(), false)?;
        let (epoch, member): (Epoch, usize) = wire::read(&stream)?;
        let mut current = self.current.lock();
        // The peer may have been told to begin the epoch before this container was.
        self.epoch_changed.wait_while_for(&mut current, |(ours, _)| *ours < epoch, self.connector.timeout);
        let transport = current.1.upgrade().filter(|transport| transport.epoch == epoch);
        drop(current);
        match transport.as_deref() {
            Some(Transport { local, mesh: Some(mesh), .. }) => mesh.accept(local, member, stream),
            _ => Err(io::Error::other("it belongs to another epoch")),
        }
    }
}

impl Drop for PeerListener {
    fn drop(&mut self) {
        // A connection wakes the accepting thread, which then finds the listener gone and ends.
        let _ = TcpStream::connect_timeout(&self.address, Duration::from_secs(1));
    }
}
