//! Translates the exceptions of HDFS into storage errors. All matching of Hadoop's message texts is here.

use hdfs_native::HdfsError;

use crate::error::FsError;
use crate::file_system::is_a_directory;

pub(super) const UNAVAILABLE: &str = "newt.Unavailable";
pub(super) const FULL: &str = "newt.Full";
pub(super) const FAILED: &str = "newt.Failed";

/// Why a NameNode call failed, in the form that passes through hdfs-native unchanged.
#[derive(Clone, Debug)]
pub(super) struct Exception {
    /// A Java class, or one of the constants above for a failure that the NameNode did not report itself.
    pub class: String,
    pub message: String,
}

impl Exception {
    pub fn new(class: &str, message: String) -> Exception {
        Exception { class: class.to_owned(), message }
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
        Exception::new(FAILED, format!("a message of HDFS is malformed: {error}"))
    }
}

impl From<Exception> for FsError {
    fn from(exception: Exception) -> FsError {
        let text = exception.text();
        match exception.name() {
            _ if exception.class == UNAVAILABLE => FsError::Unavailable(text.to_owned()),
            _ if exception.class == FULL => FsError::Full(text.to_owned()),
            _ if exception.is_lack_of_data_nodes() => {
                FsError::Unavailable("no DataNode can take it; they are down or busy".to_owned())
            }
            "FileNotFoundException" if text.starts_with("Path is not a file") => is_a_directory(),
            "FileNotFoundException" | "ParentNotDirectoryException" => FsError::NotFound,
            "AccessControlException" if text.contains("is not a directory") => FsError::NotFound,
            "FileAlreadyExistsException" | "AlreadyBeingCreatedException" => FsError::AlreadyExists,
            "IOException" if text.contains("must both be directories") => FsError::AlreadyExists,
            "SafeModeException" => FsError::Unavailable("the NameNode is in safe mode".to_owned()),
            "RetriableException"
            | "NotReplicatedYetException"
            | "RecoveryInProgressException"
            | "LeaseExpiredException" => FsError::Unavailable(text.to_owned()),
            name if name.contains("Quota") && name.ends_with("ExceededException") => {
                FsError::Full(text.to_owned())
            }
            name if text.is_empty() => FsError::Failed(format!("the NameNode refused with {name}")),
            _ => FsError::failed(text),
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

pub(super) fn all_data_nodes_failed() -> FsError {
    FsError::Unavailable("none of the DataNodes that hold it could send it".to_owned())
}

pub(super) fn describe(error: HdfsError) -> FsError {
    match error {
        HdfsError::FileNotFound(_) => FsError::NotFound,
        HdfsError::AlreadyExists(_) => FsError::AlreadyExists,
        HdfsError::IsADirectoryError(_) => is_a_directory(),
        HdfsError::PermissionDenied(message) => Exception::new("AccessControlException", message).into(),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            Exception { class, message }.into()
        }
        // The rest of this message is a dump of the block's locations.
        HdfsError::DataTransferError(message) if message.starts_with("All DataNodes failed") => {
            all_data_nodes_failed()
        }
        HdfsError::OperationFailed(message) if message.contains("complete file in time") => {
            FsError::Unavailable("its DataNodes did not report to the NameNode in time".to_owned())
        }
        HdfsError::OperationFailed(message) if message.starts_with("KMS HTTP error") => {
            FsError::Unavailable(format!("the key server of its encryption zone is out of reach ({message})"))
        }
        _ if is_transfer_error(&error) => {
            FsError::Unavailable(format!("the transfer to or from a DataNode failed: {error}"))
        }
        _ => FsError::failed(error),
    }
}
