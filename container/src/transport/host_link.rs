//! One rank's frames to and from the other containers of its host, through shared memory.
//!
//! A frame takes a cell in its receiver's queue. A tiny payload lies in the cell. A larger one is copied once,
//! into the sender's heap, and is read there. Receivers may hold such blocks for as long as they like, so a
//! payload that finds no room goes in fragments, through a second heap whose blocks are copied out at once.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::frame::{Frame, Header, garbled};
use super::host::Host;
use crate::buffer::Buffer;
use crate::payload::{Payload, TINY_WORDS, concatenate};
use crate::shared::{CELL_WORDS, Cell, Heap};

/// A cell holds a header, a word that locates the payload, and then any tiny payload. That word has the first
/// line of a block, or 0 for none, and in its upper half a fragment's length, or 0 for a whole payload.
const PLACE: usize = Header::WORDS;
const MAX_INLINE_BYTES: usize = 8 * TINY_WORDS;
const _: () = assert!(PLACE + 1 + TINY_WORDS == CELL_WORDS);
const MAX_FRAGMENT_BYTES: usize = 128 << 10;

/// What is yet to enter a receiver's queue.
enum Unsent {
    Cell(Cell),
    /// The rest of a payload, of which `sent` bytes have gone since it was copied.
    Fragments {
        header: [u64; Header::WORDS],
        rest: Buffer,
        sent: usize,
    },
}

/// A frame that has to go in fragments, and how many of its bytes have gone.
pub(super) struct Fragmented<'a> {
    header: [u64; Header::WORDS],
    to: usize,
    payload: &'a [&'a [u8]],
    unsent: Range<usize>,
}

impl Fragmented<'_> {
    pub fn is_sent(&self) -> bool {
        self.unsent.is_empty()
    }
}

/// Receivers are named by their index in the host's segment.
pub(super) struct HostLink {
    host: Arc<Host>,
    index: usize,
    payloads: Heap,
    fragments: Heap,
    /// This rank's position in its own queue.
    head: u64,
    /// The last known position of each receiver in its queue.
    known_heads: Vec<u64>,
    /// No backlog is empty.
    backlogs: BTreeMap<usize, VecDeque<Unsent>>,
    /// By sender, the payloads of which only some fragments have arrived, and how many bytes those had.
    incomplete: BTreeMap<u32, (Buffer, usize)>,
}

impl HostLink {
    pub fn new(host: Arc<Host>, index: usize) -> HostLink {
        let ([payloads, fragments], known_heads) =
            (host.segment.heaps(index), vec![0; host.segment.layout.ranks]);
        let (head, backlogs, incomplete) = Default::default();
        HostLink { host, index, payloads, fragments, head, known_heads, backlogs, incomplete }
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.backlogs.is_empty()
    }

    pub fn has_backlog_for(&self, to: usize) -> bool {
        self.backlogs.contains_key(&to)
    }

    /// Copies a payload into the heap for this many receivers, unless it is tiny. Returns the word that
    /// locates it, or `None` if there is no room.
    #[inline]
    pub fn store(&mut self, payload: &[&[u8]], length: usize, receivers: usize) -> Option<u64> {
        if length <= MAX_INLINE_BYTES {
            return Some(0);
        }
        self.payloads.store(payload.iter().copied(), receivers).map(|line| line as u64)
    }

    /// Sends a frame whose payload `store` has placed.
    #[inline]
    pub fn send(&mut self, to: usize, header: &Header, payload: &[&[u8]], length: usize, place: u64) {
        let mut cell = new_cell(header.encode(length), place);
        if place == 0 {
            concatenate(payload, &mut cell[PLACE + 1..]);
        }
        self.enqueue(to, cell);
    }

    #[inline]
    fn enqueue(&mut self, to: usize, cell: Cell) {
        if self.has_backlog_for(to) || !self.push(to, &cell) {
            self.backlogs.entry(to).or_default().push_back(Unsent::Cell(cell));
        }
    }

    #[inline]
    fn push(&mut self, to: usize, cell: &Cell) -> bool {
        let segment = &self.host.segment;
        let is_pushed =
            segment.queue(to).push(&cell[..used_words(cell).min(CELL_WORDS)], &mut self.known_heads[to]);
        if is_pushed {
            segment.wake(to);
        }
        is_pushed
    }

