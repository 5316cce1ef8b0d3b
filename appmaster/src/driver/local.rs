//! Running a job on this machine, with child processes of the client as its containers.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use newt_jobdir::Assignment;
use newt_net::Secret;
use newt_protocol::{JobSpec, Summary};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::message::Sender;
use super::{Driver, Observer};
use crate::coordinator::{ClusterRequest, ContainerName, Exit, Input, StopReason};
use crate::error::Result;
use crate::launch::{LocalWorkers, WorkerAssignment};
use crate::status::{self, AllowedClients};

const LOOPBACK: &str = "127.0.0.1";
const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

/// Runs the job in `job`'s directory on this machine. Ctrl-C stops it at a checkpoint. The status page is
/// served on `page`.
pub fn run_locally(
    job: Assignment,
    spec: JobSpec,
    workers: LocalWorkers,
    page: Option<TcpListener>,
    observer: &mut dyn Observer,
) -> Result<Summary> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let secret = Secret::generate()?;
        let driver = Driver::new(job.open(), spec, secret.clone(), LOOPBACK)?;
        if let Some(listener) = page {
            status::serve(listener, AllowedClients::ThisMachine, driver.status.clone())?;
        }
        let stops = [(SignalKind::interrupt(), "Ctrl-C"), (SignalKind::terminate(), "SIGTERM")];
        for (kind, name) in stops.into_iter().filter(|_| observer.heeds_signals()) {
            let (mut arrivals, sender) = (signal(kind)?, driver.sender.clone());
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() {
                    sender.input(Input::Stop(StopReason::Signal(name)));
                }
            });
        }
        let (requests, inbox) = unbounded_channel();
        let children = tokio::spawn(provide(job, workers, secret, inbox, driver.sender.clone()));
        let outcome = driver.run(requests, observer).await;
        let _ = children.await;
        outcome
    });
    runtime.shutdown_background();
    outcome
}

/// Grants whatever is asked for. When the requests end, so do all children.
async fn provide(
    job: Assignment,
    workers: LocalWorkers,
    secret: Secret,
    mut requests: UnboundedReceiver<ClusterRequest>,
    sender: Sender,
) {
    // As on YARN, names sort by age, so a warm spare is chosen before a container that has just started.
    let mut names =
        (1..).map(|number| ContainerName::from(format!("local-{}-{number:06}", std::process::id())));
    // Dropping a child's entry kills the child.
    let mut kill_switches = HashMap::new();
    let mut children = JoinSet::new();
    // The coordinator says after each grant how many containers it still lacks, and those may be on their way.
    let mut unanswered = HashSet::new();
    while let Some(request) = requests.recv().await {
        match request {
            ClusterRequest::Want(count) => {
                for name in names.by_ref().take(count.saturating_sub(unanswered.len())) {
                    unanswered.insert(name.clone());
                    sender.input(Input::Granted { name, host: LOOPBACK.into() });
                }
            }
            ClusterRequest::Launch(name) => {
                unanswered.remove(&name);
                let (kill_switch, killed) = oneshot::channel::<()>();
                kill_switches.insert(name.clone(), kill_switch);
                let (job, secret, sender) = (job.clone(), secret.clone(), sender.clone());
                let assignment =
                    WorkerAssignment { job, secret, container: name.to_string(), host: LOOPBACK.into() };
                let command = workers.command().into();
                children.spawn(async move {
                    let (exit, how) = match run_child(command, &assignment, killed).await {
                        Ok(status) if matches!(status.signal(), Some(SIGKILL | SIGTERM)) => {
                            (Exit::Killed, format!("it ended with {status}"))
                        }
                        Ok(status) => (Exit::Crashed, format!("it ended with {status}")),
                        Err(error) => (Exit::Killed, format!("it could not be started: {error}")),
                    };
                    sender.input(Input::Exited(name, exit, how));
                });
            }
            ClusterRequest::Release { name, .. } => {
                unanswered.remove(&name);
                kill_switches.remove(&name);
            }
            ClusterRequest::Avoid(_) => {}
        }
    }
    kill_switches.clear();
    children.join_all().await;
}

async fn run_child(
    mut command: Command,
    assignment: &WorkerAssignment,
    killed: oneshot::Receiver<()>,
) -> io::Result<ExitStatus> {
    let mut child = command
        .stdin(Stdio::piped())
        // Ctrl-C must reach only the coordinator, which takes a last checkpoint.
        .process_group(0)
        .spawn()?;
    // The child exits when this pipe closes.
    let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let line = serde_json::to_string(assignment)? + "\n";
    let exited = async {
        // If the child dies before it has read the line, its exit status says more than the write's error.
        let _ = stdin.write_all(line.as_bytes()).await;
        child.wait().await
    };
    tokio::select! {
        status = exited => return status,
        _ = killed => {}
    }
    child.kill().await?;
    child.wait().await
}
