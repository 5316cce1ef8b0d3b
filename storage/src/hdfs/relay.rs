//! A proxy between hdfs-native and the NameNode, which runs in this process.
//!
//! hdfs-native moves the data, but its NameNode client cannot exclude a dead DataNode, abandon a block, read
//! a block that is being written or skip a frozen NameNode, and it offers no hooks. So it is given a loopback
//! port as its NameNode. [`OpenFiles`] amends the calls that arrive there, and forwards them.
//!
//! The port takes one connection, whose first call must name a random secret, and is then closed.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use hadoop_native::proto::common::rpc_response_header_proto::RpcStatusProto;
use hadoop_native::proto::common::rpc_sasl_proto::SaslState;
use hadoop_native::proto::common::{
    RequestHeaderProto, RpcRequestHeaderProto, RpcResponseHeaderProto, RpcSaslProto,
};
use hdfs_native::{Client, ClientBuilder};
use newt_yarn_xml::Settings;
use prost::Message;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::config;
use super::exception::{Exception, describe};
use super::messages::Text;
use super::open_files::{OpenFiles, Reply};
use super::packets::{self, Packets};
use crate::error::FsError;
use crate::file_system::FsResult;

const SASL_CALL_ID: i32 = -33;
const MAX_REQUEST_BYTES: u32 = 1 << 20;
const START_TIMEOUT: Duration = Duration::from_secs(30);

struct Call {
    id: i32,
    method: String,
    /// The length-delimited request.
    request: Bytes,
}

/// An hdfs-native client whose NameNode calls go to `files`.
pub(super) async fn client(
    settings: &Settings,
    user: &str,
    files: Arc<OpenFiles>,
    packets: Packets,
) -> FsResult<Client> {
    let cannot_start = |cause: String| FsError::Unavailable(format!("the HDFS client cannot start: {cause}"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
    let listener = listener.map_err(|error| cannot_start(error.to_string()))?;
    let client = builder(settings, user).with_url(format!("hdfs://{}", listener.local_addr()?));
    let client = client.build().map_err(describe)?;

    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| cannot_start(error.to_string()))?;
    let secret = format!("/{:032x}", u128::from_le_bytes(random));
    let serving = async {
        tokio::spawn(serve(accept(listener, &secret).await?, files, packets));
        Ok(())
    };
    let proving = async { client.delete(&secret, false).await.map_err(io::Error::other) };
    let started = tokio::time::timeout(START_TIMEOUT, async { tokio::try_join!(serving, proving) }).await;
    started.unwrap_or_else(|late| Err(late.into())).map_err(|error| cannot_start(error.to_string()))?;
    Ok(client)
}

fn builder(settings: &Settings, user: &str) -> ClientBuilder {
    let mut values = config::values(settings);
    let defaults = [
        ("dfs.client.socket-timeout", "20000"),
        // A small cluster has no node to put in a dead one's place, and the block is safe on the others.
        ("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true"),
    ];
    for (key, value) in defaults {
        values.entry(key.to_owned()).or_insert(value.to_owned());
    }
    // hdfs-native would refuse all files if this provider were unusable. Without the key, it asks the
    // NameNode for the provider when it meets an encryption zone.
    if !config::ignores_name_nodes_key_provider(settings) {
        values.remove(config::KEY_PROVIDER);
    }
    // hdfs-native's KMS client panics without a TLS provider. An error means that one is installed.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as do Hadoop's servers")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // These settings concern only the connection to the relay. Security stays on for the DataNodes.
    values.remove(config::PROTECTION);
    let towards_relay = [
        ("ipc.client.fallback-to-simple-auth-allowed", "true"),
        ("ipc.client.rpc-timeout.ms", "0"),
        ("dfs.client.failover.max.attempts", "0"),
    ];
    values.extend(towards_relay.map(|(key, value)| (key.to_owned(), value.to_owned())));

    let builder = ClientBuilder::new()
        .with_config_dir(config::NO_CONF_DIR)
        .with_config(values)
        .with_io_runtime(Handle::current());
    // The key server of an encryption zone is called as this user.
    match settings.keytab_login() {
        _ if !settings.is_secure() => builder.with_user(user),
        Some((principal, keytab)) => builder.with_kerberos_principal(principal).with_kerberos_keytab(keytab),
        None => builder,
    }
}

/// The first connection that names the secret. Connections are checked concurrently, so none can delay it.
async fn accept(listener: TcpListener, secret: &str) -> io::Result<TcpStream> {
    let mut candidates = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(candidates.spawn(authenticate(accepted?.0, secret.to_owned()))),
            Some(outcome) = candidates.join_next() => if let Ok(Ok(stream)) = outcome {
                return Ok(stream);
            },
        }
    }
}

async fn authenticate(mut stream: TcpStream, secret: String) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    // `hrpc`, the version, the service class and the kind of authentication.
    stream.read_exact(&mut [0; 7]).await?;
    loop {
        let call = read_call(&mut stream).await?;
        if call.id == SASL_CALL_ID {
            // This is how a server without security answers.
            let success = RpcSaslProto { state: SaslState::Success.into(), ..Default::default() };
            reply(&mut stream, call.id, Ok(success.encode_length_delimited_to_vec().into())).await?;
        } else if call.id >= 0 {
            let given = Text::decode_length_delimited(call.request)?.text;
            if !bool::from(given.as_bytes().ct_eq(secret.as_bytes())) {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            reply(&mut stream, call.id, Ok(().encode_length_delimited_to_vec().into())).await?;
            return Ok(stream);
        }
    }
}

/// Answers calls, each in a task of its own, until the client is dropped.
async fn serve(stream: TcpStream, files: Arc<OpenFiles>, packets: Packets) {
    let (reader, writer) = stream.into_split();
    let (mut reader, writer) = (BufReader::new(reader), Arc::new(Mutex::new(writer)));
    while let Ok(call) = read_call(&mut reader).await {
        let (files, writer) = (files.clone(), writer.clone());
        tokio::spawn(async move {
            let mut outcome = files.answer(&call.method, call.request).await;
            if call.method == "getServerDefaults" && packets == Packets::Large {
                outcome = outcome.and_then(packets::enlarge);
            }
            reply(&mut *writer.lock().await, call.id, outcome).await
        });
    }
}

async fn read_call(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Call> {
    let length = stream.read_u32().await?;
    if length > MAX_REQUEST_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = BytesMut::zeroed(length as usize);
    stream.read_exact(&mut frame).await?;
    let mut request = frame.freeze();
    let id = RpcRequestHeaderProto::decode_length_delimited(&mut request)?.call_id;
    // Negative ids are for setting up the connection.
    let method = match id {
        0.. => RequestHeaderProto::decode_length_delimited(&mut request)?.method_name,
        _ => String::new(),
    };
    Ok(Call { id, method, request })
}

async fn reply(stream: &mut (impl AsyncWrite + Unpin), id: i32, outcome: Reply) -> io::Result<()> {
    let mut header = RpcResponseHeaderProto { call_id: id as u32, ..Default::default() };
    let body = outcome.unwrap_or_else(|Exception { class, message }| {
        header.status = RpcStatusProto::Error.into();
        (header.exception_class_name, header.error_msg) = (Some(class), Some(message));
        Bytes::new()
    });
    let header = header.encode_length_delimited_to_vec();
    let length = (header.len() + body.len()) as u32;
    stream.write_all(&[&length.to_be_bytes()[..], &header, &body].concat()).await
}
