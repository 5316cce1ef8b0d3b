//! A worker process: it finds the job's coordinator, obeys it, and looks for a successor if that one is lost.

mod host;

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use newt_jobdir::layout;
use newt_net::{Channel, Secret, Tls, wire};
use newt_protocol::{
    Claim, Heartbeat, Hello, JobSpec, Report, RunOptions, Stored, Summary, TaskReport, WorkerCommand,
};
use newt_storage::{Location, Storage};

pub(crate) use self::host::Host;
use crate::context::Job;
use crate::{Engine, threads};

const SEARCH_INTERVAL: Duration = Duration::from_millis(200);

/// Where a worker runs, and for which job.
pub struct Site {
    /// The way to the job directory, the input and the output.
    pub storage: Storage,
    /// The job directory.
    pub job_dir: Location,
    /// The job's secret.
    pub secret: Secret,
    /// The name by which the coordinator knows this container.
    pub container: String,
    /// The host name to listen on.
    pub host: String,
    /// How many cores the container can count on having to itself. Ranks spin only if each has one.
    pub free_cores: usize,
    /// A directory on this machine for files that nobody else needs.
    pub scratch: PathBuf,
}

impl Site {
    pub(crate) fn job(&self, spec: JobSpec, report: impl Fn(Report) + Send + Sync + 'static) -> Arc<Job> {
        let (storage, directory, scratch) =
            (self.storage.clone(), self.job_dir.clone(), self.scratch.clone());
        Arc::new(Job { spec, storage, directory, scratch, report: Box::new(report) })
    }
}

/// What carries out a coordinator's orders in a worker. It never blocks its caller.
pub trait Service {
    /// Acts on an order.
    fn obey(&mut self, order: WorkerCommand) -> io::Result<()>;

    /// How the work is getting on.
    fn heartbeat(&self) -> Heartbeat;

    /// Where other containers reach this one, if they do, and the ranks that it ran last.
    fn introduction(&self) -> (SocketAddr, Vec<u32>) {
        ((Ipv4Addr::UNSPECIFIED, 0).into(), Vec::new())
    }
}

/// Why a worker gave up.
#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    /// It could not get a socket or a thread.
    #[error(transparent)]
    System(#[from] io::Error),
    /// No coordinator took charge in time.
    #[error("no coordinator for {waited:?} (--orphan-timeout); the last try gave: {cause}")]
    Orphaned {
        /// The timeout.
        waited: Duration,
        /// What went wrong last.
        cause: String,
    },
}

enum Input {
    /// From the coordinator of this generation.
    WorkerCommand(u32, WorkerCommand),
    Closed(u32),
    Report(Report),
}

/// Serves a BSP job until a coordinator dismisses this worker, the job ends, or no coordinator can be found.
pub fn work(site: &Site, spec: JobSpec, engine: Engine) -> Result<(), WorkerError> {
    serve(site, spec, |job| Host::new(site, job, engine))
}

/// Like [`work`], with any service.
pub fn serve<S: Service>(
    site: &Site,
    spec: JobSpec,
    service: impl FnOnce(Arc<Job>) -> io::Result<S>,
) -> Result<(), WorkerError> {
    let (sender, inputs) = mpsc::channel();
    let (options, reports) = (spec.run.clone(), sender.clone());
    let host = service(site.job(spec, move |report| _ = reports.send(Input::Report(report))))?;
    let mut worker = Worker { site, options, host, sender, inputs, last_heard: Instant::now() };
    while let Some((generation, stream)) = worker.find_coordinator()? {
        let served = worker.serve(generation, &stream);
        let _ = stream.socket().shutdown(Shutdown::Both);
        match served? {
            Parting::Dismissed => break,
            Parting::Lost(cause) => tracing::warn!("lost the coordinator: {cause}"),
        }
        // Whoever takes charge will go back to a checkpoint, so computing on would be wasted.
        worker.host.obey(WorkerCommand::Halt)?;
    }
    Ok(())
}

enum Parting {
    Dismissed,
    Lost(String),
}

struct Worker<'a, S> {
    site: &'a Site,
    options: RunOptions,
    host: S,
    sender: Sender<Input>,
    inputs: Receiver<Input>,
    last_heard: Instant,
}

