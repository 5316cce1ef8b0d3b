//! Waits for hdfs-native's futures, and puts their failures in plain words.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::Duration;

use hdfs_native::HdfsError;
use tokio::runtime::{Builder, Runtime};

use crate::error::Fault;
use crate::file_system::{Outcome, is_a_directory};

pub(super) const NAMENODE_TIMEOUT: Duration = Duration::from_secs(30);
/// For one piece of a file. It leaves hdfs-native the time to give up on a silent DataNode and use another.
pub(super) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);

/// Never dropped, since dropping a runtime is not allowed on every thread.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("hdfs").enable_all().build());

pub(super) fn runtime() -> Outcome<&'static Runtime> {
    RUNTIME.as_ref().map_err(|error| Fault::Failed(format!("the HDFS client cannot start: {error}")))
}

pub(super) fn wait<T>(limit: Duration, call: impl Future<Output = hdfs_native::Result<T>>) -> Outcome<T> {
    let runtime = runtime()?;
    // hdfs-native indexes into DataNodes' replies unchecked. Whatever panicked is not used again.
    let reply = catch_unwind(AssertUnwindSafe(|| {
        runtime.block_on(async { tokio::time::timeout(limit, call).await })
    }));
    match reply {
        Ok(Ok(result)) => result.map_err(describe),
        Ok(Err(_)) => Err(Fault::Unavailable(format!("HDFS did not answer within {} s", limit.as_secs()))),
        Err(_) => Err(Fault::Unavailable("the HDFS client panicked".to_owned())),
    }
}

pub(super) fn describe(error: HdfsError) -> Fault {
    match error {
        HdfsError::FileNotFound(_) => Fault::NotFound,
        HdfsError::AlreadyExists(_) => Fault::AlreadyExists,
        HdfsError::IsADirectoryError(_) => is_a_directory(),
        HdfsError::PermissionDenied(message) => describe_exception("AccessControlException", &message),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            describe_exception(&class, &message)
        }
        HdfsError::IOError(error) => Fault::Unavailable(format!("the connection to HDFS failed: {error}")),
        // The rest of this message is a dump of the block's locations.
        HdfsError::DataTransferError(message) if message.starts_with("All DataNodes failed") => {
            Fault::Unavailable("none of the DataNodes that hold it could send it".to_owned())
        }
        HdfsError::DataTransferError(message) => {
            Fault::Unavailable(format!("the transfer to or from a DataNode failed: {message}"))
        }
        HdfsError::OperationFailed(message) if message.contains("complete file in time") => {
            Fault::Unavailable("its DataNodes did not report to the NameNode in time".to_owned())
        }
        HdfsError::ChecksumError | HdfsError::BlocksNotFound(_) => Fault::Unavailable(error.to_string()),
        _ => Fault::failed(error),
    }
}

fn describe_exception(class: &str, message: &str) -> Fault {
    // A stack trace follows the first line.
    let text = message.lines().next().unwrap_or_default().trim();
    let name = class.rsplit(['.', '$']).next().unwrap_or(class);
    match name {
        "FileNotFoundException" if text.starts_with("Path is not a file") => is_a_directory(),
        "FileNotFoundException" | "ParentNotDirectoryException" => Fault::NotFound,
        "AccessControlException" if text.contains("is not a directory") => Fault::NotFound,
        "SafeModeException" => Fault::Unavailable("the NameNode is in safe mode".to_owned()),
        "StandbyException" | "ObserverRetryOnActiveException" => {
            Fault::Unavailable("no NameNode is active".to_owned())
        }
        "RetriableException"
        | "NotReplicatedYetException"
        | "RecoveryInProgressException"
        | "LeaseExpiredException" => Fault::Unavailable(text.to_owned()),
        "IOException" if text.contains("could only be") => {
            Fault::Unavailable("no DataNode can take it; they are down or full".to_owned())
        }
        "IOException" if text.contains("must both be directories") => Fault::AlreadyExists,
        _ if text.is_empty() => Fault::Failed(format!("the NameNode refused with {name}")),
        _ => Fault::failed(text),
    }
}
