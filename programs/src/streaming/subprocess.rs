//! One running command. The task's own thread serves all three of its pipes, so that none can block another.

use std::io::{self, ErrorKind, Read, Write};
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Context;
use memchr::memchr2_iter;
use mio::unix::pipe::{Receiver, Sender};
use mio::{Events, Interest, Poll, Token};
use newt::mapreduce::Task;
use newt::{Error, Result, anyhow};

use super::attempt_dir::{AttemptDir, Variables};
use super::command::CommandLine;
use super::settings::JobConfig;
use super::stderr::Stderr;

/// The capacity of a pipe on Linux.
const CHUNK_BYTES: usize = 64 << 10;
const MAX_LINE_BYTES: usize = 64 << 20;
/// The longest that a task blocks, which bounds how late it notices that it was cancelled.
const MAX_WAIT: Duration = Duration::from_millis(50);
const MIN_WAIT: Duration = Duration::from_micros(20);

/// A running command, which passes each line of its output to `on_line`.
pub struct Subprocess<'a, F> {
    /// The command and its input, for messages.
    label: String,
    /// Whether the shell runs the program for lack of a `#!` line, which may explain a failure.
    lacks_interpreter: bool,
    config: &'a JobConfig,
    process: KillOnDrop,
    poll: Poll,
    events: Events,
    /// Each pipe is `None` once it has closed.
    stdin: Option<Sender>,
    stdout: Option<Receiver>,
    stderr: Option<Receiver>,
    unsent: Vec<u8>,
    sent: usize,
    /// The bytes of unread input that were dropped since the pipes were last served.
    skipped: usize,
    chunk: Vec<u8>,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    last_was_cr: bool,
    last_activity: Instant,
    reports: Stderr<'a>,
    on_line: F,
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl<'a, F: FnMut(&mut Task, &[u8]) -> Result<()>> Subprocess<'a, F> {
    /// Starts a command. For a mapper, `input` has the name of its input file and the variables that describe it.
    pub fn start(
        command: &CommandLine,
        (config, dir): (&'a JobConfig, &'a AttemptDir),
        input: Option<(&str, Variables)>,
        on_line: F,
    ) -> Result<Self> {
        let (label, variables) = match input {
            Some((file, variables)) => (format!("{command}, reading {file},"), variables),
            None => (command.to_string(), Variables::default()),
        };
        let mut process = KillOnDrop(dir.spawn(command, &variables)?);
        let (child, poll) = (&mut process.0, Poll::new()?);
        let mut stdin = child.stdin.take().map(Sender::from);
        let (mut stdout, mut stderr) =
            (child.stdout.take().map(Receiver::from), child.stderr.take().map(Receiver::from));
        if let Some(pipe) = &mut stdin {
            pipe.set_nonblocking(true)?;
            poll.registry().register(pipe, Token(0), Interest::WRITABLE)?;
        }
        for pipe in stdout.iter_mut().chain(&mut stderr) {
            pipe.set_nonblocking(true)?;
            poll.registry().register(pipe, Token(0), Interest::READABLE)?;
        }
        Ok(Subprocess {
            label,
            lacks_interpreter: command.lacks_interpreter(&dir.work),
            config,
            process,
            poll,
            events: Events::with_capacity(3),
            stdin,
            stdout,
            stderr,
            unsent: Vec::new(),
            sent: 0,
            skipped: 0,
            chunk: vec![0; CHUNK_BYTES],
            line: Vec::new(),
            last_was_cr: false,
            last_activity: Instant::now(),
            reports: Stderr::new(&dir.name, &config.reporter_prefix),
            on_line,
        })
    }

    /// Sends the line that consists of `pieces`. As in a shell's pipeline, a command need not read it.
    #[inline]
    pub fn send(&mut self, task: &mut Task, pieces: &[&[u8]]) -> Result<()> {
        if self.stdin.is_none() {
            return self.skip(task, pieces);
        }
        pieces.iter().for_each(|piece| self.unsent.extend_from_slice(piece));
        self.unsent.push(b'\n');
        if self.unsent.len() >= CHUNK_BYTES { self.flush(task) } else { Ok(()) }
    }

    /// Drops a line after the command has closed its input, and serves the other pipes as often as sending would.
    #[inline]
    fn skip(&mut self, task: &mut Task, pieces: &[&[u8]]) -> Result<()> {
        self.skipped += 1 + pieces.iter().map(|piece| piece.len()).sum::<usize>();
        if self.skipped >= CHUNK_BYTES {
            self.skipped = 0;
            self.receive(task)?;
            self.exit_status()?;
        }
        Ok(())
    }

    /// Closes the command's input, reads the rest of its output, and waits for it to exit.
    pub fn finish(mut self, task: &mut Task) -> Result<()> {
        self.flush(task)?;
        self.stdin = None;
        let mut pause = MIN_WAIT;
        // The command's children may still write output after the command has exited.
        while self.exit_status()?.is_none() || self.stdout.is_some() {
            if self.receive(task)? {
                continue;
            }
            if self.stdout.is_some() || self.stderr.is_some() {
                self.wait()?;
            } else {
                // No open pipe can signal the exit, so poll for it. It is usually a moment away.
                self.check_timeout()?;
                std::thread::sleep(pause);
                pause = MAX_WAIT.min(pause * 2);
            }
        }
        self.drain_stderr()?;
        if !self.line.is_empty() {
            (self.on_line)(task, &self.line)?;
        }
        self.reports.add_counters_to(task);
        Ok(())
    }

    fn flush(&mut self, task: &mut Task) -> Result<()> {
        // The time spent producing the input does not count towards the command's timeout.
        self.last_activity = Instant::now();
        while self.sent < self.unsent.len() {
            let has_progress = self.write()? | self.receive(task)?;
            if !has_progress || self.stdin.is_none() {
                self.exit_status()?;
            }
            if !has_progress {
                self.wait()?;
            }
        }
        self.unsent.clear();
        self.sent = 0;
        Ok(())
    }

    /// Writes once to the command's input, and returns false if the pipe is full.
    fn write(&mut self) -> Result<bool> {
        let rest = &self.unsent[self.sent..];
        match self.stdin.as_mut().map_or(Ok(rest.len()), |pipe| pipe.write(rest)) {
            Ok(count) => self.sent += count,
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.stdin = None,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) => return Err(error.into()),
        }
        self.last_activity = Instant::now();
        Ok(true)
    }

    /// Reads once from standard output and standard error, and returns whether either had anything.
    fn receive(&mut self, task: &mut Task) -> Result<bool> {
        task.check()?;
        let output = read(&mut self.stdout, &mut self.chunk)?;
        self.split_lines(task, output.unwrap_or(0))?;
        let has_output = self.read_stderr()? || output.is_some();
        if has_output {
            self.last_activity = Instant::now();
        }
        Ok(has_output)
    }

    /// Cuts fresh output into lines. As in an input file, a line ends in LF, CR or CRLF.
    fn split_lines(&mut self, task: &mut Task, count: usize) -> Result<()> {
        let (fresh, mut start) = (&self.chunk[..count], 0);
        for end in memchr2_iter(b'\n', b'\r', fresh) {
            let follows_cr = if end == 0 { self.last_was_cr } else { fresh[end - 1] == b'\r' };
            if !self.line.is_empty() {
                self.line.extend_from_slice(&fresh[start..end]);
                (self.on_line)(task, &self.line)?;
                self.line.clear();
            } else if !(follows_cr && fresh[end] == b'\n') {
                (self.on_line)(task, &fresh[start..end])?;
            }
            start = end + 1;
        }
        self.last_was_cr = fresh.last().map_or(self.last_was_cr, |&last| last == b'\r');
        self.line.extend_from_slice(&fresh[start..]);
        if self.line.len() > MAX_LINE_BYTES {
            return Err(self.failure(format!("wrote a line of more than {} MiB", MAX_LINE_BYTES >> 20)));
        }
        Ok(())
    }

    fn read_stderr(&mut self) -> Result<bool> {
        let count = read(&mut self.stderr, &mut self.chunk)?;
        let fresh = &self.chunk[..count.unwrap_or(0)];
        self.reports.take(fresh).with_context(|| format!("{} failed", self.label))?;
        Ok(count.is_some())
    }

    /// Reads what the pipe holds, but does not follow a stray process that keeps writing.
    fn drain_stderr(&mut self) -> Result<()> {
        let mut reads = 0..16;
        while self.read_stderr()? && reads.next().is_some() {}
        self.reports.end_line()
    }

    /// The exit status, if the command has exited. A status that counts as a failure is an error.
    fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        match self.process.0.try_wait()? {
            Some(status) if !status.success() && self.config.exit_status_counts => {
                Err(self.failure(format!("failed ({status})")))
            }
            status => Ok(status),
        }
    }

    fn wait(&mut self) -> Result<()> {
        self.check_timeout()?;
        match self.poll.poll(&mut self.events, Some(MAX_WAIT)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn check_timeout(&mut self) -> Result<()> {
        let Some(timeout) = self.config.timeout.filter(|&timeout| self.last_activity.elapsed() > timeout)
        else {
            return Ok(());
        };
        Err(self.failure(format!(
            "has read and written nothing for {timeout:?}; if that is normal, raise -D mapreduce.task.timeout"
        )))
    }

    fn failure(&mut self, what: String) -> Error {
        let _ = self.drain_stderr();
        let hint =
            if self.lacks_interpreter { "; it does not start with a #! line, so /bin/sh ran it" } else { "" };
        anyhow!("{} {what}{hint}{}", self.label, self.reports.failure_details())
    }
}

/// Reads without blocking. Returns `None` if there is nothing new, and `Some(0)` once, when the pipe closes.
fn read(pipe: &mut Option<Receiver>, into: &mut [u8]) -> io::Result<Option<usize>> {
    match pipe.as_mut().map(|pipe| pipe.read(into)).transpose() {
        Ok(Some(0)) => Ok(pipe.take().map(|_| 0)),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other,
    }
}
