//! The errors of the client itself. A job that runs and fails is not one of them: its summary has the error.

/// Why a command could not do its work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The options are invalid. The exit status is 2.
    #[error("{0}")]
    Usage(String),
    /// The options are valid, but the request cannot be met.
    #[error("{0}")]
    Refused(String),
    /// The user pressed Ctrl-C while following a job on YARN.
    #[error(
        "stopped following {id}, which goes on running\n  to follow it again: {wait}\n  to stop it:         {kill}"
    )]
    Detached {
        /// The job's application.
        id: newt_yarn::ApplicationId,
        /// The command that reattaches.
        wait: String,
        /// The command that stops the job.
        kill: String,
    },
    /// An input cannot be found or read.
    #[error("--{option}: {cause}")]
    Input {
        /// The option that names the input.
        option: String,
        /// The file system's error.
        cause: Box<ClientError>,
    },
    /// A file system failed.
    #[error(transparent)]
    Storage(#[from] newt_storage::Error),
    /// Hadoop's settings are unusable.
    #[error(transparent)]
    Settings(#[from] newt_yarn_xml::Error),
    /// YARN failed.
    #[error(transparent)]
    Yarn(#[from] newt_yarn::Error),
    /// The job directory could not be read or changed.
    #[error(transparent)]
    JobDir(#[from] newt_jobdir::Error),
    /// The local coordinator failed.
    #[error(transparent)]
    Coordinator(#[from] newt_appmaster::Error),
    /// An operating system call on this machine failed.
    #[error(transparent)]
    System(#[from] std::io::Error),
}

pub(crate) type Result<T, E = ClientError> = std::result::Result<T, E>;

impl From<clap::Error> for ClientError {
    fn from(error: clap::Error) -> Self {
        ClientError::Usage(error.to_string())
    }
}
