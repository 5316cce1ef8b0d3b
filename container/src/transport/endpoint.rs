//! One rank's end of the transport: it sends frames by the shortest way, and takes in those that arrive.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::arrivals::Arrivals;
use super::container::Transport;
use super::frame::{Frame, Header, Kind};
use super::host::Host;
use super::host_link::HostLink;
use super::mesh::SEND_STALL_TIMEOUT;
use super::poll::{Poll, Polled};
use super::slots::Slots;
use crate::CommError;
use crate::buffer::Buffer;
use crate::payload::{Payload, TINY_WORDS};

/// A frame of this size is copied much sooner than a sender would give up waiting for its receiver.
const MAX_DEFERRED_AT_ONCE_BYTES: usize = 256 << 10;

/// A collective that goes on whenever frames arrive, whatever its rank is doing.
pub(crate) type Task = Box<dyn FnMut(&mut Endpoint) -> Polled<Buffer> + Send>;

pub(crate) struct Endpoint {
    /// The rank's number within the whole job.
    pub rank: usize,
    pub transport: Arc<Transport>,
    pub host: Arc<Host>,
    pub arrivals: Arrivals,
    pub slots: Slots,
    /// The frames that wake a rank: how many this rank has sent, less how many it has received, wrapping.
    pub(super) under_way: u64,
    /// How many `Data` and `Direct` frames this rank has sent in this epoch.
    sent_uncounted: u64,
    /// Present if the host has other containers.
    link: Option<HostLink>,
    /// The running tasks, by their collective's group and sequence number, each with its request's number.
    tasks: BTreeMap<(u64, u64), (u64, Task)>,
    /// The tasks that have new frames.
    due_tasks: Vec<(u64, u64)>,
    /// The results of the tasks that have ended, by their request's number.
    results: BTreeMap<u64, Buffer>,
    /// The first error of a task. Other ranks may wait for that task, so any wait fails with it.
    task_error: Option<CommError>,
    incoming: Vec<Frame>,
}

impl Endpoint {
    pub fn new(rank: usize, transport: Arc<Transport>, host: Arc<Host>) -> Endpoint {
        let index = host.index_of(rank).filter(|_| host.segment.is_shared());
        let link = index.map(|index| HostLink::new(host.clone(), index));
        let (arrivals, slots, under_way, sent_uncounted, incoming) = Default::default();
        let (tasks, due_tasks, results, task_error) = Default::default();
        Endpoint {
            rank,
            transport,
            host,
            arrivals,
            slots,
            under_way,
            sent_uncounted,
            link,
            tasks,
            due_tasks,
            results,
            task_error,
            incoming,
        }
    }

    /// Whether frames to and from `rank` go by TCP.
    #[inline]
    pub fn is_remote(&self, rank: usize) -> bool {
        self.host.index_of(rank).is_none()
    }

    /// The `Data` and `Direct` frames that this rank has sent, less those that it has taken. Over all ranks,
    /// this wrapping number adds up to zero unless a frame is left over.
    #[inline]
    pub fn balance(&self) -> u64 {
        self.sent_uncounted.wrapping_sub(self.arrivals.taken)
    }

    /// Sends a frame to the rank in its header. It never waits long for the receiver.
    #[inline]
    pub fn send(&mut self, header: Header, payload: &[&[u8]]) {
        self.send_to_each(header, &[header.to], payload);
    }

    /// Sends one payload to each of several ranks. Those on this host read a single copy.
    #[inline]
    pub fn send_to_each(&mut self, header: Header, ranks: &[u32], payload: &[&[u8]]) {
        self.post_to_each(header, ranks, payload, true);
    }

    /// Like `send`, but a small frame for another host waits for the next wait or flush, so that several can
    /// share a system call.
    #[inline]
    pub fn post(&mut self, header: Header, payload: &[&[u8]]) {
        self.post_to_each(header, &[header.to], payload, false);
    }

