//! The status page's web server. It only reads the shared status, so no request can change or hold up the job.

use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HOST, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use newt_yarn_xml::Settings;
use tokio::net::lookup_host;

use super::SharedStatus;
use crate::acceptor::accept_bounded;

const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const TEXT: &str = "text/plain; charset=utf-8";

/// Who may see the page.
pub(crate) enum AllowedClients {
    /// Browsers on this machine. The name that they ask for is checked, since any web site can give its own name a
    /// loopback address.
    ThisMachine,
    /// Whatever connects from these hosts.
    Hosts(Vec<String>),
}

impl AllowedClients {
    /// YARN's proxy, which checks who may look, and the hosts that the site lists in `newt.ui-hosts`.
    pub fn proxies(settings: &Settings) -> AllowedClients {
        let host = |address: &str| {
            address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']).to_owned()
        };
        let mut hosts = match settings.get_trimmed("yarn.web-proxy.address").map(host) {
            Some(host) if !host.parse().is_ok_and(|address: IpAddr| address.is_unspecified()) => vec![host],
            _ => settings.resource_managers().iter().flatten().map(|it| it.host().to_owned()).collect(),
        };
        hosts.extend(settings.get_list("newt.ui-hosts").into_iter().map(String::from));
        AllowedClients::Hosts(hosts)
    }

    async fn includes(&self, own: IpAddr, peer: IpAddr, request: &Request<Incoming>) -> bool {
        let AllowedClients::Hosts(hosts) = self else {
            let asked_for =
                request.headers().get(HOST).and_then(|host| host.to_str().ok()?.split(':').next());
            return matches!(asked_for, Some("localhost" | "127.0.0.1"));
        };
        for host in hosts {
            // A name with a loopback address is this machine's, and local connections come from `own`.
            let is_peer = |it: IpAddr| it == peer.to_canonical() || (it.is_loopback() && peer == own);
            if lookup_host((&**host, 0)).await.into_iter().flatten().any(|it| is_peer(it.ip())) {
                return true;
            }
        }
        false
    }
}

/// Serves the page for as long as the runtime lives.
pub(crate) fn serve(listener: TcpListener, allowed: AllowedClients, shared: SharedStatus) -> io::Result<()> {
    let (own, allowed) = (listener.local_addr()?.ip(), Arc::new(allowed));
    accept_bounded(listener, MAX_CONNECTIONS, move |stream, peer| {
        let (allowed, shared) = (allowed.clone(), shared.clone());
        async move {
            let service = service_fn(|request| {
                let (allowed, shared) = (&allowed, &shared);
                async move { respond(allowed.includes(own, peer.ip(), &request).await, &request, shared) }
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .max_buf_size(64 << 10)
                .serve_connection(TokioIo::new(stream), service);
            let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
        }
    })?;
    Ok(())
}

fn respond(
    is_allowed: bool,
    request: &Request<Incoming>,
    shared: &SharedStatus,
) -> hyper::http::Result<Response<String>> {
    let (status, kind, body) = match request.uri().path() {
        _ if !is_allowed => {
            (StatusCode::FORBIDDEN, TEXT, "Open the URL that NEWT printed for this job.\n".into())
        }
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "This page is read-only.\n".into())
        }
        "/" => (StatusCode::OK, "text/html; charset=utf-8", shared.snapshot().page(true)),
        "/status.json" => {
            (StatusCode::OK, "application/json", serde_json::json!(shared.snapshot()).to_string())
        }
        "/metrics" => {
            (StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", shared.snapshot().metrics())
        }
        _ => (StatusCode::NOT_FOUND, TEXT, "There are /, /status.json and /metrics.\n".into()),
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, kind);
    response.header(CACHE_CONTROL, "no-store").header(X_CONTENT_TYPE_OPTIONS, "nosniff").body(body)
}
