//! What a job shows of itself: a page, the same as JSON, and metrics.

mod charts;
mod metrics;
mod page;
mod recorder;
mod server;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use newt_protocol::{Activity, Event, LoggedEvent, Summary};
use parking_lot::Mutex;
use serde::Serialize;

pub use self::page::figure_text;
pub(crate) use self::recorder::Recorder;
pub(crate) use self::server::{AllowedClients, serve};

const MAX_EVENTS: usize = 200;

/// A job at one moment.
#[derive(Clone, Default, Serialize)]
pub struct Snapshot {
    #[serde(flatten)]
    summary: Summary,
    activity: Activity,
    /// By the container's name.
    container_details: BTreeMap<String, ContainerDetails>,
    /// The latest checkpoints, losses, recoveries and notices.
    events: VecDeque<LoggedEvent>,
}

#[derive(Clone, Default, Serialize)]
struct ContainerDetails {
    host: String,
    is_worker: bool,
    /// The URL of the container's logs.
    logs: Option<String>,
    /// Why the container was lost.
    lost: Option<String>,
}

impl Snapshot {
    /// The job as a job directory's summary and event log show it.
    pub fn new(summary: Summary, events: Vec<LoggedEvent>) -> Snapshot {
        let mut snapshot = Snapshot { summary, ..Snapshot::default() };
        events.into_iter().for_each(|event| snapshot.add_event(event));
        snapshot
    }

    fn add_event(&mut self, logged: LoggedEvent) {
        match &logged.event {
            Event::Printed(_) => return,
            Event::Measured(activity) => return self.activity = (**activity).clone(),
            Event::ContainerGranted { container, host, logs, .. } => {
                return self.details(container, host).logs = Some(logs.clone());
            }
            Event::ContainerStarted { container, host, .. }
            | Event::ContainerAdopted { container, host, .. } => {
                return self.details(container, host).is_worker = true;
            }
            Event::ContainerLost { container, host, cause } => {
                self.details(container, host).lost = Some(cause.clone())
            }
            _ => {}
        }
        if self.events.len() == MAX_EVENTS {
            // A long job's checkpoints must not crowd out its few losses.
            let routine =
                self.events.iter().position(|it| matches!(it.event, Event::CheckpointCommitted { .. }));
            self.events.remove(routine.filter(|&index| index < MAX_EVENTS / 2).unwrap_or(0));
        }
        self.events.push_back(logged);
    }

    fn details(&mut self, container: &str, host: &str) -> &mut ContainerDetails {
        let new = || ContainerDetails { host: host.into(), ..ContainerDetails::default() };
        self.container_details.entry(container.into()).or_insert_with(new)
    }
}

/// The state of a running job, which the main loop writes and the status page reads.
#[derive(Clone, Default)]
pub(crate) struct SharedStatus {
    snapshot: Arc<Mutex<Snapshot>>,
    pub recorder: Arc<Mutex<Recorder>>,
}

impl SharedStatus {
    pub fn add_event(&self, event: LoggedEvent) {
        self.snapshot.lock().add_event(event);
    }

    pub fn set_summary(&self, seconds: f64, summary: &Summary) {
        summary.progress.iter().for_each(|progress| self.recorder.lock().add_sample(seconds, progress));
        self.snapshot.lock().summary = summary.clone();
    }

    /// How far the job has come, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.snapshot.lock().summary.progress.as_ref().map_or(0.0, |progress| progress.done)
    }

    fn snapshot(&self) -> Snapshot {
        let recorder = self.recorder.lock();
        let mut snapshot = Snapshot { activity: recorder.activity(), ..self.snapshot.lock().clone() };
        if snapshot.summary.counters.is_empty() {
            snapshot.summary.counters = recorder.counters();
        }
        snapshot
    }
}
