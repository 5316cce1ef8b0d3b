//! The data types that cross NEWT's process boundaries. This crate does no I/O.
//!
//! What users keep (the job spec, manifests, events and the summary) is JSON with a format version. Control messages
//! exist only between two copies of one executable, so they are bincode and have no version.

mod activity;
mod control;
mod deadlock;
mod epoch;
mod event;
mod failure;
mod launch;
mod manifest;
mod recovered;
mod script;
mod spec;
mod stored;
mod summary;
mod tasks;

pub use activity::{Activity, RankTimeline, Sample};
pub use control::{
    CheckpointRequest, EpochAssignment, Heartbeat, Hello, Interruption, RankPhase, Report, Restore,
    SavedRank, StorageFailure, WorkerCommand,
};
pub use deadlock::{BlockedRank, DeadlockDetector, Idle, disagreement};
pub use epoch::Epoch;
pub use event::{Event, LoggedEvent, unix_time};
pub use failure::Failure;
pub use launch::{Archive, LaunchSpec, ShippedFile, Variables};
pub use manifest::{
    CheckpointId, Claim, Digest, FinishedFile, FinishedOutput, Manifest, RankFiles, SavedFiles,
};
pub use recovered::RecoveredState;
pub use script::{CpuLevel, PackedEnvironment, Printed, ScriptSpec};
pub use spec::{
    BlockSpec, CheckpointEvery, Execution, FileSpec, INPUT_MARKER, InputSpec, JobSpec, MapReduceOptions,
    OUTPUT_MARKER, OutputFileSpec, OutputSpec, Platform, PortRange, PreferredHost, ProgramId, RunOptions,
    SchedulingOptions,
};
pub use stored::{FormatError, Stored};
pub use summary::{Progress, Seconds, Status, Summary, TaskCounts, add_counters};
pub use tasks::{
    Crash, Descriptors, JournalPage, MAX_TASKS, RetryableFailure, StagedFile, StagedTarget, TaskCommand,
    TaskEntry, TaskId, TaskOutcome, TaskReport, TaskSet,
};
