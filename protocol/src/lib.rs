//! Versioned data that crosses NEWT's process boundaries.
//!
//! What users keep (the job spec, manifests, events and the summary) is JSON. What only lives on a
//! connection between two copies of one executable is bincode.

mod activity;
mod channel;
mod control;
mod event;
pub mod layout;
mod manifest;
mod secret;
mod spec;
mod stored;
mod summary;
mod tasks;
mod tls;
pub mod wire;

pub use activity::{Activity, Lane, Sample};
pub use channel::Channel;
pub use control::{
    Epoch, Failure, Heartbeat, Hello, Interruption, Order, Plan, Progress, Report, Restore, SavedRank,
    StorageFailure, Ticket,
};
pub use event::{Event, LoggedEvent, unix_time};
pub use manifest::{
    CheckpointId, Claim, Digest, FinishedFile, FinishedOutput, Manifest, RankFiles, SavedFiles,
};
pub use secret::{Answer, Challenge, Proof, Secret};
pub use spec::{
    BlockSpec, CheckpointEvery, Execution, FileSpec, INPUT_MARKER, InputSpec, JobSpec, MapReduceOptions,
    OUTPUT_MARKER, OutputFileSpec, OutputSpec, PortRange, PreferredHost, ProgramId, RunOptions, Tenancy,
};
pub use stored::{FormatError, Stored};
pub use summary::{Seconds, Status, Summary, TaskCounts, add_counters};
pub use tasks::{
    Crash, Draft, DraftTarget, JournalPage, MOST_TASKS, Reached, Setback, TaskEntry, TaskId, TaskOrder,
    TaskOutcome, TaskReport,
};
pub use tls::Tls;
