//! How a new process learns its role and its job.
//!
//! Command lines are fixed strings, so no shell ever sees a user's text. That text travels in files and pipes.

use std::env;
use std::io::{self, BufRead};

use newt_jobdir::{Assignment, JobDir, layout};
use newt_net::Secret;
use newt_protocol::SchedulingOptions;
use newt_storage::{Location, Storage};
use newt_yarn::{Acls, Credentials, Launch, LocalFile};
use serde::{Deserialize, Serialize};

use crate::address::reachable_host;
use crate::error::{Error, Result};

const EXECUTABLE_LINK: &str = "newt";

/// Has glibc 2.35 or later ask for huge pages for a worker's large allocations, which speeds up access to them.
pub(crate) const HUGE_PAGES: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");

/// What a process does when it is not the user's client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A worker that is a child of a local coordinator.
    LocalWorker,
    /// A worker in a YARN container.
    YarnWorker,
    /// The coordinator of a job on YARN.
    AppMaster,
}

impl Role {
    /// The role that a process's first argument selects.
    pub fn named(argument: &str) -> Option<Role> {
        [Role::LocalWorker, Role::YarnWorker, Role::AppMaster]
            .into_iter()
            .find(|role| role.argument() == argument)
    }

    pub(crate) fn argument(self) -> &'static str {
        match self {
            Role::LocalWorker => "__local-worker",
            Role::YarnWorker => "__yarn-worker",
            Role::AppMaster => "__yarn-appmaster",
        }
    }
}

/// What every container of a YARN application finds in its working directory.
#[derive(Clone, Serialize, Deserialize)]
pub struct YarnAssignment {
    /// The job.
    pub job: Assignment,
    /// The uploaded executable.
    pub executable: LocalFile,
}

impl YarnAssignment {
    /// Makes the assignment for an uploaded executable, and stores it in the job directory.
    pub fn store(job: Assignment, directory: &JobDir, executable: &Location) -> Result<YarnAssignment> {
        let executable = local_file(directory.storage(), executable, EXECUTABLE_LINK, true)?;
        let assignment = YarnAssignment { job, executable };
        let json = serde_json::to_vec(&assignment).map_err(io::Error::from)?;
        directory.storage().write(&directory.location().join(layout::LAUNCH), &json)?;
        Ok(assignment)
    }

    /// The uploaded executable that the job's last application was given.
    pub fn stored_executable(directory: &JobDir) -> Result<Option<Location>> {
        let json = match directory.storage().read(&directory.location().join(layout::LAUNCH)) {
            Err(error) if error.is_not_found() => return Ok(None),
            json => json?,
        };
        Ok(serde_json::from_slice(&json).ok().and_then(|it: YarnAssignment| it.executable.url.parse().ok()))
    }

    pub(crate) fn of_this_container() -> Result<YarnAssignment> {
        let json = std::fs::read(layout::LAUNCH).map_err(|_| Error::Launch(layout::LAUNCH))?;
        Ok(serde_json::from_slice(&json).map_err(io::Error::from)?)
    }

    /// How YARN starts a process of this job in `role`.
    pub fn launch(
        &self,
        directory: &JobDir,
        role: Role,
        credentials: Credentials,
        scheduling: &SchedulingOptions,
    ) -> Result<Launch, newt_jobdir::Error> {
        let stored = directory.location().join(layout::LAUNCH);
        let (argument, stored) =
            (role.argument(), local_file(directory.storage(), &stored, layout::LAUNCH, false)?);
        Ok(Launch {
            command: format!("exec ./{EXECUTABLE_LINK} {argument} 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"),
            environment: vec![(HUGE_PAGES.0.into(), HUGE_PAGES.1.into())],
            files: vec![self.executable.clone(), stored],
            credentials,
            acls: Acls { view: scheduling.view_acl.clone(), modify: scheduling.modify_acl.clone() },
        })
    }
}

fn local_file(
    storage: &Storage,
    at: &Location,
    link: &str,
    cached: bool,
) -> Result<LocalFile, newt_jobdir::Error> {
    let entry = storage.stat(at)?.ok_or_else(|| io::Error::other(format!("{at} has disappeared")))?;
    let (url, length, modified_ms) = (at.to_string(), entry.length, entry.modified_ms);
    Ok(LocalFile { link: link.into(), url, length, modified_ms, cached })
}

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
