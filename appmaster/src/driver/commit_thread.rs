//! The thread that makes the coordinator's changes to storage, one after the other.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use backon::{BlockingRetryable, ExponentialBuilder};
use newt_jobdir::{Error, FencedWriter};

use super::message::{Message, Sender};
use crate::coordinator::{Input, StoreOp};

/// How long a storage outage may last before it counts as an error.
const MAX_OUTAGE: Duration = Duration::from_secs(300);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();

pub fn start(writer: Arc<FencedWriter>, sender: Sender) -> std::io::Result<mpsc::Sender<StoreOp>> {
    let (queue, ops) = mpsc::channel();
    std::thread::Builder::new().name("commit".into()).spawn(move || {
        for op in ops {
            match retry(|| perform(&writer, &op)) {
                Err(_) if writer.is_superseded() => return sender.send(Message::Superseded),
                outcome => sender.input(Input::Stored(outcome.map_err(|error| (&error).into()))),
            }
        }
    })?;
    Ok(queue)
}

fn perform(writer: &FencedWriter, op: &StoreOp) -> Result<(), Error> {
    match op {
        StoreOp::OpenEpoch(epoch) => writer.open_epoch(*epoch),
        StoreOp::CommitCheckpoint { manifest, predecessor } => {
            writer.commit_checkpoint(manifest, *predecessor)
        }
        StoreOp::KeepOnlyCheckpoint(number) => writer.discard_checkpoints_but(&[Some(*number)]),
        StoreOp::RecordTasks(entries) => writer.record_tasks(entries),
        StoreOp::CommitOutput(epoch, files, summary) => writer.commit_output(*epoch, files, summary),
    }
}

/// Repeats `operation` through a storage outage.
pub fn retry<T>(operation: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
    let started = Instant::now();
    let retries = operation.retry(BACKOFF).when(|error| error.is_outage() && started.elapsed() < MAX_OUTAGE);
    retries.notify(|error, _| tracing::warn!("trying again: {error}")).call()
}
