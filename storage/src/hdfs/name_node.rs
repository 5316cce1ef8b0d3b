//! Calls to the active NameNode of one HDFS, with failover.
//!
//! All NameNodes are asked for their state at once, so a frozen one delays nothing. Standbys and observers
//! are never used, since what they know may be stale.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::select_all;
use hadoop_native::HadoopError;
use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use hadoop_native::security::{ClientAuth, KerberosServerPrincipal};
use newt_yarn_xml::Settings;
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use super::config;
use super::exception::{Exception, FAILED, UNAVAILABLE};
use super::messages::Number;
use crate::file_system::FsResult;

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
const TOKEN_KIND: &str = "HDFS_DELEGATION_TOKEN";
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A call that takes longer starts a search for another active NameNode.
const SLOW_CALL: Duration = Duration::from_secs(2);
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);
/// An active NameNode may become an observer while the connection stays open, so its state is asked again
/// after this long. No other NameNode can take over and change a file in less time.
const MAX_STATE_AGE: Duration = Duration::from_millis(100);
/// How long a NameNode may still be collecting block reports after a restart or a failover.
const SETTLING_TIME: Duration = Duration::from_secs(30);
const MAX_SENDS: u32 = 4;
/// The value for the active state in `HAServiceStateProto`.
const ACTIVE: u64 = 1;

pub(super) struct NameNode {
    addresses: Vec<String>,
    /// The token service of a name service.
    logical_service: Option<String>,
    /// `None` under Kerberos, where the ticket or the token names the user.
    user: Option<String>,
    keytab: Option<Arc<ClientAuth>>,
    server_principal: KerberosServerPrincipal,
    configuration: Arc<Configuration>,
    active: Mutex<Option<Arc<Connection>>>,
    /// Held during a search for the active NameNode, so that one search serves all callers who wait.
    searching: tokio::sync::Mutex<()>,
    /// For each of `addresses`, why that NameNode was last found unusable.
    problems: Mutex<Vec<Problem>>,
    last_outage: Mutex<Option<Instant>>,
}

struct Connection {
    /// The NameNode's index in `addresses`.
    index: usize,
    rpc: RpcConnection<()>,
    seen_active: Mutex<Instant>,
}

#[derive(Clone)]
enum Problem {
    NoAnswer,
    NotActive,
    Unreachable(String),
    /// The only problem that retrying cannot cure.
    LoginFailed(String),
}

impl NameNode {
    pub fn new(settings: &Settings, authority: &str, user: &str) -> FsResult<NameNode> {
        let addresses = config::addresses(settings, authority);
        Ok(NameNode {
            problems: Mutex::new(vec![Problem::NoAnswer; addresses.len()]),
            addresses,
            logical_service: settings.is_name_service(authority).then(|| format!("ha-hdfs:{authority}")),
            user: (!settings.is_secure()).then(|| user.to_owned()),
            keytab: config::keytab_login(settings)?,
            server_principal: config::server_principal(settings),
            configuration: Arc::new(config::configuration(settings)?),
            active: Mutex::default(),
            searching: tokio::sync::Mutex::default(),
            last_outage: Mutex::default(),
        })
    }

    pub async fn call<T: Message + Default>(
        &self,
        method: &str,
        body: &impl Message,
    ) -> Result<T, Exception> {
        let reply = self.call_encoded(method, &body.encode_length_delimited_to_vec()).await?;
        Ok(T::decode_length_delimited(reply)?)
    }

    /// Sends a length-delimited request. If its reply is lost it is sent again, unless it is a rename.
    pub async fn call_encoded(&self, method: &str, request: &[u8]) -> Result<Bytes, Exception> {
        let mut used = None;
        let sending = async {
            for _ in 0..MAX_SENDS {
                used = None;
                let connection = used.insert(self.connection().await?);
                let problem = tokio::select! {
                    biased;
                    reply = connection.rpc.call(method, request) => match reply.map_err(|error| error.into_error()) {
                        Ok(reply) => return Ok(reply),
                        Err(HadoopError::RPCError(class, message)) => match (Exception { class, message }) {
                            exception if exception.is_standby() => Problem::NotActive,
                            exception => return Err(exception),
                        },
                        Err(error) => error.into(),
                    },
                    () = self.superseded(connection) => Problem::NoAnswer,
                };
                let may_have_happened = !matches!(problem, Problem::NotActive);
                self.discard(connection, problem);
                if may_have_happened && method == "rename2" {
                    break;
                }
            }
            Err(self.failure())
        };
        let outcome = timeout(CALL_TIMEOUT, sending).await;
        outcome.unwrap_or_else(|_| {
            used.inspect(|connection| self.discard(connection, Problem::NoAnswer));
            Err(self.failure())
        })
    }