    pub fn fragmented<'a>(
        to: usize,
        header: &Header,
        payload: &'a [&'a [u8]],
        length: usize,
    ) -> Fragmented<'a> {
        Fragmented { header: header.encode(length), to, payload, unsent: 0..length }
    }

    /// Sends the next fragment from the caller's memory, and returns whether there was room for it.
    pub fn send_fragment(&mut self, frame: &mut Fragmented) -> bool {
        let is_next = !self.has_backlog_for(frame.to);
        let Some(cell) =
            is_next.then(|| self.store_fragment(frame.header, frame.payload, &mut frame.unsent)).flatten()
        else {
            return false;
        };
        self.enqueue(frame.to, cell);
        true
    }

    /// Copies what is left of a frame into its receiver's backlog.
    pub fn defer(&mut self, Fragmented { header, to, payload, unsent }: Fragmented) {
        let rest = Buffer::joined(&Vec::from_iter(window(payload, unsent)));
        self.backlogs.entry(to).or_default().push_back(Unsent::Fragments { header, rest, sent: 0 });
    }

    fn store_fragment(
        &mut self,
        header: [u64; Header::WORDS],
        payload: &[&[u8]],
        unsent: &mut Range<usize>,
    ) -> Option<Cell> {
        let length = unsent.len().min(MAX_FRAGMENT_BYTES).min(self.fragments.bytes() / 4);
        let line = self.fragments.store(window(payload, unsent.start..unsent.start + length), 1)?;
        unsent.start += length;
        Some(new_cell(header, (length as u64) << 32 | line as u64))
    }

    /// Moves as much of the backlogs into the queues as fits, and returns whether anything did.
    #[cold]
    pub fn flush(&mut self) -> bool {
        let (mut backlogs, mut progressed) = (std::mem::take(&mut self.backlogs), false);
        backlogs.retain(|&to, backlog| {
            while let Some(first) = backlog.front_mut() {
                match first {
                    Unsent::Cell(cell) if self.push(to, cell) => _ = backlog.pop_front(),
                    Unsent::Cell(_) => break,
                    Unsent::Fragments { header, rest, sent } => {
                        let mut unsent = *sent..rest.len();
                        let Some(cell) = self.store_fragment(*header, &[rest], &mut unsent) else { break };
                        *sent = unsent.start;
                        if unsent.is_empty() {
                            backlog.pop_front();
                        }
                        backlog.push_front(Unsent::Cell(cell));
                    }
                }
                progressed = true;
            }
            !backlog.is_empty()
        });
        self.backlogs = backlogs;
        progressed
    }

    /// How many cells writers have claimed in this rank's queue.
    #[inline]
    pub fn claimed(&self) -> u64 {
        self.host.segment.queue(self.index).claimed()
    }

    /// How many cells this rank has read.
    #[inline]
    pub fn read(&self) -> u64 {
        self.head
    }

    /// Reads the cells that have arrived, passes completed frames to `deliver`, and returns whether there were any
    /// cells. An error comes with the sender that the cell named.
    #[inline]
    pub fn receive(&mut self, mut deliver: impl FnMut(Frame)) -> Result<bool, (u32, io::Error)> {
        let before = self.head;
        while let Some(cell) = self.host.segment.queue(self.index).pop(&mut self.head, used_words) {
            let (header, length) =
                Header::decode(std::array::from_fn(|at| cell[at])).map_err(|error| (0, error))?;
            let payload = self.payload(&cell, header.from, length).map_err(|error| (header.from, error))?;
            if let Some(payload) = payload {
                deliver(Frame { header, payload });
            }
        }
        Ok(self.head > before)
    }

    /// The payload that a cell completes.
    #[inline]
    fn payload(&mut self, cell: &Cell, from: u32, length: usize) -> io::Result<Option<Payload>> {
        let (line, fragment) = (cell[PLACE] as u32 as usize, (cell[PLACE] >> 32) as usize);
        let block = |length| self.host.segment.block(line, length).ok_or_else(garbled);
        Ok(Some(match (line, fragment) {
            (0, _) if length > MAX_INLINE_BYTES => return Err(garbled()),
            (0, _) => Payload::Tiny(std::array::from_fn(|at| cell[PLACE + 1 + at]), length as u8),
            (_, 0) => Payload::Mapped(block(length)?),
            _ => {
                let (mut whole, filled) = match self.incomplete.remove(&from) {
                    Some(begun) => begun,
                    None => (Buffer::try_with_len(length).ok_or(io::ErrorKind::OutOfMemory)?, 0),
                };
                whole
                    .get_mut(filled..filled + fragment)
                    .ok_or_else(garbled)?
                    .copy_from_slice(&block(fragment)?);
                if filled + fragment < whole.len() {
                    self.incomplete.insert(from, (whole, filled + fragment));
                    return Ok(None);
                }
                Payload::Owned(whole)
            }
        }))
    }
}

#[inline]
fn new_cell(header: [u64; Header::WORDS], place: u64) -> Cell {
    let mut cell = Cell::default();
    cell[..PLACE].copy_from_slice(&header);
    cell[PLACE] = place;
    cell
}

#[inline]
fn used_words(cell: &Cell) -> usize {
    PLACE + 1 + if cell[PLACE] == 0 { u64::from_le(cell[PLACE - 1]).div_ceil(8) as usize } else { 0 }
}

/// The parts of `pieces` that lie within a range of their concatenation.
fn window<'a>(pieces: &'a [&'a [u8]], range: Range<usize>) -> impl Iterator<Item = &'a [u8]> + Clone {
    pieces.iter().scan(0, move |start, piece| {
        let [from, to] = [range.start, range.end].map(|at| at.saturating_sub(*start).min(piece.len()));
        *start += piece.len();
        Some(&piece[from..to])
    })
}
