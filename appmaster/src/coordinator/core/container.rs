//! What the pool knows of one container, and the ways in which a container is lost.

use std::time::Duration;

use humantime::format_duration;
use newt_protocol::Hello;

use crate::coordinator::{ContainerName, Exit};

/// A container that the job holds and counts on.
#[derive(Default)]
pub struct Container {
    pub host: String,
    /// The worker's introduction, once the worker has connected.
    pub hello: Option<Hello>,
    /// When the container was granted, or its worker last reported.
    pub last_heard: Duration,
    /// Whether an earlier coordinator started the worker.
    pub is_survivor: bool,
    /// Why the cluster wants the container back, if it does.
    pub reclaim: Option<Reclaim>,
    /// Whether `--chaos` has told the worker to crash.
    pub is_chaos_victim: bool,
    /// In bytes, as of the last heartbeat.
    pub peak_memory: u64,
    /// `None` until the worker is first given work.
    pub epochs: Option<EpochRange>,
}

/// The epochs in which a container may have died, by their numbers: from the last one in which the container was
/// seen alive to the last one in which it was given work.
#[derive(Clone, Copy)]
pub struct EpochRange {
    pub first: u32,
    pub last: u32,
}

/// Why the cluster has announced that it will take a container back.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Reclaim {
    #[error("it was preempted")]
    Preemption,
    #[error("its node is being decommissioned")]
    Decommissioning,
}

/// Why the job has lost a container. The text goes into the event log and into errors.
#[derive(Debug, thiserror::Error)]
pub enum LossCause {
    /// The cluster has reported the exit, with these diagnostics.
    #[error("{0}")]
    Exited(String),
    #[error("{0}")]
    LaunchFailed(String),
    #[error(transparent)]
    Reclaimed(Reclaim),
    #[error("its connection closed")]
    Disconnected,
    #[error("its connection closed, and its node does not say why")]
    Unexplained,
    /// The worker has connected a second time, so its process lives but has left its epoch.
    #[error("it lost its connection to the coordinator")]
    Reconnected,
    #[error("it was silent for {} (--heartbeat-timeout)", format_duration(*.0))]
    Silent(Duration),
    #[error("it did not find the new coordinator in {}", format_duration(*.0))]
    NeverAdopted(Duration),
    #[error("its worker did not report within {}", format_duration(*.0))]
    NeverStarted(Duration),
    /// The worker could not reach another worker, or be reached, although both are alive.
    #[error("the network failed {0}")]
    Network(String),
}

/// A lost container, with all that will ever be known of the cause.
pub struct ContainerExit {
    pub name: ContainerName,
    pub container: Container,
    pub exit: Exit,
    pub cause: LossCause,
}
