//! An ApplicationMaster's session with the ResourceManager.

mod ledger;
mod scheduler;

use std::collections::BTreeSet;
use std::time::Duration;

use newt_yarn_xml::Settings;

use crate::backoff::Backoff;
use crate::ipc::Protection;
use crate::messages::{AllocateResponse, FinishRequest, FinishResponse, RegisterRequest, RegisterResponse};
use crate::{
    Completion, Container, ContainerId, Credentials, Error, FinalStatus, NodeManagers, Resources, Result,
    scheduler_address,
};
use ledger::Ledger;
use scheduler::Scheduler;

/// How long registering and finishing wait for a ResourceManager: as long as Hadoop's own clients do.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
const NOT_REGISTERED: &str = "ApplicationMasterNotRegisteredException";

/// What the ResourceManager tells a new ApplicationMaster.
///
/// It says so only once. If that answer is lost on its way, `maximum` is unbounded and `survivors` is empty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Registration {
    /// The largest container that may be asked for.
    pub maximum: Resources,
    /// Running containers of earlier attempts. More may come in [`Allocation::survivors`].
    pub survivors: Vec<Container>,
}

/// The news of one heartbeat.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Allocation {
    /// New containers, one for each ask that they closed. Start or release each within ten minutes.
    pub granted: Vec<Container>,
    /// Running containers of earlier attempts that have not been shown before.
    pub survivors: Vec<Container>,
    /// Containers that have ended, released ones included. One may repeat, or be of an earlier attempt.
    pub completed: Vec<Completion>,
    /// Containers that the scheduler is about to take back.
    pub preempted: Vec<ContainerId>,
    /// The hosts, named as in [`Container::host`], of nodes that have begun to be decommissioned gracefully. Their
    /// containers run on until the administrator's timeout. Each is reported once, and only to the attempt of that time.
    pub decommissioning_hosts: Vec<String>,
    /// The number of nodes in the cluster.
    pub cluster_nodes: usize,
    /// How much more the queue would give this application.
    pub headroom: Option<Resources>,
}

/// The session of one application attempt. It outlasts lost answers, new tokens, and a restart or failover
/// of the ResourceManager.
///
/// Asks, releases and avoided hosts are noted at once and sent by the next [`allocate`](Self::allocate).
pub struct AppMaster {
    scheduler: Scheduler,
    ledger: Ledger,
    node_managers: NodeManagers,
    introduction: RegisterRequest,
    registered: bool,
}

impl AppMaster {
    /// Registers as running on `host`, with its web page if it has one. It waits up to 15 minutes for a ResourceManager.
    pub async fn register(
        settings: &Settings,
        credentials: &Credentials,
        host: &str,
        page: Option<&str>,
    ) -> Result<(AppMaster, Registration)> {
        let (addresses, protection) = (scheduler_address::candidates(settings)?, Protection::of(settings)?);
        let mut session = AppMaster {
            scheduler: Scheduler::new(addresses, credentials.app_master_token()?.clone(), protection.clone()),
            ledger: Ledger::default(),
            node_managers: NodeManagers::new(protection),
            introduction: RegisterRequest {
                host: Some(host.into()),
                port: Some(0),
                tracking_url: Some(page.unwrap_or_default().into()),
            },
            registered: false,
        };
        let mut backoff = Backoff::new(PATIENCE);
        let maximum = loop {
            match session.introduce().await {
                Ok(maximum) => break maximum,
                Err(error) => backoff.wait_after(error).await?,
            }
        };
        let survivors = session.ledger.take_survivors();
        Ok((session, Registration { maximum, survivors }))
    }

    /// Sets the number of open asks, by adding or cancelling some. Asks of another size are cancelled.
    ///
    /// A grant closes its ask. A grant that crosses the cancellation of its ask is released unseen.
    pub fn set_pending(&mut self, count: usize, size: Resources) {
        self.ledger.set_pending(count, size);
    }

