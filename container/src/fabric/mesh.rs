//! An epoch's connections to the other containers, opened when first needed.

use std::io::{self, IoSlice, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use newt_net::Channel;
use parking_lot::Mutex;

use super::Fabric;
use super::frame::{Frame, Header, Kind};
use super::link::{self, Assembler, Backlog, SMALL_FRAME};
use super::switchboard::{self, Dialer};

/// How long a sender waits for a receiver that is not reading before it copies its data and goes on.
const SENDER_PATIENCE: Duration = Duration::from_millis(1);

/// What a container has sent to the others since the job began, or since it last recovered or changed size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetworkUse {
    /// The frames, which are the unit of cost in [`Comm`](crate::Comm)'s docs.
    pub frames: u64,
    /// The containers that it has a connection with.
    pub connections: u64,
    /// The bytes of those frames, before any encryption.
    pub bytes: u64,
}

#[derive(Default)]
struct Link {
    stream: OnceLock<Channel>,
    /// Changed only under the backlog's lock, as is `stream`.
    dialing: AtomicBool,
    has_backlog: AtomicBool,
    backlog: Mutex<Backlog>,
    assembler: Mutex<Assembler>,
}

pub(super) struct Mesh {
    addresses: Arc<[SocketAddr]>,
    links: Vec<Link>,
    /// How many links have a backlog.
    backlogs: AtomicUsize,
    frames_sent: AtomicU64,
    bytes_sent: AtomicU64,
    poller: Mutex<(Poll, Events)>,
    registry: Registry,
    dialer: Dialer,
}

impl Mesh {
    pub fn new(addresses: Arc<[SocketAddr]>, dialer: Dialer) -> io::Result<Mesh> {
        let poll = Poll::new()?;
        Ok(Mesh {
            links: addresses.iter().map(|_| Link::default()).collect(),
            addresses,
            backlogs: AtomicUsize::new(0),
            frames_sent: AtomicU64::new(0),
            bytes_sent: AtomicU64::new(0),
            registry: poll.registry().try_clone()?,
            poller: Mutex::new((poll, Events::with_capacity(128))),
            dialer,
        })
    }

    pub fn network_use(&self) -> NetworkUse {
        NetworkUse {
            frames: self.frames_sent.load(Ordering::Relaxed),
            bytes: self.bytes_sent.load(Ordering::Relaxed),
            connections: self.links.iter().filter(|link| link.stream.get().is_some()).count() as u64,
        }
    }

    /// Whether the kernel has taken all that was sent.
    pub fn is_flushed(&self) -> bool {
        self.backlogs.load(Ordering::Acquire) == 0
    }

    pub fn is_flushed_to(&self, member: usize) -> bool {
        !self.links[member].has_backlog.load(Ordering::Acquire)
    }

    /// Sends a frame without ever waiting long for its receiver. A small one waits for the next flush.
    pub fn post(&self, fabric: &Fabric, member: usize, header: &Header, payload: &[&[u8]]) {
        let link = &self.links[member];
        let length = payload.iter().map(|piece| piece.len()).sum();
        let header = header.encode(length);
        self.frames_sent.fetch_add(1, Ordering::Relaxed);
        self.bytes_sent.fetch_add((header.len() + length) as u64, Ordering::Relaxed);
        let mut backlog = link.backlog.lock();
        match link.stream.get() {
            Some(stream) if length >= SMALL_FRAME => {
                let mut pieces: Vec<_> =
                    [&header[..]].iter().chain(payload).map(|p| IoSlice::new(p)).collect();
                let mut unsent = &mut pieces[..];
                let written = self.write_directly(fabric, stream, &mut backlog, &mut unsent);
                self.or_lose(fabric, member, written);
                unsent.iter().for_each(|piece| backlog.push(piece));
            }
            stream => {
                backlog.push(&header);
                payload.iter().for_each(|piece| backlog.push(piece));
                if stream.is_none() && !link.dialing.swap(true, Ordering::Relaxed) {
                    let dialing = self.dialer.dial(fabric, member, self.addresses[member]);
                    self.or_lose(fabric, member, dialing);
                }
            }
        }
        self.note_backlog(fabric, link, &backlog);
    }

