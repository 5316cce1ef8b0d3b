//! Feeding the coordinator and carrying out its actions, whether YARN or this machine provides the containers.
//!
//! One main loop owns the coordinator and never waits for storage or for a worker. Tasks and threads do the waiting,
//! and send it messages.

mod commit_thread;
mod control;
mod event_log;
mod intake;
mod local;
mod message;
mod yarn;

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use newt_jobdir::{Error as JobDirError, FencedWriter, JobDir, RecoveredOutput, events_in};
use newt_net::{Secret, wire};
use newt_protocol::{Event, JobSpec, LoggedEvent, RecoveredState, Report, Status, Summary, unix_time};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::MissedTickBehavior;

use self::commit_thread::retry;
use self::event_log::EventLog;
pub use self::local::run_locally;
use self::message::{Message, Sender, WorkerConnection};
pub use self::yarn::run_on_yarn;
use crate::coordinator::{Action, ClusterRequest, ContainerName, Coordinator, Input, JobPaths, StoreOp};
use crate::error::Result;
use crate::status::SharedStatus;

/// Measurements are logged at this age and at each doubling of it, so that most survive the coordinator's death.
const FIRST_MEASUREMENT: Duration = Duration::from_secs(30);
/// How long a job that has failed or was stopped waits for storage. A client or `resume` clears up what is left.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Follows a job from within its coordinator's process.
pub trait Observer {
    /// Whether Ctrl-C and SIGTERM are to stop a local job at a checkpoint, in place of what they would do otherwise.
    fn heeds_signals(&self) -> bool {
        false
    }

    /// Takes an event that was added to the event log.
    fn event(&mut self, event: &LoggedEvent);
    /// Takes the job's state, a few times a second.
    fn status(&mut self, summary: &Summary);
}

/// A coordinator's process before its main loop begins.
struct Driver {
    directory: JobDir,
    spec: JobSpec,
    secret: Secret,
    /// Where workers connect.
    listener: TcpListener,
    status: SharedStatus,
    sender: Sender,
    inbox: UnboundedReceiver<Message>,
}

/// What a coordinator finds when it has claimed the job directory.
enum Takeover {
    /// A predecessor ended the job, but may not have cleared up.
    Over(Box<Summary>),
    Ready {
        recovered: Box<RecoveredState>,
        notices: Vec<String>,
        log: Vec<u8>,
    },
}

impl Driver {
    fn new(directory: JobDir, spec: JobSpec, secret: Secret, host: &str) -> Result<Driver> {
        let (listener, status) = (wire::listen(host, spec.run.ports)?, SharedStatus::default());
        let (sender, inbox) = unbounded_channel();
        Ok(Driver { directory, spec, secret, listener, status, sender: Sender(sender), inbox })
    }

    /// Runs the job to its end, and gives the final summary.
    async fn run(
        self,
        cluster: UnboundedSender<ClusterRequest>,
        observer: &mut dyn Observer,
    ) -> Result<Summary> {
        let Driver { directory, spec, secret, listener, status, sender, inbox } = self;
        let (job_dir, address, own_spec) =
            (directory.location().to_string(), listener.local_addr()?, spec.clone());
        let (writer, takeover) =
            blocking(move || retry(|| take_over(&directory, &own_spec, address))).await?;
        let (recovered, notices, log) = match takeover {
            Takeover::Over(summary) => return close(writer, None, *summary).await,
            Takeover::Ready { recovered, notices, log } => (recovered, notices, log),
        };
        events_in(&log).for_each(|event| status.add_event(event));
        let (task_parts, namer) = (writer.staged_parts(), writer.clone());
        let paths =
            JobPaths { job_dir, task_parts, epoch_parts: Box::new(move |it| namer.output_staging(it)) };
        let (coordinator, started) = (Coordinator::new(&spec, paths, *recovered), Instant::now());
        // A worker that found an earlier run's final summary would exit, so a new summary is stored before any starts.
        let (first, log_writer, log_sender) = (coordinator.summary(), writer.clone(), sender.clone());
        let mut main_loop = MainLoop {
            coordinator,
            event_log: blocking(move || EventLog::start(log_writer, log, first, log_sender)).await?,
            commits: commit_thread::start(writer.clone(), sender.clone())?,
            connections: HashMap::new(),
            status,
            cluster,
            observer,
        };
        let (pid, host, generation) = (writer.claim.pid, writer.claim.host.clone(), writer.claim.generation);
        main_loop.log(Event::CoordinatorStarted { pid, host, generation });
        notices.into_iter().for_each(|message| main_loop.log(Event::Notice { message }));
        let server = control::serve(listener, secret, &spec.run, sender)?;
        let ended = main_loop.run(inbox, started, spec.run.heartbeat_interval()).await;
        server.abort();
        // Closing these channels lets the containers and the other tasks end while the job directory is put in order.
        drop((main_loop.cluster, main_loop.connections, main_loop.commits));
        close(writer, Some(main_loop.event_log), ended?).await
    }
}

