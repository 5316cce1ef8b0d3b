//! How a worker learns its job, and on which address a process listens.

use std::env;
use std::io::{self, BufRead};

use newt_jobdir::Assignment;
use newt_net::Secret;
use newt_yarn::Credentials;
use serde::{Deserialize, Serialize};

use super::yarn::YarnAssignment;
use crate::address::reachable_host;
use crate::error::{Error, Result};

/// What a worker needs to know at its start.
#[derive(Serialize, Deserialize)]
pub struct WorkerAssignment {
    /// The worker's job.
    pub job: Assignment,
    /// The job's secret.
    pub secret: Secret,
    /// The name of the worker's container.
    pub container: String,
    /// The name or address to listen on.
    pub host: String,
}

impl WorkerAssignment {
    /// Reads the line that a local coordinator writes to its child. The process exits when that pipe closes,
    /// so a worker cannot outlive its coordinator, however the coordinator dies.
    pub fn from_parent() -> Result<WorkerAssignment> {
        let mut line = String::new();
        io::stdin().lock().read_line(&mut line)?;
        let assignment =
            serde_json::from_str(&line).map_err(|_| Error::Launch("its parent's instructions"))?;
        std::thread::Builder::new().name("parent_watch".into()).stack_size(64 << 10).spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(1);
        })?;
        Ok(assignment)
    }

    /// Reads what the NodeManager has set up.
    pub fn from_yarn() -> Result<WorkerAssignment> {
        let assignment = YarnAssignment::of_this_container()?;
        Ok(WorkerAssignment {
            host: job_host(&assignment)?,
            job: assignment.job,
            secret: secret_in(&Credentials::from_environment()?)?,
            container: yarn_variable("CONTAINER_ID")?,
        })
    }
}

pub(crate) fn secret_in(credentials: &Credentials) -> Result<Secret> {
    credentials.secret(Secret::ALIAS).and_then(Secret::from_bytes).ok_or(Error::Launch("the job's secret"))
}

/// Where to listen on the NodeManager's network, over which YARN reaches this node.
pub(crate) fn node_host(assignment: &YarnAssignment) -> Result<String> {
    Ok(reachable_host(&yarn_variable("NM_HOST")?, &assignment.job, &assignment.executable.url))
}

/// Where to listen for the job's own processes. A node with several networks can name another than YARN's.
pub(crate) fn job_host(assignment: &YarnAssignment) -> Result<String> {
    env::var("NEWT_HOST").ok().filter(|host| !host.is_empty()).map_or_else(|| node_host(assignment), Ok)
}

pub(crate) fn yarn_variable(name: &'static str) -> Result<String> {
    env::var(name).map_err(|_| Error::Launch(name))
}
