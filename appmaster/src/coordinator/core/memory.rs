//! Deciding whether a container was killed for going over its memory limit.
//!
//! A NodeManager that polls memory says so. Cgroups only send SIGKILL, so there the limit has to be inferred.

use bytesize::ByteSize;

use super::container::ContainerExit;
use crate::coordinator::Exit;

/// The limit is blamed once SIGKILL has ended this many epochs with no progress between them.
const SIGKILLS_TO_BLAME_LIMIT: usize = 3;

pub struct MemoryLimit {
    /// `None` where the platform enforces no limit.
    pub limit: Option<ByteSize>,
    /// The epochs since the last progress in which SIGKILL ended a container that was likely to be over the limit.
    sigkilled_in: Vec<u32>,
}

impl MemoryLimit {
    pub fn new(mebibytes: Option<u64>) -> MemoryLimit {
        let limit = mebibytes.map(|mebibytes| ByteSize(mebibytes.saturating_mul(1 << 20)));
        MemoryLimit { limit, sigkilled_in: Vec::new() }
    }

    pub fn note_progress(&mut self) {
        self.sigkilled_in.clear();
    }

    /// Whether the limit has caused an exit. A container `is_overloaded` if it had more work than was planned.
    pub fn has_caused(&mut self, ended: &ContainerExit, is_overloaded: bool) -> bool {
        let (Exit::Sigkill, Some(limit)) = (ended.exit, self.limit) else {
            return ended.exit == Exit::OverMemory;
        };
        // The last heartbeat came a moment before the end, so it shows less than the limit.
        let is_near_limit = ended.container.peak_memory >= limit.0 / 4 * 3;
        let Some(epochs) = ended.container.epochs.filter(|_| is_near_limit || is_overloaded) else {
            return false;
        };
        // One event often kills many containers at once, so each epoch counts only once.
        if self.sigkilled_in.last() < Some(&epochs.first) {
            self.sigkilled_in.push(epochs.last);
        }
        (is_near_limit && is_overloaded) || self.sigkilled_in.len() >= SIGKILLS_TO_BLAME_LIMIT
    }

    /// What the description of an exit should add about the container's memory.
    pub fn hint(&self, ended: &ContainerExit) -> String {
        let (Exit::Sigkill, Some(limit)) = (ended.exit, self.limit) else { return String::new() };
        format!(
            ". Cgroups do that to a container over its memory limit; this one was last seen with {} of --memory \
             {limit}",
            ByteSize(ended.container.peak_memory)
        )
    }
}
