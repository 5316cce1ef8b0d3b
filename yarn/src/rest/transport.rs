//! HTTP requests to whichever ResourceManager is active.

use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::Value;

use crate::http::{Http, Reply, Request};
use crate::{Error, Result};

#[derive(Debug)]
pub struct Transport {
    pub http: Http,
    active: Mutex<Option<String>>,
}

impl Transport {
    pub fn new(http: Http) -> Transport {
        Transport { http, active: Mutex::default() }
    }

    /// The request must be safe to repeat: if the remembered ResourceManager fails, it goes to the active one.
    pub async fn send(&self, request: &Request<'_>) -> Result<Reply> {
        if let [only] = self.http.managers.as_slice() {
            return self.send_to(only, request).await;
        }
        let remembered = self.active.lock().clone();
        if let Some(url) = remembered {
            match self.send_to(&url, request).await {
                Err(error) if error.is_transient() => *self.active.lock() = None,
                outcome => return outcome,
            }
        }
        let url = self.find_active().await?;
        *self.active.lock() = Some(url.clone());
        self.send_to(url, request).await
    }

    /// The URL of the ResourceManager that requests go to.
    pub async fn current(&self) -> Result<String> {
        let remembered = self.active.lock().clone();
        match (self.http.managers.as_slice(), remembered) {
            ([only], _) => Ok(only.clone()),
            (_, Some(url)) => Ok(url),
            (_, None) => self.find_active().await.cloned(),
        }
    }

    /// Asks all at once, so that a dead or frozen one costs no time.
    pub async fn find_active(&self) -> Result<&String> {
        let mut probes: FuturesUnordered<_> = self.http.managers.iter().map(|url| self.probe(url)).collect();
        let mut failures = Vec::new();
        while let Some(probe) = probes.next().await {
            match probe {
                Ok(url) => return Ok(url),
                Err(error) => failures.push(error),
            }
        }
        Err(Error::most_telling(failures))
    }

    async fn probe<'a>(&self, url: &'a String) -> Result<&'a String> {
        let reply = self.send_to(url, &Request::new(Method::GET, "info")).await?;
        if reply.json::<Value>()?["clusterInfo"]["haState"] == "ACTIVE" {
            Ok(url)
        } else {
            Err(standby(&reply.peer))
        }
    }

    async fn send_to(&self, url: &str, request: &Request<'_>) -> Result<Reply> {
        let reply = self.http.send("ResourceManager", url, request).await?;
        // A standby that knows no active ResourceManager says so in plain text, even with status 200.
        let is_standby = reply.status.is_redirection()
            || reply.body.starts_with(b"This is standby RM")
            || reply.body.starts_with(b"Can not find any active RM");
        if is_standby { Err(standby(&reply.peer)) } else { Ok(reply) }
    }
}

fn standby(peer: &str) -> Error {
    Error::unavailable(peer, "it is starting or on standby, and no other is active")
}
