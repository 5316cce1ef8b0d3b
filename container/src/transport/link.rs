//! Writing frames to one non-blocking TCP connection, and reassembling the frames that are read from it.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Read, Write};

use newt_net::Channel;

use super::frame::{Frame, Header};
use crate::buffer::Buffer;
use crate::payload::Payload;

/// Frames below this size share a buffer and a system call with their neighbours.
pub(super) const SMALL_FRAME_BYTES: usize = 16 << 10;

/// The bytes that were posted to a connection, but that the kernel has not yet accepted.
#[derive(Default)]
pub(super) struct Backlog {
    chunks: VecDeque<Buffer>,
    /// How much of the first chunk is written.
    written: usize,
    /// The last small chunk, kept for the next small frame.
    spare: Buffer,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        match self.chunks.back_mut() {
            _ if bytes.is_empty() => {}
            _ if bytes.len() >= SMALL_FRAME_BYTES => self.chunks.push_back(Buffer::joined(&[bytes])),
            Some(last) if last.len() < SMALL_FRAME_BYTES => last.push(bytes),
            _ => {
                let mut chunk = std::mem::take(&mut self.spare);
                chunk.push(bytes);
                self.chunks.push_back(chunk);
            }
        }
    }

    /// Writes as much as the kernel accepts, and returns whether any bytes were written.
    pub fn flush(&mut self, stream: &Channel) -> io::Result<bool> {
        let mut progressed = false;
        while let Some(first) = self.chunks.front() {
            let Some(count) = unless_blocked(|| { stream }.write(&first[self.written..]))? else { break };
            progressed = true;
            self.written += count;
            let sent = self.written;
            if let Some(mut done) = self.chunks.pop_front_if(|first| first.len() == sent) {
                self.written = 0;
                if done.len() < SMALL_FRAME_BYTES {
                    done.truncate(0);
                    self.spare = done;
                }
            }
        }
        Ok(progressed)
    }
}

/// Writes once from `pieces` without a copy, advances them, and returns whether any bytes were written.
pub(super) fn write_some(stream: &Channel, pieces: &mut &mut [IoSlice]) -> io::Result<bool> {
    let written = unless_blocked(|| { stream }.write_vectored(pieces))?;
    IoSlice::advance_slices(pieces, written.unwrap_or(0));
    Ok(written.is_some())
}

/// Puts incoming bytes together into frames.
#[derive(Default)]
pub(super) struct Assembler {
    /// Small frames are read into this buffer, many in one system call.
    staging: Vec<u8>,
    staged: usize,
    /// A frame whose payload is read directly into its own buffer, and how many bytes have arrived.
    open: Option<(Header, Buffer, usize)>,
}

impl Assembler {
    /// Reads once, passes each completed frame to `deliver`, and returns whether any bytes arrived.
    pub fn read(
        &mut self,
        mut stream: impl Read,
        deliver: &mut impl FnMut(Frame) -> io::Result<()>,
    ) -> io::Result<bool> {
        self.staging.resize(SMALL_FRAME_BYTES, 0);
        if let Some((header, length, present)) = split_frame(&self.staging[..self.staged])? {
            let mut payload = Buffer::try_with_len(length).ok_or(io::ErrorKind::OutOfMemory)?;
            payload[..present.len()].copy_from_slice(present);
            (self.open, self.staged) = (Some((header, payload, present.len())), 0);
        }
        let (space, filled) = match &mut self.open {
            Some((_, payload, filled)) => (&mut payload[*filled..], filled),
            None => (&mut self.staging[self.staged..], &mut self.staged),
        };
        match unless_blocked(|| stream.read(space))? {
            None => return Ok(false),
            Some(0) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
            Some(count) => *filled += count,
        }
        if let Some((header, payload, _)) = self.open.take_if(|(_, payload, filled)| *filled == payload.len())
        {
            deliver(Frame { header, payload: Payload::Owned(payload) })?;
        }
        let mut unread = &self.staging[..self.staged];
        // An incomplete frame gets its buffer only at the next read. By then the earlier frames may have been
        // freed, so that the frame can reuse memory that is still in the CPU's cache.
        while let Some((header, length, rest)) = split_frame(unread)?
            && let Some((payload, rest)) = rest.split_at_checked(length)
        {
            deliver(Frame { header, payload: Payload::copy_of(&[payload], length) })?;
            unread = rest;
        }
        let used = self.staged - unread.len();
        self.staging.copy_within(used..self.staged, 0);
        self.staged -= used;
        Ok(true)
    }
}

/// If `bytes` start with a whole header, returns it, its payload's length, and the bytes after the header.
fn split_frame(bytes: &[u8]) -> io::Result<Option<(Header, usize, &[u8])>> {
    let Some((header, rest)) = bytes.split_first_chunk::<{ Header::BYTES }>() else { return Ok(None) };
    let (header, length) = Header::decode(bytemuck::pod_read_unaligned(header))?;
    Ok(Some((header, length, rest)))
}

/// Reassembles arbitrary bytes into frames.
#[cfg(fuzzing)]
pub fn fuzz_frames(mut bytes: &[u8]) {
    let mut assembler = Assembler::default();
    while assembler.read(&mut bytes, &mut |_| Ok(())).is_ok() {}
}

fn unless_blocked(mut transfer: impl FnMut() -> io::Result<usize>) -> io::Result<Option<usize>> {
    loop {
        match transfer() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            other => return other.map(Some),
        }
    }
}
