//! What passes between a wait and the operation that it advances.

use std::time::Duration;

use crate::CommError;

/// How long a rank or its progress thread sleeps between two looks for something that wakes nobody.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_micros(250);

/// What an operation that cannot finish yet is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// A frame from this rank of the job.
    Rank(usize),
    /// A frame from any rank, or a write to the host's slots.
    Any,
    /// Room for a backlog. Nothing wakes a rank for that, so it polls.
    Room,
}

/// The outcome of advancing an operation as far as it goes without waiting.
pub(crate) enum Poll<T> {
    Ready(T),
    Pending(Awaited),
}

impl<T> Poll<T> {
    #[inline]
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Poll<U> {
        match self {
            Poll::Ready(value) => Poll::Ready(change(value)),
            Poll::Pending(awaited) => Poll::Pending(awaited),
        }
    }
}

pub(crate) type Polled<T> = Result<Poll<T>, CommError>;

/// Whether the rank will sleep if its operation is still pending.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AboutToSleep {
    No,
    Yes,
}
