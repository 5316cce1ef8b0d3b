//! Why a coordinator cannot do its work.

use newt_protocol::{FormatError, ProgramId, StorageFailure};
use newt_storage::Location;

/// An error of the coordinator itself. A job's failure is not one: that goes into its summary.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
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
    /// The process was not started as its role requires.
    #[error("this process lacks {0}; only NEWT itself starts it in this role")]
    Launch(&'static str),
    /// The executable that was shipped is not a build of the job's program.
    #[error("the executable on the cluster lacks the program {} with state version {}: give --executable a build of the same source", .0.name, .0.state_version)]
    OtherProgram(ProgramId),
    /// The job has computed its output, which is kept, but could not give it its name.
    #[error(
        "the job has finished, but its output could not be committed: {0}. All of it is kept, and `resume` only \
         commits it, to other places if you name them"
    )]
    Commit(Box<Error>),
    /// A file system failed.
    #[error(transparent)]
    Storage(#[from] newt_storage::Error),
    /// The process may not open enough files.
    #[error(transparent)]
    Descriptors(#[from] crate::TooFewDescriptors),
    /// YARN failed.
    #[error(transparent)]
    Yarn(#[from] newt_yarn::Error),
    /// This machine failed.
    #[error(transparent)]
    System(#[from] std::io::Error),
}

impl Error {
    fn storage_cause(&self) -> Option<&newt_storage::Error> {
        match self {
            Error::Storage(error) => Some(error),
            Error::System(error) => newt_storage::Error::find(error),
            Error::Commit(error) => error.storage_cause(),
            _ => None,
        }
    }

    /// Whether storage is out of reach for now.
    pub(crate) fn is_outage(&self) -> bool {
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
