//! A connection between two of a job's processes, plain or encrypted.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;

use parking_lot::Mutex;
use rustls::Connection;

use crate::Tls;

/// A connection that behaves like its socket, blocking or not. One thread may read while another writes.
pub struct Channel {
    socket: TcpStream,
    session: Option<Box<Mutex<Session>>>,
}

struct Session {
    connection: Connection,
    /// The bytes that TLS has encrypted but that `write` has not yet reported as written. They are reported only once
    /// the kernel has them, so the caller offers them again until then.
    unreported: usize,
    /// The bytes that are decrypted and not read yet.
    unread: usize,
}

impl Channel {
    /// Takes over a blocking socket whose ends have proved the secret, and makes the TLS handshake if `tls` is given.
    pub fn open(mut socket: TcpStream, tls: Option<&Tls>, is_caller: bool) -> io::Result<Channel> {
        let Some(tls) = tls else { return Ok(Channel { socket, session: None }) };
        let mut connection = tls.session(is_caller).map_err(io::Error::other)?;
        while connection.is_handshaking() || connection.wants_write() {
            connection.complete_io(&mut socket)?;
        }
        let unread = connection.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
        Ok(Channel {
            socket,
            session: Some(Box::new(Mutex::new(Session { connection, unreported: 0, unread }))),
        })
    }

    /// The socket, for its options.
    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }

    /// Whether there are bytes to read that have left the socket, so that polling it would not show them.
    #[inline]
    pub fn has_buffered(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.lock().unread > 0)
    }
}

impl Session {
    fn drain(&mut self, mut socket: &TcpStream) -> io::Result<()> {
        while self.connection.wants_write() {
            self.connection.write_tls(&mut socket)?;
        }
        Ok(())
    }
}

impl Read for &Channel {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut socket = &self.socket;
        let Some(session) = &self.session else { return socket.read(buffer) };
        while !self.has_buffered() {
            // The reader blocks here, without the session's lock, so that it does not hold up a writer.
            if socket.peek(&mut [0])? == 0 {
                return Ok(0);
            }
            let session = &mut *session.lock();
            if session.connection.read_tls(&mut socket)? == 0 {
                return Ok(0);
            }
            let state = session.connection.process_new_packets();
            session.unread = state
                .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?
                .plaintext_bytes_to_read();
        }
        let session = &mut *session.lock();
        session.connection.reader().read(buffer).inspect(|count| session.unread -= count)
    }
}

impl Write for &Channel {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.session.is_none() {
            (&self.socket).write(bytes)
        } else {
            self.write_vectored(&[IoSlice::new(bytes)])
        }
    }

    fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        let Some(session) = &self.session else { return (&self.socket).write_vectored(pieces) };
        let session = &mut *session.lock();
        session.drain(&self.socket)?;
        if session.unreported == 0 {
            session.unreported = session.connection.writer().write_vectored(pieces)?;
            session.drain(&self.socket)?;
        }
        let count = session.unreported.min(pieces.iter().map(|piece| piece.len()).sum());
        session.unreported -= count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Secret, wire};

    fn pair(listener: &Secret, caller: &Secret) -> io::Result<(Channel, Channel)> {
        let (socket, tls) = (wire::listen("127.0.0.1", None)?, Tls::new(listener)?);
        let call = TcpStream::connect(socket.local_addr()?)?;
        let far = std::thread::spawn(move || Channel::open(socket.accept()?.0, Some(&tls), false));
        let near = Channel::open(call, Some(&Tls::new(caller)?), true);
        Ok((near?, far.join().unwrap()?))
    }

    #[test]
    fn another_jobs_key_is_refused() {
        assert!(pair(&Secret::generate().unwrap(), &Secret::generate().unwrap()).is_err());
    }

    #[test]
    fn the_wire_does_not_show_the_text() {
        let secret = Secret::generate().unwrap();
        let (near, far) = pair(&secret, &secret).unwrap();
        (&near).write_all(b"plain as day").unwrap();
        let mut seen = [0; 100];
        let count = far.socket().peek(&mut seen).unwrap();
        assert!(count > 12 && !seen.windows(5).any(|bytes| bytes == b"plain"));
        assert_eq!((&far).read(&mut seen).map(|count| &seen[..count]).unwrap(), b"plain as day");
    }

    #[test]
    fn a_blocked_writer_may_offer_its_bytes_again_in_other_pieces() {
        let secret = Secret::generate().unwrap();
        let (near, far) = pair(&secret, &secret).unwrap();
        [&near, &far].iter().for_each(|end| end.socket().set_nonblocking(true).unwrap());
        let text: Vec<u8> = (0..32u32 << 20).map(|index| (index % 251) as u8).collect();
        let (mut sent, mut received, mut blocked, mut space) = (0, Vec::new(), 0, [0; 5000]);
        while received.len() < text.len() {
            let most = if blocked % 2 == 0 { 100_000 } else { 700 };
            match (&near).write(&text[sent..text.len().min(sent + most)]) {
                Ok(count @ 1..) => sent += count,
                _ => {
                    blocked += 1;
                    while let Ok(count) = (&far).read(&mut space) {
                        received.extend_from_slice(&space[..count]);
                    }
                }
            }
        }
        assert!(blocked > 1 && received == text);
    }
}
