//! Why a coordinator cannot do its work.

use newt_protocol::ProgramId;

/// An error of the coordinator itself. A failure of the job is not such an error, and goes into the summary.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The process was not started as its role requires.
    #[error("this process lacks {0}; only NEWT itself starts it in this role")]
    Launch(&'static str),
    /// The executable that was shipped is not a build of the job's program.
    #[error("the executable on the cluster lacks the program {} with state version {}: give --executable a build of the same source", .0.name, .0.state_version)]
    OtherProgram(ProgramId),
    /// The job directory could not be read or changed.
    #[error(transparent)]
    JobDir(#[from] newt_jobdir::Error),
    /// A file system failed.
    #[error(transparent)]
    Storage(#[from] newt_storage::Error),
    /// The process may not open enough files.
    #[error(transparent)]
    Descriptors(#[from] crate::TooFewDescriptors),
    /// YARN failed.
    #[error(transparent)]
    Yarn(#[from] newt_yarn::Error),
    /// A call to the operating system failed.
    #[error(transparent)]
    System(#[from] std::io::Error),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
