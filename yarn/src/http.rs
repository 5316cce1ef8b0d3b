//! HTTP and HTTPS requests to YARN's daemons, authenticated by user name, delegation token or SPNEGO.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::time::Duration;

use newt_yarn_xml::Settings;
use parking_lot::Mutex;
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderValue, LOCATION, SET_COOKIE, WWW_AUTHENTICATE,
};
use reqwest::{Client, Method, Response, StatusCode, Url, redirect};
use rustls::CertificateError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Login, Result, tls, token};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 256 << 20;
const MAX_REDIRECTS: usize = 5;
const TOKEN_HEADER: &str = "X-Hadoop-Delegation-Token";

pub(crate) struct Request<'a> {
    pub method: Method,
    /// The path from the daemon's root.
    pub path: String,
    pub query: &'a [(&'a str, &'a str)],
    pub body: Option<Value>,
    pub accept: &'static str,
    /// A cookie to send in addition to the login's cookie.
    pub cookie: Option<String>,
    /// Whether to follow every redirection, and not only a standby's.
    pub follows_redirects: bool,
}

impl Request<'_> {
    /// A request for a path of the ResourceManager's API.
    pub fn new(method: Method, path: &str) -> Self {
        Request { method, ..Request::from_root(format!("ws/v1/cluster/{path}")) }
    }

    /// A GET request for a path from a daemon's root.
    pub fn from_root(path: String) -> Self {
        Request {
            method: Method::GET,
            path,
            query: &[],
            body: None,
            accept: "application/json",
            cookie: None,
            follows_redirects: true,
        }
    }
}

/// A successful answer, or a redirection that was not followed.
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
    /// A client that opens a new connection for each request.
    unpooled: Client,
    pub login: Login,
    /// The URLs of the ResourceManagers. Only these daemons are sent the token or asked to act for a user.
    pub managers: Vec<String>,
    pub token: Option<HeaderValue>,
    /// The login cookie of each origin, which saves a Kerberos exchange on later requests.
    cookies: Mutex<HashMap<String, String>>,
}

struct Target {
    peer: String,
    url: Url,
    is_manager: bool,
}

impl Http {
    pub fn new(settings: &Settings, login: Login) -> Result<Http> {
        let tls = tls::client_config(settings)?;
        let client = |idle_connections| {
            let builder = Client::builder().no_proxy().redirect(redirect::Policy::none());
            let builder =
                builder.tls_backend_preconfigured(tls.clone()).pool_max_idle_per_host(idle_connections);
            let client = builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build();
            client.map_err(|error| Error::Settings(format!("cannot set up HTTP: {}", root_cause(&error))))
        };
        let managers = settings.resource_managers()?.into_iter().map(|manager| manager.web_url).collect();
        let token = login.resource_manager_token(settings)?.map(token::to_text);
        let mut token = token.and_then(|text| HeaderValue::try_from(text).ok());
        token.iter_mut().for_each(|token| token.set_sensitive(true));
        let (client, unpooled) = (client(usize::MAX)?, client(0)?);
        Ok(Http { client, unpooled, login, managers, token, cookies: Mutex::default() })
    }

    /// Sends a request, which must be safe to repeat, to the `daemon` at `root`, and follows redirections.
    pub async fn send(&self, daemon: &str, root: &str, request: &Request<'_>) -> Result<Reply> {
        let (peer, is_manager) =
            (format!("the {daemon} at {root}"), self.managers.iter().any(|it| it == root));
        let (user, real_user) = (self.login.user(), self.login.real_user());
        let query = request.query.iter().copied().chain([("user.name", real_user.unwrap_or(user))]);
        let query = query.chain(real_user.filter(|_| is_manager).map(|_| ("doAs", user)));
        let url = Url::parse_with_params(&format!("{}/{}", root.trim_end_matches('/'), request.path), query)
            .map_err(|error| Error::Settings(format!("cannot address {peer}: {error}")))?;
        let mut target = Target { peer, url, is_manager };
        let mut response = self.send_logged_in(&target, request).await?;
        for _ in 0..MAX_REDIRECTS {
            let status = response.status();
            let follows = status == StatusCode::TEMPORARY_REDIRECT
                || request.follows_redirects && status.is_redirection();
            let (url, next) = (&target.url, response.headers().get(LOCATION).filter(|_| follows));
            let next = next.and_then(|next| url.join(next.to_str().ok()?).ok());
            // Credentials must not leave HTTPS.
            let Some(next) = next.filter(|it| it.scheme() == "https" || url.scheme() == "http") else {
                break;
            };
            target.url = next;
            response = self.send_logged_in(&target, request).await?;
        }
        let peer = target.peer;
        let content_type = response.headers().get(CONTENT_TYPE);
        let is_html = content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        let (status, mut body) = (response.status(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| failed(&peer, &error))? {
            if body.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(Error::protocol(&peer, "more than 256 MiB"));
            }
            body.extend_from_slice(&chunk);
        }
        if status.is_success() || status.is_redirection() {
            return Ok(Reply { peer, status, body });
        }
        Err(refusal(&peer, status, if is_html { &[] } else { &body }))
    }

