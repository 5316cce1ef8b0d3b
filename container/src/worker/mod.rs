//! A worker's main loop: it connects to the job's coordinator, passes commands to an [`Executor`], sends
//! reports and heartbeats back, and looks for a successor if the coordinator is lost.

mod rank_executor;
mod search;

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use newt_jobdir::JobDir;
use newt_net::{Channel, Secret, Tls, wire};
use newt_protocol::{Claim, Heartbeat, Hello, JobSpec, Report, RunOptions, TaskReport, WorkerCommand};

pub use self::rank_executor::work;
pub(crate) use self::rank_executor::{RankExecutor, make_ranks};
use self::search::Search;
use crate::job::Job;
use crate::procfs::peak_memory;
use crate::threads;

/// Where a worker runs, and for which job.
pub struct WorkerConfig {
    /// The job directory.
    pub job_dir: JobDir,
    /// The job's secret.
    pub secret: Secret,
    /// The name by which the coordinator knows this container.
    pub container: String,
    /// The host name to listen on.
    pub host: String,
    /// How many cores the container can count on having to itself. Ranks spin only if each has one.
    pub free_cores: usize,
    /// A directory on this machine for temporary files.
    pub scratch: PathBuf,
}

impl WorkerConfig {
    pub(crate) fn job(&self, spec: JobSpec, report: impl Fn(Report) + Send + Sync + 'static) -> Arc<Job> {
        let (storage, directory) = (self.job_dir.storage().clone(), self.job_dir.location().clone());
        Arc::new(Job { spec, storage, directory, scratch: self.scratch.clone(), report: Box::new(report) })
    }
}

/// Carries out a coordinator's commands in a worker. No method may block, or heartbeats would stop.
pub trait Executor {
    /// Acts on a command.
    fn handle(&mut self, command: WorkerCommand) -> io::Result<()>;

    /// The state of the work, for the coordinator. Its peak memory is that of the worker's child processes.
    fn heartbeat(&self) -> Heartbeat;

    /// The address for connections from other containers, if any, and the ranks that ran here last.
    fn introduction(&self) -> (SocketAddr, Vec<u32>) {
        ((Ipv4Addr::UNSPECIFIED, 0).into(), Vec::new())
    }
}

/// Why a worker gave up.
#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    /// The worker could not get a socket or a thread.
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

enum Event {
    /// A command from the coordinator of this generation. `None` means that its connection has closed.
    Command(u32, Option<WorkerCommand>),
    Report(Report),
}

/// Serves a job until a coordinator tells this worker to exit, the job ends, or no coordinator is found.
pub fn serve<E: Executor>(
    config: &WorkerConfig,
    spec: JobSpec,
    new_executor: impl FnOnce(Arc<Job>) -> io::Result<E>,
) -> Result<(), WorkerError> {
    let (sender, events) = mpsc::channel();
    let (options, reports) = (spec.run.clone(), sender.clone());
    let executor = new_executor(config.job(spec, move |report| _ = reports.send(Event::Report(report))))?;
    let mut worker = Worker { config, options, executor, sender, events, last_heard: Instant::now() };
    while let Some((generation, stream)) = worker.find_coordinator()? {
        let served = worker.serve(generation, &stream);
        let _ = stream.socket().shutdown(Shutdown::Both);
        match served? {
            DisconnectReason::Exit => break,
            DisconnectReason::Lost(cause) => tracing::warn!("lost the coordinator: {cause}"),
        }
        // The next coordinator will roll back to a checkpoint, so further computing would be wasted.
        worker.executor.handle(WorkerCommand::Halt)?;
    }
    Ok(())
}

enum DisconnectReason {
    Exit,
    Lost(String),
}

struct Worker<'a, E> {
    config: &'a WorkerConfig,
    options: RunOptions,
    executor: E,
    sender: Sender<Event>,
    events: Receiver<Event>,
    last_heard: Instant,
}

