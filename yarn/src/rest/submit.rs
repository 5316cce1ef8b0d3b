//! Submits an application, with the node label that its queue would give it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::ApplicationState::{New, NewSaving, Submitted};
use super::Queue;
use super::client::{RestClient, items};
use crate::http::Request;
use crate::kerberos::short_name;
use crate::retry::retry;
use crate::{ApplicationId, Error, Launch, LocalFile, Resources, Result, scheduler_address, token};

/// An ApplicationMaster's failure stops counting against its attempts after this long.
const FAILURE_VALIDITY_MS: u64 = 10 * 60 * 1000;
const PLACEMENT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_QUEUE: &str = "default";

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
    /// The priority within the queue. The cluster silently caps it.
    pub priority: u32,
    /// The partition of the cluster for all of its containers, if not the queue's default.
    pub node_label: Option<String>,
    /// Up to ten tags, which listings can filter by.
    pub tags: Vec<String>,
    /// The size of the ApplicationMaster's container.
    pub resources: Resources,
    /// What that container runs.
    pub launch: Launch,
    /// How many ApplicationMasters may fail within ten minutes. The cluster silently caps it.
    pub max_attempts: u32,
}

impl Submission {
    /// The fields of the submission that decide its queue, for an application with this id.
    fn placement_json(&self, id: ApplicationId) -> Value {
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

    fn to_json(&self) -> Value {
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

impl RestClient {
    /// Submits an application, and checks that it belongs to the user.
    ///
    /// The scheduler may still reject it, as for an unknown queue: then its state becomes `Failed`.
    pub async fn submit(&self, submission: &Submission) -> Result<()> {
        let mut submission = submission.clone();
        if submission.node_label.is_none() {
            submission.node_label = self.default_label(&submission).await?;
        }
        if let Some(addresses) = scheduler_address::ask(self).await {
            submission.launch.environment.push((scheduler_address::VARIABLE.into(), addresses));
        }
        let request = Request { body: Some(submission.to_json()), ..Request::new(Method::POST, "apps") };
        self.send(&request).await?;
        if self.settings.is_secure() {
            return Ok(());
        }
        // Some settings of the ResourceManager make every caller the static user, dr.who.
        let owner = self.application(submission.id).await?.user;
        let user = self.http.login.user();
        if owner != user && short_name(user) != owner {
            self.kill(submission.id, &format!("submitted by {user}, but taken to be {owner}'s")).await?;
            return Err(Error::WrongOwner { user: user.into(), owner });
        }
        Ok(())
    }

    /// The default label of the queue that a submission will be placed in.
    ///
    /// Over IPC the ResourceManager would apply that label by itself. The REST API turns a missing label into
    /// the empty one, which means the nodes without a label, so the client has to find the default.
    async fn default_label(&self, submission: &Submission) -> Result<Option<String>> {
        if !self.has_labels().await? {
            return Ok(None);
        }
        let (queues, makes_queues) = self.queue_tree().await?;
        if !makes_queues && queues.iter().all(|queue| queue.default_label.is_none()) {
            return Ok(None);
        }
        let label_of = |queues: &[Queue], name| Queue::find(queues, name).map(|it| it.default_label.clone());
        let named = submission.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
        if let Some(label) = label_of(&queues, named)
            && named != DEFAULT_QUEUE
            && self.keeps_named_queues().await
        {
            return Ok(label);
        }
        let placed = self.probe_queue(submission).await?;
        let queues = if makes_queues { self.queues().await? } else { queues };
        Ok(label_of(&queues, &placed).flatten())
    }

    async fn has_labels(&self) -> Result<bool> {
        match self.get("get-node-labels").await {
            // A gateway may pass on only some of the API.
            Err(Error::Refused { .. }) => Ok(false),
            body => Ok(!items(&body?["nodeLabelInfo"]).is_empty()),
        }
    }

    /// Whether it is known that no mapping moves an application out of the queue that it names.
    async fn keeps_named_queues(&self) -> bool {
        let lacks = async |key: &str, value| {
            let setting = self.setting(&format!("yarn.scheduler.capacity.{key}")).await;
            setting.is_ok_and(|found| !found.is_some_and(|it| it.trim().eq_ignore_ascii_case(value)))
        };
        lacks("queue-mappings-override.enable", "true").await && lacks("mapping-rule-format", "json").await
    }

    /// Finds the queue for a submission. Queue mappings go by user, group, name and tags, and the API does
    /// not show them. So this submits a probe that is alike in those and has no container, and then kills it.
    async fn probe_queue(&self, submission: &Submission) -> Result<String> {
        let id = self.new_application().await?.id;
        let mut body = submission.placement_json(id);
        body["application-type"] = json!(format!("{}-PROBE", submission.application_type));
        body["unmanaged-AM"] = json!(true);
        self.send(&Request { body: Some(body), ..Request::new(Method::POST, "apps") }).await?;
        let placement = async || match self.application(id).await? {
            report if !matches!(report.state, New | NewSaving | Submitted) => Ok(report.queue),
            _ => Err(Error::unavailable("the scheduler", format!("it has not placed {id} in a queue"))),
        };
        let placed = retry(PLACEMENT_TIMEOUT, placement).await;
        self.kill(id, &format!("it has shown the queue of {}", submission.id)).await?;
        placed
    }
}
