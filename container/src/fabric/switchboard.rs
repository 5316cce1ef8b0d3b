//! Making and taking data connections. Handshakes run on short-lived threads, so no rank waits for one.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use newt_net::{Channel, Secret, Tls, wire};
use newt_protocol::Epoch;
use parking_lot::{Condvar, Mutex};
use socket2::{SockRef, TcpKeepalive};

use super::Fabric;
use crate::threads;

pub(super) const WELCOME: u8 = 1;
pub(super) const CROSSED: u8 = 2;

/// Bounds the threads that callers can tie up. Further callers wait in the kernel's queue.
const MAX_HANDSHAKES: usize = 256;
const QUEUE: usize = 4096;
/// The longest that a caller who has not proved the secret keeps its place while others wait for one.
const LONGEST_GRACE: Duration = Duration::from_millis(500);

/// A caller that has not proved the secret yet.
struct Stranger {
    stream: Arc<TcpStream>,
    since: Instant,
}

/// A container's listener, which outlives its epochs.
pub(crate) struct Switchboard {
    address: SocketAddr,
    dialer: Dialer,
    current: Mutex<(Epoch, Weak<Fabric>)>,
    epoch_changed: Condvar,
    /// The calls being answered, oldest first.
    handshakes: Mutex<BTreeMap<u64, Option<Stranger>>>,
}

impl Switchboard {
    /// Starts taking calls. A connection that is silent for `timeout` counts as lost.
    pub fn open(
        listener: TcpListener,
        secret: Secret,
        tls: Option<Tls>,
        timeout: Duration,
    ) -> io::Result<Arc<Switchboard>> {
        let board = Arc::new(Switchboard {
            address: listener.local_addr()?,
            dialer: Dialer { secret, tls, timeout },
            current: Mutex::default(),
            epoch_changed: Condvar::new(),
            handshakes: Mutex::default(),
        });
        // The standard library's queue of 128 would drop calls when all ranks send to one.
        SockRef::from(&listener).listen(QUEUE as i32)?;
        let weak = Arc::downgrade(&board);
        threads::spawn_helper("switchboard", move || {
            for (number, call) in (0..).zip(listener.incoming()) {
                let Some(board) = weak.upgrade() else { return };
                if call.and_then(|stream| board.take_call(number, stream)).is_err() {
                    // Out of descriptors or threads: give the process time to free some.
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        })?;
        Ok(board)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn dialer(&self) -> Dialer {
        self.dialer.clone()
    }

    /// Routes the calls of `fabric`'s epoch to it, and refuses those of earlier epochs.
    pub(super) fn route_to(&self, fabric: &Arc<Fabric>) {
        *self.current.lock() = (fabric.epoch, Arc::downgrade(fabric));
        self.epoch_changed.notify_all();
    }

    fn take_call(self: Arc<Self>, number: u64, stream: TcpStream) -> io::Result<()> {
        while self.handshakes.lock().len() >= MAX_HANDSHAKES {
            self.displace_a_stranger();
            std::thread::sleep(Duration::from_millis(1));
        }
        let (stream, board) = (Arc::new(stream), self.clone());
        self.handshakes
            .lock()
            .insert(number, Some(Stranger { stream: stream.clone(), since: Instant::now() }));
        let spawned = threads::spawn_helper("handshake", move || {
            if let Err(error) = board.shake_hands(number, stream) {
                tracing::debug!("refused a data connection: {error}");
            }
            board.handshakes.lock().remove(&number);
        });
        spawned.map(drop).inspect_err(|_| _ = self.handshakes.lock().remove(&number))
    }

    /// Hangs up on the oldest stranger. The grace spares a burst of real callers, and is short enough that one
    /// behind a queue full of strangers is answered within its timeout.
    fn displace_a_stranger(&self) {
        let grace = (self.dialer.timeout / (2 * QUEUE / MAX_HANDSHAKES) as u32).min(LONGEST_GRACE);
        let mut handshakes = self.handshakes.lock();
        let oldest = handshakes.values_mut().find(|handshake| handshake.is_some());
        if let Some(stranger) = oldest.and_then(|oldest| oldest.take_if(|it| it.since.elapsed() > grace)) {
            let _ = stranger.stream.shutdown(Shutdown::Both);
        }
    }

    fn shake_hands(&self, number: u64, stream: Arc<TcpStream>) -> io::Result<()> {
        self.dialer.configure(&stream)?;
        self.dialer.secret.accept(&*stream)?;
        self.handshakes.lock().insert(number, None);
        let stream = Arc::into_inner(stream).ok_or(io::ErrorKind::ConnectionAborted)?;
        let stream = Channel::open(stream, self.dialer.tls.as_ref(), false)?;
        let (epoch, member): (Epoch, usize) = wire::read(&stream)?;
        let mut current = self.current.lock();
        // The caller may have had its order to begin before we had ours.
        self.epoch_changed.wait_while_for(&mut current, |(ours, _)| *ours < epoch, self.dialer.timeout);
        let fabric = current.1.upgrade().filter(|fabric| fabric.epoch == epoch);
        drop(current);
        match fabric.as_ref().and_then(|fabric| Some((fabric, fabric.mesh.as_ref()?))) {
            Some((fabric, mesh)) => mesh.answer(fabric, member, stream),
            None => Err(io::Error::other("it belongs to another epoch")),
        }
    }
}

impl Drop for Switchboard {
    fn drop(&mut self) {
        // Wakes the listening thread, which then finds the switchboard gone.
        let _ = TcpStream::connect_timeout(&self.address, Duration::from_secs(1));
    }
}

/// The calling side.
#[derive(Clone)]
pub(super) struct Dialer {
    secret: Secret,
    tls: Option<Tls>,
    timeout: Duration,
}

impl Dialer {
    /// Calls a member in the background, and tells the mesh how it went.
    pub fn dial(&self, fabric: &Fabric, member: usize, address: SocketAddr) -> io::Result<()> {
        let (dialer, greeting, fabric) = (self.clone(), (fabric.epoch, fabric.member), fabric.weak.clone());
        threads::spawn_helper("dial", move || {
            let outcome = dialer.call(address, greeting);
            if let Some(fabric) = fabric.upgrade()
                && let Some(mesh) = &fabric.mesh
            {
                mesh.dialed(&fabric, member, outcome);
            }
        })
        .map(drop)
    }

    fn call(&self, address: SocketAddr, greeting: (Epoch, usize)) -> io::Result<Option<Channel>> {
        let stream = TcpStream::connect_timeout(&address, self.timeout)?;
        self.configure(&stream)?;
        self.secret.call(&stream)?;
        let stream = Channel::open(stream, self.tls.as_ref(), true)?;
        (&stream).write_all(&wire::encode(&greeting))?;
        let mut verdict = [0];
        (&stream).read_exact(&mut verdict)?;
        Ok((verdict == [WELCOME]).then_some(stream))
    }

    /// Has the kernel watch for a silent network, which it can do while both ends compute.
    fn configure(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.timeout))?;
        let socket = SockRef::from(stream);
        let second = Duration::from_secs(1);
        let keepalive = TcpKeepalive::new().with_time((self.timeout / 3).max(second)).with_interval(second);
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(self.timeout))?;
        socket.set_tcp_keepalive(&keepalive)
    }
}
