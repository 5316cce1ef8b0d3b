//! Accepting data connections from other containers.
//!
//! One thread takes all connections through the proof of the secret without blocking, so that no number of
//! peers or strangers ties up threads. A few more finish the handshakes of those that are authenticated.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use newt_net::{Answer, Challenge, Channel, Secret, wire};
use newt_protocol::Epoch;
use parking_lot::{Condvar, Mutex};
use socket2::SockRef;

use super::connector::Connector;
use super::container::Transport;
use crate::threads::{self, ThreadPool};

/// Bounds the descriptors that strangers can tie up. Further connections wait in the accept queue.
const MAX_UNAUTHENTICATED: usize = 256;
/// The standard library's queue of 128 would drop connections when all ranks send to one.
const ACCEPT_QUEUE: usize = 4096;
/// The longest that an unauthenticated connection keeps its place while other connections wait for one.
const MAX_GRACE: Duration = Duration::from_millis(500);
const HANDSHAKE_THREADS: usize = 4;
/// How soon the listener looks again after it has left connections in the accept queue.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const LISTENER: Token = Token(0);

/// A connection whose peer has not yet proved that it knows the job's secret.
struct Unauthenticated {
    stream: TcpStream,
    since: Instant,
    challenge: Challenge,
    answer: Answer,
    answered_bytes: usize,
}

impl Unauthenticated {
    /// Reads the answer as far as it has come. Once it is whole and right, sends the listener's own proof.
    fn prove(&mut self, secret: &Secret) -> io::Result<()> {
        while self.answered_bytes < self.answer.len() {
            match self.stream.read(&mut self.answer[self.answered_bytes..])? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.answered_bytes += count,
            }
        }
        self.stream.write_all(&secret.admit(&self.challenge, &self.answer)?)
    }
}

/// A container's listening socket. It outlives epochs, and hands each connection to the current transport.
pub(crate) struct PeerListener {
    pub address: SocketAddr,
    pub connector: Connector,
    current: Mutex<(Epoch, Weak<Transport>)>,
    epoch_changed: Condvar,
    handshakes: ThreadPool,
}

/// The state of the accepting thread.
struct Acceptor {
    socket: TcpListener,
    poll: Poll,
    /// By their tokens, and so oldest first.
    unauthenticated: BTreeMap<usize, Unauthenticated>,
    last_token: usize,
}

impl PeerListener {
    pub fn open(socket: TcpListener, connector: Connector) -> io::Result<Arc<PeerListener>> {
        let (address, (current, epoch_changed)) = (socket.local_addr()?, Default::default());
        let handshakes = ThreadPool::new("handshake", HANDSHAKE_THREADS);
        let listener = Arc::new(PeerListener { address, connector, current, epoch_changed, handshakes });
        SockRef::from(&socket).listen(ACCEPT_QUEUE as i32)?;
        socket.set_nonblocking(true)?;
        let poll = Poll::new()?;
        poll.registry().register(&mut SourceFd(&socket.as_raw_fd()), LISTENER, Interest::READABLE)?;
        let acceptor = Acceptor { socket, poll, unauthenticated: BTreeMap::new(), last_token: LISTENER.0 };
        let weak = Arc::downgrade(&listener);
        threads::spawn_helper("listener", move || acceptor.run(&weak))?;
        Ok(listener)
    }

    /// Hands the connections of `transport`'s epoch to it, and refuses those of earlier epochs.
    pub fn route_to(&self, transport: &Arc<Transport>) {
        *self.current.lock() = (transport.epoch, Arc::downgrade(transport));
        self.epoch_changed.notify_all();
    }

    fn finish_handshake(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nonblocking(false)?;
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

impl Acceptor {
    fn run(mut self, weak: &Weak<PeerListener>) {
        let (mut events, mut timeout) = (Events::with_capacity(128), None);
        loop {
            // A valid poller fails only when a signal interrupts it, which just means that there are no events.
            let _ = self.poll.poll(&mut events, timeout);
            let Some(listener) = weak.upgrade() else { return };
            for event in &events {
                log_refusal(self.on_readable(&listener, event.token().0));
            }
            let limit = listener.connector.timeout;
            self.unauthenticated.retain(|_, connection| connection.since.elapsed() < limit);
            let is_queue_empty = self.accept_all(&listener);
            let until_expiry = (!self.unauthenticated.is_empty()).then_some(MAX_GRACE);
            timeout = if is_queue_empty { until_expiry } else { Some(RETRY_INTERVAL) };
        }
    }

    /// Accepts connections while there is room for them, and returns whether none is left waiting.
    fn accept_all(&mut self, listener: &PeerListener) -> bool {
        // The grace spares a burst of real peers, yet is so short that a peer behind a full queue of intruders
        // is accepted within its timeout.
        let grace =
            (listener.connector.timeout / (2 * ACCEPT_QUEUE / MAX_UNAUTHENTICATED) as u32).min(MAX_GRACE);
        loop {
            let is_full = self.unauthenticated.len() == MAX_UNAUTHENTICATED;
            if is_full && self.unauthenticated.values().next().is_some_and(|it| it.since.elapsed() < grace) {
                return false;
            }
            match self.socket.accept() {
                Ok((stream, _)) => {
                    is_full.then(|| self.unauthenticated.pop_first());
                    log_refusal(self.challenge(listener, stream));
                }
                // Any other error means that the process is out of descriptors, and needs time to free some.
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
            }
        }
    }

    fn challenge(&mut self, listener: &PeerListener, mut stream: TcpStream) -> io::Result<()> {
        listener.connector.configure(&stream)?;
        stream.set_nonblocking(true)?;
        let challenge = Secret::challenge()?;
        stream.write_all(&challenge)?;
        self.last_token += 1;
        let (source, token) = (&mut SourceFd(&stream.as_raw_fd()), Token(self.last_token));
        self.poll.registry().register(source, token, Interest::READABLE)?;
        let connection =
            Unauthenticated { stream, since: Instant::now(), challenge, answer: [0; 64], answered_bytes: 0 };
        self.unauthenticated.insert(token.0, connection);
        Ok(())
    }

    fn on_readable(&mut self, listener: &Arc<PeerListener>, token: usize) -> io::Result<()> {
        let Some(mut connection) = self.unauthenticated.remove(&token) else { return Ok(()) };
        match connection.prove(&listener.connector.secret) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.unauthenticated.insert(token, connection);
                Ok(())
            }
            proved => {
                proved?;
                self.poll.registry().deregister(&mut SourceFd(&connection.stream.as_raw_fd()))?;
                let owner = listener.clone();
                listener.handshakes.run(move || log_refusal(owner.finish_handshake(connection.stream)))
            }
        }
    }
}

fn log_refusal(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        tracing::debug!("refused a data connection: {error}");
    }
}

impl Drop for PeerListener {
    fn drop(&mut self) {
        // A connection wakes the accepting thread, which then finds the listener gone and ends.
        let _ = TcpStream::connect_timeout(&self.address, Duration::from_secs(1));
    }
}