    /// Whether the NameNode has lately restarted or taken over, as far as this process has seen.
    pub fn is_settling(&self) -> bool {
        self.last_outage.lock().is_some_and(|time| time.elapsed() < SETTLING_TIME)
    }

    /// The names under which clients look for a token: that of the name service, or else the NameNode's
    /// address as Java resolves it and as it is written.
    pub async fn token_services(&self) -> Vec<String> {
        match &self.logical_service {
            Some(service) => vec![service.clone()],
            None => self.services_of(&self.addresses[0]).await,
        }
    }

    async fn services_of(&self, address: &str) -> Vec<String> {
        let (configuration, written) = (self.configuration.clone(), address.to_owned());
        let resolved = tokio::task::spawn_blocking(move || configuration.token_service(&written)).await;
        let mut services = Vec::from_iter(resolved.into_iter().chain([address.to_owned()]));
        services.dedup();
        services
    }

    async fn connection(&self) -> Result<Arc<Connection>, Exception> {
        let known = || self.active.lock().clone().filter(|connection| connection.rpc.is_alive());
        if let Some(connection) = known() {
            if self.addresses.len() == 1 || connection.seen_active.lock().elapsed() < MAX_STATE_AGE {
                return Ok(connection);
            }
            tokio::select! {
                biased;
                state = connection.confirm_active() => match state {
                    Ok(()) => return Ok(connection.clone()),
                    Err(problem) => self.discard(&connection, problem),
                },
                () = self.superseded(&connection) => {}
            }
        }
        let _searching = self.searching.lock().await;
        match known() {
            Some(connection) => Ok(connection),
            None => self.search(None).await.ok_or_else(|| self.failure()),
        }
    }

    /// Ends when another NameNode has become the active one.
    async fn superseded(&self, slow: &Arc<Connection>) {
        if self.addresses.len() == 1 {
            return pending().await;
        }
        loop {
            sleep(SLOW_CALL).await;
            let _searching = self.searching.lock().await;
            let is_replaced = self.active.lock().as_ref().is_some_and(|active| active.index != slow.index);
            if is_replaced || self.search(Some(slow.index)).await.is_some() {
                return self.discard(slow, Problem::NoAnswer);
            }
        }
    }

    /// Polls the NameNodes until one is active, or until their answers show that waiting is futile.
    async fn search(&self, except: Option<usize>) -> Option<Arc<Connection>> {
        let indices = Vec::from_iter((0..self.addresses.len()).filter(|&index| Some(index) != except));
        indices.iter().for_each(|&index| self.problems.lock()[index] = Problem::NoAnswer);
        let ask = |index, delay, kept: Option<Connection>| {
            Box::pin(async move {
                if !Duration::is_zero(&delay) {
                    sleep(delay).await;
                }
                let connection = match kept.filter(|connection| connection.rpc.is_alive()) {
                    Some(connection) => Ok(connection),
                    None => self.connect(index).await,
                };
                match connection {
                    Ok(connection) => (index, connection.confirm_active().await, Some(connection)),
                    Err(problem) => (index, Err(problem), None),
                }
            })
        };
        let mut asking = Vec::from_iter(indices.iter().map(|&index| ask(index, Duration::ZERO, None)));
        let mut answers = vec![0; self.addresses.len()];
        loop {
            let ((index, state, connection), _, rest) = select_all(asking).await;
            let Err(problem) = state else {
                let connection = connection.map(Arc::new);
                self.active.lock().clone_from(&connection);
                return connection;
            };
            answers[index] += 1;
            let mut problems = self.problems.lock();
            problems[index] = problem;
            let seen = || indices.iter().map(|&index| &problems[index]);
            let is_futile = self.addresses.len() == 1
                || seen().any(|problem| matches!(problem, Problem::LoginFailed(_)))
                || seen().all(|problem| matches!(problem, Problem::Unreachable(_)));
            if indices.iter().all(|&index| answers[index] > 1) {
                *self.last_outage.lock() = Some(Instant::now());
                if is_futile {
                    return None;
                }
            }
            asking = rest;
            asking.push(ask(index, SEARCH_INTERVAL, connection));
        }
    }