impl<S: Service> Worker<'_, S> {
    /// Connects to the newest coordinator. `None` means that the job is over.
    fn find_coordinator(&self) -> Result<Option<(u32, Arc<Channel>)>, WorkerError> {
        loop {
            let cause = match self.newest_claim().and_then(|claim| self.call(&claim)) {
                Ok(connection) => return Ok(Some(connection)),
                Err(_) if self.job_is_over() => return Ok(None),
                Err(cause) => cause,
            };
            self.stay_patient(format!("{cause:#}"))?;
            std::thread::sleep(SEARCH_INTERVAL);
        }
    }

    fn stay_patient(&self, cause: String) -> Result<(), WorkerError> {
        let waited = self.options.orphan_timeout;
        if self.last_heard.elapsed() < waited { Ok(()) } else { Err(WorkerError::Orphaned { waited, cause }) }
    }

    fn newest_claim(&self) -> anyhow::Result<Claim> {
        let Site { storage, job_dir, .. } = self.site;
        let claims = storage.list(&job_dir.join(layout::COORDINATORS))?;
        let newest = claims.iter().rfind(|entry| entry.location.name().parse::<u32>().is_ok());
        let newest = newest.ok_or_else(|| anyhow::anyhow!("{job_dir} names no coordinator"))?;
        Ok(Claim::from_json(&storage.read(&newest.location)?)?)
    }

    fn job_is_over(&self) -> bool {
        match self.site.storage.read(&self.site.job_dir.join(layout::SUMMARY)) {
            Ok(json) => Summary::from_json(&json).is_ok_and(|summary| summary.status.is_over()),
            Err(_) => matches!(self.site.storage.stat(&self.site.job_dir), Ok(None)),
        }
    }

    fn call(&self, claim: &Claim) -> anyhow::Result<(u32, Arc<Channel>)> {
        let timeout = self.options.heartbeat_timeout;
        let connect = || {
            let stream = TcpStream::connect_timeout(&claim.address, timeout)?;
            stream.set_nodelay(true)?;
            stream.set_write_timeout(Some(timeout))?;
            stream.set_read_timeout(Some(timeout))?;
            self.site.secret.call(&stream)?;
            let channel =
                Channel::open(stream, Tls::for_job(&self.options, &self.site.secret)?.as_ref(), true)?;
            channel.socket().set_read_timeout(None)?;
            io::Result::Ok((claim.generation, Arc::new(channel)))
        };
        connect().map_err(|error| anyhow::anyhow!("from {} to {}: {error}", self.site.host, claim.address))
    }

    fn heartbeat(&self) -> Report {
        Report::Heartbeat(Heartbeat { peak_memory: peak_memory().unwrap_or(0), ..self.host.heartbeat() })
    }

    fn serve(&mut self, generation: u32, stream: &Arc<Channel>) -> Result<Parting, WorkerError> {
        let (channel, sender) = (stream.clone(), self.sender.clone());
        threads::spawn_helper("orders", move || {
            let mut orders = BufReader::new(&*channel);
            while let Ok(order) = wire::read(&mut orders) {
                let _ = sender.send(Input::WorkerCommand(generation, order));
            }
            let _ = sender.send(Input::Closed(generation));
        })?;
        let Site { container, host, .. } = self.site;
        let (pid, (address, ranks)) = (std::process::id(), self.host.introduction());
        let mut to_send = Some(Report::Hello(Hello {
            container: container.clone(),
            host: host.clone(),
            pid,
            address,
            ranks,
        }));
        let mut next_heartbeat = Instant::now();
        loop {
            if let Some(Err(error)) =
                to_send.take().map(|report| (&**stream).write_all(&wire::encode(&report)))
            {
                // A dismissal may have come just before the connection closed.
                let dismissed = self
                    .inputs
                    .try_iter()
                    .any(|input| matches!(input, Input::WorkerCommand(_, WorkerCommand::Exit)));
                return Ok(if dismissed { Parting::Dismissed } else { Parting::Lost(error.to_string()) });
            }
            let wait = next_heartbeat.checked_duration_since(Instant::now());
            match wait.and_then(|wait| self.inputs.recv_timeout(wait).ok()) {
                Some(Input::WorkerCommand(from, WorkerCommand::Exit)) if from == generation => {
                    return Ok(Parting::Dismissed);
                }
                Some(Input::WorkerCommand(from, order)) if from == generation => {
                    self.last_heard = Instant::now();
                    self.host.obey(order)?;
                }
                Some(Input::Closed(from)) if from == generation => {
                    return Ok(Parting::Lost("it hung up".into()));
                }
                Some(Input::WorkerCommand(..) | Input::Closed(_)) => {}
                Some(Input::Report(report)) => {
                    // However short the job was, its coordinator gets to know of the time and memory that it took.
                    if matches!(
                        report,
                        Report::Finished { .. } | Report::Failed(..) | Report::Tasks(_, TaskReport::Done(..))
                    ) {
                        let _ = (&**stream).write_all(&wire::encode(&self.heartbeat()));
                    }
                    to_send = Some(report);
                }
                None => {
                    if self.last_heard.elapsed() > self.options.heartbeat_timeout {
                        if self.job_is_over()
                            || self.newest_claim().is_ok_and(|claim| claim.generation > generation)
                        {
                            return Ok(Parting::Lost("it fell silent".into()));
                        }
                        self.stay_patient("it is silent".into())?;
                    }
                    to_send = Some(self.heartbeat());
                    next_heartbeat = Instant::now() + self.options.heartbeat_interval();
                }
            }
        }
    }
}

/// The most memory that this process has had resident, where the system tells.
fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kibibytes.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
