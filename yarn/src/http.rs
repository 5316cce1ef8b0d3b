//! HTTP and HTTPS to YARN's daemons, with their ways of logging in.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::time::Duration;

use newt_yarn_xml::Settings;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, COOKIE, LOCATION, SET_COOKIE, WWW_AUTHENTICATE};
use reqwest::{Certificate, Client, Method, Response, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Kerberos, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const LARGEST_BODY: usize = 256 << 20;
const MOST_REDIRECTS: usize = 5;

pub(crate) struct Request<'a> {
    pub method: Method,
    /// From the daemon's root.
    pub path: String,
    pub query: &'a [(&'a str, &'a str)],
    pub body: Option<Value>,
    pub accept: &'static str,
    /// Sent beside the login's cookie.
    pub cookie: Option<String>,
    /// Whether to follow every redirection, and not only a standby's.
    pub follows_any: bool,
}

impl Request<'_> {
    /// For a path of the ResourceManager's API.
    pub fn new(method: Method, path: &str) -> Self {
        Request {
            method,
            path: format!("ws/v1/cluster/{path}"),
            query: &[],
            body: None,
            accept: "application/json",
            cookie: None,
            follows_any: true,
        }
    }
}

/// An answer that is no error. It is a redirection only if that leads nowhere.
pub(crate) struct Reply {
    pub peer: String,
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| Error::protocol(&self.peer, error))
    }
}

#[derive(Debug)]
pub(crate) struct Http {
    client: Client,
    pub user: String,
    kerberos: Kerberos,
    /// By origin. With one, a server asks for no further ticket.
    cookies: Mutex<HashMap<String, String>>,
}

impl Http {
    pub fn new(settings: &Settings, user: &str) -> Result<Http> {
        // It fails only if a provider is there already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as do Hadoop's servers")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder().no_proxy().redirect(redirect::Policy::none());
        let builder = match settings.get_trimmed("newt.ca-cert") {
            Some(file) => builder.tls_certs_only(authorities(file)?),
            // A machine need not have any certificates to speak plain HTTP.
            None if settings.web_scheme() == "http" => builder.tls_certs_only([]),
            None => builder,
        };
        let client = builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(LONGEST_SILENCE).build();
        let client =
            client.map_err(|error| Error::Settings(format!("cannot set up HTTP: {}", root_cause(&error))))?;
        Ok(Http { client, user: user.into(), kerberos: Kerberos::new(settings), cookies: Mutex::default() })
    }

    /// Sends a request to the `daemon` at `root`, and to wherever that points.
    pub async fn send(&self, daemon: &str, root: &str, request: &Request<'_>) -> Result<Reply> {
        let peer = format!("the {daemon} at {root}");
        let query = request.query.iter().copied().chain([("user.name", &*self.user)]);
        let mut url =
            Url::parse_with_params(&format!("{}/{}", root.trim_end_matches('/'), request.path), query)
                .map_err(|error| Error::Settings(format!("cannot address {peer}: {error}")))?;
        let mut response = self.send_logged_in(&peer, &url, request).await?;
        for _ in 0..MOST_REDIRECTS {
            let status = response.status();
            let follows =
                status == StatusCode::TEMPORARY_REDIRECT || request.follows_any && status.is_redirection();
            let target = response.headers().get(LOCATION).filter(|_| follows);
            let target = target.and_then(|target| url.join(target.to_str().ok()?).ok());
            // Credentials must not leave HTTPS.
            let Some(target) = target.filter(|it| it.scheme() == "https" || url.scheme() == "http") else {
                break;
            };
            url = target;
            response = self.send_logged_in(&peer, &url, request).await?;
        }
        let is_html = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        let (status, mut body) = (response.status(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| failed(&peer, &error))? {
            if body.len() + chunk.len() > LARGEST_BODY {
                return Err(Error::protocol(&peer, "more than 256 MiB"));
            }
            body.extend_from_slice(&chunk);
        }
        if status.is_success() || status.is_redirection() {
            return Ok(Reply { peer, status, body });
        }
        Err(refusal(&peer, status, if is_html { &[] } else { &body }))
    }

    async fn send_logged_in(&self, peer: &str, url: &Url, request: &Request<'_>) -> Result<Response> {
        let build = |login: Option<String>| {
            let builder = self.client.request(request.method.clone(), url.clone());
            let builder = builder.header(ACCEPT, request.accept).header("X-XSRF-Header", "1");
            let cookies =
                login.into_iter().chain(request.cookie.clone()).reduce(|all, next| all + "; " + &next);
            let builder = cookies.into_iter().fold(builder, |builder, all| builder.header(COOKIE, all));
            request.body.iter().fold(builder, |builder, body| builder.json(body))
        };
        let origin = url.origin().ascii_serialization();
        let cookie = self.cookies.lock().get(&origin).cloned();
        let response = build(cookie).send().await.map_err(|error| failed(peer, &error))?;
        let wants_ticket = response
            .headers()
            .get_all(WWW_AUTHENTICATE)
            .iter()
            .any(|it| it.as_bytes().starts_with(b"Negotiate"));
        if response.status() != StatusCode::UNAUTHORIZED || !wants_ticket {
            return Ok(response);
        }
        let proof = self.kerberos.negotiate(url.host_str().unwrap_or_default())?;
        let response =
            build(None).header(AUTHORIZATION, proof).send().await.map_err(|error| failed(peer, &error))?;
        let mut cookies = response
            .headers()
            .get_all(SET_COOKIE)
            .iter()
            .filter_map(|it| it.to_str().ok()?.split(';').next());
        if let Some(cookie) = cookies.find(|cookie| cookie.starts_with("hadoop.auth=")) {
            self.cookies.lock().insert(origin, cookie.into());
        }
        Ok(response)
    }
}

fn authorities(file: &str) -> Result<Vec<Certificate>> {
    let unusable = |why: &dyn ToString| Error::Settings(format!("--ca-cert {file}: {}", why.to_string()));
    let pem = std::fs::read(file).map_err(|error| unusable(&error))?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable(&"expected PEM, which starts with -----BEGIN CERTIFICATE-----"))
}

fn root_cause(error: &reqwest::Error) -> String {
    std::iter::successors(error.source(), |cause| (*cause).source()).last().unwrap_or(error).to_string()
}

fn failed(peer: &str, error: &reqwest::Error) -> Error {
    match root_cause(error) {
        _ if error.is_timeout() => Error::unavailable(peer, "no answer in time"),
        cause if error.is_builder() => Error::Settings(format!("cannot address {peer}: {cause}")),
        reason if reason.contains("invalid peer certificate") => {
            Error::Untrusted { peer: peer.into(), reason }
        }
        cause => Error::unavailable(peer, cause),
    }
}

fn refusal(peer: &str, status: StatusCode, body: &[u8]) -> Error {
    if status == StatusCode::UNAUTHORIZED {
        return Error::refused(peer, "", "it wants a login, and took neither a user name nor Kerberos");
    }
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let exception = json.get("RemoteException").unwrap_or(&json);
    match exception["exception"].as_str() {
        Some(class) => Error::refused(peer, class, exception["message"].as_str().unwrap_or_default()),
        // Jetty's own errors, while the daemon starts or stops, or those of a gateway before it.
        None if status.is_server_error() => Error::unavailable(peer, format!("HTTP {status}")),
        None => Error::refused(peer, "", &format!("HTTP {status} {}", String::from_utf8_lossy(body))),
    }
}
