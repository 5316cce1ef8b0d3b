//! Hadoop IPC with a token: hadoop-native's connection, with this crate's timeouts and errors.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hadoop_native::HadoopError;
use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use newt_yarn_xml::Settings;
use prost::Message;
use tokio::runtime::Handle;

use crate::credentials::Token;
use crate::{Error, Result};

const PROTECTION: &str = "hadoop.rpc.protection";
const LEVELS: [&str; 3] = ["authentication", "integrity", "privacy"];

/// One of YARN's IPC services.
pub(crate) struct Service {
    pub daemon: &'static str,
    pub protocol: &'static str,
    /// The time allowed for connecting, and again for each call.
    pub timeout: Duration,
}

/// The SASL protection that connections accept: the weakest level in the settings, and all stronger ones.
#[derive(Clone, Debug)]
pub(crate) struct Protection(Arc<Configuration>);

impl Protection {
    pub fn of(settings: &Settings) -> Result<Protection> {
        let named = settings.get_list(PROTECTION);
        let weakest = LEVELS.iter().position(|level| named.iter().any(|it| it.eq_ignore_ascii_case(level)));
        Ok(Protection(Arc::new(configuration(PROTECTION, &LEVELS[weakest.unwrap_or(0)..].join(","))?)))
    }
}

/// A hadoop-native configuration with one key. `/dev/null` keeps it from reading `HADOOP_CONF_DIR`.
pub(crate) fn configuration(key: &str, value: &str) -> Result<Configuration> {
    Configuration::new(Some("/dev/null".into()), Some(HashMap::from([(key.into(), value.into())])))
        .map_err(|error| Error::Settings(error.to_string()))
}

pub(crate) struct Connection {
    rpc: RpcConnection<()>,
    timeout: Duration,
    peer: String,
}

impl Connection {
    pub async fn open(
        service: &Service,
        address: &str,
        token: &Token,
        protection: &Protection,
    ) -> Result<Connection> {
        let peer = format!("the {} at {address}", service.daemon);
        let options = RpcConnectionSettings {
            protocol: service.protocol,
            token_kind: token.kind(),
            token_service: address,
            token_service_aliases: &[],
            token: Some(token.clone()),
            effective_user: None,
            auth: None,
            server_principal: None,
        };
        let runtime = Handle::current();
        let connecting = RpcConnection::connect(address, options, None, &protection.0, &runtime);
        let rpc = within(service.timeout, &peer, connecting).await?;
        Ok(Connection { rpc, timeout: service.timeout, peer })
    }

    /// The daemon and its address, for messages.
    pub fn peer(&self) -> &str {
        &self.peer
    }

    /// Whether the connection can still be used. A busy server closes idle connections.
    pub fn is_open(&self) -> bool {
        self.rpc.is_alive()
    }

    pub async fn call<Response: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<Response> {
        let reply = self.rpc.call(method, &request.encode_length_delimited_to_vec());
        within(self.timeout, &self.peer, async {
            Ok(Response::decode_length_delimited(reply.await.map_err(|error| error.into_error())?)?)
        })
        .await
    }
}

async fn within<T>(
    limit: Duration,
    peer: &str,
    work: impl Future<Output = Result<T, HadoopError>>,
) -> Result<T> {
    let silent = |_| Error::unavailable(peer, format!("no answer in {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(silent)?.map_err(|error| match error {
        HadoopError::IOError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            Error::unavailable(peer, "it closed the connection")
        }
        HadoopError::IOError(error) => Error::unavailable(peer, error),
        HadoopError::RPCError(class, message) | HadoopError::FatalRPCError(class, message) => {
            Error::refused(peer, &class, &message)
        }
        HadoopError::SASLError(reason) => Error::protocol(
            peer,
            format!("{reason}; is this its IPC port, and has it the same {PROTECTION}?"),
        ),
        error => Error::protocol(peer, error),
    })
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// The error from a server that sends `reply`, and then hangs up or stays silent.
    async fn open_against(reply: &'static [u8], hang_up: bool, service: &Service) -> Error {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await?;
            stream.write_all(reply).await?;
            if hang_up {
                stream.shutdown().await?;
            }
            stream.read_to_end(&mut Vec::new()).await
        });
        let (token, protection) = (Token::new(vec![], vec![], "", ""), Protection::of(&Settings::default()));
        Connection::open(service, &address, &token, &protection.unwrap()).await.err().unwrap()
    }

    #[tokio::test]
    async fn a_bad_server_is_an_error_and_not_a_hang() {
        const LONG_TIMEOUT: Service =
            Service { daemon: "daemon", protocol: "p", timeout: Duration::from_secs(60) };
        const SHORT_TIMEOUT: Service = Service { timeout: Duration::from_millis(20), ..LONG_TIMEOUT };
        for (reply, hang_up, service, words, transient) in [
            (&b"HTTP/1.1 400 Bad Request"[..], false, &LONG_TIMEOUT, "IPC port", false),
            (b"\0\0\0\x02\x7f\x7f", false, &LONG_TIMEOUT, "unexpected answer", false),
            (b"\0\0\x07\0short", true, &LONG_TIMEOUT, "closed the connection", true),
            (b"", false, &SHORT_TIMEOUT, "no answer in", true),
        ] {
            let error = open_against(reply, hang_up, service).await;
            assert!(error.to_string().contains(words) && error.is_transient() == transient, "{error}");
        }
    }
}
