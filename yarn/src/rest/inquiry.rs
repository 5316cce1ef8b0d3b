//! Questions about the cluster, and about containers' logs.

use reqwest::Method;
use serde_json::Value;

use super::RestClient;
use crate::http::Request;
use crate::{ApplicationId, ContainerId, Error, LogTail, Result};

/// The active ResourceManager.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClusterInfo {
    /// Such as "the ResourceManager at URL".
    pub peer: String,
    /// Its Hadoop release.
    pub version: String,
}

/// A queue that takes applications.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Queue {
    /// Its name, from `root` where the scheduler gives that.
    pub path: String,
    /// Whether it is not stopped.
    pub is_open: bool,
    /// The memory that its applications hold, in MiB.
    pub used_mb: u64,
    /// The label of the nodes on which its applications run, unless they name another.
    pub default_label: Option<String>,
}

impl Queue {
    /// The one among `queues` that `name` means, which is its path with or without `root`, or its last part.
    pub fn find<'a>(queues: &'a [Queue], name: &str) -> Option<&'a Queue> {
        let ends_with =
            |path: &str, end: &str| path.strip_suffix(end).is_some_and(|start| start.ends_with('.'));
        let exact = queues.iter().find(|it| it.path == name || it.path.strip_prefix("root.") == Some(name));
        exact.or_else(|| queues.iter().find(|it| ends_with(&it.path, name) || ends_with(name, &it.path)))
    }
}

/// One ApplicationMaster of an application.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// Its container.
    pub container: ContainerId,
    /// Where its NodeManager serves logs, as `host:port`.
    pub node_http_address: String,
}

impl RestClient {
    /// Finds the active ResourceManager.
    pub async fn info(&self) -> Result<ClusterInfo> {
        let reply = self.transport.send(&Request::new(Method::GET, "info")).await?;
        let version = text(&reply.json::<Value>()?["clusterInfo"]["hadoopVersion"]).into();
        Ok(ClusterInfo { peer: reply.peer, version })
    }

    /// The ResourceManager's own value of a setting, which a client's files may not show.
    pub async fn setting(&self, key: &str) -> Result<Option<String>> {
        let request =
            Request { path: "conf".into(), query: &[("name", key)], ..Request::new(Method::GET, "") };
        match self.transport.send(&request).await {
            Err(Error::Refused { message, .. }) if message.starts_with("HTTP 404") => Ok(None),
            reply => Ok(reply?.json::<Value>()?["property"]["value"].as_str().map(Into::into)),
        }
    }

    /// The leaves of the scheduler's tree of queues.
    pub async fn queues(&self) -> Result<Vec<Queue>> {
        Ok(self.queue_tree().await?.0)
    }

    /// The leaves, and whether the Capacity Scheduler makes further ones on demand.
    pub(super) async fn queue_tree(&self) -> Result<(Vec<Queue>, bool)> {
        let body: Value = self.transport.send(&Request::new(Method::GET, "scheduler")).await?.json()?;
        let root = &body["scheduler"]["schedulerInfo"];
        let (mut open, mut leaves) = (vec![root.get("rootQueue").unwrap_or(root)], Vec::new());
        let mut makes_queues = false;
        while let Some(queue) = open.pop() {
            makes_queues |= queue["autoCreateChildQueueEnabled"] == true
                || matches!(text(&queue["autoCreationEligibility"]), "legacy" | "flexible");
            let label = text(&queue["defaultNodeLabelExpression"]).trim();
            let children = items(&queue.get("queues").unwrap_or(&queue["childQueues"])["queue"]);
            if children.is_empty() {
                leaves.push(Queue {
                    path: text(queue.get("queuePath").unwrap_or(&queue["queueName"])).into(),
                    is_open: queue["state"] != "STOPPED",
                    used_mb: queue.get("resourcesUsed").unwrap_or(&queue["usedResources"])["memory"]
                        .as_u64()
                        .unwrap_or(0),
                    default_label: (!matches!(label, "" | "<DEFAULT_PARTITION>")).then(|| label.into()),
                });
            }
            open.extend(children.iter().rev());
        }
        Ok((leaves, makes_queues))
    }

    /// The ApplicationMasters that have been given a container.
    pub async fn attempts(&self, id: ApplicationId) -> Result<Vec<Attempt>> {
        let request = Request::new(Method::GET, &format!("apps/{id}/appattempts"));
        let body: Value = self.transport.send(&request).await?.json()?;
        let attempt = |attempt: &Value| {
            let container = text(&attempt["containerId"]).parse().ok()?;
            Some(Attempt { container, node_http_address: text(&attempt["nodeHttpAddress"]).into() })
        };
        Ok(items(&body["appAttempts"]["appAttempt"]).iter().filter_map(attempt).collect())
    }

    /// The last `bytes` of a container's log file, from the NodeManager at the URL `node`. `None` means that it
    /// does not have the file: not yet, or no longer.
    pub async fn log_tail(
        &self,
        node: &str,
        container: ContainerId,
        file: &str,
        bytes: u64,
    ) -> Result<Option<LogTail>> {
        let (path, size) = (format!("ws/v1/node/containers/{container}/logs/{file}"), format!("-{bytes}"));
        let request =
            Request { path, query: &[("size", &size)], accept: "*/*", ..Request::new(Method::GET, "") };
        match self.transport.http.send("NodeManager", node, &request).await {
            Err(Error::Refused { exception, message, .. })
                if exception == "NotFoundException" || message.starts_with("HTTP 404") =>
            {
                Ok(None)
            }
            reply => Ok(LogTail::parse(&reply?.body, bytes)),
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Some releases leave out the brackets of a list of one.
pub(super) fn items(list: &Value) -> &[Value] {
    match list {
        Value::Array(items) => items,
        Value::Object(_) => std::slice::from_ref(list),
        _ => &[],
    }
}
