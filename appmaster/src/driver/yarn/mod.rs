//! The ApplicationMaster's life, from its registration to its last word.

mod cluster;
mod stop_request;

use std::net::TcpListener;

use newt_net::wire;
use newt_protocol::{Event, LoggedEvent, ProgramId, RunOptions, Status, Summary};
use newt_yarn::{AppMaster, Credentials, FinalStatus, Launch};
use tokio::sync::mpsc::unbounded_channel;

use self::cluster::{Cluster, LogLinks};
use super::{Driver, Observer, Signal, blocking, clerk};
use crate::error::{Error, Result};
use crate::launch::{job_host, node_host, secret_in, yarn_variable};
use crate::status::{self, Audience};
use crate::{Role, YarnAssignment};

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
            status::serve(listener, Audience::proxies(&settings), driver.board.clone())?;
        }
        let (mut master, registration) =
            AppMaster::register(&settings, &credentials, &node_name, page.as_deref()).await?;
        let outcome = match prepared {
            Ok(Prepared::Over(summary)) => Ok(*summary),
            Ok(Prepared::Ready(driver, launch)) => {
                driver.signals.send(Signal::Log(own_grant));
                stop_request::watch(&driver)?;
                let mut cluster = Cluster::new(&mut master, &driver, *launch, links);
                registration.survivors.into_iter().for_each(|survivor| cluster.hold(survivor, true));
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
    let Some(spec) = clerk::persist(|| directory.spec())? else {
        // An earlier attempt got through all but telling YARN.
        let summary = directory.summary()?.ok_or(Error::Launch("its job directory"))?;
        return Ok(Prepared::Over(Box::new(summary)));
    };
    if !programs.contains(&spec.program) {
        return Err(Error::OtherProgram(spec.program));
    }
    crate::reserve_descriptors(&spec)?;
    let launch = clerk::persist(|| {
        assignment.launch(&directory, Role::YarnWorker, credentials.clone(), &spec.run.scheduling)
    })?;
    Ok(Prepared::Ready(
        Box::new(Driver::new(directory, spec, secret_in(&credentials)?, host)?),
        Box::new(launch),
    ))
}

/// The job comes first: there is no page if it could take the port that a worker on this node needs.
fn page_listener(host: &str, options: &RunOptions) -> Option<TcpListener> {
    if options
        .ports
        .is_some_and(|ports| u32::from(ports.last - ports.first) <= options.containers + options.spares)
    {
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
        if !matches!(event.event, Event::Measured(_)) {
            tracing::info!("{:?}", event.event);
        }
    }

    fn status(&mut self, _: &Summary) {}
}
