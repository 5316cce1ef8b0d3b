//! What a container's threads share during one epoch: a span of time with a fixed set of containers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use newt_protocol::{CheckpointRequest, EpochAssignment, Progress, RankPhase};
use parking_lot::Mutex;

use crate::job::Job;
use crate::transport::{BlockedState, Transport, WaitClock};

pub(crate) struct Context {
    pub job: Arc<Job>,
    pub assignment: EpochAssignment,
    pub transport: Arc<Transport>,
    /// The checkpoint that the coordinator asked for last.
    pub checkpoint_request: Mutex<Option<CheckpointRequest>>,
    pub progress: Mutex<Option<Progress>>,
}

/// What a rank is doing, for heartbeats and error messages.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Activity {
    pub superstep: AtomicU64,
    /// The number of the last checkpoint that the rank took in this epoch.
    pub checkpoint: AtomicU64,
    pub phase: Mutex<RankPhase>,
    pub blocked: Mutex<BlockedState>,
    pub waited: Arc<WaitClock>,
    /// A copy of the rank's counters, which the rank renews at a stage's end if `wants_counters` is set.
    pub counters: Mutex<BTreeMap<String, u64>>,
    pub wants_counters: AtomicBool,
}