    async fn connect(&self, index: usize) -> Result<Connection, Problem> {
        let address = &self.addresses[index];
        let aliases = self.services_of(address).await;
        let options = RpcConnectionSettings {
            protocol: PROTOCOL,
            token_kind: TOKEN_KIND,
            token_service: self.logical_service.as_ref().unwrap_or(address),
            token_service_aliases: &aliases,
            // Under Kerberos, hadoop-native acts for HADOOP_PROXY_USER by itself.
            effective_user: self.user.clone(),
            auth: self.keytab.clone(),
            token: None,
            server_principal: Some(self.server_principal.clone()),
        };
        let rpc =
            RpcConnection::connect(address, options, None, &self.configuration, &Handle::current()).await?;
        Ok(Connection { index, rpc, seen_active: Mutex::new(Instant::now()) })
    }

    fn discard(&self, connection: &Arc<Connection>, problem: Problem) {
        self.active.lock().take_if(|active| Arc::ptr_eq(active, connection));
        self.problems.lock()[connection.index] = problem;
        *self.last_outage.lock() = Some(Instant::now());
    }

    /// An exception that says what is wrong with each NameNode.
    fn failure(&self) -> Exception {
        let problems = self.problems.lock();
        let each = self.addresses.iter().zip(&*problems).map(|(address, problem)| match problem {
            Problem::NoAnswer => format!("the NameNode at {address} does not answer"),
            Problem::NotActive => format!("the NameNode at {address} is not the active one"),
            Problem::Unreachable(cause) => {
                format!("the connection to the NameNode at {address} failed: {cause}")
            }
            Problem::LoginFailed(cause) => format!("the login to the NameNode at {address} failed: {cause}"),
        });
        let is_permanent = problems.iter().any(|problem| matches!(problem, Problem::LoginFailed(_)));
        Exception::new(if is_permanent { FAILED } else { UNAVAILABLE }, Vec::from_iter(each).join("; "))
    }
}

impl Connection {
    async fn confirm_active(&self) -> Result<(), Problem> {
        match self.rpc.call("getHAServiceState", &().encode_length_delimited_to_vec()).await {
            Ok(reply)
                if Number::decode_length_delimited(&*reply).is_ok_and(|state| state.number == ACTIVE) => {}
            Ok(_) => return Err(Problem::NotActive),
            Err(error) => match error.into_error() {
                // Older NameNodes and Routers lack this call, and have no observers either.
                HadoopError::RPCError(class, message) => {
                    if (Exception { class, message }).is_standby() {
                        return Err(Problem::NotActive);
                    }
                }
                error => return Err(error.into()),
            },
        }
        *self.seen_active.lock() = Instant::now();
        Ok(())
    }
}

impl From<HadoopError> for Problem {
    fn from(error: HadoopError) -> Problem {
        match error {
            HadoopError::IOError(error) => Problem::Unreachable(error.to_string()),
            HadoopError::RPCError(class, message) | HadoopError::FatalRPCError(class, message) => {
                let exception = Exception { class, message };
                match exception.name() {
                    _ if exception.is_standby() => Problem::NotActive,
                    "RetriableException" | "RpcServerException" => {
                        Problem::Unreachable(exception.text().to_owned())
                    }
                    _ => Problem::LoginFailed(exception.text().to_owned()),
                }
            }
            HadoopError::NoSASLMechanism => {
                Problem::LoginFailed("there is no usable Kerberos ticket, keytab or token for it".to_owned())
            }
            HadoopError::GSSAPIError(_, _, message) => Problem::LoginFailed(message),
            error => Problem::LoginFailed(error.to_string()),
        }
    }
}
