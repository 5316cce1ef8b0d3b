//! A file that an option asks for outside the output directory. It too appears by one rename.

use std::io;

use newt_protocol::{JobSpec, layout};
use newt_storage::{Location, Storage};

use super::JobDir;
use super::fence::Fence;
use crate::error::Result;

pub(super) struct OutputFile {
    /// Among the spec's output files.
    pub index: usize,
    target: Location,
    /// Beside the target, since a rename cannot cross file systems.
    pub fence: Fence,
}

impl OutputFile {
    pub fn raise_all(directory: &JobDir, spec: &JobSpec, generation: u32) -> Result<Vec<OutputFile>> {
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
                Ok(OutputFile { index, target, fence: Fence::raise(&directory.storage, root, generation)? })
            })
            .collect()
    }

    /// Copies the finished file to beside the target. What would stop the commit shows here.
    pub fn prepare(&self, storage: &Storage, finished: &Location) -> Result<()> {
        if storage.stat(&self.target)?.is_some_and(|entry| entry.is_dir) {
            return Err(io::Error::other(format!("{} is a directory", self.target)).into());
        }
        Ok(storage.copy(finished, &self.draft())?)
    }

    /// Gives the prepared copy the target's name.
    pub fn commit(&self, storage: &Storage) -> Result<()> {
        Ok(storage.replace(&self.draft(), &self.target)?)
    }

    fn draft(&self) -> Location {
        self.fence.own().join(layout::output_file(self.index))
    }
}
