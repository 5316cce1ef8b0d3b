//! The coordinator's end of its workers' connections.

use std::io;
use std::net::TcpListener;

use newt_net::{Secret, Tls, wire};
use newt_protocol::{Hello, Report, RunOptions, WorkerCommand};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use super::{Signal, Signals};
use crate::coordinator::{Input, Name};
use crate::porter::Porter;

/// Callers that have yet to prove the secret, beyond one for each of the job's containers.
const MOST_STRANGERS: usize = 256;

/// The way to one worker. Sending never waits, so a frozen worker holds up nobody.
pub(super) struct Line {
    /// Tells this connection from the same worker's others.
    pub number: u64,
    orders: UnboundedSender<Vec<u8>>,
}

impl Line {
    pub fn send(&self, order: &WorkerCommand) {
        // If the connection has closed, that signal is on its way.
        let _ = self.orders.send(wire::encode(order));
    }
}

/// Takes workers' calls until the returned task is aborted.
pub(super) fn serve(
    listener: TcpListener,
    secret: Secret,
    options: &RunOptions,
    signals: Signals,
) -> io::Result<JoinHandle<()>> {
    let (timeout, tls) = (
        options.heartbeat_timeout,
        Tls::for_job(options, &secret)?.map(|tls| TlsAcceptor::from(tls.listener())),
    );
    let mut porter = Porter::new(listener, MOST_STRANGERS + (options.containers + options.spares) as usize)?;
    Ok(tokio::spawn(async move {
        for number in 0.. {
            let ((stream, _), secret, tls, signals) =
                (porter.accept().await, secret.clone(), tls.clone(), signals.clone());
            porter.attend(async move {
                match tokio::time::timeout(timeout, admit(stream, &secret, tls)).await {
                    Ok(Ok((stream, hello))) => _ = tokio::spawn(converse(stream, hello, number, signals)),
                    Ok(Err(error)) => tracing::debug!("refused a control connection: {error}"),
                    Err(_) => {}
                }
            });
        }
    }))
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

async fn admit(
    mut stream: TcpStream,
    secret: &Secret,
    tls: Option<TlsAcceptor>,
) -> io::Result<(Box<dyn Stream>, Hello)> {
    stream.set_nodelay(true)?;
    let (challenge, mut answer) = (Secret::challenge()?, [0; 64]);
    stream.write_all(&challenge).await?;
    stream.read_exact(&mut answer).await?;
    stream.write_all(&secret.admit(&challenge, &answer)?).await?;
    let mut stream: Box<dyn Stream> = match tls {
        Some(tls) => Box::new(tls.accept(stream).await?),
        None => Box::new(stream),
    };
    match read_report(&mut stream).await? {
        Report::Hello(hello) => Ok((stream, hello)),
        _ => Err(io::Error::other("it did not introduce itself")),
    }
}

async fn converse(stream: Box<dyn Stream>, hello: Hello, number: u64, signals: Signals) {
    let name = Name::from(hello.container.as_str());
    let (reports, mut writer) = tokio::io::split(stream);
    let (orders, mut to_write) = unbounded_channel::<Vec<u8>>();
    tokio::spawn(async move {
        while let Some(order) = to_write.recv().await
            && writer.write_all(&order).await.is_ok()
            && writer.flush().await.is_ok()
        {}
        let _ = writer.shutdown().await;
    });
    signals.send(Signal::Connected(name.clone(), Line { number, orders }));
    signals.input(Input::Report(name.clone(), Report::Hello(hello)));
    let mut reports = BufReader::new(reports);
    while let Ok(report) = read_report(&mut reports).await {
        signals.input(Input::Report(name.clone(), report));
    }
    signals.send(Signal::Closed(name, number));
}

async fn read_report(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Report> {
    let mut prefix = [0; 4];
    stream.read_exact(&mut prefix).await?;
    let mut body = vec![0; wire::length(prefix)?];
    stream.read_exact(&mut body).await?;
    wire::decode(&body)
}
