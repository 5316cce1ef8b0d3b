//! Feeding the coordinator and carrying out its actions, on whatever provides the containers.

mod clerk;
mod control;
mod event_log;
mod local;
mod yarn;

use std::collections::{BTreeSet, HashMap};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use newt_jobdir::{Error as StoreError, FencedWriter, JobDir, RecoveredOutput, events_in};
use newt_net::Secret;
use newt_protocol::{
    Event, JobSpec, LoggedEvent, RecoveredState, Report, Status, Summary, TaskCommand, WorkerCommand,
    unix_time,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_blocking;
use tokio::time::MissedTickBehavior;

use self::control::Line;
use self::event_log::EventLog;
pub use self::local::{run_locally, this_executable};
pub use self::yarn::run_on_yarn;
use crate::coordinator::{Action, Coordinator, Input, Name};
use crate::error::Result;
use crate::status::Board;

/// Measurements are logged at this age and at each doubling of it, so that a coordinator which dies leaves most of them.
const FIRST_MEASUREMENT: Duration = Duration::from_secs(30);
/// How long a job that has failed or was stopped waits for storage. A client or `resume` clears up what is left.
const CLOSING_TIME: Duration = Duration::from_secs(30);

/// Follows a job from within its coordinator's process.
pub trait Observer {
    /// Whether Ctrl-C and SIGTERM are to stop a local job at a checkpoint, in place of what they would do otherwise.
    fn heeds_signals(&self) -> bool {
        false
    }

    /// Something was added to the event log.
    fn event(&mut self, event: &LoggedEvent);
    /// The job's state, a few times a second.
    fn status(&mut self, summary: &Summary);
}

/// What the coordinator asks of whatever provides containers.
enum Request {
    Want(usize),
    Launch(Name),
    Release { name: Name, kill: bool },
    Avoid(BTreeSet<String>),
    Progress(f64),
}

/// What the driver's tasks and threads tell its main loop.
enum Signal {
    Input(Input),
    /// A worker has connected and proved the secret.
    Connected(Name, Line),
    /// A connection, given by its number, has closed.
    Closed(Name, u64),
    /// Something for the event log that needs no decision.
    Log(Event),
    /// This coordinator must stop at once and touch nothing.
    Superseded,
}

/// The main loop's inbox. A send fails only once the loop has ended, when nothing matters any more.
#[derive(Clone)]
struct Signals(UnboundedSender<Signal>);

impl Signals {
    fn send(&self, signal: Signal) {
        let _ = self.0.send(signal);
    }

    fn input(&self, input: Input) {
        self.send(Signal::Input(input));
    }
}

/// A coordinator's process before its main loop.
struct Driver {
    directory: JobDir,
    spec: JobSpec,
    secret: Secret,
    listener: TcpListener,
    board: Board,
    signals: Signals,
    inbox: UnboundedReceiver<Signal>,
}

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
        let listener = newt_net::wire::listen(host, spec.run.ports)?;
        let (signals, inbox) = unbounded_channel();
        Ok(Driver {
            directory,
            spec,
            secret,
            listener,
            board: Board::default(),
            signals: Signals(signals),
            inbox,
        })
    }

    /// Runs the job to its end, and gives the final summary.
    async fn run(
        mut self,
        requests: UnboundedSender<Request>,
        observer: &mut dyn Observer,
    ) -> Result<Summary> {
        let (directory, spec, address) =
            (self.directory.clone(), self.spec.clone(), self.listener.local_addr()?);
        let (writer, takeover) =
            blocking(move || clerk::persist(|| take_over(&directory, &spec, address))).await?;
        let writer = Arc::new(writer);
        let (summary, event_log) = match takeover {
            Takeover::Over(summary) => (*summary, None),
            Takeover::Ready { recovered, notices, log } => {
                events_in(&log).for_each(|event| self.board.post_event(event));
                let coordinator =
                    Coordinator::new(&self.spec, self.directory.location().to_string(), *recovered);
                // Before any worker starts: one that finds an earlier run's final summary would leave.
                let (first, holder) = (coordinator.summary(), writer.clone());
                let event_log = blocking({
                    let signals = self.signals.clone();
                    move || EventLog::start(holder, log, first, signals)
                });
                let mut session = Session {
                    coordinator,
                    started: Instant::now(),
                    event_log: event_log.await?,
                    clerk: clerk::start(writer.clone(), self.signals.clone())?,
                    writer: writer.clone(),
                    lines: HashMap::new(),
                    board: self.board,
                    measures_at: FIRST_MEASUREMENT,
                    requests,
                    observer,
                };
                let claim = &writer.claim;
                session.log(Event::CoordinatorStarted {
                    pid: claim.pid,
                    host: claim.host.clone(),
                    generation: claim.generation,
                });
                notices.into_iter().for_each(|message| session.log(Event::Notice { message }));
                let server = control::serve(self.listener, self.secret, &self.spec.run, self.signals)?;
                let ended = session.run(&mut self.inbox, self.spec.run.heartbeat_interval()).await;
                server.abort();
                (ended?, Some(session.event_log))
            }
        };
        let closing = blocking({
            let summary = summary.clone();
            move || close(&writer, event_log, &summary)
        });
        // Storage that is silent must not keep a job that has ended from saying so.
        let patience = if summary.status == Status::Succeeded { Duration::MAX } else { CLOSING_TIME };
        match tokio::time::timeout(patience, closing).await {
            Ok(Err(error @ StoreError::Superseded)) => return Err(error.into()),
            Ok(Err(error)) => {
                tracing::warn!("the job has ended, but its directory was not put in order: {error}")
            }
            Ok(Ok(())) | Err(_) => {}
        }
        Ok(summary)
    }
}