impl<E: Executor> Worker<'_, E> {
    /// Connects to the newest coordinator. `None` means that the job is over.
    fn find_coordinator(&self) -> Result<Option<(u32, Arc<Channel>)>, WorkerError> {
        let job_dir = &self.config.job_dir;
        let mut search = Search::new(job_dir, &self.options, Instant::now());
        loop {
            let connected = search.poll(Instant::now()).map_err(Into::into).and_then(|()| {
                let claim = search.claim.as_ref();
                self.connect(claim.with_context(|| format!("{} names no coordinator", job_dir.location()))?)
            });
            let cause = match connected {
                Ok(connection) => return Ok(Some(connection)),
                Err(_) if search.job_is_over() => return Ok(None),
                Err(cause) => cause,
            };
            self.check_orphan_timeout(format!("{cause:#}"))?;
            let wake = search.due.min(self.last_heard + self.options.orphan_timeout);
            std::thread::sleep(wake.saturating_duration_since(Instant::now()));
        }
    }

    fn check_orphan_timeout(&self, cause: String) -> Result<(), WorkerError> {
        let waited = self.options.orphan_timeout;
        if self.last_heard.elapsed() < waited { Ok(()) } else { Err(WorkerError::Orphaned { waited, cause }) }
    }

    fn connect(&self, claim: &Claim) -> anyhow::Result<(u32, Arc<Channel>)> {
        let timeout = self.options.heartbeat_timeout;
        let connect = || {
            let stream = TcpStream::connect_timeout(&claim.address, timeout)?;
            stream.set_nodelay(true)?;
            stream.set_write_timeout(Some(timeout))?;
            stream.set_read_timeout(Some(timeout))?;
            self.config.secret.call(&stream)?;
            let tls = Tls::for_job(&self.options, &self.config.secret)?;
            let channel = Channel::open(stream, tls.as_ref(), true)?;
            channel.socket().set_read_timeout(None)?;
            io::Result::Ok((claim.generation, Arc::new(channel)))
        };
        connect().map_err(|error| anyhow::anyhow!("from {} to {}: {error}", self.config.host, claim.address))
    }

    fn heartbeat(&self) -> Report {
        let mut heartbeat = self.executor.heartbeat();
        heartbeat.peak_memory += peak_memory().unwrap_or(0);
        Report::Heartbeat(heartbeat)
    }

    /// Serves the coordinator of one generation. Events from earlier connections are ignored.
    fn serve(&mut self, generation: u32, stream: &Arc<Channel>) -> Result<DisconnectReason, WorkerError> {
        let (channel, sender) = (stream.clone(), self.sender.clone());
        threads::spawn_helper("commands", move || {
            let mut commands = BufReader::new(&*channel);
            while let Ok(command) = wire::read(&mut commands) {
                let _ = sender.send(Event::Command(generation, Some(command)));
            }
            let _ = sender.send(Event::Command(generation, None));
        })?;
        let send = |report: &Report| (&**stream).write_all(&wire::encode(report));
        let (container, host) = (self.config.container.clone(), self.config.host.clone());
        let (pid, (address, ranks)) = (std::process::id(), self.executor.introduction());
        let mut sent = send(&Report::Hello(Hello { container, host, pid, address, ranks }));
        let (mut next_heartbeat, mut search) = (Instant::now(), None);
        loop {
            if let Err(error) = sent {
                // The command to exit may have arrived just before the connection closed.
                let is_exit = |event| matches!(event, Event::Command(_, Some(WorkerCommand::Exit)));
                if self.events.try_iter().any(is_exit) {
                    return Ok(DisconnectReason::Exit);
                }
                return Ok(DisconnectReason::Lost(error.to_string()));
            }
            let wait = next_heartbeat.checked_duration_since(Instant::now());
            match wait.and_then(|wait| self.events.recv_timeout(wait).ok()) {
                Some(Event::Command(from, _)) if from != generation => {}
                Some(Event::Command(_, None)) => return Ok(DisconnectReason::Lost("it hung up".into())),
                Some(Event::Command(_, Some(WorkerCommand::Exit))) => return Ok(DisconnectReason::Exit),
                Some(Event::Command(_, Some(command))) => {
                    (self.last_heard, search) = (Instant::now(), None);
                    self.executor.handle(command)?;
                }
                Some(Event::Report(report)) => {
                    // A heartbeat first tells the coordinator the time and memory of even the shortest job.
                    if let Report::Finished { .. }
                    | Report::Failed(..)
                    | Report::Tasks(_, TaskReport::Done(..)) = report
                    {
                        let _ = send(&self.heartbeat());
                    }
                    sent = send(&report);
                }
                None => {
                    if self.last_heard.elapsed() > self.options.heartbeat_timeout {
                        let now = Instant::now();
                        let search = search
                            .get_or_insert_with(|| Search::new(&self.config.job_dir, &self.options, now));
                        let is_last = now >= self.last_heard + self.options.orphan_timeout;
                        if (now >= search.due || is_last) && search.has_moved_on(generation, now) {
                            return Ok(DisconnectReason::Lost("it fell silent".into()));
                        }
                        self.check_orphan_timeout("it is silent".into())?;
                    }
                    next_heartbeat = Instant::now() + self.options.heartbeat_interval();
                    sent = send(&self.heartbeat());
                }
            }
        }
    }
}
