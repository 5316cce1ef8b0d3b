//! Containers from YARN: asking for them, starting them, and putting their ends into words.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use newt_protocol::{Event, PreferredHost};
use newt_yarn::{Allocation, AppMaster, Completion, Container, Launch, Resources};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::coordinator::{Exit, Input, Name};
use crate::driver::{Driver, Request, Signal, Signals};

const IDLE_HEARTBEAT: Duration = Duration::from_secs(1);
/// The ResourceManager answers only when asked, so it is asked often for a while after each request.
const EAGER_HEARTBEAT: Duration = Duration::from_millis(25);
const EAGER_FOR: Duration = Duration::from_secs(3);
/// By then every node has had its turn, and a preferred one that has given nothing is full.
const PREFER_FOR: Duration = Duration::from_millis(1250);
const LONGEST_DIAGNOSTICS: usize = 2000;
/// A wait for containers is explained after this long, or after three times as long if the queue has room.
const EXPLAIN_AFTER: Duration = Duration::from_secs(5);

/// What it takes to link to containers' logs.
pub(super) struct LogLinks {
    pub scheme: &'static str,
    pub user: String,
}

impl LogLinks {
    pub fn event(&self, container: &str, host: &str, web_address: &str) -> Event {
        let node = format!("{}://{web_address}", self.scheme);
        let logs = format!("{node}/node/containerlogs/{container}/{}", self.user);
        Event::ContainerGranted { container: container.into(), host: host.into(), node, logs }
    }
}

pub(super) struct Cluster<'a> {
    master: &'a mut AppMaster,
    size: Resources,
    launch: Launch,
    signals: Signals,
    containers: HashMap<Name, Container>,
    progress: f32,
    /// For the first containers that are asked for.
    preferred: Vec<PreferredHost>,
    prefers_until: Option<Instant>,
    links: LogLinks,
    /// When the job last lacked no container, unless its wait has been explained since.
    content_at: Option<Instant>,
}

