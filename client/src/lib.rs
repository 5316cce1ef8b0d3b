//! The command line: run, submit and watch jobs.

mod catalogue;
mod clean;
mod cli;
mod doctor;
mod download;
mod environment;
mod error;
mod inputs;
mod job;
mod output;
mod output_files;
mod page;
mod print;
mod remedy;
mod resume;
mod spec;
mod terminal;
mod time_left;
mod yarn;

pub use catalogue::{Catalogue, ProgramEntry, VerbEntry};
pub use cli::{Launch, main};
pub use error::ClientError;
pub use spec::local_spec;
