//! Applications as the REST API takes and describes them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{ApplicationId, Launch, LocalFile, Resources, token};

/// An ApplicationMaster's failure stops counting against its attempts after this long.
const FAILURE_VALIDITY_MS: u64 = 10 * 60 * 1000;

/// An id to submit an application under.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NewApplication {
    /// The id.
    pub id: ApplicationId,
    /// The largest container that the cluster grants.
    pub maximum: Resources,
}

/// An application to run. Its containers outlive a failed ApplicationMaster, for the next one to adopt.
#[derive(Clone, Debug)]
pub struct Submission {
    /// An id from [`RestClient::new_application`](crate::RestClient::new_application).
    pub id: ApplicationId,
    /// The name that listings show.
    pub name: String,
    /// The type that listings filter by, of at most 20 characters.
    pub application_type: String,
    /// The queue, if not the default one.
    pub queue: Option<String>,
    /// Its priority within the queue. The cluster silently caps it.
    pub priority: u32,
    /// The partition of the cluster for all of its containers, if not the queue's default.
    pub node_label: Option<String>,
    /// Up to ten, which listings can filter by.
    pub tags: Vec<String>,
    /// The size of the ApplicationMaster's container.
    pub resources: Resources,
    /// What that container runs.
    pub launch: Launch,
    /// How many ApplicationMasters may fail within ten minutes. The cluster silently caps it.
    pub max_attempts: u32,
}

impl Submission {
    /// The part that decides on the queue, for an application with this id.
    pub(super) fn placement_json(&self, id: ApplicationId) -> Value {
        let mut body = json!({
            "application-id": id,
            "application-name": self.name,
            "priority": self.priority,
            "resource": {"memory": self.resources.memory_mb, "vCores": self.resources.cores},
        });
        if let Some(queue) = &self.queue {
            body["queue"] = json!(queue);
        }
        if !self.tags.is_empty() {
            body["application-tags"] = json!({"tag": self.tags});
        }
        body
    }

    pub(super) fn to_json(&self) -> Value {
        let Launch { command, environment, files, credentials, acls } = &self.launch;
        let tokens = credentials.tokens().iter().map(|it| (it.alias(), token::to_text(it).into()));
        let secrets =
            credentials.added_secrets().map(|(alias, it)| (alias, BASE64_STANDARD.encode(it).into()));
        let mut body = self.placement_json(self.id);
        body["application-type"] = json!(self.application_type);
        body["max-app-attempts"] = json!(self.max_attempts);
        body["attempt-failures-validity-interval"] = json!(FAILURE_VALIDITY_MS);
        body["keep-containers-across-application-attempts"] = json!(true);
        body["cancel-tokens-when-complete"] = json!(!credentials.is_borrowed);
        body["am-container-spec"] = json!({
            "commands": {"command": command},
            "environment": map(environment.iter().map(|(name, value)| (name, json!(value)))),
            "local-resources": map(files.iter().map(|file| (&file.link, local_resource(file)))),
            "credentials": {"tokens": map(tokens), "secrets": map(secrets)},
        });
        if let Some(label) = &self.node_label {
            body["app-node-label-expression"] = json!(label);
            body["am-container-node-label-expression"] = json!(label);
        }
        if acls.entries().next().is_some() {
            body["am-container-spec"]["application-acls"] =
                map(acls.entries().map(|(kind, _, list)| (kind, json!(list))));
        }
        body
    }
}

/// A map as JAXB spells it.
fn map(entries: impl Iterator<Item = (impl Serialize, Value)>) -> Value {
    json!({"entry": entries.map(|(key, value)| json!({"key": key, "value": value})).collect::<Value>()})
}

fn local_resource(file: &LocalFile) -> Value {
    json!({
        "resource": file.encoded_url(),
        "type": "FILE",
        "visibility": if file.cached { "PRIVATE" } else { "APPLICATION" },
        "size": file.length,
        "timestamp": file.modified_ms,
    })
}

/// What the ResourceManager knows of an application.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationReport {
    /// Its id.
    pub id: ApplicationId,
    /// Its name.
    #[serde(default)]
    pub name: String,
    /// Its owner.
    pub user: String,
    /// Its queue.
    #[serde(default)]
    pub queue: String,
    /// Its priority within the queue.
    #[serde(default)]
    pub priority: i32,
    /// Its tags, between commas.
    #[serde(default)]
    pub application_tags: String,
    /// Its page behind YARN's proxy.
    #[serde(default)]
    pub tracking_url: Option<String>,
    /// Such as `DISABLED`, `RUNNING` or `SUCCEEDED`.
    #[serde(default)]
    pub log_aggregation_status: String,
    /// Its type.
    #[serde(default)]
    pub application_type: String,
    /// Where it is in its life.
    pub state: ApplicationState,
    /// How it ended.
    pub final_status: FinalStatus,
    /// From 0 to 1, as given to [`AppMaster::allocate`](crate::AppMaster::allocate).
    #[serde(default, deserialize_with = "from_percent")]
    pub progress: f32,
    /// Why it waits or how it ended, in the words of YARN or of its ApplicationMaster.
    #[serde(default)]
    pub diagnostics: String,
    /// When it was submitted, in ms since 1970.
    #[serde(default, rename = "startedTime")]
    pub started_ms: u64,
}

fn from_percent<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    Ok(f32::deserialize(deserializer)? / 100.0)
}

/// Where an application is in its life.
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
    /// Its ApplicationMaster has registered.
    Running,
    /// Its ApplicationMaster has reported the end, which may be a failure: see [`FinalStatus`].
    Finished,
    /// Rejected, or out of attempts.
    Failed,
    /// Killed by a user or an administrator.
    Killed,
}

impl ApplicationState {
    /// Whether the state is the last.
    pub fn is_over(&self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}

/// How an application ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum FinalStatus {
    /// It has not ended, or did not say how.
    #[serde(alias = "ENDED")]
    Undefined,
    /// It did its work.
    Succeeded,
    /// It did not.
    Failed,
    /// It was killed.
    Killed,
}
