//! The connection to whichever ResourceManager is active.

use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use prost::Message;

use crate::credentials::Token;
use crate::ipc::{Connection, Protection, Service};
use crate::{Error, Result};

const RESOURCE_MANAGER: Service = Service {
    daemon: "ResourceManager",
    protocol: "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB",
    timeout: Duration::from_secs(10),
};

pub struct Scheduler {
    addresses: Vec<String>,
    protection: Protection,
    token: Token,
    connection: Option<Connection>,
}

impl Scheduler {
    pub fn new(addresses: Vec<String>, token: Token, protection: Protection) -> Scheduler {
        Scheduler { addresses, protection, token, connection: None }
    }

    /// The ResourceManager repeats a new token until it sees a connection made with it.
    pub fn replace_token(&mut self, token: Token) {
        tracing::debug!("the ResourceManager has replaced the ApplicationMaster's token");
        self.token = token;
        self.connection = None;
    }

    #[cfg(test)]
    pub fn token(&self) -> &Token {
        &self.token
    }

    pub async fn call<Response: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Response> {
        // Taken out, so that a call that fails or is dropped half way leaves no connection behind.
        let connection = match self.connection.take().filter(Connection::is_open) {
            Some(connection) => connection,
            None => self.connect().await.map_err(recognise_attempt_over)?,
        };
        let response = connection.call(method, request).await.map_err(recognise_attempt_over)?;
        self.connection = Some(connection);
        Ok(response)
    }

    /// Tries all at once: only the active one listens, and a frozen one must not delay it.
    async fn connect(&self) -> Result<Connection> {
        let mut attempts: FuturesUnordered<_> = (self.addresses.iter())
            .map(|address| Connection::open(&RESOURCE_MANAGER, address, &self.token, &self.protection))
            .collect();
        let mut failures = Vec::new();
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(connection) => return Ok(connection),
                Err(error) => failures.push(error),
            }
        }
        Err(Error::most_telling(failures))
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
