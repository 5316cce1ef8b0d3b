//! IPC calls to NodeManagers, which start and stop containers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::credentials::Token;
use crate::ipc::{Connection, Protection, Service};
use crate::{Container, Error, Launch, Result, messages};

const NODE_MANAGER: Service = Service {
    daemon: "NodeManager",
    protocol: "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB",
    timeout: Duration::from_secs(20),
};

/// Calls to the NodeManagers of an application's containers.
///
/// Clones share the tokens that the [`AppMaster`](crate::AppMaster) keeps fresh. Each call has a connection
/// of its own and gives a silent node 20 s, so no node holds up another.
#[derive(Clone, Debug)]
pub struct NodeManagers {
    tokens: Arc<Mutex<HashMap<String, Token>>>,
    protection: Protection,
}

impl NodeManagers {
    pub(crate) fn new(protection: Protection) -> NodeManagers {
        NodeManagers { tokens: Arc::default(), protection }
    }

    pub(crate) fn store_tokens(&self, tokens: Vec<messages::NodeToken>) {
        let by_node =
            tokens.into_iter().filter_map(|entry| Some((entry.node?.address(), entry.token?.into())));
        self.tokens.lock().extend(by_node);
    }

    pub(crate) fn token(&self, node: &str) -> Result<Token> {
        let missing = || Error::Credentials(format!("the ResourceManager sent no token for the node {node}"));
        self.tokens.lock().get(node).cloned().ok_or_else(missing)
    }

    /// Queues the launch. A failure to fetch its files or to run it arrives later, as a completion.
    ///
    /// A container can be started only once, and after an error it may or may not be running: release it.
    pub async fn start(&self, container: &Container, launch: &Launch) -> Result<()> {
        let request =
            messages::StartRequest { context: Some(launch.to_message()), token: container.token.clone() };
        let request = messages::StartRequests { requests: vec![request] };
        let connection = self.connect(container).await?;
        let response: messages::StartResponse = connection.call("startContainers", &request).await?;
        check(&connection, response.failures)
    }

    /// Ends the container's processes: SIGTERM, and by default SIGKILL 250 ms later.
    pub async fn stop(&self, container: &Container) -> Result<()> {
        let request = messages::StopRequest { containers: vec![container.id.to_message()] };
        let connection = self.connect(container).await?;
        let response: messages::StopResponse = connection.call("stopContainers", &request).await?;
        check(&connection, response.failures)
    }

    async fn connect(&self, container: &Container) -> Result<Connection> {
        Connection::open(&NODE_MANAGER, &container.node, &self.token(&container.node)?, &self.protection)
            .await
    }
}

/// Returns the container's failure, which a NodeManager reports inside a successful response.
fn check(connection: &Connection, mut failures: Vec<messages::Failure>) -> Result<()> {
    let Some(failure) = failures.pop() else { return Ok(()) };
    let exception = failure.exception.unwrap_or_default();
    Err(Error::refused(connection.peer(), exception.class(), exception.message()))
}
