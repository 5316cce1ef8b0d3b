//! Puts the failures of HDFS in plain words. Where Hadoop tells cases apart by text alone, it is read here.

use hdfs_native::HdfsError;

use crate::error::Fault;
use crate::file_system::is_a_directory;

const UNAVAILABLE: &str = "newt.Unavailable";
const FULL: &str = "newt.Full";
const FAILED: &str = "newt.Failed";

/// Why a NameNode call failed, in the form that passes through hdfs-native unchanged.
#[derive(Clone, Debug)]
pub(super) struct Exception {
    /// A Java class, or one of ours if the NameNode gave no answer.
    pub class: String,
    pub message: String,
}

impl Exception {
    pub fn unavailable(message: String) -> Exception {
        Exception { class: UNAVAILABLE.to_owned(), message }
    }

    pub fn full(message: String) -> Exception {
        Exception { class: FULL.to_owned(), message }
    }

    pub fn failed(message: String) -> Exception {
        Exception { class: FAILED.to_owned(), message }
    }

    /// The class without its package.
    pub fn name(&self) -> &str {
        self.class.rsplit(['.', '$']).next().unwrap_or_default()
    }

    /// The message without the stack trace that follows its first line.
    pub fn text(&self) -> &str {
        self.message.lines().next().unwrap_or_default().trim()
    }

    pub fn is_standby(&self) -> bool {
        matches!(self.name(), "StandbyException" | "ObserverRetryOnActiveException")
    }

    /// Whether the NameNode found no DataNodes for a new block.
    pub fn is_lack_of_data_nodes(&self) -> bool {
        self.name() == "IOException" && self.text().contains("could only be")
    }
}

impl From<prost::DecodeError> for Exception {
    fn from(error: prost::DecodeError) -> Exception {
        Exception::failed(format!("a message of HDFS is malformed: {error}"))
    }
}

impl From<Exception> for Fault {
    fn from(exception: Exception) -> Fault {
        let text = exception.text();
        match exception.name() {
            _ if exception.class == UNAVAILABLE => Fault::Unavailable(text.to_owned()),
            _ if exception.class == FULL => Fault::Full(text.to_owned()),
            _ if exception.is_lack_of_data_nodes() => {
                Fault::Unavailable("no DataNode can take it; they are down or busy".to_owned())
            }
            "FileNotFoundException" if text.starts_with("Path is not a file") => is_a_directory(),
            "FileNotFoundException" | "ParentNotDirectoryException" => Fault::NotFound,
            "AccessControlException" if text.contains("is not a directory") => Fault::NotFound,
            "FileAlreadyExistsException" | "AlreadyBeingCreatedException" => Fault::AlreadyExists,
            "IOException" if text.contains("must both be directories") => Fault::AlreadyExists,
            "SafeModeException" => Fault::Unavailable("the NameNode is in safe mode".to_owned()),
            "RetriableException"
            | "NotReplicatedYetException"
            | "RecoveryInProgressException"
            | "LeaseExpiredException" => Fault::Unavailable(text.to_owned()),
            name if name.contains("Quota") && name.ends_with("ExceededException") => {
                Fault::Full(text.to_owned())
            }
            name if text.is_empty() => Fault::Failed(format!("the NameNode refused with {name}")),
            _ => Fault::failed(text),
        }
    }
}

/// Whether the transfer to or from a DataNode failed, and not a call to the NameNode.
pub(super) fn is_transfer_error(error: &HdfsError) -> bool {
    use HdfsError::*;
    matches!(
        error,
        IOError(_) | DataTransferError(_) | ChecksumError | ErasureCodingError(_) | InvalidRPCResponse(_)
    )
}

pub(super) fn describe(error: HdfsError) -> Fault {
    let thrown = |class: &str, message| Exception { class: class.to_owned(), message }.into();
    match error {
        HdfsError::FileNotFound(_) => Fault::NotFound,
        HdfsError::AlreadyExists(_) => Fault::AlreadyExists,
        HdfsError::IsADirectoryError(_) => is_a_directory(),
        HdfsError::PermissionDenied(message) => thrown("AccessControlException", message),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            thrown(&class, message)
        }
        // The rest of this message is a dump of the block's locations.
        HdfsError::DataTransferError(message) if message.starts_with("All DataNodes failed") => {
            Fault::Unavailable("none of the DataNodes that hold it could send it".to_owned())
        }
        HdfsError::OperationFailed(message) if message.contains("complete file in time") => {
            Fault::Unavailable("its DataNodes did not report to the NameNode in time".to_owned())
        }
        HdfsError::OperationFailed(message) if message.starts_with("KMS HTTP error") => {
            Fault::Unavailable(format!("the key server of its encryption zone is out of reach ({message})"))
        }
        _ if is_transfer_error(&error) => {
            Fault::Unavailable(format!("the transfer to or from a DataNode failed: {error}"))
        }
        _ => Fault::failed(error),
    }
}
