//! How a process that NEWT starts finds its job directory.

use newt_storage::{Location, Storage};
use newt_yarn_xml::Settings;
use serde::{Deserialize, Serialize};

use crate::JobDir;

/// All that a process needs to find its job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    /// The job directory.
    pub job_dir: Location,
    /// Hadoop's settings as the client resolved them.
    pub settings: Option<Settings>,
    /// Whose job it is.
    pub user: String,
}

impl Assignment {
    /// The job directory, ready for use.
    pub fn open(&self) -> JobDir {
        JobDir::new(Storage::new(self.settings.clone(), &self.user), self.job_dir.clone())
    }
}
