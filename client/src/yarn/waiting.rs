//! Explains why YARN has not started an application yet.

use newt_yarn::{ApplicationReport, ApplicationState};

use crate::remedy::lookup;

/// Lower-case substrings of the scheduler's diagnostics, and what each means. The last entry matches any
/// text.
const CAUSES: [(&[&str], &str); 5] = [
    (
        &["am container is launched", "scheduler has assigned a container"],
        "a node is fetching and starting it",
    ),
    (&["cluster resource is empty"], "no node is running, or none has the job's --node-label"),
    (
        &["am resource limit exceeded", "exceed maximum am resource", "exceeds maximum am resource"],
        "the queue has reached its AM limit, the share that coordinators may take; wait for a job to end, or use another --queue",
    ),
    (
        &["maximum number of running", "max app", "maximum limit of runnable"],
        "the queue runs as many applications as it may; wait, or use another --queue",
    ),
    (&[""], "the queue is full, or no node has room; wait, or use another --queue"),
];

/// Explains the wait, if the application is waiting for its ApplicationMaster. A second line quotes YARN.
pub(super) fn explain(report: &ApplicationReport) -> Option<String> {
    let diagnostics =
        Some(report.diagnostics.trim()).filter(|_| report.state == ApplicationState::Accepted)?;
    let cause = match diagnostics {
        "" => "YARN gives no reason yet".into(),
        _ => format!("{}\n  YARN says: {diagnostics}", lookup(diagnostics, &CAUSES)?),
    };
    Some(format!("waiting for YARN to start the job's coordinator in queue {}: {cause}", report.queue))
}