impl<'a> Cluster<'a> {
    pub fn new(master: &'a mut AppMaster, driver: &Driver, launch: Launch, links: LogLinks) -> Cluster<'a> {
        let options = &driver.spec.run;
        Cluster {
            master,
            size: Resources { memory_mb: options.memory_mb.unwrap_or_default(), cores: options.cores },
            launch,
            signals: driver.signals.clone(),
            containers: HashMap::new(),
            progress: 0.0,
            preferred: options.preferred_hosts.clone(),
            prefers_until: None,
            links,
            content_at: Some(Instant::now()),
        }
    }

    /// Keeps up the heartbeat to the ResourceManager, and serves requests until they end.
    pub async fn provide(&mut self, mut requests: UnboundedReceiver<Request>) {
        let (mut next_heartbeat, mut eager_until) = (Instant::now(), Instant::now());
        loop {
            tokio::select! {
                biased;
                request = requests.recv() => match request {
                    Some(Request::Progress(done)) => self.progress = done as f32,
                    Some(request) => {
                        self.serve(request);
                        (next_heartbeat, eager_until) = (Instant::now(), Instant::now() + EAGER_FOR);
                    }
                    None => return,
                },
                () = tokio::time::sleep_until(next_heartbeat.into()) => {
                    let mut pause = if Instant::now() < eager_until { EAGER_HEARTBEAT } else { IDLE_HEARTBEAT };
                    match self.master.allocate(self.progress).await {
                        Ok(allocation) => self.take(allocation),
                        Err(error) if error.is_transient() => {
                            tracing::warn!("the ResourceManager is out of reach: {error}");
                            pause = IDLE_HEARTBEAT;
                        }
                        Err(newt_yarn::Error::AttemptOver) => return self.signals.send(Signal::Superseded),
                        Err(error) => return self.signals.input(Input::Refused(format!("YARN refused the job: {error}"))),
                    }
                    if self.prefers_until.take_if(|until| *until <= Instant::now()).is_some() {
                        self.master.requests.relax_locality();
                    }
                    next_heartbeat = Instant::now() + pause;
                }
            }
        }
    }

    fn serve(&mut self, request: Request) {
        let nodes = self.master.node_managers();
        match request {
            Request::Want(count) => {
                self.master.requests.set_pending(count, self.size);
                let hosts = std::mem::take(&mut self.preferred);
                // Survivors of an earlier attempt already have those places.
                if !hosts.is_empty() && self.containers.is_empty() {
                    let hosts = hosts.iter().map(|it| (&*it.host, &*it.rack, it.containers as usize));
                    self.master.requests.prefer_hosts(hosts, self.size);
                    self.prefers_until = Some(Instant::now() + PREFER_FOR);
                }
            }
            Request::Avoid(hosts) => self.master.requests.set_blacklist(&hosts),
            Request::Launch(name) => {
                let Some(container) = self.containers.get(&name).cloned() else { return };
                let (launch, signals) = (self.launch.clone(), self.signals.clone());
                tokio::spawn(async move {
                    if let Err(error) = nodes.start(&container, &launch).await {
                        signals.input(Input::LaunchFailed(name, format!("it could not be started: {error}")));
                    }
                });
            }
            Request::Release { name, kill } => {
                let Some(container) = self.containers.remove(&name) else { return };
                self.master.requests.release(container.id);
                if kill {
                    // Sooner than the ResourceManager would tell the node. If this fails, that still happens.
                    tokio::spawn(async move { nodes.stop(&container).await });
                }
            }
            Request::Progress(_) => {}
        }
    }

    pub fn hold(&mut self, container: Container, is_survivor: bool) {
        let (name, host) = (Name::from(container.id.to_string()), container.host.clone());
        if !is_survivor {
            self.signals.send(Signal::Log(self.links.event(&name, &host, &container.node_http_address)));
        }
        self.containers.insert(name.clone(), container);
        self.signals.input(if is_survivor {
            Input::Survived { name, host }
        } else {
            Input::Granted { name, host }
        });
    }

    fn explain_wait(&mut self, allocation: &Allocation) {
        let missing = self.master.requests.pending();
        if missing == 0 {
            return self.content_at = Some(Instant::now());
        }
        let Resources { memory_mb, cores } = self.size;
        let (patience, why) = match allocation.headroom {
            Some(room) if room.memory_mb < memory_mb => (
                EXPLAIN_AFTER,
                format!(
                    "the queue is full or your share of it is used up, with {} left; ask for less, or use another --queue",
                    ByteSize::mib(room.memory_mb)
                ),
            ),
            _ => (
                3 * EXPLAIN_AFTER,
                format!(
                    "none of the {} nodes has that much free for this job; smaller containers fit sooner",
                    allocation.cluster_nodes
                ),
            ),
        };
        if self.content_at.take_if(|since| since.elapsed() > patience).is_some() {
            let message = format!(
                "waiting for {missing} more of the containers (--memory {}, --cores {cores}): {why}",
                ByteSize::mib(memory_mb)
            );
            self.signals.send(Signal::Log(Event::Notice { message }));
        }
    }

    fn take(&mut self, allocation: Allocation) {
        self.explain_wait(&allocation);
        allocation.survivors.into_iter().for_each(|survivor| self.hold(survivor, true));
        allocation.granted.into_iter().for_each(|granted| self.hold(granted, false));
        for completion in allocation.completed {
            let name = Name::from(completion.id.to_string());
            self.containers.remove(&name);
            let (exit, how) = explain(&completion);
            self.signals.input(Input::Exited(name, exit, how));
        }
        for host in allocation.decommissioning_hosts {
            self.signals.input(Input::Decommissioning(host));
        }
        for id in allocation.preempted {
            self.signals.input(Input::PreemptionNotice(id.to_string().into()));
        }
    }
}

fn explain(completion: &Completion) -> (Exit, String) {
    use newt_yarn::Exit as Yarn;
    let (exit, what) = match completion.exit {
        Yarn::Preempted | Yarn::KilledByNodeScheduler => return (Exit::Preempted, "it was preempted".into()),
        Yarn::Code(137) => return (Exit::Sigkill, "it was killed (SIGKILL)".into()),
        Yarn::Code(143) => return (Exit::Killed, "it was killed (SIGTERM)".into()),
        Yarn::Code(154) => (Exit::Killed, "its node lost track of it".into()),
        Yarn::Code(code @ 129..=192) => (Exit::Crashed, format!("it ended with signal {}", code - 128)),
        Yarn::Code(code) => (Exit::Crashed, format!("it ended with exit status {code}")),
        Yarn::PhysicalMemory => (Exit::OverMemory, "its node killed it".into()),
        Yarn::VirtualMemory => (
            Exit::OverMemory,
            "its node killed it for its virtual memory (yarn.nodemanager.vmem-pmem-ratio)".into(),
        ),
        Yarn::NeverRan => (Exit::Killed, "it could not be started".into()),
        Yarn::ExcessLogs => (Exit::Crashed, "its logs grew too large".into()),
        Yarn::DisksFailed => (Exit::Withdrawn, "its node's disks have failed".into()),
        _ => (Exit::Withdrawn, "YARN ended it".into()),
    };
    let diagnostics = completion.diagnostics.trim();
    // A memory kill says the figures first and then dumps processes. Others end with the tail of stderr.
    let excerpt = match exit {
        Exit::OverMemory => diagnostics.lines().next().unwrap_or_default(),
        _ => {
            &diagnostics
                [diagnostics.ceil_char_boundary(diagnostics.len().saturating_sub(LONGEST_DIAGNOSTICS))..]
        }
    };
    (exit, format!("{what}\n{excerpt}").trim_end().into())
}
