//! The thread that keeps the event log and the summary current in the job directory.
//!
//! Both are replaced whole, never appended to. A replacement is fenced like any other write of a superseded
//! coordinator, and is the one form of writing that every HDFS can do with a DataNode down.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use newt_jobdir::{Error, FencedWriter, append_event, layout};
use newt_protocol::{LoggedEvent, Stored, Summary};

use super::commit_thread::retry;
use super::message::{Message, Sender};
use crate::coordinator::Input;

/// How stale the stored summary may get while nothing happens.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// An outage no longer than this, such as a failover, is not worth a warning.
const BRIEF_OUTAGE: Duration = Duration::from_secs(10);

enum Entry {
    Event(LoggedEvent),
    Summary(Box<Summary>),
}

pub(super) struct EventLog {
    entries: mpsc::Sender<Entry>,
    thread: JoinHandle<Result<(), Error>>,
}

impl EventLog {
    /// Continues the log of earlier coordinators. The first summary is stored before this returns.
    pub fn start(
        writer: Arc<FencedWriter>,
        log: Vec<u8>,
        summary: Summary,
        sender: Sender,
    ) -> Result<EventLog, Error> {
        retry(|| writer.publish(layout::SUMMARY, &summary.to_json()))?;
        let (entries, inbox) = mpsc::channel();
        let write = move || {
            write_until_closed(&writer, log, &inbox, &sender)
                .inspect_err(|_| sender.send(Message::Superseded))
        };
        Ok(EventLog { entries, thread: std::thread::Builder::new().name("event_log".into()).spawn(write)? })
    }

    /// Adds an event, which is stored with the next summary.
    pub fn log(&self, event: LoggedEvent) {
        let _ = self.entries.send(Entry::Event(event));
    }

    pub fn update(&self, summary: Summary) {
        let _ = self.entries.send(Entry::Summary(Box::new(summary)));
    }

    /// Stores what is left of the log.
    pub fn finish(self) -> Result<(), Error> {
        drop(self.entries);
        self.thread.join().unwrap_or(Ok(()))
    }
}

/// Stores the newest summary and the log whenever they are due. Fails only if this coordinator is superseded.
fn write_until_closed(
    writer: &FencedWriter,
    mut log: Vec<u8>,
    inbox: &Receiver<Entry>,
    sender: &Sender,
) -> Result<(), Error> {
    let publish = |name, contents: &[u8]| match writer.publish(name, contents) {
        Err(error) if !error.is_outage() && writer.is_superseded() => Err(Error::Superseded),
        outcome => Ok(outcome.inspect_err(|error| tracing::warn!("cannot update {name}: {error}")).err()),
    };
    let (mut failing_since, mut has_warned) = (None, false);
    let (mut stored_length, mut refresh_at, mut throttled_until) =
        (log.len(), Instant::now() + REFRESH_INTERVAL, Instant::now());
    while let Ok(first) = inbox.recv() {
        let mut newest = None;
        for entry in [first].into_iter().chain(inbox.try_iter()) {
            match entry {
                Entry::Event(event) => append_event(&mut log, &event),
                Entry::Summary(summary) => newest = Some(summary),
            }
        }
        let (has_events, started) = (log.len() > stored_length, Instant::now());
        let due_at = if has_events { throttled_until } else { refresh_at };
        let Some(summary) = newest.filter(|_| started >= due_at) else { continue };
        let mut failure = publish(layout::SUMMARY, &summary.to_json())?;
        if has_events && failure.is_none() {
            failure = publish(layout::EVENTS, &log)?;
        }
        let is_stored = failure.is_none();
        stored_length = if is_stored { log.len() } else { stored_length };
        failing_since = failure.as_ref().map(|_| failing_since.unwrap_or(started));
        let is_lasting = failing_since.is_some_and(|since| since.elapsed() > BRIEF_OUTAGE);
        let failure = failure.filter(|error| is_lasting || !error.is_outage());
        // The coordinator hears of every failure, and of the first success after one.
        if std::mem::replace(&mut has_warned, failure.is_some()) || failure.is_some() {
            sender.input(Input::LogFailure(failure.as_ref().map(Into::into)));
        }
        refresh_at = Instant::now() + REFRESH_INTERVAL;
        // However long the log grows, rewriting it moves at most 10 MB a second.
        throttled_until =
            if is_stored { started + Duration::from_nanos(100 * log.len() as u64) } else { refresh_at };
    }
    if log.len() > stored_length {
        publish(layout::EVENTS, &log)?;
    }
    Ok(())
}
