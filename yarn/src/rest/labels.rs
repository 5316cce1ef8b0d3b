//! The node label that an application gets from its queue.
//!
//! The REST API turns a missing label into the empty one, which means the nodes without any. So the client has to
//! find the queue's default, which the ResourceManager would apply by itself to a submission over IPC.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{ApplicationState, Queue, RestClient, Submission};
use crate::backoff::Backoff;
use crate::http::Request;
use crate::{Error, Result};

const PLACEMENT_PATIENCE: Duration = Duration::from_secs(30);
const DEFAULT_QUEUE: &str = "default";

impl RestClient {
    /// The default label of the queue that a submission will be placed in.
    pub(super) async fn default_label(&self, submission: &Submission) -> Result<Option<String>> {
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
        let placed = self.queue_for(submission).await?;
        let queues = if makes_queues { self.queues().await? } else { queues };
        Ok(label_of(&queues, &placed).flatten())
    }

    async fn has_labels(&self) -> Result<bool> {
        let body: Value = match self.transport.send(&Request::new(Method::GET, "get-node-labels")).await {
            // A gateway may pass on only some of the API.
            Err(Error::Refused { .. }) => return Ok(false),
            reply => reply?.json()?,
        };
        Ok(!super::inquiry::items(&body["nodeLabelInfo"]).is_empty())
    }

    /// Whether it is known that no mapping moves an application out of the queue that it names.
    async fn keeps_named_queues(&self) -> bool {
        let lacks = async |key: &str, value| {
            let setting = self.setting(&format!("yarn.scheduler.capacity.{key}")).await;
            setting.is_ok_and(|found| !found.is_some_and(|it| it.trim().eq_ignore_ascii_case(value)))
        };
        lacks("queue-mappings-override.enable", "true").await && lacks("mapping-rule-format", "json").await
    }

    /// Mappings go by user, group, name and tags, and the API does not show them. So this asks the scheduler to
    /// place an application that is alike in those and has no container, and then kills that.
    async fn queue_for(&self, submission: &Submission) -> Result<String> {
        let id = self.new_application().await?.id;
        let mut body = submission.placement_json(id);
        body["application-type"] = json!(format!("{}-PROBE", submission.application_type));
        body["unmanaged-AM"] = json!(true);
        self.transport.send(&Request { body: Some(body), ..Request::new(Method::POST, "apps") }).await?;
        let mut backoff = Backoff::new(PLACEMENT_PATIENCE);
        let placed = loop {
            use ApplicationState::{New, NewSaving, Submitted};
            let waiting = match self.application(id).await {
                Ok(report) if !matches!(report.state, New | NewSaving | Submitted) => break Ok(report.queue),
                Ok(_) => Error::unavailable("the scheduler", format!("it has not placed {id} in a queue")),
                Err(error) => error,
            };
            if let Err(error) = backoff.wait_after(waiting).await {
                break Err(error);
            }
        };
        self.kill(id, &format!("it has shown the queue of {}", submission.id)).await?;
        placed
    }
}