fn close(writer: &FencedWriter, event_log: Option<EventLog>, summary: &Summary) -> Result<(), StoreError> {
    event_log.map_or(Ok(()), EventLog::finish)?;
    match clerk::persist(|| writer.close(summary)) {
        Err(_) if writer.is_superseded() && summary.status != Status::Succeeded => {
            Err(StoreError::Superseded)
        }
        outcome => outcome,
    }
}

fn take_over(
    directory: &JobDir,
    spec: &JobSpec,
    address: std::net::SocketAddr,
) -> Result<(FencedWriter, Takeover), StoreError> {
    let writer = FencedWriter::claim(directory.clone(), spec, address)?;
    let (recovered, mut notices) = writer.recover(spec)?;
    let is_this_run =
        |summary: &Summary| spec.application_id.is_some() && summary.application_id == spec.application_id;
    let ended = recovered.previous.clone().filter(|summary| summary.status.is_over() && is_this_run(summary));
    if let Some(summary) = ended {
        return Ok((writer, Takeover::Over(Box::new(summary))));
    }
    match writer.commit_recovered()? {
        RecoveredOutput::Ended(summary) => return Ok((writer, Takeover::Over(summary))),
        RecoveredOutput::Damaged(notice) => notices.push(notice),
        RecoveredOutput::Nothing => {}
    }
    let log = directory.event_log()?;
    Ok((writer, Takeover::Ready { recovered: Box::new(recovered), notices, log }))
}

async fn blocking<T: Send + 'static, E: From<std::io::Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    spawn_blocking(work).await.map_err(std::io::Error::from)?
}

/// The main loop's state.
struct Session<'a> {
    coordinator: Coordinator,
    started: Instant,
    writer: Arc<FencedWriter>,
    event_log: EventLog,
    clerk: clerk::Queue,
    lines: HashMap<Name, Line>,
    board: Board,
    measures_at: Duration,
    requests: UnboundedSender<Request>,
    observer: &'a mut dyn Observer,
}

impl Session<'_> {
    async fn run(&mut self, inbox: &mut UnboundedReceiver<Signal>, tick: Duration) -> Result<Summary> {
        let mut ticks = tokio::time::interval(tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let signal = tokio::select! {
                biased;
                _ = ticks.tick() => Signal::Input(Input::Tick),
                Some(signal) = inbox.recv() => signal,
            };
            let input = match signal {
                Signal::Input(input) => input,
                Signal::Connected(name, line) => {
                    self.lines.insert(name, line);
                    continue;
                }
                Signal::Closed(name, number)
                    if self.lines.get(&name).is_some_and(|line| line.number == number) =>
                {
                    self.lines.remove(&name);
                    Input::Disconnected(name)
                }
                Signal::Closed(..) => continue,
                Signal::Log(event) => {
                    self.log(event);
                    continue;
                }
                Signal::Superseded => return Err(StoreError::Superseded.into()),
            };
            let (now, mut has_news) = (self.started.elapsed(), matches!(input, Input::Tick));
            if let Input::Report(name, Report::Heartbeat(heartbeat)) = &input {
                self.board.recorder.lock().hear(now.as_secs_f64(), name, heartbeat);
            }
            if now >= self.measures_at {
                self.measures_at = 2 * now;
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
                self.board.post_summary(now.as_secs_f64(), &summary);
                self.request(Request::Progress(
                    summary.progress.as_ref().map_or(0.0, |progress| progress.done),
                ));
                self.event_log.update(summary);
            }
        }
    }

    fn carry_out(&mut self, action: Action) -> Option<Summary> {
        match action {
            Action::Want(count) => self.request(Request::Want(count)),
            Action::Launch(name) => self.request(Request::Launch(name)),
            Action::Release { name, kill } => self.request(Request::Release { name, kill }),
            Action::Avoid(hosts) => self.request(Request::Avoid(hosts)),
            Action::Send(name, mut order) => {
                match &mut order {
                    WorkerCommand::Begin(plan) => plan.output = self.writer.output_staging(plan.epoch),
                    WorkerCommand::Tasks(TaskCommand::Replay { staging, .. }) => {
                        *staging = self.writer.staged_parts()
                    }
                    _ => {}
                }
                self.lines.get(&name).inspect(|line| line.send(&order));
            }
            // The clerk stops only after it has signalled why.
            Action::Store(op) => _ = self.clerk.send(op),
            Action::Log(event @ Event::JobEnded { .. }) => {
                self.log_measurements();
                self.log(event);
            }
            Action::Log(event) => self.log(event),
            Action::End(summary) => return Some(*summary),
        }
        None
    }

    fn request(&self, request: Request) {
        // The cluster's task stops only after it has signalled why.
        let _ = self.requests.send(request);
    }

    fn log_measurements(&mut self) {
        let activity = self.board.recorder.lock().activity();
        self.log(Event::Measured(Box::new(activity)));
    }

    fn log(&mut self, event: Event) {
        let event = LoggedEvent { time: unix_time(), event };
        self.observer.event(&event);
        self.board.post_event(event.clone());
        self.event_log.log(event);
    }
}
