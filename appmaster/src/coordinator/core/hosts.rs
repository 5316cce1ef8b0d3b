//! Avoiding hosts on which containers keep failing, but never the last host.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::outbox::Outbox;
use crate::coordinator::ClusterRequest;

const FAILURES_TO_AVOID: u32 = 3;
/// If no other host has room for this long, a doubtful host is better than none.
const STARVATION_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Hosts {
    /// The failures on each host that has given the job a container.
    failures: BTreeMap<String, u32>,
    avoided: BTreeSet<String>,
    /// When the job last got a container or lacked none.
    last_served: Duration,
}

impl Hosts {
    pub fn note_grant(&mut self, host: &str, now: Duration) {
        self.failures.entry(host.into()).or_default();
        self.last_served = now;
    }

    pub fn note_failure(&mut self, host: &str, out: &mut Outbox) {
        let has_other = self.failures.keys().any(|other| other != host && !self.avoided.contains(other));
        let failures = self.failures.entry(host.into()).or_default();
        *failures += 1;
        if *failures >= FAILURES_TO_AVOID && has_other && self.avoided.insert(host.into()) {
            out.notice(format!("avoiding the node {host}, where {failures} containers have failed"));
            out.request(ClusterRequest::Avoid(self.avoided.clone()));
        }
    }

    pub fn watch_starvation(&mut self, is_asking: bool, out: &mut Outbox) {
        if !is_asking {
            self.last_served = out.now;
        } else if out.now - self.last_served > STARVATION_TIMEOUT && !self.avoided.is_empty() {
            self.avoided.clear();
            out.notice("no other node has room, so the avoided ones are tried again".into());
            out.request(ClusterRequest::Avoid(BTreeSet::new()));
        }
    }
}
