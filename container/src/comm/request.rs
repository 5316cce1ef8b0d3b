//! Calls that start now and finish later.

use std::fmt;

use super::call::Call;
use super::handle::Comm;
use crate::CommError;
use crate::transport::{Awaited, Endpoint, Poll, Polled};

/// Looks for an operation's outcome, and is given its request's number. It is not called again once ready.
type Operation<T> = Box<dyn FnMut(&mut Endpoint, u64) -> Polled<Result<T, CommError>> + Send>;

/// A call that has started, and whose outcome [`Comm::wait`] returns. Every request must be passed to `wait`
/// within the stage that made it. Otherwise the end of the stage fails the job.
#[must_use = "every request must be passed to `Comm::wait` before the stage ends"]
pub struct Request<T> {
    number: u64,
    call: Call<'static>,
    operation: Operation<T>,
    /// The outcome, if `test` has found it.
    outcome: Option<Result<T, CommError>>,
}

impl<T> fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({})", self.call.name)
    }
}

impl<T: 'static> Request<T> {
    /// Changes the outcome of a request that has just been made.
    pub(crate) fn map<U>(self, change: impl Fn(T) -> Result<U, CommError> + Send + 'static) -> Request<U> {
        let Request { number, call, mut operation, .. } = self;
        let operation = move |endpoint: &mut Endpoint, number| {
            Ok(operation(endpoint, number)?.map(|outcome| outcome.and_then(&change)))
        };
        Request { number, call, operation: Box::new(operation), outcome: None }
    }
}

impl Comm {
    /// Waits for a request to finish, and returns its outcome. Requests may be waited for in any order, and
    /// outside the group that made them.
    ///
    /// Cost: what remains of the call that made the request.
    pub fn wait<T>(&mut self, mut request: Request<T>) -> Result<T, CommError> {
        self.check_open(&request)?;
        self.close_request(request.number);
        match request.outcome {
            Some(outcome) => outcome,
            None => {
                self.step(&request.call).wait(|endpoint| (request.operation)(endpoint, request.number))?
            }
        }
    }

    /// Whether [`wait`](Self::wait) would return at once. The answer depends on timing, so use it only to
    /// choose the order of work, and let no result depend on it. A loop that only tests is not seen as waiting,
    /// so NEWT cannot report a deadlock in it.
    ///
    /// Cost: one look at the connections.
    pub fn test<T>(&mut self, request: &mut Request<T>) -> Result<bool, CommError> {
        self.check_open(request)?;
        if request.outcome.is_none() {
            let call = request.call;
            let mut step = self.step(&call);
            step.endpoint.advance_with_sockets();
            let polled = (request.operation)(&mut step.endpoint, request.number);
            match polled.map_err(|error| self.break_with(error))? {
                Poll::Ready(outcome) => request.outcome = Some(outcome),
                Poll::Pending(_) => step.endpoint.let_others_run(),
            }
        }
        Ok(request.outcome.is_some())
    }

    /// Waits until [`wait`](Self::wait) would return at once for one of `requests`, and returns that one's index.
    /// Which one that is depends on timing.
    ///
    /// Cost: what remains of the first call to finish.
    pub fn wait_any<T>(&mut self, requests: &mut [&mut Request<T>]) -> Result<usize, CommError> {
        requests.iter().try_for_each(|request| self.check_open(request))?;
        let call = requests.first().ok_or(CommError::Misuse("wait_any needs a request".into()))?.call;
        self.step(&call).wait(|endpoint| {
            for (index, request) in requests.iter_mut().enumerate() {
                if request.outcome.is_none()
                    && let Poll::Ready(outcome) = (request.operation)(endpoint, request.number)?
                {
                    request.outcome = Some(outcome);
                }
                if request.outcome.is_some() {
                    return Ok(Poll::Ready(index));
                }
            }
            Ok(Poll::Pending(Awaited::Any))
        })
    }

    /// Withdraws a receive that no message has matched, and returns whether it was one.
    #[doc(hidden)]
    pub fn cancel<T>(&mut self, request: &Request<T>) -> bool {
        let is_cancelled = self.endpoint.lock().arrivals.cancel_receive(request.number);
        if is_cancelled {
            self.close_request(request.number);
        }
        is_cancelled
    }

    fn close_request(&mut self, number: u64) {
        self.open_requests.remove(&number);
        self.endpoint.set_expects_data(!self.open_requests.is_empty() && !self.host.has_all_ranks());
    }

    fn check_open<T>(&self, request: &Request<T>) -> Result<(), CommError> {
        self.check()?;
        if self.open_requests.contains_key(&request.number) {
            return Ok(());
        }
        Err(CommError::Misuse(format!("this request from {} was not made in this stage", request.call.name)))
    }

    /// Opens a request, whose number is given to `start`.
    pub(super) fn request<T>(
        &mut self,
        call: Call<'static>,
        start: impl FnOnce(&mut Endpoint, u64),
        operation: impl FnMut(&mut Endpoint, u64) -> Polled<Result<T, CommError>> + Send + 'static,
    ) -> Request<T> {
        let number = self.next_request();
        self.open_requests.insert(number, call.name);
        self.endpoint.set_expects_data(!self.host.has_all_ranks());
        start(&mut self.step(&call).endpoint, number);
        Request { number, call, operation: Box::new(operation), outcome: None }
    }

    pub(super) fn next_request(&mut self) -> u64 {
        self.last_request += 1;
        self.last_request
    }
}
