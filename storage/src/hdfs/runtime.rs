//! Lets blocking calls wait for the futures of the HDFS client.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::blocking::Waiting;
use crate::error::FsError;
use crate::file_system::FsResult;

/// The runtime is never dropped, because tokio forbids dropping one on some threads.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("hdfs").enable_all().build());

/// Blocks until `call` ends. There is no timeout here, so every call must have one of its own.
pub(super) fn wait<T>(call: impl Future<Output = FsResult<T>>) -> FsResult<T> {
    let cannot_start = |error| FsError::Failed(format!("the HDFS client cannot start: {error}"));
    let runtime = RUNTIME.as_ref().map_err(cannot_start)?;
    let (mut call, mut waiting) = (pin!(call), None);
    // Most reads and writes only touch a buffer, and do not count as waiting.
    let call = poll_fn(|context| {
        let outcome = call.as_mut().poll(context);
        if outcome.is_pending() {
            waiting.get_or_insert_with(Waiting::begin);
        }
        outcome
    });
    catch_unwind(AssertUnwindSafe(|| runtime.block_on(call)))
        .unwrap_or_else(|_| Err(FsError::Unavailable("the HDFS client panicked".to_owned())))
}
