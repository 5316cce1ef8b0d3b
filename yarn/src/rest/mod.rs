//! A client's calls to the ResourceManager's REST API.

mod application;
mod inquiry;
mod labels;
mod proxy;
mod transport;

use std::time::Duration;

use newt_yarn_xml::Settings;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::backoff::Backoff;
use crate::http::{Http, Request};
use crate::kerberos::short_name;
use crate::{ApplicationId, Error, Login, Resources, Result, scheduler_address};
pub use application::{ApplicationReport, ApplicationState, FinalStatus, NewApplication, Submission};
pub use inquiry::{Attempt, ClusterInfo, Queue};
use transport::Transport;

const KILL_PATIENCE: Duration = Duration::from_secs(120);

/// A running NodeManager.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its machine, as its containers name it.
    pub host: String,
    /// Its machine's rack.
    pub rack: String,
    /// What no container has now.
    pub free: Resources,
}

/// Submits, follows and kills applications as one user.
///
/// It finds the active ResourceManager by itself but does not wait for one: with none, a call fails with a
/// [transient](Error::is_transient) error. Every call is safe to repeat.
#[derive(Debug)]
pub struct RestClient {
    transport: Transport,
    settings: Settings,
}

impl RestClient {
    /// Makes a client for [`Login::named`] without connecting.
    pub fn new(settings: &Settings, user: &str) -> Result<RestClient> {
        RestClient::with_login(settings, Login::named(settings, user))
    }

    /// Makes a client without connecting. It fails if the login has no proof for the ResourceManager.
    pub fn with_login(settings: &Settings, login: Login) -> Result<RestClient> {
        Ok(RestClient { transport: Transport::new(Http::new(settings, login)?), settings: settings.clone() })
    }

    /// A web server may ignore `doAs`, and a token file may hold the tokens of two users.
    async fn check_caller(&self) -> Result<()> {
        let Http { login, token, .. } = &self.transport.http;
        if !login.is_indirect() {
            return Ok(());
        }
        let body: Value = self.transport.send(&Request::new(Method::GET, "userinfo")).await?.json()?;
        let remedy = match token {
            Some(_) => "the tokens in HADOOP_TOKEN_FILE_LOCATION must be one user's",
            None => {
                "unset HADOOP_PROXY_USER, or have an operator set \
                 yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled to true"
            }
        };
        match body.get("clusterUserInfo").unwrap_or(&body)["requestedUser"].as_str().unwrap_or("nobody") {
            caller if caller == login.user() => Ok(()),
            caller => Err(Error::WrongCaller { user: login.user().into(), caller: caller.into(), remedy }),
        }
    }

    /// Gets an id for an application.
    pub async fn new_application(&self) -> Result<NewApplication> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Body {
            application_id: ApplicationId,
            maximum_resource_capability: Capability,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Capability {
            memory: u64,
            v_cores: u32,
        }
        self.check_caller().await?;
        let body: Body =
            self.transport.send(&Request::new(Method::POST, "apps/new-application")).await?.json()?;
        let Capability { memory, v_cores } = body.maximum_resource_capability;
        Ok(NewApplication {
            id: body.application_id,
            maximum: Resources { memory_mb: memory, cores: v_cores },
        })
    }

    /// Hands an application over, and checks that it belongs to the user.
    ///
    /// The scheduler may still reject it, as for an unknown queue: then its state becomes `Failed`.
    pub async fn submit(&self, submission: &Submission) -> Result<()> {
        let mut submission = submission.clone();
        if submission.node_label.is_none() {
            submission.node_label = self.default_label(&submission).await?;
        }
        if let Some(addresses) = scheduler_address::ask(self, &self.settings).await {
            submission.launch.environment.push((scheduler_address::VARIABLE.into(), addresses));
        }
        let request = Request { body: Some(submission.to_json()), ..Request::new(Method::POST, "apps") };
        self.transport.send(&request).await?;
        if self.settings.is_secure() {
            return Ok(());
        }
        // Some settings of the ResourceManager make every caller the static user, dr.who.
        let owner = self.application(submission.id).await?.user;
        let user = self.transport.http.login.user();
        if owner != user && short_name(user) != owner {
            self.kill(submission.id, &format!("submitted by {user}, but taken to be {owner}'s")).await?;
            return Err(Error::WrongOwner { user: user.into(), owner });
        }
        Ok(())
    }

