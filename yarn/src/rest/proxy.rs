//! An ApplicationMaster's web page, read through YARN's proxy.

use std::time::Duration;

use super::{ApplicationState, RestClient};
use crate::http::Request;
use crate::{ApplicationId, Error, Result};

/// The proxy itself waits a minute for a frozen ApplicationMaster.
const PROXY_TIMEOUT: Duration = Duration::from_secs(5);
const PEER: &str = "YARN's web proxy";

impl RestClient {
    /// Fetches `path`, such as `status.json`, from the page of a running ApplicationMaster, within 5 s.
    ///
    /// Fails if the application has no page or is not running, or if its ApplicationMaster does not answer.
    pub async fn through_proxy(&self, id: ApplicationId, path: &str) -> Result<Vec<u8>> {
        let late = |_| Error::unavailable(PEER, "no answer in time");
        tokio::time::timeout(PROXY_TIMEOUT, self.ask_proxy(id, path)).await.map_err(late)?
    }

    async fn ask_proxy(&self, id: ApplicationId, path: &str) -> Result<Vec<u8>> {
        let prefix = format!("proxy/{id}/");
        let request = Request {
            accept: "*/*",
            // Under Kerberos, without this cookie the proxy shows a warning in place of another user's page.
            cookie: Some(format!("checked_{id}=true")),
            // With no page to show, the proxy sends the caller to another.
            follows_redirects: false,
            ..Request::from_root(format!("{prefix}{path}"))
        };
        let absent = || Error::unavailable(PEER, format!("{id} has no page at present"));
        let report = self.application(id).await?;
        let tracking_url =
            report.tracking_url.filter(|_| report.state == ApplicationState::Running).ok_or_else(absent)?;
        // The ResourceManager comes first, since its name in the tracking URL need not be known here.
        let manager = self.active_url().await?;
        let send = async |root| self.http.send("web proxy", root, &request).await;
        let mut reply = send(&manager).await;
        let other = tracking_url.strip_suffix(&prefix).filter(|root| root.trim_end_matches('/') != manager);
        if let Some(root) = other
            && !reply.as_ref().is_ok_and(|reply| reply.status.is_success())
        {
            reply = send(root).await;
        }
        Some(reply?).filter(|reply| reply.status.is_success()).map(|reply| reply.body).ok_or_else(absent)
    }
}