    /// Has some open asks prefer hosts, each given with its rack and a count. The scheduler may still place them
    /// elsewhere, after a delay of its own.
    pub fn prefer_hosts<'a>(
        &mut self,
        hosts: impl Iterator<Item = (&'a str, &'a str, usize)>,
        size: Resources,
    ) {
        self.ledger.prefer_hosts(hosts, size);
    }

    /// Lets the open asks be met anywhere without delay.
    pub fn relax_locality(&mut self) {
        self.ledger.relax_locality();
    }

    /// The number of containers that are wanted and not yet granted.
    pub fn pending(&self) -> usize {
        self.ledger.pending()
    }

    /// Gives back a granted or surviving container, which kills whatever runs in it.
    pub fn release(&mut self, id: ContainerId) {
        self.ledger.release(id);
    }

    /// Replaces the set of hosts on which no more containers are wanted.
    pub fn set_blacklist(&mut self, hosts: &BTreeSet<String>) {
        self.ledger.set_blacklist(hosts);
    }

    /// One heartbeat, with `progress` from 0 to 1. A silent ResourceManager gets 10 s for each exchange.
    ///
    /// Nothing is lost by a [transient](Error::is_transient) error, or by dropping the future: call again.
    pub async fn allocate(&mut self, progress: f32) -> Result<Allocation> {
        match self.heartbeat(progress).await {
            Err(error) if error.thrown(NOT_REGISTERED).is_some() => {
                tracing::info!("registering with a ResourceManager that has restarted or taken over");
                self.registered = false;
                self.heartbeat(progress).await
            }
            outcome => outcome,
        }
    }

    /// A handle for starting and stopping this session's containers.
    pub fn node_managers(&self) -> NodeManagers {
        self.node_managers.clone()
    }

    /// Ends the application for good, waiting up to 15 minutes for a ResourceManager to record it.
    pub async fn finish(&mut self, status: FinalStatus, diagnostics: &str) -> Result<()> {
        let status = match status {
            FinalStatus::Undefined => 0,
            FinalStatus::Succeeded => 1,
            FinalStatus::Failed => 2,
            FinalStatus::Killed => 3,
        };
        let request = FinishRequest { diagnostics: Some(diagnostics.into()), status: Some(status) };
        let mut backoff = Backoff::new(PATIENCE);
        loop {
            match self.unregister(&request).await {
                Ok(()) => return Ok(()),
                Err(error) if error.thrown(NOT_REGISTERED).is_some() && self.registered => {
                    self.registered = false
                }
                Err(error) => backoff.wait_after(error).await?,
            }
        }
    }

    #[cfg(test)]
    pub(crate) fn token(&self) -> &crate::credentials::Token {
        self.scheduler.token()
    }

    /// Registers, and returns the size of the largest container.
    async fn introduce(&mut self) -> Result<Resources> {
        let response = match self.scheduler.call("registerApplicationMaster", &self.introduction).await {
            Err(error) if is_already_registered(&error) => RegisterResponse::default(),
            outcome => outcome?,
        };
        self.registered = true;
        self.node_managers.store_tokens(response.node_tokens);
        self.ledger.registered();
        self.ledger.adopt(&response.survivors);
        let unbounded = Resources { memory_mb: u64::MAX, cores: u32::MAX };
        Ok(response.maximum.as_ref().map_or(unbounded, Resources::from_message))
    }

    async fn heartbeat(&mut self, progress: f32) -> Result<Allocation> {
        if !self.registered {
            self.introduce().await?;
        }
        let request = self.ledger.request(progress);
        let mut response: AllocateResponse =
            self.scheduler.call("allocate", &request).await.inspect_err(|error| {
                let invalid = ["InvalidResourceRequestException", "InvalidResourceBlacklistRequestException"];
                if invalid.iter().any(|exception| error.thrown(exception).is_some()) {
                    self.ledger.rejected();
                }
            })?;
        self.node_managers.store_tokens(std::mem::take(&mut response.node_tokens));
        if let Some(token) = response.app_master_token.take() {
            self.scheduler.replace_token(token.into());
        }
        Ok(self.ledger.answered(&response))
    }

    async fn unregister(&mut self, request: &FinishRequest) -> Result<()> {
        if !self.registered {
            self.introduce().await?;
        }
        let response: FinishResponse = self.scheduler.call("finishApplicationMaster", request).await?;
        let pending =
            || Error::unavailable("the ResourceManager", "it has not recorded the application's end");
        response.unregistered().then_some(()).ok_or_else(pending)
    }
}

/// An earlier try got through, and only its answer was lost.
fn is_already_registered(error: &Error) -> bool {
    error
        .thrown("InvalidApplicationMasterRequestException")
        .is_some_and(|text| text.contains("already registered"))
}
