//! The coordinator's end of its workers' connections.

use std::io;
use std::net::TcpListener;

use newt_net::{Secret, Tls, wire};
use newt_protocol::{Hello, Report, RunOptions, TaskCommand, WorkerCommand};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use super::intake::Intake;
use super::message::{Message, Sender, WorkerConnection};
use crate::acceptor::accept_bounded;
use crate::coordinator::{ContainerName, Input};

/// Connections that have yet to prove the secret, beyond one for each of the job's containers.
const MAX_UNAUTHENTICATED: usize = 256;
/// Enough for a heartbeat. Each of thousands of connections has such a buffer.
const READ_BUFFER_BYTES: usize = 512;

/// Accepts workers' connections until the returned task is aborted.
pub(super) fn serve(
    listener: TcpListener,
    secret: Secret,
    options: &RunOptions,
    sender: Sender,
) -> io::Result<JoinHandle<()>> {
    let tls = Tls::for_job(options, &secret)?.map(|tls| TlsAcceptor::from(tls.listener()));
    let (timeout, workers) = (options.heartbeat_timeout, options.containers + options.spares);
    let (intake, mut number) = (Intake::default(), 0);
    accept_bounded(listener, MAX_UNAUTHENTICATED + workers as usize, move |stream, _| {
        let (secret, tls, intake, sender) = (secret.clone(), tls.clone(), intake.clone(), sender.clone());
        number += 1;
        async move {
            match tokio::time::timeout(timeout, authenticate(stream, &secret, tls, &intake)).await {
                Ok(Ok((stream, hello))) => _ = tokio::spawn(relay(stream, hello, number, intake, sender)),
                Ok(Err(error)) => tracing::debug!("refused a control connection: {error}"),
                Err(_) => {}
            }
        }
    })
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Has the peer prove the job's secret, starts TLS if the job uses it, and reads the worker's introduction.
async fn authenticate(
    mut stream: TcpStream,
    secret: &Secret,
    tls: Option<TlsAcceptor>,
    intake: &Intake,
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
    match intake.read(&mut stream).await?.0 {
        Report::Hello(hello) => Ok((stream, hello)),
        _ => Err(io::Error::other("it did not introduce itself")),
    }
}

/// Carries commands to a worker and its reports to the main loop, until the connection closes.
async fn relay(stream: Box<dyn Stream>, hello: Hello, number: u64, intake: Intake, sender: Sender) {
    let name = ContainerName::from(hello.container.as_str());
    let (reports, mut writer) = tokio::io::split(stream);
    let (commands, mut to_write) = unbounded_channel();
    tokio::spawn(async move {
        while let Some(command) = to_write.recv().await
            && write_command(&mut writer, command).await.is_ok()
        {}
        let _ = writer.shutdown().await;
    });
    sender.send(Message::Connected(name.clone(), WorkerConnection { number, commands }));
    sender.input(Input::Report(name.clone(), Report::Hello(hello)));
    let mut reports = BufReader::with_capacity(READ_BUFFER_BYTES, reports);
    while let Ok((report, share)) = intake.read(&mut reports).await {
        sender.send(Message::Report(name.clone(), report, share));
    }
    sender.send(Message::Closed(name, number));
}

async fn write_command(stream: &mut (impl AsyncWrite + Unpin), command: WorkerCommand) -> io::Result<()> {
    let WorkerCommand::Tasks(TaskCommand::Complete(descriptors)) = &command else {
        return write_message(stream, &command).await;
    };
    for piece in TaskCommand::complete_in_pieces(descriptors) {
        write_message(stream, &WorkerCommand::Tasks(piece)).await?;
    }
    Ok(())
}

async fn write_message(stream: &mut (impl AsyncWrite + Unpin), command: &WorkerCommand) -> io::Result<()> {
    stream.write_all(&wire::encode(command)).await?;
    stream.flush().await
}
