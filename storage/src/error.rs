//! The errors of storage calls, which tell an outage from a failure that retrying will not cure.

use std::{fmt, io};

/// The result of a storage call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a storage call failed. An `action` reads like `open /data/a.txt`.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The path, or the directory that should hold it, does not exist.
    #[error("cannot {action}: no such file or directory")]
    NotFound {
        /// What was tried.
        action: String,
    },
    /// Something else has that name.
    #[error("cannot {action}: it already exists")]
    AlreadyExists {
        /// What was tried.
        action: String,
    },
    /// An outage, which may pass.
    #[error("cannot {action}: {cause}")]
    Unavailable {
        /// What was tried.
        action: String,
        /// Which service is unavailable, and how.
        cause: String,
    },
    /// A disk is full, or a quota of space or of names is used up.
    #[error("cannot {action}: {cause}")]
    Full {
        /// What was tried.
        action: String,
        /// What has no room.
        cause: String,
    },
    /// HDFS has lost a block of the file for good: every replica is missing or corrupt.
    #[error("cannot {action}: HDFS has lost a part of it: {cause}")]
    Lost {
        /// What was tried.
        action: String,
        /// What became of the block.
        cause: String,
    },
    /// Another failure that trying again will not cure, such as a lack of permission or a damaged file.
    #[error("cannot {action}: {cause}")]
    Failed {
        /// What was tried.
        action: String,
        /// Why the action failed.
        cause: String,
    },
    /// A directory or a pattern yields no input files.
    #[error("no input files in {pattern} (names that start with _ or . are skipped)")]
    NoFiles {
        /// The directory or pattern.
        pattern: String,
    },
    /// The text does not name a usable location.
    #[error("cannot use the path {text:?}: {reason}")]
    BadPath {
        /// The path as given.
        text: String,
        /// What is wrong with the path.
        reason: String,
    },
}

impl Error {
    /// Whether the path, its parent or anything that matches it is missing.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Error::NotFound { .. } | Error::NoFiles { .. })
    }

    /// Whether the name was taken.
    pub fn is_already_exists(&self) -> bool {
        matches!(self, Error::AlreadyExists { .. })
    }

    /// Whether this is an outage worth retrying: a lost connection, a timeout, a dead DataNode, or a
    /// NameNode on standby or in safe mode.
    pub fn is_transient(&self) -> bool {
        matches!(self, Error::Unavailable { .. })
    }

    /// Whether a disk is full or a quota is used up.
    pub fn is_full(&self) -> bool {
        matches!(self, Error::Full { .. })
    }

    /// Whether HDFS has lost a block of the file for good.
    pub fn is_lost(&self) -> bool {
        matches!(self, Error::Lost { .. })
    }

    /// The storage error in a chain of sources, also where an [`io::Error`] wraps it.
    pub fn find<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Error> {
        let mut chain =
            std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
                // `source` would step over the wrapped error.
                Some(error) => error.get_ref().map(|inner| inner as _),
                None => error.source(),
            });
        chain.find_map(|error| error.downcast_ref())
    }

    pub(crate) fn bad_path(text: impl fmt::Display, reason: impl fmt::Display) -> Error {
        Error::BadPath { text: text.to_string(), reason: reason.to_string() }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        let kind = match error {
            Error::NotFound { .. } | Error::NoFiles { .. } => io::ErrorKind::NotFound,
            Error::AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
            _ => io::ErrorKind::Other,
        };
        io::Error::new(kind, error)
    }
}

/// The error of a decoder that has met damaged data.
pub(crate) fn damaged(how: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, how)
}

/// A file system's failure. `during` makes an [`Error`] of it by adding what the caller was doing.
#[derive(Clone, Debug)]
pub(crate) enum FsError {
    NotFound,
    AlreadyExists,
    Unavailable(String),
    Full(String),
    Lost(String),
    Failed(String),
}

impl FsError {
    pub fn failed(cause: impl fmt::Display) -> FsError {
        FsError::Failed(cause.to_string())
    }

    pub fn during(self, verb: &str, object: impl fmt::Display) -> Error {
        let action = format!("{verb} {object}");
        match self {
            FsError::NotFound => Error::NotFound { action },
            FsError::AlreadyExists => Error::AlreadyExists { action },
            FsError::Unavailable(cause) => Error::Unavailable { action, cause },
            FsError::Full(cause) => Error::Full { action, cause },
            FsError::Lost(cause) => Error::Lost { action, cause },
            FsError::Failed(cause) => Error::Failed { action, cause },
        }
    }
}

impl From<io::Error> for FsError {
    fn from(error: io::Error) -> FsError {
        use io::ErrorKind::*;
        match error.kind() {
            NotFound | NotADirectory => FsError::NotFound,
            AlreadyExists => FsError::AlreadyExists,
            StorageFull | QuotaExceeded => FsError::Full(error.to_string()),
            // A local path may be on a network file system.
            TimedOut
            | StaleNetworkFileHandle
            | NotConnected
            | ConnectionReset
            | ConnectionAborted
            | ConnectionRefused
            | HostUnreachable
            | NetworkUnreachable
            | NetworkDown => FsError::Unavailable(error.to_string()),
            _ => FsError::failed(error),
        }
    }
}
