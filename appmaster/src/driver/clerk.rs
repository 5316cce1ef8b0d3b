//! The thread that makes the coordinator's changes to storage, one after the other.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use newt_jobdir::{Error, FencedWriter};

use super::{Signal, Signals};
use crate::coordinator::{Input, StoreOp};

/// How long a storage outage may last before it counts as an error.
const PATIENCE: Duration = Duration::from_secs(300);

pub(super) type Queue = mpsc::Sender<StoreOp>;

pub(super) fn start(writer: Arc<FencedWriter>, signals: Signals) -> std::io::Result<Queue> {
    let (queue, ops) = mpsc::channel();
    std::thread::Builder::new().name("clerk".into()).spawn(move || {
        for op in ops {
            match persist(|| perform(&writer, &op)) {
                Err(_) if writer.is_superseded() => return signals.send(Signal::Superseded),
                outcome => signals.input(Input::Stored(outcome.map_err(|error| (&error).into()))),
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
        StoreOp::CommitOutput(epoch, summary) => writer.commit_output(*epoch, &[], summary),
        StoreOp::RecordTasks(entries) => writer.record_tasks(entries),
        StoreOp::CommitDrafts(epoch, drafts, summary) => writer.commit_output(*epoch, drafts, summary),
    }
}

/// Repeats `attempt` through a storage outage.
pub(super) fn persist<T>(attempt: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
    let (started, mut delay) = (Instant::now(), Duration::from_millis(100));
    loop {
        match attempt() {
            Err(error) if error.is_outage() && started.elapsed() < PATIENCE => {
                tracing::warn!("trying again: {error}")
            }
            outcome => return outcome,
        }
        std::thread::sleep(delay);
        delay = (2 * delay).min(Duration::from_secs(5));
    }
}
