//! The names within a job directory. All are relative, so that the directory can be copied.

use newt_protocol::Epoch;

/// The [`JobSpec`](newt_protocol::JobSpec).
pub const SPEC: &str = "job.json";
/// The event log, one [`LoggedEvent`](newt_protocol::LoggedEvent) a line.
pub const EVENTS: &str = "events.jsonl";
/// The [`Summary`](newt_protocol::Summary), rewritten while the job runs.
pub const SUMMARY: &str = "summary.json";
/// The directory that holds each coordinator's [`Claim`](newt_protocol::Claim).
pub const COORDINATORS: &str = "coordinators";
/// The directory that holds each coordinator's staging directory, for what is not committed yet.
pub const STAGING: &str = "staging";
/// The directory that holds a directory for each committed checkpoint.
pub const CHECKPOINTS: &str = "checkpoints";
/// The directory of the ranks' fixed data.
pub const FIXED: &str = "fixed";
/// The directory of the files that stages saved for the output.
pub const FILES: &str = "files";
/// The directory of a batch job's intermediate files. A directory of this name beside the output holds its staged
/// part files.
pub const TASKS: &str = "tasks";
/// The directory of a batch job's [`JournalPage`](newt_protocol::JournalPage)s.
pub const JOURNAL: &str = "journal";
/// Inputs that the client uploaded.
pub const INPUTS: &str = "inputs";
/// The directory of the copies of `--files` and `--archives`.
pub const SHIPPED: &str = "shipped";
/// The working directory of a local job's workers, if the job has shipped files.
pub const WORK: &str = "work";
/// Output that waits for the client to download it.
pub const OUTPUT: &str = "output";
/// The [`Manifest`](newt_protocol::Manifest) within a checkpoint's directory.
pub const MANIFEST: &str = "manifest.json";
/// The summary within an output directory.
pub const OUTPUT_SUMMARY: &str = "_summary.json";
/// The empty file that marks an output directory as complete.
pub const SUCCESS: &str = "_SUCCESS";
/// The file that tells the containers of a YARN application their job.
pub const LAUNCH: &str = "launch.json";
/// The value of `--env LD_LIBRARY_PATH`, for the shell that starts a YARN container.
pub const LIBRARY_PATH: &str = "library-path";
/// The [`FinishedOutput`](newt_protocol::FinishedOutput).
pub const FINISHED_RECORD: &str = "finished.json";
/// The directory, beside the output, in which a finished output waits for its commit.
pub const FINISHED: &str = "finished";
/// The directory that holds a [`stop_request`] for each application that was asked to stop.
pub const STOP_REQUESTS: &str = "stop";

/// Whether this entry of the job directory can be deleted once the job has succeeded.
pub fn is_temporary(name: &str) -> bool {
    [SPEC, COORDINATORS, STAGING, CHECKPOINTS, FIXED, FILES, TASKS, JOURNAL, INPUTS, LAUNCH].contains(&name)
        || [STOP_REQUESTS, SHIPPED, WORK, LIBRARY_PATH].contains(&name)
        || name.starts_with(FINISHED)
}

/// The copy of a shipped file. Its number is random, so that a new copy leaves the one that it replaces whole.
pub fn shipped(number: u64) -> String {
    format!("{SHIPPED}/{number:016x}")
}

/// Where one of the spec's output files waits from the job's end until its commit.
pub fn finished_file(index: usize) -> String {
    format!("{FINISHED}-file-{index}")
}

/// The empty file that asks an application's coordinator to stop.
pub fn stop_request(application_id: &str) -> String {
    format!("{STOP_REQUESTS}/{application_id}")
}

/// The prefix of the hidden directories that a job makes beside its output and its output files.
pub fn hidden_prefix(job_id: &str) -> String {
    format!(".newt-{job_id}")
}

/// Whether an entry of the job directory is [`OUTPUT`] or an [`output_file`].
pub fn awaits_download(name: &str) -> bool {
    name.starts_with(OUTPUT)
}

/// The name of one of the spec's output files while it is staged or waits for its download.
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

/// The directory for the intermediate files of one task set of a batch job.
pub fn task_set(number: u64) -> String {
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
