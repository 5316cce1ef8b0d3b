//! The ApplicationMaster's IPC connection to the scheduler of whichever ResourceManager is active.

use std::time::Duration;

use prost::Message;

use crate::credentials::Token;
use crate::ipc::{Connection, Protection, Service};
use crate::retry::first_success;
use crate::{Error, Result};

const RESOURCE_MANAGER: Service = Service {
    daemon: "ResourceManager",
    protocol: "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB",
    timeout: Duration::from_secs(10),
};

pub struct Scheduler {
    addresses: Vec<String>,
    protection: Protection,
    pub token: Token,
    connection: Option<Connection>,
}

impl Scheduler {
    pub fn new(addresses: Vec<String>, token: Token, protection: Protection) -> Scheduler {
        Scheduler { addresses, protection, token, connection: None }
    }

    /// Also drops the connection, since the ResourceManager resends a new token until a connection uses it.
    pub fn replace_token(&mut self, token: Token) {
        tracing::debug!("the ResourceManager has replaced the ApplicationMaster's token");
        self.token = token;
        self.connection = None;
    }

    pub async fn call<Response: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Response> {
        // The connection is taken out, so that a call that fails or is dropped half way discards it.
        let connection = match self.connection.take().filter(Connection::is_open) {
            Some(connection) => connection,
            None => self.connect().await.map_err(recognise_attempt_over)?,
        };
        let response = connection.call(method, request).await.map_err(recognise_attempt_over)?;
        self.connection = Some(connection);
        Ok(response)
    }

    /// Connects to the active ResourceManager, which is the only one that listens.
    async fn connect(&self) -> Result<Connection> {
        let (token, protection) = (&self.token, &self.protection);
        let calls =
            self.addresses.iter().map(|it| Connection::open(&RESOURCE_MANAGER, it, token, protection));
        first_success(calls.collect()).await
    }
}

fn recognise_attempt_over(error: Error) -> Error {
    let unknown = error
        .thrown("InvalidApplicationMasterRequestException")
        .is_some_and(|text| text.contains("doesn't exist"));
    if unknown
        || error.thrown("InvalidToken").or(error.thrown("ApplicationAttemptNotFoundException")).is_some()
    {
        tracing::warn!("{error}");
        return Error::AttemptOver;
    }
    error
}