    /// Like `post`, but within the container nothing is copied.
    pub fn post_owned(&mut self, header: Header, payload: Buffer) {
        if self.transport.local.mailbox(header.to as usize).is_none() {
            return self.post(header, &[&payload]);
        }
        self.count(header.kind, 1);
        self.put(header, Payload::Owned(payload));
    }

    /// Lets other ranks of this container read a buffer, without a copy.
    pub fn share(&mut self, header: Header, ranks: &[u32], buffer: &Arc<Buffer>) {
        self.count(header.kind, ranks.len());
        ranks.iter().for_each(|&to| self.put(Header { to, ..header }, Payload::Shared(buffer.clone())));
    }

    fn post_to_each(&mut self, header: Header, ranks: &[u32], payload: &[&[u8]], flushes: bool) {
        self.count(header.kind, ranks.len());
        let length = payload.iter().map(|piece| piece.len()).sum();
        let (mut copy, mut place) = (None, None);
        for (sent, &to) in ranks.iter().enumerate() {
            let (header, local) = (Header { to, ..header }, &self.transport.local);
            if local.mailbox(to as usize).is_some() {
                let payload = match ranks {
                    _ if ranks.len() == 1 || length <= 8 * TINY_WORDS => Payload::copy_of(payload, length),
                    _ => Payload::Shared(Arc::clone(
                        copy.get_or_insert_with(|| Arc::new(Buffer::joined(payload))),
                    )),
                };
                self.put(header, payload);
            } else if let Some((link, index)) = self.link.as_mut().zip(self.host.index_of(to as usize)) {
                let reads_heap = |&&to: &&u32| {
                    local.mailbox(to as usize).is_none() && self.host.index_of(to as usize).is_some()
                };
                let store = || link.store(payload, length, ranks[sent..].iter().filter(reads_heap).count());
                self.transport.count_shared(Header::BYTES + length);
                match *place.get_or_insert_with(store) {
                    Some(place) => link.send(index, &header, payload, length, place),
                    None => self.send_in_fragments(index, &header, payload, length),
                }
            } else {
                self.transport.post(local.member_of(to as usize), &header, payload, flushes);
            }
        }
    }

    #[inline]
    fn count(&mut self, kind: Kind, frames: usize) {
        self.under_way = self.under_way.wrapping_add(frames as u64);
        if matches!(kind, Kind::Data | Kind::Direct) {
            self.sent_uncounted += frames as u64;
        }
    }

    fn put(&mut self, header: Header, payload: Payload) {
        let Some(mailbox) = self.transport.local.mailbox(header.to as usize) else { return };
        mailbox.put(Frame { header, payload });
        // Within a container, the barrier that delivers a frame also wakes its receiver.
        if header.kind.is_for_barrier() {
            self.under_way = self.under_way.wrapping_sub(1);
        } else {
            self.host.wake(header.to as usize);
        }
    }

    /// Sends from the caller's memory while the receiver keeps reading, and copies the rest if it stops.
    #[cold]
    fn send_in_fragments(&mut self, to: usize, header: &Header, payload: &[&[u8]], length: usize) {
        let mut frame = HostLink::fragmented(to, header, payload, length);
        let mut stalled_since = None;
        while let Some(link) = self.link.as_mut().filter(|_| !frame.is_sent()) {
            if link.flush() | link.send_fragment(&mut frame) {
                stalled_since = None;
            } else if length <= MAX_DEFERRED_AT_ONCE_BYTES
                || stalled_since.get_or_insert_with(Instant::now).elapsed() > SEND_STALL_TIMEOUT
            {
                return link.defer(frame);
            } else if !self.receive() {
                // Receiving makes room for a peer that is stuck sending to this rank, so that it reads again.
                std::thread::yield_now();
            }
        }
    }

    /// Whether all that was sent to `rank` has left this rank's hands.
    pub fn is_flushed_to(&self, rank: usize) -> bool {
        match self.host.index_of(rank) {
            Some(index) => !self.link.as_ref().is_some_and(|link| link.has_backlog_for(index)),
            None => self.transport.is_flushed_to(self.transport.local.member_of(rank)),
        }
    }

