//! Writing snapshots to storage on a background thread, while their ranks go on computing.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use backon::{BlockingRetryable, ExponentialBuilder};
use newt_jobdir::layout;
use newt_protocol::{CheckpointId, CheckpointRequest, Digest, Failure, Report, SavedRank, StorageFailure};
use newt_storage::Location;

use super::{AnySnapshot, FileError, SnapshotFile};
use crate::context::Context;
use crate::panic::{log_panic, panic_as_error};

/// Reading fixed data back needs memory for a second copy, so larger data is not read back.
const MAX_READ_BACK_BYTES: u64 = 64 << 20;
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(10))
    .without_max_times();

/// A snapshot that waits to be stored.
pub(crate) struct Upload {
    pub rank: u32,
    pub request: CheckpointRequest,
    pub snapshot: Arc<dyn AnySnapshot>,
    /// When the rank stopped to take the snapshot, and for how long.
    pub taken: Instant,
    pub pause: Duration,
}

/// Stores an epoch's snapshots one after the other, and reports each to the coordinator.
pub(crate) fn upload_all(context: &Context, uploads: Receiver<Upload>) {
    // The time spent on work that only the first checkpoint does. It is left out of the reported upload
    // time, from which the coordinator computes the checkpoint interval.
    let mut one_off = Duration::ZERO;
    for upload in uploads {
        if !upload.request.with_fixed {
            one_off = Duration::ZERO;
        }
        match panic_as_error(|| upload.store(context, &mut one_off)).inspect_err(log_panic) {
            Ok(Some(saved)) => (context.job.report)(Report::Saved(saved)),
            Ok(None) => return,
            Err(error) => {
                let (rank, superstep) = (upload.rank, upload.snapshot.runtime_state().superstep);
                let (stage, message) = ("checkpoint".into(), error.to_string());
                let failure = Failure { rank, stage, superstep, message, result: None };
                return (context.job.report)(Report::Failed(context.assignment.epoch, failure));
            }
        }
    }
}

impl Upload {
    /// Returns `None` if the epoch ended first. The first checkpoint is also read back, so that a type that
    /// cannot be restored fails the job early.
    fn store(&self, context: &Context, one_off: &mut Duration) -> Result<Option<SavedRank>> {
        let write = |file| retry(context, file, || self.write(context, file));
        let read_back = |file, digest| {
            retry(context, file, || {
                let opened = context.job.storage.open(&self.location(context, file));
                self.snapshot.read_back(file, &mut opened.map_err(io::Error::other)?, digest)
            })
        };
        let Some(state) = write(SnapshotFile::State)? else { return Ok(None) };
        let upload = self.taken.elapsed().saturating_sub(self.pause + *one_off);
        let mut fixed = None;
        if self.request.with_fixed {
            let started = Instant::now();
            read_back(SnapshotFile::State, state)?;
            fixed = write(SnapshotFile::Fixed)?;
            if let Some(digest) = fixed.filter(|digest| digest.bytes <= MAX_READ_BACK_BYTES) {
                read_back(SnapshotFile::Fixed, digest)?;
            }
            *one_off += started.elapsed();
        }
        let id = CheckpointId { number: self.request.number, epoch: context.assignment.epoch };
        let (rank, pause, runtime) = (self.rank, self.pause, self.snapshot.runtime_state());
        let (superstep, saved_files) = (runtime.superstep, runtime.fingerprints.clone());
        let saved = SavedRank { id, rank, superstep, state, fixed, saved_files, pause, upload };
        Ok(context.transport.local.check().is_ok().then_some(saved))
    }

    fn location(&self, context: &Context, file: SnapshotFile) -> Location {
        let directory = match file {
            SnapshotFile::State => layout::staged_checkpoint(context.assignment.epoch, self.request.number),
            SnapshotFile::Fixed => layout::staged_fixed(context.assignment.epoch),
        };
        context.job.directory.join(directory).join(layout::rank_file(self.rank))
    }

    fn write(&self, context: &Context, file: SnapshotFile) -> Result<Digest, FileError> {
        let (storage, location) = (&context.job.storage, self.location(context, file));
        storage.create_dir(&location.join("..")).map_err(io::Error::other)?;
        let write = || {
            let copies = context.job.spec.run.checkpoint_replication;
            let mut writer = storage.create_replicated(&location, copies).map_err(io::Error::other)?;
            let digest = self.snapshot.write(file, &mut WhileEpochLasts(context, &mut writer))?;
            writer.finish().map_err(io::Error::other)?;
            Ok(digest)
        };
        // On a full disk, a partial file would take the last room from the job's summary and output.
        write().inspect_err(|_| _ = storage.remove(&location))
    }
}

/// Reports each failure of storage, and repeats `attempt`. Returns `None` once the epoch ends.
fn retry<T>(
    context: &Context,
    file: SnapshotFile,
    attempt: impl Fn() -> Result<T, FileError>,
) -> Result<Option<T>> {
    let is_running = || context.transport.local.check().is_ok();
    let report = |error: &FileError, _| {
        let FileError::Io(error) = error else { return };
        let is_full = newt_storage::Error::find(error).is_some_and(|cause| cause.is_full());
        let failure = StorageFailure { message: error.to_string(), is_full };
        (context.job.report)(Report::UploadFailed(context.assignment.epoch, failure));
    };
    let attempt = || is_running().then(&attempt).transpose();
    let is_retryable = |error: &FileError| matches!(error, FileError::Io(_)) && is_running();
    match attempt.retry(BACKOFF).when(is_retryable).notify(report).call() {
        Ok(value) => Ok(value),
        Err(FileError::Io(_)) => Ok(None),
        Err(FileError::Damaged(how)) => bail!("storage damaged a checkpoint at once: {how}"),
        Err(FileError::Encoding(how)) => bail!(
            "the program's {} cannot be saved and read back ({how}), so it could not recover from a failure; \
             serde's `flatten`, `untagged`, `tag` and `skip_serializing_if`, and `serde_json::Value`, do not \
             work in NEWT's binary encoding",
            if file == SnapshotFile::Fixed { "Fixed" } else { "State or Stage" }
        ),
    }
}

/// Stops a long upload when its epoch ends, so that the upload does not compete with recovery.
struct WhileEpochLasts<'a, W>(&'a Context, W);

impl<W: Write> Write for WhileEpochLasts<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.transport.local.check().map_err(io::Error::other)?;
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
