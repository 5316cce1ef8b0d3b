//! Accepting connections from anyone, without letting idle ones use up descriptors or keep others out.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinHandle;

/// Runs `handle` in a task for each connection, until the returned task is aborted. A connection beyond `max_tasks`
/// aborts the oldest task.
pub(crate) fn accept_bounded<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    max_tasks: usize,
    mut handle: impl FnMut(TcpStream, SocketAddr) -> F + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    Ok(tokio::spawn(async move {
        let mut tasks = VecDeque::<JoinHandle<()>>::new();
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                // The process is out of descriptors. Idle connections will time out and free some.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            tasks.retain(|task| !task.is_finished());
            if tasks.len() >= max_tasks {
                tasks.pop_front().inspect(JoinHandle::abort);
            }
            tasks.push_back(tokio::spawn(handle(stream, peer)));
        }
    }))
}
