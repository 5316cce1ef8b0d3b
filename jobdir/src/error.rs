//! Why a job directory cannot be read or changed.

use newt_protocol::{FormatError, StorageFailure};
use newt_storage::Location;

/// An error in reading or changing a job directory, or in committing an output.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A later coordinator has taken over the job.
    #[error("another coordinator has taken over this job")]
    Superseded,
    /// A file in the job directory cannot be understood.
    #[error("cannot read {file}: {cause}")]
    Format {
        /// The file.
        file: Location,
        /// What is wrong with it.
        cause: FormatError,
    },
    /// The job has computed its output, which is kept, but could not give it its name.
    #[error(
        "the job has finished, but its output could not be committed: {0}. All of it is kept, and `resume` only \
         commits it, to other places if you name them"
    )]
    Commit(Box<Error>),
    /// A shipped file or archive could not be put into a working directory.
    #[error("cannot unpack {file}: {cause}")]
    Unpack {
        /// Where the file was shipped from.
        file: String,
        /// What went wrong.
        cause: Box<Error>,
    },
    /// A file system failed.
    #[error(transparent)]
    Storage(#[from] newt_storage::Error),
    /// Reading or writing an open file failed.
    #[error(transparent)]
    System(#[from] std::io::Error),
}

impl Error {
    fn storage_cause(&self) -> Option<&newt_storage::Error> {
        match self {
            Error::Storage(error) => Some(error),
            Error::System(error) => newt_storage::Error::find(error),
            Error::Commit(error) | Error::Unpack { cause: error, .. } => error.storage_cause(),
            _ => None,
        }
    }

    /// Whether storage is out of reach for now.
    pub fn is_outage(&self) -> bool {
        self.storage_cause().is_some_and(newt_storage::Error::is_transient)
    }

    /// Whether a disk or a quota is used up.
    pub(crate) fn is_full(&self) -> bool {
        self.storage_cause().is_some_and(newt_storage::Error::is_full)
    }

    /// Whether a stored file is missing, torn or lost for good.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Error::Format { cause: FormatError::Damaged(_), .. })
            || self.storage_cause().is_some_and(|cause| cause.is_not_found() || cause.is_lost())
    }
}

impl From<&Error> for StorageFailure {
    fn from(error: &Error) -> StorageFailure {
        StorageFailure { message: error.to_string(), is_full: error.is_full() }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Turns the error for a file that does not exist into `None`.
pub(crate) fn unless_missing<T>(outcome: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    match outcome.map_err(Into::into) {
        Err(Error::Storage(error)) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
