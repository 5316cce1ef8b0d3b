//! NEWT's command line, which runs jobs locally, submits them to YARN, and follows, stops and resumes them.

mod catalogue;
mod clean;
mod cli;
mod doctor;
mod download;
mod environment;
mod error;
mod inputs;
mod job;
mod job_dir;
mod libraries;
mod liveness;
mod outputs;
mod print;
mod remedy;
mod report;
mod resume;
mod script;
mod shipping;
mod spec;
mod terminal;
mod time_left;
mod yarn;

pub use catalogue::{Catalogue, ProgramEntry, VerbEntry};
pub use cli::main;
pub use error::ClientError;
pub use job::Launch;
pub use spec::{local_spec, user_storage};
