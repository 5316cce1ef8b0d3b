//! Opening an authenticated data connection to another container.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use newt_net::{Channel, Secret, Tls, wire};
use newt_protocol::Epoch;
use socket2::{SockRef, TcpKeepalive};

/// The replies to a greeting. `DUPLICATE` means that the connection in the other direction is kept instead.
pub(super) const ACCEPTED: u8 = 1;
pub(super) const DUPLICATE: u8 = 2;

#[derive(Clone)]
pub(crate) struct Connector {
    pub secret: Secret,
    pub tls: Option<Tls>,
    /// A connection that is silent for this long counts as lost.
    pub timeout: Duration,
}

impl Connector {
    /// Connects, and greets the peer with our epoch and member number. Returns `None` for a duplicate.
    pub fn connect(&self, address: SocketAddr, greeting: (Epoch, usize)) -> io::Result<Option<Channel>> {
        let stream = TcpStream::connect_timeout(&address, self.timeout)?;
        self.configure(&stream)?;
        self.secret.call(&stream)?;
        let stream = Channel::open(stream, self.tls.as_ref(), true)?;
        (&stream).write_all(&wire::encode(&greeting))?;
        let mut reply = [0];
        (&stream).read_exact(&mut reply)?;
        Ok((reply == [ACCEPTED]).then_some(stream))
    }

    /// Turns on TCP keepalive, so that the kernel detects a dead network even while both ends compute.
    pub(super) fn configure(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.timeout))?;
        let (socket, second) = (SockRef::from(stream), Duration::from_secs(1));
        let keepalive = TcpKeepalive::new().with_time((self.timeout / 3).max(second)).with_interval(second);
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(self.timeout))?;
        socket.set_tcp_keepalive(&keepalive)
    }
}