    /// Whether frames for this host are waiting for room. Only this endpoint can send them on.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.link.as_ref().is_some_and(HostLink::has_backlog)
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// Whether other ranks may need this endpoint to be advanced while its rank computes.
    #[inline]
    pub fn has_work(&self) -> bool {
        !self.tasks.is_empty() || self.has_backlog()
    }

    /// How many frames and fragments the host's other containers have begun to queue for this rank.
    #[inline]
    pub fn claimed_cells(&self) -> u64 {
        self.link.as_ref().map_or(0, HostLink::claimed)
    }

    /// How many of the claimed cells this rank has read.
    #[inline]
    pub fn read_cells(&self) -> u64 {
        self.link.as_ref().map_or(0, HostLink::read)
    }

    /// Moves the frames in the mailbox and the queue to `arrivals`, and returns whether anything had come.
    #[inline]
    pub fn receive(&mut self) -> bool {
        let local = &self.transport.local;
        let mut arrived = local.mailbox(self.rank).is_some_and(|mailbox| mailbox.drain(&mut self.incoming));
        let mut add = |frame: Frame| {
            let Header { kind, from, group, sequence, .. } = frame.header;
            let has_woken = !kind.is_for_barrier() || local.mailbox(from as usize).is_none();
            self.under_way = self.under_way.wrapping_sub(has_woken.into());
            if self.tasks.contains_key(&(group, sequence)) {
                self.due_tasks.push((group, sequence));
            }
            self.arrivals.add(frame);
        };
        if arrived {
            self.incoming.drain(..).for_each(&mut add);
        }
        match self.link.as_mut().map(|link| link.receive(add)) {
            None => {}
            Some(Ok(cells)) => arrived |= cells,
            Some(Err((from, error))) => {
                let member = local.member_of((from as usize).min(local.ranks() - 1));
                local.abort_for_peer(member, format!("through shared memory: {error}"));
            }
        }
        arrived
    }

    /// Does all that needs neither a wait nor a socket, and returns whether anything moved.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let mut moved = self.receive();
        if self.has_work() {
            moved |= self.link.as_mut().is_some_and(HostLink::flush);
            self.advance_tasks();
        }
        moved
    }

    /// Like `advance`, and serves the sockets too.
    pub fn advance_with_sockets(&mut self) -> bool {
        (!self.host.has_all_ranks() && self.transport.serve_sockets(None)) | self.advance()
    }

    /// Starts the task for the collective with this group and sequence number.
    pub fn start_task(&mut self, collective: (u64, u64), request: u64, task: Task) {
        self.tasks.insert(collective, (request, task));
        self.due_tasks.push(collective);
        self.advance();
    }

    /// The result of a task, once it has ended.
    pub fn finish_task(&mut self, request: u64) -> Result<Option<Buffer>, CommError> {
        self.check().map(|()| self.results.remove(&request))
    }

    /// Fails if the epoch has ended, or a task has failed.
    #[inline]
    pub(super) fn check(&self) -> Result<(), CommError> {
        self.task_error.as_ref().map_or_else(|| self.transport.local.check(), |error| Err(error.clone()))
    }

    fn advance_tasks(&mut self) {
        while let Some(collective) = self.due_tasks.pop() {
            let Some((request, mut task)) = self.tasks.remove(&collective) else { continue };
            match task(self) {
                Ok(Poll::Ready(result)) => _ = self.results.insert(request, result),
                Ok(Poll::Pending(_)) => _ = self.tasks.insert(collective, (request, task)),
                Err(error) => _ = self.task_error.get_or_insert(error),
            }
        }
    }

    /// Ends the epoch because a frame from `rank` makes no sense.
    #[cold]
    pub fn garbled_by(&self, rank: usize) -> CommError {
        let local = &self.transport.local;
        local.abort_for_peer(local.member_of(rank), super::frame::garbled().to_string());
        CommError::Interrupted
    }
}
