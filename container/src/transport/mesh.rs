//! The TCP connections from one container to the other members of an epoch.

use std::io::{self, IoSlice, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use newt_net::Channel;
use parking_lot::Mutex;

use super::connector::{ACCEPTED, DUPLICATE};
use super::frame::garbled;
use super::link::{self, Assembler, Backlog, SMALL_FRAME_BYTES};
use super::local::LocalRanks;

/// How long a sender waits for a receiver that is not reading, before copying the rest into the backlog.
pub(super) const SEND_STALL_TIMEOUT: Duration = Duration::from_millis(1);

#[derive(Default)]
struct Link {
    stream: OnceLock<Channel>,
    /// `connecting` and `stream` are changed only under the backlog's lock.
    connecting: AtomicBool,
    has_backlog: AtomicBool,
    backlog: Mutex<Backlog>,
    assembler: Mutex<Assembler>,
}

/// One link per member. A link is connected only when it is first needed.
pub(crate) struct Mesh {
    pub(super) addresses: Arc<[SocketAddr]>,
    links: Vec<Link>,
    /// How many links have a backlog.
    backlogs: AtomicUsize,
    poller: Mutex<(Poll, Events)>,
    registry: Registry,
}

impl Mesh {
    pub fn new(addresses: Arc<[SocketAddr]>) -> io::Result<Mesh> {
        let poll = Poll::new()?;
        Ok(Mesh {
            links: addresses.iter().map(|_| Link::default()).collect(),
            addresses,
            backlogs: AtomicUsize::new(0),
            registry: poll.registry().try_clone()?,
            poller: Mutex::new((poll, Events::with_capacity(128))),
        })
    }

    pub fn connections(&self) -> usize {
        self.links.iter().filter(|link| link.stream.get().is_some()).count()
    }

    /// Whether the kernel has accepted everything that was posted.
    #[inline]
    pub fn is_flushed(&self) -> bool {
        self.backlogs.load(Ordering::Acquire) == 0
    }

    pub fn is_flushed_to(&self, member: usize) -> bool {
        !self.links[member].has_backlog.load(Ordering::Acquire)
    }

    /// Sends a frame without ever waiting long for its receiver. Unless it `flushes`, a small frame waits for
    /// the next flush. Returns true for an unconnected link's first frame: the caller must then connect.
    pub fn post(
        &self,
        local: &LocalRanks,
        member: usize,
        header: &[u8],
        payload: &[&[u8]],
        flushes: bool,
    ) -> bool {
        let link = &self.links[member];
        let length: usize = payload.iter().map(|piece| piece.len()).sum();
        let mut backlog = link.backlog.lock();
        match link.stream.get() {
            Some(stream) if length >= SMALL_FRAME_BYTES => {
                let mut pieces: Vec<_> = [header].iter().chain(payload).map(|p| IoSlice::new(p)).collect();
                let mut unsent = &mut pieces[..];
                let written = self.write_directly(local, stream, &mut backlog, &mut unsent);
                self.or_abort(local, member, written);
                unsent.iter().for_each(|piece| backlog.push(piece));
            }
            stream => {
                backlog.push(header);
                payload.iter().for_each(|piece| backlog.push(piece));
                if let Some(stream) = stream.filter(|_| flushes) {
                    self.or_abort(local, member, backlog.flush(stream));
                }
            }
        }
        self.note_backlog(link, &backlog);
        link.stream.get().is_none() && !link.connecting.swap(true, Ordering::Relaxed)
    }

    fn write_directly(
        &self,
        local: &LocalRanks,
        stream: &Channel,
        backlog: &mut Backlog,
        unsent: &mut &mut [IoSlice],
    ) -> io::Result<()> {
        let mut stalled_since = None;
        while !unsent.is_empty() {
            if backlog.flush(stream)? | (backlog.is_empty() && link::write_some(stream, unsent)?) {
                stalled_since = None;
            } else if stalled_since.get_or_insert_with(Instant::now).elapsed() > SEND_STALL_TIMEOUT {
                break;
            } else if !self.receive_from_all(local) {
                // The read above unblocks a peer that is stuck writing to us, so that the peer reads again.
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    /// Writes as much of the backlogs as the kernel accepts, and returns whether any bytes were written.
    pub fn flush(&self, local: &LocalRanks) -> bool {
        let mut progressed = false;
        for member in 0..self.links.len() {
            if self.is_flushed() {
                break;
            }
            progressed |= self.flush_to(local, member);
        }
        progressed
    }

    pub fn flush_to(&self, local: &LocalRanks, member: usize) -> bool {
        let link = &self.links[member];
        let Some(stream) = link.stream.get().filter(|_| !self.is_flushed_to(member)) else { return false };
        // A sender may hold the lock for seconds while copying a huge frame. A thread that waited so long
        // would stop reading, which the peer's kernel takes for a dead network. Every caller tries again.
        let Some(mut backlog) = link.backlog.try_lock_for(SEND_STALL_TIMEOUT) else { return false };
        let progressed = self.or_abort(local, member, backlog.flush(stream));
        self.note_backlog(link, &backlog);
        progressed
    }

    /// Updates `has_backlog` and `backlogs`, which waiting ranks read without a lock.
    fn note_backlog(&self, link: &Link, backlog: &Backlog) {
        match (link.has_backlog.swap(!backlog.is_empty(), Ordering::AcqRel), backlog.is_empty()) {
            (false, false) => _ = self.backlogs.fetch_add(1, Ordering::AcqRel),
            (true, true) => _ = self.backlogs.fetch_sub(1, Ordering::AcqRel),
            _ => {}
        }
    }

    /// Reads from one member, without the cost of a poll. Returns whether any bytes arrived.
    pub fn receive_from(&self, local: &LocalRanks, member: usize) -> bool {
        let link = &self.links[member];
        let Some(stream) = link.stream.get() else { return false };
        let deliver = &mut |frame| local.deliver(frame);
        let mut assembler = link.assembler.lock();
        let mut read = assembler.read(stream, deliver);
        while read.is_ok() && stream.has_buffered() {
            read = assembler.read(stream, deliver);
        }
        drop(assembler);
        self.or_abort(local, member, read)
    }

    /// Reads all that has arrived, unless another thread is polling. Returns whether any bytes arrived.
    pub fn receive_from_all(&self, local: &LocalRanks) -> bool {
        self.poller.try_lock().is_some_and(|mut poller| self.poll(local, &mut poller, Duration::ZERO))
    }

    /// Moves data both ways, after sleeping up to `timeout` for the sockets.
    pub fn serve(&self, local: &LocalRanks, timeout: Duration) {
        let mut poller = self.poller.lock();
        self.flush(local);
        self.poll(local, &mut poller, timeout);
        self.flush(local);
    }

    fn poll(&self, local: &LocalRanks, (poll, events): &mut (Poll, Events), timeout: Duration) -> bool {
        // A valid poller fails only when a signal interrupts it, which just means that there are no events.
        let _ = poll.poll(events, Some(timeout));
        let mut progressed = false;
        for event in events.iter().filter(|event| event.is_readable() || event.is_error()) {
            while self.receive_from(local, event.token().0) {
                progressed = true;
            }
        }
        progressed
    }

    /// Takes a member's connection. If two members connect to each other at once, the lower one's is kept.
    pub fn accept(&self, local: &LocalRanks, member: usize, stream: Channel) -> io::Result<()> {
        let link = self.links.get(member).ok_or_else(garbled)?;
        let backlog = link.backlog.lock();
        if link.stream.get().is_some() || (link.connecting.load(Ordering::Relaxed) && local.member < member) {
            return (&stream).write_all(&[DUPLICATE]);
        }
        (&stream).write_all(&[ACCEPTED])?;
        let attached = self.attach(member, stream);
        drop(backlog);
        self.or_abort(local, member, attached);
        self.flush_to(local, member);
        Ok(())
    }

    /// Takes the outcome of connecting to a member. `None` means that the member's own connection is kept.
    pub fn on_connected(&self, local: &LocalRanks, member: usize, outcome: io::Result<Option<Channel>>) {
        let attached = outcome.and_then(|stream| {
            let _backlog = self.links[member].backlog.lock();
            stream.map_or(Ok(()), |stream| self.attach(member, stream))
        });
        self.or_abort(local, member, attached);
        // TLS may have buffered frames along with the member's reply, and the poller would not report those.
        self.receive_from(local, member);
        self.flush_to(local, member);
    }

    fn attach(&self, member: usize, stream: Channel) -> io::Result<()> {
        stream.socket().set_nonblocking(true)?;
        let stream = self.links[member].stream.get_or_init(|| stream);
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.registry.register(&mut SourceFd(&stream.socket().as_raw_fd()), Token(member), interest)
    }

    /// Unwraps `outcome`, or ends the epoch because the connection to `member` has failed.
    pub fn or_abort<T: Default>(&self, local: &LocalRanks, member: usize, outcome: io::Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            let (near, far) = (self.addresses[local.member], self.addresses[member]);
            local.abort_for_peer(member, format!("from {near} to {far}: {error}"));
            T::default()
        })
    }
}
