//! An ApplicationMaster's session with the ResourceManager.

mod requests;
mod scheduler;

use std::time::Duration;

use newt_yarn_xml::Settings;

pub use self::requests::{Allocation, ContainerRequests};
use self::scheduler::Scheduler;
use crate::ipc::Protection;
use crate::messages::{AllocateResponse, FinishRequest, FinishResponse, RegisterRequest, RegisterResponse};
use crate::retry::retry;
use crate::{Container, Credentials, Error, FinalStatus, NodeManagers, Resources, Result, scheduler_address};

/// How long registering and finishing wait for a ResourceManager: as long as Hadoop's own clients do.
const RETRY_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const NOT_REGISTERED: &str = "ApplicationMasterNotRegisteredException";

/// What the ResourceManager tells a new ApplicationMaster.
///
/// The ResourceManager answers only once. If that is lost, `maximum` is unbounded and `survivors` empty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Registration {
    /// The largest container that may be asked for.
    pub maximum: Resources,
    /// Running containers of earlier attempts. More may come in [`Allocation::survivors`].
    pub survivors: Vec<Container>,
}

/// The session of one application attempt. It outlasts lost answers, new tokens, and a restart or failover
/// of the ResourceManager.
pub struct AppMaster {
    /// The containers to ask for and to release. The next [`allocate`](Self::allocate) sends any changes.
    pub requests: ContainerRequests,
    scheduler: Scheduler,
    node_managers: NodeManagers,
    register_request: RegisterRequest,
    registered: bool,
}

impl AppMaster {
    /// Registers as running on `host`, with a web page if given. Waits up to 15 minutes for a
    /// ResourceManager.
    pub async fn register(
        settings: &Settings,
        credentials: &Credentials,
        host: &str,
        page: Option<&str>,
    ) -> Result<(AppMaster, Registration)> {
        let (addresses, protection) = (scheduler_address::candidates(settings)?, Protection::of(settings)?);
        let mut session = AppMaster {
            scheduler: Scheduler::new(addresses, credentials.app_master_token()?.clone(), protection.clone()),
            requests: ContainerRequests::default(),
            node_managers: NodeManagers::new(protection),
            register_request: RegisterRequest {
                host: Some(host.into()),
                port: Some(0),
                tracking_url: Some(page.unwrap_or_default().into()),
            },
            registered: false,
        };
        let maximum = retry(RETRY_TIMEOUT, async || session.send_registration().await).await?;
        let survivors = session.requests.take_survivors();
        Ok((session, Registration { maximum, survivors }))
    }

    /// Sends a heartbeat, with `progress` from 0 to 1. The ResourceManager gets 10 s for each exchange.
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
        let finish = async || loop {
            match self.unregister(&request).await {
                Err(error) if error.thrown(NOT_REGISTERED).is_some() && self.registered => {}
                outcome => return outcome,
            }
            self.registered = false;
        };
        retry(RETRY_TIMEOUT, finish).await
    }

    #[cfg(test)]
    pub(crate) fn token(&self) -> &crate::credentials::Token {
        &self.scheduler.token
    }

    /// Registers, and returns the size of the largest container.
    async fn send_registration(&mut self) -> Result<Resources> {
        let response = match self.scheduler.call("registerApplicationMaster", &self.register_request).await {
            Err(error) if is_already_registered(&error) => RegisterResponse::default(),
            outcome => outcome?,
        };
        self.registered = true;
        self.node_managers.store_tokens(response.node_tokens);
        self.requests.on_registered();
        self.requests.adopt(&response.survivors);
        let unbounded = Resources { memory_mb: u64::MAX, cores: u32::MAX };
        Ok(response.maximum.as_ref().map_or(unbounded, Resources::from_message))
    }

    async fn heartbeat(&mut self, progress: f32) -> Result<Allocation> {
        if !self.registered {
            self.send_registration().await?;
        }
        let request = self.requests.next_request(progress);
        let mut response: AllocateResponse =
            self.scheduler.call("allocate", &request).await.inspect_err(|error| {
                let invalid = ["InvalidResourceRequestException", "InvalidResourceBlacklistRequestException"];
                if invalid.iter().any(|exception| error.thrown(exception).is_some()) {
                    self.requests.on_rejected();
                }
            })?;
        self.node_managers.store_tokens(std::mem::take(&mut response.node_tokens));
        if let Some(token) = response.app_master_token.take() {
            self.scheduler.replace_token(token.into());
        }
        Ok(self.requests.on_response(&response))
    }

    async fn unregister(&mut self, request: &FinishRequest) -> Result<()> {
        if !self.registered {
            self.send_registration().await?;
        }
        let response: FinishResponse = self.scheduler.call("finishApplicationMaster", request).await?;
        let pending =
            || Error::unavailable("the ResourceManager", "it has not recorded the application's end");
        response.unregistered().then_some(()).ok_or_else(pending)
    }
}

/// Whether an earlier registration succeeded, and only its answer was lost.
fn is_already_registered(error: &Error) -> bool {
    error
        .thrown("InvalidApplicationMasterRequestException")
        .is_some_and(|text| text.contains("already registered"))
}
