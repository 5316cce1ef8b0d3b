//! Chooses and prepares the job directory of a job that is about to start.

use newt_jobdir::JobDir;
use newt_protocol::JobSpec;
use newt_storage::{Location, Storage};

use crate::error::{ClientError, Result};
use crate::outputs;

/// A job's directory, and whether it has to be created.
pub(crate) enum JobDirChoice {
    Existing(Location),
    /// Without a location, the directory is created in the default place.
    New(Option<Location>),
}

impl JobDirChoice {
    /// Checks the outputs against the job directory, and creates the directory if it is new.
    pub fn prepare(
        self,
        storage: &Storage,
        spec: &JobSpec,
        default: impl FnOnce() -> Result<Location>,
    ) -> Result<JobDir> {
        let (location, is_new) = match self {
            JobDirChoice::Existing(location) => (location, false),
            JobDirChoice::New(location) => (location.map_or_else(default, Ok)?, true),
        };
        outputs::check(storage, spec, &location)?;
        if is_new {
            if storage.stat(&location)?.is_some() && !storage.list(&location)?.is_empty() {
                return Err(ClientError::Refused(format!(
                    "--job-dir {location} is not empty; if it holds a job that did not finish, `resume` goes on with it"
                )));
            }
            storage.create_private_dir(&location)?;
        }
        Ok(JobDir::new(storage.clone(), location))
    }
}
