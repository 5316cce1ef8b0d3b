//! Listening for connections, and the framing of control messages: a length, followed by bincode.

use std::io::{self, Read};
use std::net::TcpListener;

use newt_protocol::PortRange;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The longest control message. A program's result is the only part that can grow this far.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Listens at `host`'s address, on a free port of the range if there is one.
pub fn listen(host: &str, ports: Option<PortRange>) -> io::Result<TcpListener> {
    let explain = |error: io::Error, ports: String| {
        io::Error::new(error.kind(), format!("cannot listen on {host}{ports}: {error}"))
    };
    let Some(PortRange { first, last }) = ports else {
        return TcpListener::bind((host, 0)).map_err(|error| explain(error, String::new()));
    };
    (first..last)
        .find_map(|port| TcpListener::bind((host, port)).ok())
        .map_or_else(|| TcpListener::bind((host, last)), Ok)
        .map_err(|error| explain(error, format!(" within --ports {first}-{last}")))
}

/// A message with its length in front.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = vec![0; 4];
    let length = bincode::serde::encode_into_std_write(message, &mut frame, bincode::config::standard())
        .expect("control messages are plain data");
    frame[..4].copy_from_slice(&u32::try_from(length).unwrap_or(u32::MAX).to_le_bytes());
    frame
}

/// The length of the message that follows these four bytes.
pub fn length(prefix: [u8; 4]) -> io::Result<usize> {
    match u32::from_le_bytes(prefix) as usize {
        length @ ..=MAX_MESSAGE_BYTES => Ok(length),
        length => Err(io::Error::other(format!("a control message of {length} bytes is too long"))),
    }
}

/// The message in these bytes.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    let config = bincode::config::standard().with_limit::<{ 4 * MAX_MESSAGE_BYTES }>();
    bincode::serde::decode_from_slice(body, config).map(|(message, _)| message).map_err(io::Error::other)
}

/// Reads one message from a blocking stream.
pub fn read<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut prefix = [0; 4];
    stream.read_exact(&mut prefix)?;
    let mut body = vec![0; length(prefix)?];
    stream.read_exact(&mut body)?;
    decode(&body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_length_is_refused_before_anything_is_allocated() {
        let error = read::<String>(&[0xff; 4][..]).unwrap_err();
        assert!(error.to_string().contains("too long"), "{error}");
    }

    #[test]
    fn a_full_port_range_names_the_option() {
        let taken = listen("127.0.0.1", None).unwrap();
        let port = taken.local_addr().unwrap().port();
        let error = listen("127.0.0.1", Some(PortRange { first: port, last: port })).unwrap_err();
        assert!(error.to_string().contains(&format!("--ports {port}-{port}")), "{error}");
    }
}
