//! A client's calls to the REST API of the ResourceManager. Each file adds a group of them to [`RestClient`].

mod application;
mod client;
mod cluster;
mod proxy;
mod submit;

pub use application::{ApplicationReport, ApplicationState, Attempt, FinalStatus, NewApplication};
pub use client::RestClient;
pub use cluster::{ClusterInfo, Node, Queue};
pub use submit::Submission;
