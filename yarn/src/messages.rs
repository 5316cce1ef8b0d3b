//! The fields that NEWT uses of YARN's protobuf messages (`yarn_protos.proto`, `yarn_service_protos.proto`).
//!
//! They are proto2, where a zero that is left out differs from one that is sent. Ids are declared unsigned,
//! which encodes their values alike.

use std::fmt;

use hadoop_native::security::user;
use prost::Message;

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct Token {
    #[prost(bytes, required, tag = "1")]
    identifier: Vec<u8>,
    #[prost(bytes, required, tag = "2")]
    password: Vec<u8>,
    #[prost(string, required, tag = "3")]
    kind: String,
    #[prost(string, required, tag = "4")]
    service: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ApplicationId {
    #[prost(uint32, optional, tag = "1")]
    pub number: Option<u32>,
    #[prost(uint64, optional, tag = "2")]
    pub cluster_timestamp: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AttemptId {
    #[prost(message, optional, tag = "1")]
    pub application: Option<ApplicationId>,
    #[prost(uint32, optional, tag = "2")]
    pub number: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ContainerId {
    #[prost(message, optional, tag = "2")]
    pub attempt: Option<AttemptId>,
    #[prost(uint64, optional, tag = "3")]
    pub number: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeId {
    #[prost(string, optional, tag = "1")]
    pub host: Option<String>,
    #[prost(int32, optional, tag = "2")]
    pub port: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeReport {
    #[prost(message, optional, tag = "1")]
    pub node: Option<NodeId>,
    #[prost(int32, optional, tag = "7")]
    pub state: Option<i32>,
    #[prost(int32, optional, tag = "14")]
    pub update: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeToken {
    #[prost(message, optional, tag = "1")]
    pub node: Option<NodeId>,
    #[prost(message, optional, tag = "2")]
    pub token: Option<Token>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Priority {
    #[prost(int32, optional, tag = "1")]
    pub priority: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Resource {
    #[prost(int64, optional, tag = "1")]
    pub memory_mb: Option<i64>,
    #[prost(int32, optional, tag = "2")]
    pub cores: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ResourceRequest {
    #[prost(message, optional, tag = "1")]
    pub priority: Option<Priority>,
    #[prost(string, optional, tag = "2")]
    pub resource_name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub capability: Option<Resource>,
    #[prost(int32, optional, tag = "4")]
    pub containers: Option<i32>,
    #[prost(int64, optional, tag = "8")]
    pub request_id: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Container {
    #[prost(message, optional, tag = "1")]
    pub id: Option<ContainerId>,
    #[prost(message, optional, tag = "2")]
    pub node: Option<NodeId>,
    #[prost(string, optional, tag = "3")]
    pub node_http_address: Option<String>,
    #[prost(message, optional, tag = "6")]
    pub token: Option<Token>,
    #[prost(int64, optional, tag = "8")]
    pub request_id: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ContainerStatus {
    #[prost(message, optional, tag = "1")]
    pub id: Option<ContainerId>,
    #[prost(string, optional, tag = "3")]
    pub diagnostics: Option<String>,
    #[prost(int32, optional, tag = "4")]
    pub exit_status: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Preemption {
    #[prost(message, optional, tag = "1")]
    pub strict_contract: Option<StrictContract>,
    #[prost(message, optional, tag = "2")]
    pub contract: Option<Contract>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StrictContract {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<PreemptedContainer>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Contract {
    #[prost(message, repeated, tag = "2")]
    pub containers: Vec<PreemptedContainer>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PreemptedContainer {
    #[prost(message, optional, tag = "1")]
    pub id: Option<ContainerId>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlacklistChanges {
    #[prost(string, repeated, tag = "1")]
    pub additions: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub removals: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegisterRequest {
    #[prost(string, optional, tag = "1")]
    pub host: Option<String>,
    #[prost(int32, optional, tag = "2")]
    pub port: Option<i32>,
    #[prost(string, optional, tag = "3")]
    pub tracking_url: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegisterResponse {
    #[prost(message, optional, tag = "1")]
    pub maximum: Option<Resource>,
    #[prost(message, repeated, tag = "4")]
    pub survivors: Vec<Container>,
    #[prost(message, repeated, tag = "6")]
    pub node_tokens: Vec<NodeToken>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AllocateRequest {
    #[prost(message, repeated, tag = "1")]
    pub asks: Vec<ResourceRequest>,
    #[prost(message, repeated, tag = "2")]
    pub releases: Vec<ContainerId>,
    #[prost(message, optional, tag = "3")]
    pub blacklist: Option<BlacklistChanges>,
    #[prost(int32, optional, tag = "4")]
    pub response_id: Option<i32>,
    #[prost(float, optional, tag = "5")]
    pub progress: Option<f32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AllocateResponse {
    #[prost(int32, optional, tag = "2")]
    pub response_id: Option<i32>,
    #[prost(message, repeated, tag = "3")]
    pub granted: Vec<Container>,
    #[prost(message, repeated, tag = "4")]
    pub completed: Vec<ContainerStatus>,
    #[prost(message, optional, tag = "5")]
    pub headroom: Option<Resource>,
    #[prost(message, repeated, tag = "6")]
    pub updated_nodes: Vec<NodeReport>,
    #[prost(uint32, optional, tag = "7")]
    pub cluster_nodes: Option<u32>,
    #[prost(message, optional, tag = "8")]
    pub preemption: Option<Preemption>,
    #[prost(message, repeated, tag = "9")]
    pub node_tokens: Vec<NodeToken>,
    #[prost(message, optional, tag = "12")]
    pub app_master_token: Option<Token>,
    #[prost(message, repeated, tag = "17")]
    pub survivors: Vec<Container>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FinishRequest {
    #[prost(string, optional, tag = "1")]
    pub diagnostics: Option<String>,
    #[prost(int32, optional, tag = "3")]
    pub status: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FinishResponse {
    #[prost(bool, optional, tag = "1")]
    pub unregistered: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Url {
    #[prost(string, optional, tag = "1")]
    pub scheme: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub host: Option<String>,
    #[prost(int32, optional, tag = "3")]
    pub port: Option<i32>,
    #[prost(string, optional, tag = "4")]
    pub path: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocalResource {
    #[prost(message, optional, tag = "1")]
    pub url: Option<Url>,
    #[prost(uint64, optional, tag = "2")]
    pub size: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub timestamp: Option<u64>,
    #[prost(int32, optional, tag = "4")]
    pub kind: Option<i32>,
    #[prost(int32, optional, tag = "5")]
    pub visibility: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LinkedResource {
    #[prost(string, optional, tag = "1")]
    pub link: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub resource: Option<LocalResource>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Variable {
    #[prost(string, optional, tag = "1")]
    pub name: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub value: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LaunchContext {
    #[prost(message, repeated, tag = "1")]
    pub resources: Vec<LinkedResource>,
    #[prost(bytes, optional, tag = "2")]
    pub credentials: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "4")]
    pub environment: Vec<Variable>,
    #[prost(string, repeated, tag = "5")]
    pub command: Vec<String>,
    #[prost(message, repeated, tag = "6")]
    pub acls: Vec<Acl>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Acl {
    #[prost(int32, optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(string, optional, tag = "2")]
    pub list: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StartRequest {
    #[prost(message, optional, tag = "1")]
    pub context: Option<LaunchContext>,
    #[prost(message, optional, tag = "2")]
    pub token: Option<Token>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StartRequests {
    #[prost(message, repeated, tag = "1")]
    pub requests: Vec<StartRequest>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StartResponse {
    #[prost(message, repeated, tag = "3")]
    pub failures: Vec<Failure>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StopRequest {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<ContainerId>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StopResponse {
    #[prost(message, repeated, tag = "2")]
    pub failures: Vec<Failure>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Failure {
    #[prost(message, optional, tag = "2")]
    pub exception: Option<Exception>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Exception {
    #[prost(string, optional, tag = "1")]
    pub message: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub class: Option<String>,
}

/// Leaves out the password, so that a logged message cannot leak it.
impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        user::Token::from(self.clone()).fmt(f)
    }
}

impl From<Token> for user::Token {
    fn from(token: Token) -> Self {
        Self::new(token.identifier, token.password, token.kind, token.service)
    }
}

impl NodeId {
    /// `host:port`, which is both the node's name and its NodeManager's IPC address.
    pub fn address(&self) -> String {
        format!("{}:{}", self.host(), self.port())
    }
}

impl NodeReport {
    /// Checks both fields, since the state is read when the ResourceManager answers and may lag the update.
    pub fn is_decommissioning(&self) -> bool {
        const STATE: i32 = 7;
        const UPDATE: i32 = 2;
        self.state == Some(STATE) || self.update == Some(UPDATE)
    }
}
