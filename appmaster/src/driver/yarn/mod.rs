//! The ApplicationMaster's life, from its registration with YARN to the report of its final status.

mod cluster;

use std::net::TcpListener;
use std::time::Duration;

use newt_jobdir::layout;
use newt_net::wire;
use newt_protocol::{Event, LoggedEvent, ProgramId, RunOptions, Status, Summary};
use newt_yarn::{AppMaster, Credentials, FinalStatus, Launch};
use tokio::sync::mpsc::unbounded_channel;

use self::cluster::{Cluster, LogLinks};
use super::commit_thread::retry;
use super::message::Message;
use super::{Driver, Observer, blocking};
use crate::coordinator::{Input, StopReason};
use crate::error::{Error, Result};
use crate::launch::{job_host, node_host, secret_in, yarn_variable};
use crate::status::{self, AllowedClients};
use crate::{Role, YarnAssignment};

const KILL_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Coordinates the job of the YARN container that this process runs in, and reports its status to YARN. The job's
/// program must be among this executable's `programs`.
pub fn run_on_yarn(programs: Vec<ProgramId>) -> Result<Status> {
    let assignment = YarnAssignment::of_this_container()?;
    let (credentials, host) = (Credentials::from_environment()?, job_host(&assignment)?);
    let page_host = node_host(&assignment)?;
    let settings = assignment.job.settings.clone().ok_or(Error::Launch("Hadoop's settings"))?;
    let links = LogLinks { scheme: settings.web_scheme(), user: assignment.job.user.clone() };
    let node_name = yarn_variable("NM_HOST")?;
    let own_node = format!("{node_name}:{}", yarn_variable("NM_HTTP_PORT")?);
    let own_grant = links.event(&yarn_variable("CONTAINER_ID")?, &node_name, &own_node);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let for_workers = credentials.for_workers();
        let prepared = blocking(move || prepare(&assignment, &programs, for_workers, &host)).await;
        let mut page = None;
        if let Ok(Prepared::Ready(driver, _)) = &prepared
            && let Some(listener) = page_listener(&page_host, &driver.spec.run)
        {
            page = Some(format!("http://{}/", listener.local_addr()?));
            status::serve(listener, AllowedClients::proxies(&settings), driver.status.clone())?;
        }
        let (mut master, registration) =
            AppMaster::register(&settings, &credentials, &node_name, page.as_deref()).await?;
        let outcome = match prepared {
            Ok(Prepared::Over(summary)) => Ok(*summary),
            Ok(Prepared::Ready(driver, launch)) => {
                driver.sender.send(Message::Log(own_grant));
                watch_for_kill(&driver)?;
                let mut cluster = Cluster::new(&mut master, &driver, *launch, links);
                registration.survivors.into_iter().for_each(|survivor| cluster.add_container(survivor, true));
                let ((requests, inbox), mut log) = (unbounded_channel(), Log);
                tokio::join!(driver.run(requests, &mut log), cluster.provide(inbox)).0
            }
            Err(error) => Err(error),
        };
        let (status, diagnostics) = match outcome {
            Ok(summary) => (summary.status, summary.error.unwrap_or_default()),
            Err(error @ Error::JobDir(newt_jobdir::Error::Superseded)) => return Err(error),
            Err(error) => (Status::Failed, error.to_string()),
        };
        let final_status = match status {
            Status::Succeeded => FinalStatus::Succeeded,
            Status::Killed => FinalStatus::Killed,
            _ => FinalStatus::Failed,
        };
        master.finish(final_status, &diagnostics).await?;
        Ok(status)
    });
    runtime.shutdown_background();
    outcome
}

enum Prepared {
    Ready(Box<Driver>, Box<Launch>),
    Over(Box<Summary>),
}

fn prepare(
    assignment: &YarnAssignment,
    programs: &[ProgramId],
    credentials: Credentials,
    host: &str,
) -> Result<Prepared> {
    let directory = assignment.job.open();
    let Some(spec) = retry(|| directory.spec())? else {
        // An earlier attempt ended the job and cleared up, but did not get to tell YARN.
        let summary = directory.summary()?.ok_or(Error::Launch("its job directory"))?;
        return Ok(Prepared::Over(Box::new(summary)));
    };
    if !programs.contains(&spec.program) {
        return Err(Error::OtherProgram(spec.program));
    }
    crate::reserve_descriptors(&spec)?;
    let role = if spec.launch.is_empty() { Role::YarnWorker } else { Role::YarnBootstrap };
    let launch = retry(|| assignment.launch(&directory, &spec, role, credentials.clone()))?;
    let driver = Driver::new(directory, spec, secret_in(&credentials)?, host)?;
    Ok(Prepared::Ready(Box::new(driver), Box::new(launch)))
}

/// Looks for the file by which `kill` asks the job to stop. No client has a connection to the coordinator.
fn watch_for_kill(driver: &Driver) -> Result<()> {
    let Some(application_id) = &driver.spec.application_id else { return Ok(()) };
    let (directory, sender) = (driver.directory.clone(), driver.sender.clone());
    let request = directory.location().join(layout::stop_request(application_id));
    std::thread::Builder::new().name("stop_request".into()).spawn(move || {
        while !matches!(directory.storage().stat(&request), Ok(Some(_))) {
            std::thread::sleep(KILL_POLL_INTERVAL);
        }
        sender.input(Input::Stop(StopReason::KillCommand));
    })?;
    Ok(())
}

/// Listens for the status page, unless the page could take a port that a worker on this node needs.
fn page_listener(host: &str, options: &RunOptions) -> Option<TcpListener> {
    let workers = options.containers + options.spares;
    if options.ports.is_some_and(|ports| u32::from(ports.last - ports.first) <= workers) {
        tracing::warn!("there is no status page: --ports needs one port per container, and two more");
        return None;
    }
    wire::listen(host, options.ports)
        .inspect_err(|error| tracing::warn!("there is no status page: {error}"))
        .ok()
}

/// Puts the events in the ApplicationMaster's own log too.
struct Log;

impl Observer for Log {
    fn event(&mut self, event: &LoggedEvent) {
        if !matches!(event.event, Event::Measured(_) | Event::Printed(_)) {
            tracing::info!("{:?}", event.event);
        }
    }

    fn status(&mut self, _: &Summary) {}
}
