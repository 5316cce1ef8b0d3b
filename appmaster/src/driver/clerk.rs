//! The thread that makes the coordinator's changes to storage, one after the other.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::{Signal, Signals};
use crate::coordinator::{Input, StoreOp};
use crate::error::Result;
use crate::store::Tenure;

/// How long a storage outage may last before it counts as an error.
const PATIENCE: Duration = Duration::from_secs(300);

pub(super) type Queue = mpsc::Sender<StoreOp>;

pub(super) fn start(tenure: Arc<Tenure>, signals: Signals) -> Result<Queue> {
    let (queue, ops) = mpsc::channel();
    std::thread::Builder::new().name("clerk".into()).spawn(move || {
        for op in ops {
            match persist(|| tenure.perform(&op)) {
                Err(_) if tenure.is_superseded() => return signals.send(Signal::Superseded),
                outcome => signals.input(Input::Stored(outcome.map_err(|error| (&error).into()))),
            }
        }
    })?;
    Ok(queue)
}

/// Repeats `attempt` through a storage outage.
pub(super) fn persist<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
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
