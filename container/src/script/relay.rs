//! Copying what a rank's process prints to the worker's own standard output and error, whole lines at a time.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FlockOperation, OFlags, fcntl_lock, fcntl_setfl};
use rustix::io::Errno;

use super::forward::Forwarder;
use crate::threads::spawn_helper;

const READ_BYTES: usize = 64 << 10;
/// A longer line is written in pieces, so that a worker's memory stays bounded.
const MAX_LINE_BYTES: usize = 16 << 20;
/// Linux's limit on what a pipe can hold. Draining stops there, in case a descendant keeps printing.
const MAX_PIPE_BYTES: usize = 1 << 20;

static FAILURE: OnceLock<Errno> = OnceLock::new();

/// One of a process's two output streams.
pub(super) struct Relay {
    pipe: PipeReader,
    is_error: bool,
    /// The start of a line whose end has not come yet.
    line: Mutex<Vec<u8>>,
    forwarder: Option<Arc<Forwarder>>,
}

impl Relay {
    /// Starts to relay what is written to the returned pipe. `forwarder` gets a copy.
    pub fn start(is_error: bool, forwarder: Option<Arc<Forwarder>>) -> io::Result<(Arc<Relay>, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        fcntl_setfl(&pipe, OFlags::NONBLOCK)?;
        let relay = Arc::new(Relay { pipe, is_error, line: Mutex::default(), forwarder });
        let own = relay.clone();
        spawn_helper("output", move || {
            let wait = || poll(&mut [PollFd::new(&own.pipe, PollFlags::IN)], None);
            while matches!(wait(), Ok(_) | Err(Errno::INTR)) && own.copy(READ_BYTES) {}
            own.drain();
        })?;
        Ok((relay, writer))
    }

    /// Relays all that the process has printed, and ends its last line.
    pub fn drain(&self) {
        self.copy(MAX_PIPE_BYTES);
        let mut line = self.line.lock();
        if !line.is_empty() {
            line.push(b'\n');
            self.write(&std::mem::take(&mut *line));
        }
    }

    /// Relays the whole lines among the next `limit` bytes, as far as those have come. Returns whether more can come.
    fn copy(&self, limit: usize) -> bool {
        let mut line = self.line.lock();
        let old = line.len();
        let read = (&self.pipe).take(limit as u64).read_to_end(&mut line);
        // A progress bar on standard error ends its lines with a carriage return.
        let end = line[old..].iter().rposition(|&byte| byte == b'\n' || (self.is_error && byte == b'\r'));
        let whole =
            end.map_or(if line.len() >= MAX_LINE_BYTES { line.len() } else { 0 }, |end| old + end + 1);
        if whole > 0 {
            self.write(&line[..whole]);
            line.drain(..whole);
        }
        read.map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |count| count == limit)
    }

    fn write(&self, lines: &[u8]) {
        // With `--json`, both streams lead to one file, and a file lock does not keep out its own process's threads.
        static WRITING: Mutex<()> = Mutex::new(());
        let guard = WRITING.lock();
        if self.is_error {
            let _ = write_locked(io::stderr(), lines);
        } else if let Some(error) =
            write_locked(io::stdout(), lines).err().filter(|&error| error != Errno::PIPE)
        {
            FAILURE.get_or_init(|| error);
        }
        drop(guard);
        self.forwarder.iter().for_each(|forwarder| forwarder.add(lines, self.is_error));
    }
}

/// Writes under a lock if the stream has locks, since a local job's workers share it, and a pipe may mix long writes.
fn write_locked(stream: impl AsFd, mut lines: &[u8]) -> Result<(), Errno> {
    let _ = fcntl_lock(&stream, FlockOperation::LockExclusive);
    let mut outcome = Ok(());
    while outcome.is_ok() && !lines.is_empty() {
        match rustix::io::write(&stream, lines) {
            Ok(count) => lines = &lines[count..],
            Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None),
            Err(error) => outcome = Err(error),
        }
    }
    let _ = fcntl_lock(&stream, FlockOperation::Unlock);
    outcome
}

/// The first error in writing to standard output. A closed pipe, as after `| head`, is none.
pub(super) fn failure() -> Option<Errno> {
    FAILURE.get().copied()
}
