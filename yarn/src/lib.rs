//! YARN's REST and IPC protocols, without a JVM.
//!
//! A client submits and follows applications with [`RestClient`]. An ApplicationMaster gets containers
//! from the ResourceManager through [`AppMaster`], and runs commands in them through [`NodeManagers`].
//! [`Login`] says whom a client acts as. IPC, SASL and GSSAPI are those of the crate hadoop-native.

mod app_master;
mod container;
mod credentials;
mod environment;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod http;
mod ids;
mod ipc;
mod kerberos;
mod launch;
mod login;
mod logs;
mod messages;
mod node_managers;
mod rest;
mod retry;
mod scheduler_address;
#[cfg(test)]
mod tests;
mod tls;
mod token;

pub use app_master::{Allocation, AppMaster, ContainerRequests, Registration};
pub use container::{Completion, Container, Exit, Resources};
pub use credentials::Credentials;
pub use error::{Error, Result};
pub use ids::{ApplicationId, ContainerId, ParseIdError};
pub use launch::{Acls, Launch, LocalFile};
pub use login::Login;
pub use logs::{ArchivedLog, LogTail, read_log_archive};
pub use node_managers::NodeManagers;
pub use rest::{
    ApplicationReport, ApplicationState, Attempt, ClusterInfo, FinalStatus, NewApplication, Node, Queue,
    RestClient, Submission,
};
