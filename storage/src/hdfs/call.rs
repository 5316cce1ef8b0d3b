//! Lets blocking calls wait for the futures of the HDFS client.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use tokio::runtime::{Builder, Runtime};

use crate::error::Fault;
use crate::file_system::Outcome;

/// Never dropped, since dropping a runtime is not allowed on every thread.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("hdfs").enable_all().build());

pub(super) fn runtime() -> Outcome<&'static Runtime> {
    RUNTIME.as_ref().map_err(|error| Fault::Failed(format!("the HDFS client cannot start: {error}")))
}

/// Every future that is given here has a time limit of its own.
pub(super) fn wait<T>(call: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let runtime = runtime()?;
    catch_unwind(AssertUnwindSafe(|| runtime.block_on(call)))
        .unwrap_or_else(|_| Err(Fault::Unavailable("the HDFS client panicked".to_owned())))
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
