//! Names within a job directory. All are relative, so that the directory can be copied.

use crate::Epoch;

/// The [`JobSpec`](crate::JobSpec).
pub const SPEC: &str = "job.json";
/// The event log, one [`LoggedEvent`](crate::LoggedEvent) a line.
pub const EVENTS: &str = "events.jsonl";
/// The [`Summary`](crate::Summary), rewritten while the job runs.
pub const SUMMARY: &str = "summary.json";
/// One [`Claim`](crate::Claim) per coordinator.
pub const COORDINATORS: &str = "coordinators";
/// One directory per coordinator, for all that is not committed yet.
pub const STAGING: &str = "staging";
/// One directory per committed checkpoint.
pub const CHECKPOINTS: &str = "checkpoints";
/// Each rank's fixed data.
pub const FIXED: &str = "fixed";
/// Files that stages saved for the output.
pub const FILES: &str = "files";
/// What the tasks of a batch job have left. Beside the output, its drafts of output.
pub const TASKS: &str = "tasks";
/// One [`JournalPage`](crate::JournalPage) after the other.
pub const JOURNAL: &str = "journal";
/// Inputs that the client uploaded.
pub const INPUTS: &str = "inputs";
/// Output that waits for the client to download it.
pub const OUTPUT: &str = "output";
/// The [`Manifest`](crate::Manifest) within a checkpoint's directory.
pub const MANIFEST: &str = "manifest.json";
/// The summary within an output directory.
pub const OUTPUT_SUMMARY: &str = "_summary.json";
/// The mark of a whole output directory.
pub const SUCCESS: &str = "_SUCCESS";
/// What the containers of a YARN application are told.
pub const LAUNCH: &str = "launch.json";
/// The [`FinishedOutput`](crate::FinishedOutput).
pub const FINISHED_RECORD: &str = "finished.json";
/// Beside the output, the directory that awaits its commit.
pub const FINISHED: &str = "finished";
/// One [`stop_request`] for each application that was asked to stop.
pub const STOP_REQUESTS: &str = "stop";

/// Whether an entry of the job directory is one that a job which succeeded needs no more.
pub fn is_temporary(name: &str) -> bool {
    [SPEC, COORDINATORS, STAGING, CHECKPOINTS, FIXED, FILES, TASKS, JOURNAL, INPUTS, LAUNCH].contains(&name)
        || name == STOP_REQUESTS
        || name.starts_with(FINISHED)
}

/// One of the spec's output files, from the job's end until its commit.
pub fn finished_file(index: usize) -> String {
    format!("{FINISHED}-file-{index}")
}

/// The empty file that asks an application's coordinator to stop.
pub fn stop_request(application_id: &str) -> String {
    format!("{STOP_REQUESTS}/{application_id}")
}

/// How the names of a job's hidden entries beside its output and its output files start.
pub fn hidden_prefix(job_id: &str) -> String {
    format!(".newt-{job_id}")
}

/// Whether an entry of the job directory is [`OUTPUT`] or an [`output_file`].
pub fn awaits_download(name: &str) -> bool {
    name.starts_with(OUTPUT)
}

/// One of the spec's output files, while it is staged or waits for its download.
pub fn output_file(index: usize) -> String {
    format!("{OUTPUT}-file-{index}")
}

/// Where a rank leaves one of the spec's output files.
pub fn staged_output_file(epoch: Epoch, index: usize) -> String {
    format!("{}/{}", epoch_staging(epoch), output_file(index))
}

/// The name of a generation's, an epoch's or a checkpoint's own file or directory.
pub fn numbered(number: impl Into<u64>) -> String {
    format!("{:06}", number.into())
}

/// An epoch's directory below a staging directory.
pub fn epoch(epoch: Epoch) -> String {
    format!("{}/{}", numbered(epoch.generation), numbered(epoch.number))
}

/// The directory of a committed checkpoint.
pub fn checkpoint(number: u64) -> String {
    format!("{CHECKPOINTS}/{}", numbered(number))
}

/// The directory in which workers put an epoch's uploads.
pub fn epoch_staging(of: Epoch) -> String {
    format!("{STAGING}/{}", epoch(of))
}

/// Where a checkpoint's files wait for their commit.
pub fn staged_checkpoint(epoch: Epoch, number: u64) -> String {
    format!("{}/checkpoint-{}", epoch_staging(epoch), numbered(number))
}

/// Where fixed data waits for its commit.
pub fn staged_fixed(epoch: Epoch) -> String {
    format!("{}/{FIXED}", epoch_staging(epoch))
}

/// The directory for the files of one stage of a batch job.
pub fn stage(number: u64) -> String {
    format!("{TASKS}/{}", numbered(number))
}

/// A page of the journal.
pub fn journal_page(generation: u32, page: u64) -> String {
    format!("{JOURNAL}/{}-{page:09}.json", numbered(generation))
}

/// A rank's file within a checkpoint or the fixed data.
pub fn rank_file(rank: u32) -> String {
    format!("rank-{rank:05}")
}

/// A rank's file within the output.
pub fn part_file(rank: u32) -> String {
    format!("part-{rank:05}")
}
