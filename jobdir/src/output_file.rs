//! A file that an option asks for outside the output directory. Like that directory, it appears by one rename.

use std::io;

use newt_protocol::JobSpec;
use newt_storage::{Location, Storage};

use crate::directory::JobDir;
use crate::error::Result;
use crate::fence::Fence;
use crate::layout;

pub(crate) struct OutputFile {
    /// The file's index among the spec's output files.
    pub index: usize,
    target: Location,
    /// The staging directory is beside the target, since a rename cannot cross file systems.
    pub fence: Fence,
}

impl OutputFile {
    pub fn create_all(directory: &JobDir, spec: &JobSpec, generation: u32) -> Result<Vec<OutputFile>> {
        let files = spec.output_files.iter().enumerate();
        let outside = files.filter(|(_, file)| file.name_within(spec.output.as_ref()).is_none());
        outside
            .map(|(index, file)| {
                let target = if file.download {
                    directory.location.join(layout::output_file(index))
                } else {
                    file.location.parse()?
                };
                let root = target.join(format!("../{}-{index}", layout::hidden_prefix(&spec.job_id)));
                Ok(OutputFile { index, target, fence: Fence::create(&directory.storage, root, generation)? })
            })
            .collect()
    }

    /// Copies the finished file into the staging directory, so that a lack of space shows before anything is
    /// replaced.
    pub fn prepare(&self, storage: &Storage, finished: &Location) -> Result<()> {
        if storage.stat(&self.target)?.is_some_and(|entry| entry.is_dir) {
            return Err(io::Error::other(format!("{} is a directory", self.target)).into());
        }
        Ok(storage.copy(finished, &self.temporary())?)
    }

    /// Gives the prepared copy the target's name.
    pub fn commit(&self, storage: &Storage) -> Result<()> {
        Ok(storage.replace(&self.temporary(), &self.target)?)
    }

    fn temporary(&self) -> Location {
        self.fence.staging().join(layout::output_file(self.index))
    }
}