fn take_over(
    directory: &JobDir,
    spec: &JobSpec,
    address: SocketAddr,
) -> Result<(Arc<FencedWriter>, Takeover), JobDirError> {
    let writer = Arc::new(FencedWriter::claim(directory.clone(), spec, address)?);
    let (recovered, mut notices) = writer.recover(spec)?;
    let is_this_run =
        |it: &Summary| spec.application_id.is_some() && it.application_id == spec.application_id;
    if let Some(summary) = recovered.previous.clone().filter(|it| it.status.is_over() && is_this_run(it)) {
        return Ok((writer, Takeover::Over(Box::new(summary))));
    }
    match writer.commit_recovered()? {
        RecoveredOutput::Ended(summary) => return Ok((writer, Takeover::Over(summary))),
        RecoveredOutput::Damaged(notice) => notices.push(notice),
        RecoveredOutput::Nothing => {}
    }
    Ok((writer, Takeover::Ready { recovered: Box::new(recovered), notices, log: directory.event_log()? }))
}

/// Stores the rest of the log and the final summary, and clears up the job directory.
async fn close(writer: Arc<FencedWriter>, event_log: Option<EventLog>, summary: Summary) -> Result<Summary> {
    let (has_succeeded, stored) = (summary.status == Status::Succeeded, summary.clone());
    let closing = blocking(move || {
        event_log.map_or(Ok(()), EventLog::finish)?;
        match retry(|| writer.close(&stored)) {
            Err(_) if writer.is_superseded() && !has_succeeded => Err(JobDirError::Superseded),
            outcome => outcome,
        }
    });
    // Storage that is silent must not keep a job that has failed or was stopped from saying so.
    match tokio::time::timeout(if has_succeeded { Duration::MAX } else { CLOSE_TIMEOUT }, closing).await {
        Ok(Err(error @ JobDirError::Superseded)) => return Err(error.into()),
        Ok(Err(error)) => {
            tracing::warn!("the job has ended, but its directory was not put in order: {error}")
        }
        Ok(Ok(())) | Err(_) => {}
    }
    Ok(summary)
}

async fn blocking<T: Send + 'static, E: From<std::io::Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)?
}

struct MainLoop<'a> {
    coordinator: Coordinator,
    event_log: EventLog,
    commits: mpsc::Sender<StoreOp>,
    connections: HashMap<ContainerName, WorkerConnection>,
    status: SharedStatus,
    cluster: UnboundedSender<ClusterRequest>,
    observer: &'a mut dyn Observer,
}

impl MainLoop<'_> {
    async fn run(
        &mut self,
        mut inbox: UnboundedReceiver<Message>,
        started: Instant,
        tick: Duration,
    ) -> Result<Summary> {
        let (mut ticks, mut measure_at) = (tokio::time::interval(tick), FIRST_MEASUREMENT);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // An overdue tick comes first, so that the coordinator learns of its own pause before any other news.
            let message = tokio::select! {
                biased;
                _ = ticks.tick() => Message::Input(Input::Tick),
                Some(message) = inbox.recv() => message,
            };
            let Some(input) = self.receive(message)? else { continue };
            let (now, mut has_news) = (started.elapsed(), matches!(input, Input::Tick));
            if let Input::Report(name, Report::Heartbeat(heartbeat)) = &input {
                self.status.recorder.lock().add_heartbeat(now.as_secs_f64(), name, heartbeat);
            }
            if now >= measure_at {
                measure_at = 2 * now;
                self.log_measurements();
            }
            for action in self.coordinator.handle(now, input) {
                has_news |= matches!(action, Action::Log(_));
                if let Some(summary) = self.carry_out(action) {
                    return Ok(summary);
                }
            }
            if has_news {
                let summary = self.coordinator.summary();
                self.observer.status(&summary);
                self.status.set_summary(now.as_secs_f64(), &summary);
                self.event_log.update(summary);
            }
        }
    }

    /// Gives the input for the coordinator, if the message holds one.
    fn receive(&mut self, message: Message) -> Result<Option<Input>> {
        match message {
            Message::Input(input) => return Ok(Some(input)),
            Message::Report(name, report, _share) => return Ok(Some(Input::Report(name, report))),
            Message::Connected(name, connection) => _ = self.connections.insert(name, connection),
            Message::Closed(name, number)
                if self.connections.get(&name).is_some_and(|it| it.number == number) =>
            {
                self.connections.remove(&name);
                return Ok(Some(Input::Disconnected(name)));
            }
            Message::Closed(..) => {}
            Message::Log(event) => self.log(event),
            Message::Superseded => return Err(JobDirError::Superseded.into()),
        }
        Ok(None)
    }

    /// Ignores a send that fails, because each receiver tells the main loop why it has ended.
    fn carry_out(&mut self, action: Action) -> Option<Summary> {
        match action {
            Action::Cluster(request) => _ = self.cluster.send(request),
            Action::Send(to, command) => _ = self.connections.get(&to)?.commands.send(command),
            Action::Store(op) => _ = self.commits.send(op),
            Action::Log(event) => {
                if matches!(event, Event::JobEnded { .. }) {
                    self.log_measurements();
                }
                self.log(event);
            }
            Action::End(summary) => return Some(*summary),
        }
        None
    }

    fn log_measurements(&mut self) {
        let activity = self.status.recorder.lock().activity();
        self.log(Event::Measured(Box::new(activity)));
    }

    fn log(&mut self, event: Event) {
        let event = LoggedEvent { time: unix_time(), event };
        self.observer.event(&event);
        self.status.add_event(event.clone());
        self.event_log.log(event);
    }
}
