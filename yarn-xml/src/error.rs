//! The errors of reading Hadoop's settings.

use std::fmt;
use std::path::PathBuf;

/// Why Hadoop's settings cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The directory or one of its files cannot be read.
    #[error("cannot read Hadoop's settings in {}: {cause}", path.display())]
    Unreadable {
        /// The directory or file.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
    /// A file or an override breaks Hadoop's rules or a limit.
    #[error("{place}: {problem}")]
    Invalid {
        /// `FILE:LINE`, or the option that gave the value.
        place: String,
        /// What is wrong there.
        problem: String,
    },
    /// The settings do not say where a ResourceManager is.
    #[error(
        "the Hadoop settings in {} name no ResourceManager: {problem}; set {key} in yarn-site.xml or with -D",
        conf_dir.display()
    )]
    NoResourceManager {
        /// The directory that was read.
        conf_dir: PathBuf,
        /// What was found instead.
        problem: String,
        /// The key to set.
        key: String,
    },
}

impl Error {
    pub(crate) fn invalid(place: impl fmt::Display, problem: impl fmt::Display) -> Error {
        Error::Invalid { place: place.to_string(), problem: problem.to_string() }
    }
}