    /// Describes one application, or fails with [`Error::UnknownApplication`].
    pub async fn application(&self, id: ApplicationId) -> Result<ApplicationReport> {
        #[derive(Deserialize)]
        struct Body {
            app: ApplicationReport,
        }
        let ask = async || {
            let reply = self.transport.send(&Request::new(Method::GET, &format!("apps/{id}"))).await;
            Ok(reply.map_err(|error| recognise_unknown(error, id))?.json::<Body>()?.app)
        };
        match ask().await {
            // A ResourceManager that restarts answers before it has recovered its applications.
            Err(Error::UnknownApplication(_)) => {
                self.transport.find_active().await?;
                ask().await
            }
            known => known,
        }
    }

    /// Describes all users' applications of one type, oldest first.
    pub async fn applications(&self, application_type: &str) -> Result<Vec<ApplicationReport>> {
        #[derive(Deserialize)]
        struct Body {
            apps: Option<List>,
        }
        #[derive(Deserialize)]
        struct List {
            app: Option<OneOrMany<ApplicationReport>>,
        }
        let query = &[("applicationTypes", application_type), ("deSelects", "resourceRequests")];
        let body: Body =
            self.transport.send(&Request { query, ..Request::new(Method::GET, "apps") }).await?.json()?;
        let mut reports = body.apps.and_then(|list| list.app).map_or_else(Vec::new, OneOrMany::into_vec);
        reports.sort_by_key(|report| report.id);
        Ok(reports)
    }

    /// Describes the nodes that can take containers.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        #[derive(Deserialize)]
        struct Body {
            nodes: Option<List>,
        }
        #[derive(Deserialize)]
        struct List {
            node: Option<OneOrMany<Report>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Report {
            node_host_name: String,
            rack: String,
            #[serde(rename = "availMemoryMB")]
            memory_mb: i64,
            /// Negative where the scheduler counts only memory, and has given out more than there are.
            available_virtual_cores: i32,
        }
        let request = Request { query: &[("states", "RUNNING")], ..Request::new(Method::GET, "nodes") };
        let body: Body = self.transport.send(&request).await?.json()?;
        let reports = body.nodes.and_then(|list| list.node).map_or_else(Vec::new, OneOrMany::into_vec);
        let node = |report: Report| Node {
            host: report.node_host_name,
            rack: report.rack,
            free: Resources {
                memory_mb: report.memory_mb.try_into().unwrap_or(0),
                cores: report.available_virtual_cores.try_into().unwrap_or(0),
            },
        };
        Ok(reports.into_iter().map(node).collect())
    }

    /// Kills an application and waits until it is over. One that is over already stays as it is.
    pub async fn kill(&self, id: ApplicationId, reason: &str) -> Result<()> {
        self.check_caller().await?;
        let path = format!("apps/{id}/state");
        let body = Some(json!({"state": "KILLED", "diagnostics": reason}));
        let request = Request { body, ..Request::new(Method::PUT, &path) };
        let mut backoff = Backoff::new(KILL_PATIENCE);
        loop {
            let reply = self.transport.send(&request).await.map_err(|error| recognise_unknown(error, id))?;
            if reply.status != StatusCode::ACCEPTED {
                return Ok(());
            }
            backoff.wait_after(Error::unavailable(&reply.peer, format!("it is still killing {id}"))).await?;
        }
    }
}

/// Some releases leave out the brackets of a list of one.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a list")]
enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> OneOrMany<T> {
    fn into_vec(self) -> Vec<T> {
        match self {
            OneOrMany::Many(all) => all,
            OneOrMany::One(one) => vec![one],
        }
    }
}

/// The status will not do: the ResourceManager answers 404 for any failure of I/O too.
fn recognise_unknown(error: Error, id: ApplicationId) -> Error {
    match error.thrown("NotFoundException") {
        Some(message) if message.contains(&id.to_string()) => Error::UnknownApplication(id),
        _ => error,
    }
}
