//! The two ways in which a failed call is tried again: later, or at another ResourceManager.

use std::time::Duration;

use backon::{ExponentialBuilder, RetryableWithContext};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;

use crate::{Error, Result};

/// The first delays are short, because the answer is usually moments away.
const DELAYS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(5))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();

/// Repeats `call` until it succeeds, fails with an error that is not transient, or fails after `timeout`.
pub(crate) async fn retry<T, F: AsyncFnMut() -> Result<T>>(timeout: Duration, call: F) -> Result<T> {
    let deadline = Instant::now() + timeout;
    // `call` travels as backon's context, so that its future may borrow mutably from it.
    let once = |mut call: F| async move {
        let outcome = call().await;
        (call, outcome)
    };
    let retrying = once.retry(DELAYS).context(call);
    let retrying = retrying.when(|error: &Error| error.is_transient() && Instant::now() < deadline);
    retrying.notify(|error, _| tracing::debug!("trying again: {error}")).await.1
}

/// Runs one call for each ResourceManager at once, so that a frozen one costs no time, and returns the first
/// success. If all fail, it prefers an error that is not transient.
pub(crate) async fn first_success<T>(
    mut calls: FuturesUnordered<impl Future<Output = Result<T>>>,
) -> Result<T> {
    let mut failures = Vec::new();
    while let Some(outcome) = calls.next().await {
        match outcome {
            Ok(value) => return Ok(value),
            Err(error) => failures.push(error),
        }
    }
    let none = || Error::Settings("the settings name no ResourceManager".into());
    Err(failures.into_iter().min_by_key(Error::is_transient).unwrap_or_else(none))
}
