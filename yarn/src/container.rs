//! Containers: their size, where they are, and how they ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ContainerId, messages};

/// An amount of memory and processors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    /// Memory in MiB.
    pub memory_mb: u64,
    /// Virtual cores.
    pub cores: u32,
}

impl Resources {
    /// Negative amounts, such as the headroom of a queue that is over its limit, become zero.
    pub(crate) fn from_message(message: &messages::Resource) -> Resources {
        Resources {
            memory_mb: message.memory_mb().try_into().unwrap_or(0),
            cores: message.cores().try_into().unwrap_or(0),
        }
    }

    pub(crate) fn to_message(self) -> messages::Resource {
        messages::Resource {
            memory_mb: Some(self.memory_mb.try_into().unwrap_or(i64::MAX)),
            cores: Some(self.cores.try_into().unwrap_or(i32::MAX)),
        }
    }
}

/// A container that the application holds.
#[derive(Clone, Debug)]
pub struct Container {
    /// The id that the ResourceManager gave the container.
    pub id: ContainerId,
    /// The host name of the container's node.
    pub host: String,
    /// The container's node, as `host:port`.
    pub node: String,
    /// Where the NodeManager serves logs, as `host:port`.
    pub node_http_address: String,
    pub(crate) token: Option<messages::Token>,
}

impl Container {
    pub(crate) fn from_message(message: &messages::Container) -> Option<Container> {
        let node = message.node.as_ref()?;
        Some(Container {
            id: ContainerId::from_message(message.id.as_ref()?)?,
            host: node.host().into(),
            node: node.address(),
            node_http_address: message.node_http_address().into(),
            token: message.token.clone(),
        })
    }
}

/// The end of a container.
#[derive(Clone, Debug)]
pub struct Completion {
    /// The container.
    pub id: ContainerId,
    /// How it ended.
    pub exit: Exit,
    /// YARN's explanation, which after a failure includes the end of the container's `stderr` log.
    pub diagnostics: String,
}

impl Completion {
    pub(crate) fn from_message(message: &messages::ContainerStatus) -> Option<Completion> {
        Some(Completion {
            id: ContainerId::from_message(message.id.as_ref()?)?,
            exit: message.exit_status.map_or(Exit::NeverRan, Exit::from_status),
            diagnostics: message.diagnostics().into(),
        })
    }
}

/// How a container ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The process's exit code: 128 plus the signal's number if a signal ended it.
    Code(i32),
    /// The container was released, was not started in time, or was lost with its node.
    Aborted,
    /// The node's disks are bad or full.
    DisksFailed,
    /// The scheduler took the container back for another application.
    Preempted,
    /// The container went over its limit of virtual memory.
    VirtualMemory,
    /// The container went over its limit of physical memory.
    PhysicalMemory,
    /// The ApplicationMaster stopped the container.
    StoppedByAppMaster,
    /// The ResourceManager had the container killed.
    KilledByResourceManager,
    /// The container outlived its application.
    ApplicationEnded,
    /// The NodeManager needed the room.
    KilledByNodeScheduler,
    /// The container's logs grew too large.
    ExcessLogs,
    /// The container has no exit code, as when its files could not be fetched.
    NeverRan,
}

impl Exit {
    fn from_status(status: i32) -> Exit {
        match status {
            -100 => Exit::Aborted,
            -101 => Exit::DisksFailed,
            -102 => Exit::Preempted,
            -103 => Exit::VirtualMemory,
            -104 => Exit::PhysicalMemory,
            -105 => Exit::StoppedByAppMaster,
            -106 => Exit::KilledByResourceManager,
            -107 => Exit::ApplicationEnded,
            -108 => Exit::KilledByNodeScheduler,
            -109 => Exit::ExcessLogs,
            -1000 => Exit::NeverRan,
            code => Exit::Code(code),
        }
    }
}

/// Completes the sentence "The container ...".
impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Exit::Code(code) => return write!(f, "exited with code {code}"),
            Exit::Aborted => "was released or lost with its node",
            Exit::DisksFailed => "lost its node's disks",
            Exit::Preempted => "was preempted",
            Exit::VirtualMemory => "went over its virtual memory limit",
            Exit::PhysicalMemory => "went over its memory limit",
            Exit::StoppedByAppMaster => "was stopped by the ApplicationMaster",
            Exit::KilledByResourceManager => "was killed by the ResourceManager",
            Exit::ApplicationEnded => "outlived its application",
            Exit::KilledByNodeScheduler => "was killed by its NodeManager to make room",
            Exit::ExcessLogs => "wrote more logs than its node allows",
            Exit::NeverRan => "could not be started",
        })
    }
}
