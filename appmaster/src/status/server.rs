//! The status page's web server. It only reads the board, so no request can change or hold up the job.

use std::io;
use std::net::IpAddr;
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

use super::Board;
use crate::porter::Porter;

const MOST_VISITORS: usize = 32;
const LONGEST_VISIT: Duration = Duration::from_secs(10);
const TEXT: &str = "text/plain; charset=utf-8";

/// Whom the page answers.
pub(crate) enum Audience {
    /// Browsers on this machine. The name that they ask for is checked, since any web site can give its own name a
    /// loopback address.
    ThisMachine,
    Hosts(Vec<String>),
}

impl Audience {
    /// YARN's proxy, which checks who may look, and the site's own additions.
    pub fn proxies(settings: &Settings) -> Audience {
        let host = |address: &str| {
            address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']).to_owned()
        };
        let mut hosts = match settings.get_trimmed("yarn.web-proxy.address").map(host) {
            Some(host) if !host.parse().is_ok_and(|address: IpAddr| address.is_unspecified()) => vec![host],
            _ => settings.resource_managers().iter().flatten().map(|it| it.host().to_owned()).collect(),
        };
        hosts.extend(settings.get_list("newt.ui-hosts").into_iter().map(String::from));
        Audience::Hosts(hosts)
    }

    async fn includes(&self, own: IpAddr, peer: IpAddr, request: &Request<Incoming>) -> bool {
        let Audience::Hosts(hosts) = self else {
            let asked_for =
                request.headers().get(HOST).and_then(|host| host.to_str().ok()?.split(':').next());
            return matches!(asked_for, Some("localhost" | "127.0.0.1"));
        };
        for host in hosts {
            // A name with a loopback address is this machine's, whose calls come from the address that they go to.
            let is_peer = |it: IpAddr| it == peer.to_canonical() || (it.is_loopback() && peer == own);
            if lookup_host((&**host, 0)).await.into_iter().flatten().any(|it| is_peer(it.ip())) {
                return true;
            }
        }
        false
    }
}

/// Answers for as long as the runtime lives.
pub(crate) fn serve(listener: std::net::TcpListener, audience: Audience, board: Board) -> io::Result<()> {
    let own = listener.local_addr()?.ip();
    let (mut porter, audience) = (Porter::new(listener, MOST_VISITORS)?, Arc::new(audience));
    tokio::spawn(async move {
        loop {
            let ((stream, peer), audience, board) = (porter.accept().await, audience.clone(), board.clone());
            porter.attend(async move {
                let service = service_fn(|request| {
                    let (audience, board) = (&audience, &board);
                    async move { answer(audience.includes(own, peer.ip(), &request).await, &request, board) }
                });
                let visit = http1::Builder::new()
                    .keep_alive(false)
                    .max_buf_size(64 << 10)
                    .serve_connection(TokioIo::new(stream), service);
                let _ = tokio::time::timeout(LONGEST_VISIT, visit).await;
            });
        }
    });
    Ok(())
}

fn answer(
    is_welcome: bool,
    request: &Request<Incoming>,
    board: &Board,
) -> hyper::http::Result<Response<String>> {
    let (status, kind, body) = match request.uri().path() {
        _ if !is_welcome => {
            (StatusCode::FORBIDDEN, TEXT, "Open the URL that NEWT printed for this job.\n".into())
        }
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "This page is read-only.\n".into())
        }
        "/" => (StatusCode::OK, "text/html; charset=utf-8", board.snapshot().page(true)),
        "/status.json" => {
            (StatusCode::OK, "application/json", serde_json::json!(board.snapshot()).to_string())
        }
        "/metrics" => {
            (StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", board.snapshot().metrics())
        }
        _ => (StatusCode::NOT_FOUND, TEXT, "There are /, /status.json and /metrics.\n".into()),
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, kind);
    response.header(CACHE_CONTROL, "no-store").header(X_CONTENT_TYPE_OPTIONS, "nosniff").body(body)
}
