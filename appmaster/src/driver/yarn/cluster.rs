//! Containers from YARN: asking for them, starting them, and explaining their exits.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use newt_protocol::{Event, PreferredHost};
use newt_yarn::{Allocation, AppMaster, Completion, Container, Launch, Resources};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::coordinator::{ClusterRequest, ContainerName, Exit, Input};
use crate::driver::Driver;
use crate::driver::message::{Message, Sender};
use crate::status::SharedStatus;

const IDLE_HEARTBEAT: Duration = Duration::from_secs(1);
/// The ResourceManager answers only when asked, so it is asked often for a while after each request.
const EAGER_HEARTBEAT: Duration = Duration::from_millis(25);
const EAGER_FOR: Duration = Duration::from_secs(3);
/// Within this time every node has reported to the scheduler, so a preferred node that has given nothing is full.
const PREFER_FOR: Duration = Duration::from_millis(1250);
const MAX_DIAGNOSTICS_BYTES: usize = 2000;
/// A wait for containers is explained after this long, or after three times as long if the queue has room.
const EXPLAIN_AFTER: Duration = Duration::from_secs(5);

/// The parts of a link to a container's logs that are the same for all containers.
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
    sender: Sender,
    containers: HashMap<ContainerName, Container>,
    status: SharedStatus,
    /// The hosts of the input, which only the first request for containers names.
    preferred: Vec<PreferredHost>,
    prefers_until: Option<Instant>,
    links: LogLinks,
    /// When the job last lacked no container, unless its wait has been explained since.
    satisfied_at: Option<Instant>,
}

impl<'a> Cluster<'a> {
    pub fn new(master: &'a mut AppMaster, driver: &Driver, launch: Launch, links: LogLinks) -> Cluster<'a> {
        let options = &driver.spec.run;
        Cluster {
            master,
            size: Resources { memory_mb: options.memory_mb.unwrap_or_default(), cores: options.cores },
            launch,
            sender: driver.sender.clone(),
            containers: HashMap::new(),
            status: driver.status.clone(),
            preferred: options.preferred_hosts.clone(),
            prefers_until: None,
            links,
            satisfied_at: Some(Instant::now()),
        }
    }

    /// Keeps up the heartbeat to the ResourceManager, and serves requests until they end.
    pub async fn provide(&mut self, mut requests: UnboundedReceiver<ClusterRequest>) {
        let (mut next_heartbeat, mut eager_until) = (Instant::now(), Instant::now());
        loop {
            tokio::select! {
                biased;
                request = requests.recv() => match request {
                    Some(request) => {
                        self.serve(request);
                        (next_heartbeat, eager_until) = (Instant::now(), Instant::now() + EAGER_FOR);
                    }
                    None => return,
                },
                () = tokio::time::sleep_until(next_heartbeat.into()) => {
                    let mut pause = if Instant::now() < eager_until { EAGER_HEARTBEAT } else { IDLE_HEARTBEAT };
                    match self.master.allocate(self.status.progress() as f32).await {
                        Ok(allocation) => self.on_allocation(allocation),
                        Err(error) if error.is_transient() => {
                            tracing::warn!("the ResourceManager is out of reach: {error}");
                            pause = IDLE_HEARTBEAT;
                        }
                        Err(newt_yarn::Error::AttemptOver) => return self.sender.send(Message::Superseded),
                        Err(error) => return self.sender.input(Input::Refused(format!("YARN refused the job: {error}"))),
                    }
                    if self.prefers_until.take_if(|until| *until <= Instant::now()).is_some() {
                        self.master.requests.relax_locality();
                    }
                    next_heartbeat = Instant::now() + pause;
                }
            }
        }
    }

    fn serve(&mut self, request: ClusterRequest) {
        let nodes = self.master.node_managers();
        match request {
            ClusterRequest::Want(count) => {
                self.master.requests.set_pending(count, self.size);
                let hosts = std::mem::take(&mut self.preferred);
                // Survivors of an earlier attempt are already on those hosts.
                if !hosts.is_empty() && self.containers.is_empty() {
                    let hosts = hosts.iter().map(|it| (&*it.host, &*it.rack, it.containers as usize));
                    self.master.requests.prefer_hosts(hosts, self.size);
                    self.prefers_until = Some(Instant::now() + PREFER_FOR);
                }
            }
            ClusterRequest::Avoid(hosts) => self.master.requests.set_blacklist(&hosts),
            ClusterRequest::Launch(name) => {
                let Some(container) = self.containers.get(&name).cloned() else { return };
                let (launch, sender) = (self.launch.clone(), self.sender.clone());
                tokio::spawn(async move {
                    if let Err(error) = nodes.start(&container, &launch).await {
                        sender.input(Input::LaunchFailed(name, format!("it could not be started: {error}")));
                    }
                });
            }
            ClusterRequest::Release { name, kill } => {
                let Some(container) = self.containers.remove(&name) else { return };
                self.master.requests.release(container.id);
                if kill {
                    // The ResourceManager would tell the node too, but later, so a failure here does no harm.
                    tokio::spawn(async move { nodes.stop(&container).await });
                }
            }
        }
    }

    pub fn add_container(&mut self, container: Container, is_survivor: bool) {
        let (name, host) = (ContainerName::from(container.id.to_string()), container.host.clone());
        if !is_survivor {
            self.sender.send(Message::Log(self.links.event(&name, &host, &container.node_http_address)));
        }
        self.containers.insert(name.clone(), container);
        let input = if is_survivor { Input::Survived { name, host } } else { Input::Granted { name, host } };
        self.sender.input(input);
    }

    fn explain_wait(&mut self, allocation: &Allocation) {
        let missing = self.master.requests.pending();
        if missing == 0 {
            return self.satisfied_at = Some(Instant::now());
        }
        let Resources { memory_mb, cores } = self.size;
        let (delay, why) = match allocation.headroom {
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
        if self.satisfied_at.take_if(|since| since.elapsed() > delay).is_some() {
            let message = format!(
                "waiting for {missing} more of the containers (--memory {}, --cores {cores}): {why}",
                ByteSize::mib(memory_mb)
            );
            self.sender.send(Message::Log(Event::Notice { message }));
        }
    }

    fn on_allocation(&mut self, allocation: Allocation) {
        self.explain_wait(&allocation);
        allocation.survivors.into_iter().for_each(|survivor| self.add_container(survivor, true));
        allocation.granted.into_iter().for_each(|granted| self.add_container(granted, false));
        for completion in allocation.completed {
            let name = ContainerName::from(completion.id.to_string());
            self.containers.remove(&name);
            let (exit, how) = explain_exit(&completion);
            self.sender.input(Input::Exited(name, exit, how));
        }
        for host in allocation.decommissioning_hosts {
            self.sender.input(Input::Decommissioning(host));
        }
        for id in allocation.preempted {
            self.sender.input(Input::PreemptionNotice(id.to_string().into()));
        }
    }
}

/// Classifies a container's exit, and describes it for the user. Exit codes above 128 stand for signals.
fn explain_exit(completion: &Completion) -> (Exit, String) {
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
    // The diagnostics of a memory kill begin with the figures. All others end with the tail of stderr.
    let tail = diagnostics.ceil_char_boundary(diagnostics.len().saturating_sub(MAX_DIAGNOSTICS_BYTES));
    let excerpt = if exit == Exit::OverMemory {
        diagnostics.lines().next().unwrap_or_default()
    } else {
        &diagnostics[tail..]
    };
    (exit, format!("{what}\n{excerpt}").trim_end().into())
}