    fn write_directly(
        &self,
        fabric: &Fabric,
        stream: &Channel,
        backlog: &mut Backlog,
        unsent: &mut &mut [IoSlice],
    ) -> io::Result<()> {
        let mut stalled_since = None;
        while !unsent.is_empty() {
            if backlog.flush(stream)? | (backlog.is_empty() && link::write_some(stream, unsent)?) {
                stalled_since = None;
            } else if stalled_since.get_or_insert_with(Instant::now).elapsed() > SENDER_PATIENCE {
                break;
            } else if !self.receive_from_all(fabric) {
                // Reading above lets a peer that floods us get on, and so get to reading.
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    /// Writes as much of the backlogs as the kernel takes, and says whether it took any.
    pub fn flush(&self, fabric: &Fabric) -> bool {
        let mut progressed = false;
        for member in 0..self.links.len() {
            if self.is_flushed() {
                break;
            }
            progressed |= self.flush_to(fabric, member);
        }
        progressed
    }

    pub fn flush_to(&self, fabric: &Fabric, member: usize) -> bool {
        let link = &self.links[member];
        let Some(stream) = link.stream.get().filter(|_| !self.is_flushed_to(member)) else { return false };
        // A sender may hold the lock for seconds while it copies a huge frame. Whoever waited for that would stop
        // reading, and the peer's kernel would take the silence for a dead network. Every caller tries again.
        let Some(mut backlog) = link.backlog.try_lock_for(SENDER_PATIENCE) else { return false };
        let progressed = self.or_lose(fabric, member, backlog.flush(stream));
        self.note_backlog(fabric, link, &backlog);
        progressed
    }

    /// Keeps the lock-free view of a backlog true.
    fn note_backlog(&self, fabric: &Fabric, link: &Link, backlog: &Backlog) {
        match (link.has_backlog.swap(!backlog.is_empty(), Ordering::AcqRel), backlog.is_empty()) {
            (false, false) => _ = self.backlogs.fetch_add(1, Ordering::AcqRel),
            (true, true) => {
                self.backlogs.fetch_sub(1, Ordering::AcqRel);
                fabric.ring();
            }
            _ => {}
        }
    }

    /// Reads once from one member, which saves asking the kernel who has sent. Says whether anything came.
    pub fn receive_from(&self, fabric: &Fabric, member: usize) -> bool {
        let link = &self.links[member];
        let Some(stream) = link.stream.get() else { return false };
        let mut delivered = false;
        let deliver = &mut |frame: Frame| {
            delivered = true;
            let mailbox = match frame.header.kind {
                Kind::Round => Some(&fabric.round_frames),
                _ => fabric.mailbox(frame.header.to as usize),
            };
            mailbox.ok_or_else(link::garbled)?.put(frame);
            Ok(())
        };
        let mut assembler = link.assembler.lock();
        let mut read = assembler.read(stream, deliver);
        while read.is_ok() && stream.has_buffered() {
            read = assembler.read(stream, deliver);
        }
        drop(assembler);
        if delivered {
            fabric.ring();
        }
        self.or_lose(fabric, member, read)
    }

    /// Reads all that has arrived, unless another thread is at it. Says whether anything came.
    pub fn receive_from_all(&self, fabric: &Fabric) -> bool {
        self.poller.try_lock().is_some_and(|mut poller| self.poll(fabric, &mut poller, Duration::ZERO))
    }

    /// Moves data both ways, after sleeping up to `timeout` for the sockets.
    pub fn serve(&self, fabric: &Fabric, timeout: Duration) {
        let mut poller = self.poller.lock();
        self.flush(fabric);
        self.poll(fabric, &mut poller, timeout);
        self.flush(fabric);
    }

    fn poll(&self, fabric: &Fabric, (poll, events): &mut (Poll, Events), timeout: Duration) -> bool {
        // The only error that a valid poller gives is a signal's interruption, which is an empty result.
        let _ = poll.poll(events, Some(timeout));
        let mut progressed = false;
        for event in events.iter().filter(|event| event.is_readable() || event.is_error()) {
            while self.receive_from(fabric, event.token().0) {
                progressed = true;
            }
        }
        progressed
    }

    /// Answers a member's call. When two dial each other at once, the lower member's call is kept.
    pub fn answer(&self, fabric: &Fabric, member: usize, stream: Channel) -> io::Result<()> {
        let link = self.links.get(member).ok_or_else(link::garbled)?;
        let backlog = link.backlog.lock();
        if link.stream.get().is_some() || (link.dialing.load(Ordering::Relaxed) && fabric.member < member) {
            return (&stream).write_all(&[switchboard::CROSSED]);
        }
        (&stream).write_all(&[switchboard::WELCOME])?;
        let attached = self.attach(member, stream);
        drop(backlog);
        self.or_lose(fabric, member, attached);
        self.flush_to(fabric, member);
        Ok(())
    }

    /// Takes the outcome of our own call to a member. `None` means that its call to us is kept instead.
    pub fn dialed(&self, fabric: &Fabric, member: usize, outcome: io::Result<Option<Channel>>) {
        let attached = outcome.and_then(|stream| {
            let _backlog = self.links[member].backlog.lock();
            stream.map_or(Ok(()), |stream| self.attach(member, stream))
        });
        self.or_lose(fabric, member, attached);
        // Frames may have been decrypted along with the welcome.
        self.receive_from(fabric, member);
        self.flush_to(fabric, member);
    }

    fn attach(&self, member: usize, stream: Channel) -> io::Result<()> {
        stream.socket().set_nonblocking(true)?;
        let stream = self.links[member].stream.get_or_init(|| stream);
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.registry.register(&mut SourceFd(&stream.socket().as_raw_fd()), Token(member), interest)
    }

    fn or_lose<T: Default>(&self, fabric: &Fabric, member: usize, outcome: io::Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            let (near, far) = (self.addresses[fabric.member], self.addresses[member]);
            fabric.lose(member, format!("from {near} to {far}: {error}"));
            T::default()
        })
    }
}
