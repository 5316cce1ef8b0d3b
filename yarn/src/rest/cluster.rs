//! Queries about the cluster: its version, settings, queues and nodes, and the logs that its nodes hold.

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::client::{RestClient, items, text};
use crate::http::Request;
use crate::{ContainerId, Error, LogTail, Resources, Result};

/// The active ResourceManager.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClusterInfo {
    /// The daemon as messages name it: "the ResourceManager at URL".
    pub peer: String,
    /// The ResourceManager's Hadoop version.
    pub version: String,
}

/// A queue that takes applications.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Queue {
    /// The queue's name, starting at `root` if the scheduler gives the whole path.
    pub path: String,
    /// Whether the queue accepts applications, as it does unless it is stopped.
    pub is_open: bool,
    /// The memory that the queue's applications hold, in MiB.
    pub used_mb: u64,
    /// The label of the nodes on which the queue's applications run, unless they name another.
    pub default_label: Option<String>,
}

impl Queue {
    /// The queue that `name` means. A name is a path with or without `root`, or the last part of a path.
    pub fn find<'a>(queues: &'a [Queue], name: &str) -> Option<&'a Queue> {
        let ends_with =
            |path: &str, end: &str| path.strip_suffix(end).is_some_and(|start| start.ends_with('.'));
        let exact = queues.iter().find(|it| it.path == name || it.path.strip_prefix("root.") == Some(name));
        exact.or_else(|| queues.iter().find(|it| ends_with(&it.path, name) || ends_with(name, &it.path)))
    }
}

/// A running NodeManager.
#[derive(Clone, Debug)]
pub struct Node {
    /// The node's host, spelled as in [`Container::host`](crate::Container::host).
    pub host: String,
    /// The host's rack.
    pub rack: String,
    /// The resources that are not allocated to containers.
    pub free: Resources,
}

impl RestClient {
    /// Finds the active ResourceManager.
    pub async fn info(&self) -> Result<ClusterInfo> {
        let reply = self.send(&Request::new(Method::GET, "info")).await?;
        let version = text(&reply.json::<Value>()?["clusterInfo"]["hadoopVersion"]).into();
        Ok(ClusterInfo { peer: reply.peer, version })
    }

    /// The ResourceManager's own value of a setting, which a client's files may not show.
    pub async fn setting(&self, key: &str) -> Result<Option<String>> {
        let request = Request { query: &[("name", key)], ..Request::from_root("conf".into()) };
        match self.send(&request).await {
            Err(Error::Refused { message, .. }) if message.starts_with("HTTP 404") => Ok(None),
            reply => Ok(reply?.json::<Value>()?["property"]["value"].as_str().map(Into::into)),
        }
    }

    /// The leaves of the scheduler's tree of queues.
    pub async fn queues(&self) -> Result<Vec<Queue>> {
        Ok(self.queue_tree().await?.0)
    }

    /// The leaf queues, and whether the Capacity Scheduler creates more on demand.
    pub(super) async fn queue_tree(&self) -> Result<(Vec<Queue>, bool)> {
        let body = self.get("scheduler").await?;
        let root = &body["scheduler"]["schedulerInfo"];
        let (mut open, mut leaves) = (vec![root.get("rootQueue").unwrap_or(root)], Vec::new());
        let mut makes_queues = false;
        while let Some(queue) = open.pop() {
            makes_queues |= queue["autoCreateChildQueueEnabled"] == true
                || matches!(text(&queue["autoCreationEligibility"]), "legacy" | "flexible");
            let label = text(&queue["defaultNodeLabelExpression"]).trim();
            let children = items(&queue.get("queues").unwrap_or(&queue["childQueues"])["queue"]);
            if children.is_empty() {
                let used = queue.get("resourcesUsed").unwrap_or(&queue["usedResources"]);
                leaves.push(Queue {
                    path: text(queue.get("queuePath").unwrap_or(&queue["queueName"])).into(),
                    is_open: queue["state"] != "STOPPED",
                    used_mb: used["memory"].as_u64().unwrap_or(0),
                    default_label: (!matches!(label, "" | "<DEFAULT_PARTITION>")).then(|| label.into()),
                });
            }
            open.extend(children.iter().rev());
        }
        Ok((leaves, makes_queues))
    }

    /// Describes the nodes that can take containers.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Report {
            node_host_name: String,
            rack: String,
            #[serde(rename = "availMemoryMB")]
            memory_mb: i64,
            /// This count is negative where the scheduler counts only memory and has overcommitted the cores.
            available_virtual_cores: i32,
        }
        let node = |report: Report| Node {
            host: report.node_host_name,
            rack: report.rack,
            free: Resources {
                memory_mb: report.memory_mb.try_into().unwrap_or(0),
                cores: report.available_virtual_cores.try_into().unwrap_or(0),
            },
        };
        Ok(self.list("nodes", "node", &[("states", "RUNNING")]).await?.into_iter().map(node).collect())
    }

    /// The last `bytes` of a container's log file, from the NodeManager at the URL `node`. `None` means that
    /// the NodeManager does not have the file yet, or no longer has it.
    pub async fn log_tail(
        &self,
        node: &str,
        container: ContainerId,
        file: &str,
        bytes: u64,
    ) -> Result<Option<LogTail>> {
        let (path, size) = (format!("ws/v1/node/containers/{container}/logs/{file}"), format!("-{bytes}"));
        let request = Request { query: &[("size", &size)], accept: "*/*", ..Request::from_root(path) };
        match self.http.send("NodeManager", node, &request).await {
            Err(Error::Refused { exception, message, .. })
                if exception == "NotFoundException" || message.starts_with("HTTP 404") =>
            {
                Ok(None)
            }
            reply => Ok(LogTail::parse(&reply?.body, bytes)),
        }
    }
}
