//! Passing what rank 0 prints on a cluster to the coordinator, which keeps it in the event log for the client.

use std::sync::Arc;

use newt_protocol::{Printed, Report};
use parking_lot::Mutex;

use crate::job::Job;

/// The event log is rewritten whole, so it gets only the start and the end of a long output.
const MAX_HEAD_BYTES: usize = 2 << 20;
const MAX_TAIL_BYTES: usize = 64 << 10;
/// What an event takes in the log beside its text.
const EVENT_BYTES: usize = 80;

pub(super) struct Forwarder {
    job: Arc<Job>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    head_bytes: usize,
    /// The latest standard output, once the head is full.
    tail: Vec<u8>,
}

impl Forwarder {
    pub fn new(job: Arc<Job>) -> Forwarder {
        Forwarder { job, state: Mutex::default() }
    }

    /// Reports lines at once, since another rank's failure may end the job at any moment.
    pub fn add(&self, lines: &[u8], is_error: bool) {
        let State { head_bytes, tail } = &mut *self.state.lock();
        let had_room = *head_bytes <= MAX_HEAD_BYTES;
        *head_bytes += lines.len() + EVENT_BYTES;
        if *head_bytes <= MAX_HEAD_BYTES {
            return self.report(lines, is_error);
        } else if had_room {
            let text = "rank 0 has printed too much, so only its last lines follow; `logs` has all";
            (self.job.report)(Report::Notice(text.into()));
        }
        if !is_error {
            tail.extend(lines);
            let excess = tail.len().saturating_sub(MAX_TAIL_BYTES);
            let line_end = tail.iter().skip(excess).position(|&byte| byte == b'\n').filter(|_| excess > 0);
            tail.drain(..line_end.map_or(excess, |end| excess + end + 1));
        }
    }

    /// Reports the end of a long output.
    pub fn finish(&self) {
        let tail = std::mem::take(&mut self.state.lock().tail);
        if !tail.is_empty() {
            self.report(&tail, false);
        }
    }

    fn report(&self, lines: &[u8], is_error: bool) {
        (self.job.report)(Report::Printed(Printed { text: String::from_utf8_lossy(lines).into(), is_error }));
    }
}
