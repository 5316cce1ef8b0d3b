//! Calls that create an application's id, report on applications and kill them.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::client::{RestClient, items, text};
use crate::http::Request;
use crate::retry::retry;
use crate::{ApplicationId, ContainerId, Error, Resources, Result};

const KILL_TIMEOUT: Duration = Duration::from_secs(120);

/// An id to submit an application under.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NewApplication {
    /// The id, which no application has used yet.
    pub id: ApplicationId,
    /// The largest container that the cluster grants.
    pub maximum: Resources,
}

/// What the ResourceManager knows of an application.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationReport {
    /// The application's id.
    pub id: ApplicationId,
    /// The name that listings show.
    #[serde(default)]
    pub name: String,
    /// The user who owns the application.
    pub user: String,
    /// The queue in which the scheduler has placed the application.
    #[serde(default)]
    pub queue: String,
    /// The priority within that queue.
    #[serde(default)]
    pub priority: i32,
    /// The application's tags, separated by commas.
    #[serde(default)]
    pub application_tags: String,
    /// The URL of the application's page behind YARN's web proxy.
    #[serde(default)]
    pub tracking_url: Option<String>,
    /// The state of log aggregation, such as `DISABLED`, `RUNNING` or `SUCCEEDED`.
    #[serde(default)]
    pub log_aggregation_status: String,
    /// The type that listings filter by.
    #[serde(default)]
    pub application_type: String,
    /// The application's current state.
    pub state: ApplicationState,
    /// How the application ended.
    pub final_status: FinalStatus,
    /// The progress from 0 to 1, as given to [`AppMaster::allocate`](crate::AppMaster::allocate).
    #[serde(default, deserialize_with = "from_percent")]
    pub progress: f32,
    /// Why the application waits or how it ended, in the words of YARN or of the ApplicationMaster.
    #[serde(default)]
    pub diagnostics: String,
    /// When the application was submitted, in ms since 1970.
    #[serde(default, rename = "startedTime")]
    pub started_ms: u64,
}

fn from_percent<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    Ok(f32::deserialize(deserializer)? / 100.0)
}

/// The states through which an application passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ApplicationState {
    /// Just received.
    New,
    /// Being written to the ResourceManager's store.
    NewSaving,
    /// Handed to the scheduler.
    Submitted,
    /// In its queue, with no registered ApplicationMaster.
    Accepted,
    /// The ApplicationMaster has registered.
    Running,
    /// The ApplicationMaster has reported the end, which may be a failure: see [`FinalStatus`].
    Finished,
    /// Rejected, or out of attempts.
    Failed,
    /// Killed by a user or an administrator.
    Killed,
}

impl ApplicationState {
    /// Whether the state is final.
    pub fn is_over(&self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}

/// How an application ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum FinalStatus {
    /// The application has not ended, or did not say how.
    #[serde(alias = "ENDED")]
    Undefined,
    /// The application did its work.
    Succeeded,
    /// The application failed.
    Failed,
    /// The application was killed.
    Killed,
}

/// One ApplicationMaster of an application.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// The container in which the ApplicationMaster runs.
    pub container: ContainerId,
    /// Where that container's NodeManager serves logs, as `host:port`.
    pub node_http_address: String,
}

impl RestClient {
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
        let body: Body = self.send(&Request::new(Method::POST, "apps/new-application")).await?.json()?;
        let Capability { memory: memory_mb, v_cores: cores } = body.maximum_resource_capability;
        Ok(NewApplication { id: body.application_id, maximum: Resources { memory_mb, cores } })
    }

    /// Describes one application, or fails with [`Error::UnknownApplication`].
    pub async fn application(&self, id: ApplicationId) -> Result<ApplicationReport> {
        #[derive(Deserialize)]
        struct Body {
            app: ApplicationReport,
        }
        let ask = async || {
            let reply = self.send(&Request::new(Method::GET, &format!("apps/{id}"))).await;
            Ok(reply.map_err(|error| recognise_unknown(error, id))?.json::<Body>()?.app)
        };
        match ask().await {
            // A ResourceManager that restarts answers before it has recovered its applications.
            Err(Error::UnknownApplication(_)) => {
                self.find_active().await?;
                ask().await
            }
            known => known,
        }
    }

    /// Describes all users' applications of one type, oldest first.
    pub async fn applications(&self, application_type: &str) -> Result<Vec<ApplicationReport>> {
        let query = &[("applicationTypes", application_type), ("deSelects", "resourceRequests")];
        let mut reports: Vec<ApplicationReport> = self.list("apps", "app", query).await?;
        reports.sort_by_key(|report| report.id);
        Ok(reports)
    }

    /// The ApplicationMasters that have been given a container.
    pub async fn attempts(&self, id: ApplicationId) -> Result<Vec<Attempt>> {
        let body = self.get(&format!("apps/{id}/appattempts")).await?;
        let attempt = |attempt: &serde_json::Value| {
            let container = text(&attempt["containerId"]).parse().ok()?;
            Some(Attempt { container, node_http_address: text(&attempt["nodeHttpAddress"]).into() })
        };
        Ok(items(&body["appAttempts"]["appAttempt"]).iter().filter_map(attempt).collect())
    }

    /// Kills an application and waits until it has ended. An application that has ended stays as it is.
    pub async fn kill(&self, id: ApplicationId, reason: &str) -> Result<()> {
        self.check_caller().await?;
        let path = format!("apps/{id}/state");
        let body = Some(json!({"state": "KILLED", "diagnostics": reason}));
        let request = Request { body, ..Request::new(Method::PUT, &path) };
        // Only the answer "still killing" is retried. The inner result passes every error straight through.
        let kill = async || match self.send(&request).await {
            Ok(reply) if reply.status == StatusCode::ACCEPTED => {
                Err(Error::unavailable(&reply.peer, format!("it is still killing {id}")))
            }
            outcome => Ok(outcome),
        };
        retry(KILL_TIMEOUT, kill).await?.map(drop).map_err(|error| recognise_unknown(error, id))
    }
}

/// Judges by the exception, because the ResourceManager also answers 404 for any I/O failure.
fn recognise_unknown(error: Error, id: ApplicationId) -> Error {
    match error.thrown("NotFoundException") {
        Some(message) if message.contains(&id.to_string()) => Error::UnknownApplication(id),
        _ => error,
    }
}