    /// A server may close an idle connection just as it is reused, so such a request is sent once more.
    async fn send_logged_in(&self, target: &Target, request: &Request<'_>) -> Result<Response> {
        let response = match self.exchange(&self.client, target, request).await? {
            Err(error) if error.is_request() && !error.is_connect() && !error.is_timeout() => {
                self.exchange(&self.unpooled, target, request).await?
            }
            outcome => outcome,
        };
        response.map_err(|error| failed(&target.peer, &error))
    }

    /// Sends the request, and again with a Kerberos ticket if the server asks for one. The inner error is the
    /// connection's, and the outer one the login's.
    async fn exchange(
        &self,
        client: &Client,
        Target { peer, url, is_manager }: &Target,
        request: &Request<'_>,
    ) -> Result<reqwest::Result<Response>> {
        let build = |login: Option<String>| {
            let builder = client.request(request.method.clone(), url.clone());
            let builder = builder.header(ACCEPT, request.accept).header("X-XSRF-Header", "1");
            let cookies =
                login.into_iter().chain(request.cookie.clone()).reduce(|all, next| all + "; " + &next);
            let builder = cookies.into_iter().fold(builder, |builder, all| builder.header(COOKIE, all));
            let token = self.token.iter().filter(|_| *is_manager);
            let builder = token.fold(builder, |builder, token| builder.header(TOKEN_HEADER, token));
            request.body.iter().fold(builder, |builder, body| builder.json(body))
        };
        let origin = url.origin().ascii_serialization();
        let cookie = self.cookies.lock().get(&origin).cloned();
        match build(cookie).send().await {
            Ok(response) if wants_ticket(&response) => {}
            outcome => return Ok(outcome),
        }
        let host = url.host_str().unwrap_or_default();
        let (mut negotiation, proof) = self.login.kerberos(peer)?.negotiate(host)?;
        let response = match build(None).header(AUTHORIZATION, proof).send().await {
            Ok(response) if response.status().is_success() || response.status().is_redirection() => response,
            outcome => return Ok(outcome),
        };
        let headers = response.headers();
        if !headers.get_all(WWW_AUTHENTICATE).iter().any(|it| negotiation.is_proved_by(it.as_bytes())) {
            let reason = format!("it took the Kerberos ticket, but did not prove that it is HTTP/{host}");
            return Err(Error::Untrusted { peer: peer.clone(), reason });
        }
        let mut cookies =
            headers.get_all(SET_COOKIE).iter().filter_map(|it| it.to_str().ok()?.split(';').next());
        if let Some(cookie) = cookies.find(|cookie| cookie.starts_with("hadoop.auth=")) {
            self.cookies.lock().insert(origin, cookie.into());
        }
        Ok(Ok(response))
    }
}

fn wants_ticket(response: &Response) -> bool {
    let mut ways = response.headers().get_all(WWW_AUTHENTICATE).iter();
    response.status() == StatusCode::UNAUTHORIZED && ways.any(|it| it.as_bytes().starts_with(b"Negotiate"))
}

fn certificate_error<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a CertificateError> {
    match (error.downcast_ref(), error.downcast_ref::<std::io::Error>()) {
        (Some(rustls::Error::InvalidCertificate(fault)), _) => Some(fault),
        // `source` would step over the wrapped error.
        (_, Some(error)) => certificate_error(error.get_ref()?),
        _ => certificate_error(error.source()?),
    }
}

fn root_cause(error: &reqwest::Error) -> String {
    std::iter::successors(error.source(), |cause| (*cause).source()).last().unwrap_or(error).to_string()
}

fn failed(peer: &str, error: &reqwest::Error) -> Error {
    use CertificateError::*;
    if let Some(fault) = certificate_error(error) {
        let reason = match fault {
            Expired | ExpiredContext { .. } => "its certificate has expired".into(),
            NotValidYet | NotValidYetContext { .. } => "its certificate is not valid yet".into(),
            NotValidForName | NotValidForNameContext { .. } => {
                "its certificate is for another host; the settings must name the host as the certificate does"
                    .into()
            }
            _ => format!("{}; give its authority's certificate with --ca-cert", root_cause(error)),
        };
        return Error::Untrusted { peer: peer.into(), reason };
    }
    match root_cause(error) {
        _ if error.is_timeout() => Error::unavailable(peer, "no answer in time"),
        cause if error.is_builder() => Error::Settings(format!("cannot address {peer}: {cause}")),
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
        // Jetty answers like this while the daemon starts or stops, and so does a gateway before it.
        None if status.is_server_error() => Error::unavailable(peer, format!("HTTP {status}")),
        None => Error::refused(peer, "", &format!("HTTP {status} {}", String::from_utf8_lossy(body))),
    }
}
