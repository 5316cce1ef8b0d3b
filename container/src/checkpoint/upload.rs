//! Storing snapshots while their ranks compute on.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use newt_jobdir::layout;
use newt_protocol::{CheckpointId, CheckpointRequest, Digest, Failure, Report, SavedRank, StorageFailure};

use super::{AnySnapshot, FileError, Half};
use crate::context::Context;
use crate::fabric::Fabric;
use crate::panic::{log_panic, panic_as_error};

/// Reading fixed data back needs room for a second copy, so it is done only up to this size.
const MOST_FIXED_READ_BACK: u64 = 64 << 20;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

/// A snapshot that waits to be stored.
pub(crate) struct Upload {
    pub rank: u32,
    pub ticket: CheckpointRequest,
    pub snapshot: Arc<dyn AnySnapshot>,
    /// When the rank stopped to take it, and for how long.
    pub taken: Instant,
    pub pause: Duration,
}

/// Stores an epoch's snapshots one after the other, and reports each.
pub(crate) fn upload_all(context: &Context, uploads: Receiver<Upload>) {
    // Time spent on what only the first checkpoint does, which must not count towards the interval.
    let mut one_off = Duration::ZERO;
    for upload in uploads {
        if !upload.ticket.with_fixed {
            one_off = Duration::ZERO;
        }
        let message = match panic_as_error(|| Ok(upload.store(context, &mut one_off))).inspect_err(log_panic)
        {
            Ok(Ok(Some(saved))) => {
                (context.job.report)(Report::Saved(saved));
                continue;
            }
            Ok(Ok(None)) => return,
            Ok(Err(message)) => message,
            Err(panic) => panic.to_string(),
        };
        let (rank, superstep) = (upload.rank, upload.snapshot.superstep());
        let failure = Failure { rank, stage: "checkpoint".into(), superstep, message, result: None };
        return (context.job.report)(Report::Failed(context.plan.epoch, failure));
    }
}

impl Upload {
    /// Gives `None` if the epoch ended first, and a message if the program's types cannot be saved.
    fn store(&self, context: &Context, one_off: &mut Duration) -> Result<Option<SavedRank>, String> {
        let Some(state) = self.persist(context, Half::State, || self.write(context, Half::State))? else {
            return Ok(None);
        };
        let upload = self.taken.elapsed().saturating_sub(self.pause + *one_off);
        let mut fixed = None;
        if self.ticket.with_fixed {
            let started = Instant::now();
            self.persist(context, Half::State, || self.read_back(context, Half::State, state))?;
            fixed = self.persist(context, Half::Fixed, || self.write(context, Half::Fixed))?;
            if let Some(digest) = fixed.filter(|digest| digest.bytes <= MOST_FIXED_READ_BACK) {
                self.persist(context, Half::Fixed, || self.read_back(context, Half::Fixed, digest))?;
            }
            *one_off += started.elapsed();
        }
        let id = CheckpointId { number: self.ticket.number, epoch: context.plan.epoch };
        let (rank, superstep, pause) = (self.rank, self.snapshot.superstep(), self.pause);
        Ok(context.fabric.check().is_ok().then_some(SavedRank {
            id,
            rank,
            superstep,
            state,
            fixed,
            saved_files: self.snapshot.saved_files(),
            pause,
            upload,
        }))
    }

    /// Repeats `attempt` for as long as storage is at fault and the epoch lasts.
    fn persist<T>(
        &self,
        context: &Context,
        half: Half,
        attempt: impl Fn() -> Result<T, FileError>,
    ) -> Result<Option<T>, String> {
        let mut delay = FIRST_RETRY;
        while context.fabric.check().is_ok() {
            match attempt() {
                Ok(value) => return Ok(Some(value)),
                Err(FileError::Io(error)) if context.fabric.check().is_ok() => {
                    let is_full = newt_storage::Error::find(&error).is_some_and(|cause| cause.is_full());
                    let failure = StorageFailure { message: error.to_string(), is_full };
                    (context.job.report)(Report::UploadFailed(context.plan.epoch, failure));
                }
                Err(FileError::Io(_)) => {}
                Err(FileError::Damaged(how)) => {
                    return Err(format!("storage damaged a checkpoint at once: {how}"));
                }
                Err(FileError::Encoding(how)) => {
                    let what = if half == Half::Fixed { "Fixed" } else { "State or Stage" };
                    return Err(format!(
                        "the program's {what} cannot be saved and read back ({how}), so it could not recover from \
                         a failure; serde's `flatten`, `untagged`, `tag` and `skip_serializing_if`, and \
                         `serde_json::Value`, do not work in NEWT's binary encoding"
                    ));
                }
            }
            std::thread::sleep(delay);
            delay = (2 * delay).min(SLOWEST_RETRY);
        }
        Ok(None)
    }

    fn directory(&self, context: &Context, half: Half) -> newt_storage::Location {
        context.job.directory.join(match half {
            Half::State => layout::staged_checkpoint(context.plan.epoch, self.ticket.number),
            Half::Fixed => layout::staged_fixed(context.plan.epoch),
        })
    }

    fn write(&self, context: &Context, half: Half) -> Result<Digest, FileError> {
        let (storage, directory) = (&context.job.storage, self.directory(context, half));
        storage.create_dir(&directory).map_err(io::Error::other)?;
        let (path, copies) =
            (directory.join(layout::rank_file(self.rank)), context.job.spec.run.checkpoint_replication);
        let write = || {
            let mut file = storage.create_replicated(&path, copies).map_err(io::Error::other)?;
            let digest = self.snapshot.write(half, &mut WhileEpochLasts(&context.fabric, &mut file))?;
            file.finish().map_err(io::Error::other)?;
            Ok(digest)
        };
        // Half a file would take the last room from the job's summary and output.
        write().inspect_err(|_| _ = storage.remove(&path))
    }

    fn read_back(&self, context: &Context, half: Half, digest: Digest) -> Result<(), FileError> {
        let file = self.directory(context, half).join(layout::rank_file(self.rank));
        self.snapshot.read_back(half, &mut context.job.storage.open(&file).map_err(io::Error::other)?, digest)
    }
}

/// Stops a long upload when its epoch ends, so that it does not compete with recovery.
struct WhileEpochLasts<'a, W>(&'a Fabric, W);

impl<W: Write> Write for WhileEpochLasts<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.check().map_err(io::Error::other)?;
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
