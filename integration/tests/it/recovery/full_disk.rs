//! A job directory on a disk that fills up.

use std::fs;

use newt_jobdir::layout;
use newt_protocol::{Event, LoggedEvent, Status, Stored, Summary};

use crate::cluster_faults::trial::{RANKS, assert_same_bytes, input};
use crate::harness::{Invocation, Load, Sandbox, assert_says};
use crate::mounts::Mounts;

/// A checkpoint takes a little over 1 MiB.
const STATE: &str = "--kib 256";

fn small_disk(sandbox: &Sandbox, size: &str) -> Option<Mounts> {
    Mounts::new(sandbox, &format!("mkdir disk; mount -t tmpfs -o size={size} none disk"))
}

fn churn<'a>(sandbox: &'a Sandbox, disk: &Mounts, options: &str) -> Invocation<'a> {
    let job = sandbox
        .newt("run churn --json --containers 2 --job-dir disk/job --output out --checkpoint-every 100ms");
    let job = job
        .words(STATE)
        .words(options)
        .option("ranks", RANKS)
        .option("input", input(sandbox, sandbox.file("")));
    job.until_released().under(disk.launcher())
}

fn checkpoints(disk: &Mounts) -> usize {
    let log = fs::read_to_string(disk.path("disk/job").join(layout::EVENTS)).unwrap_or_default();
    let events = log.lines().map(|line| serde_json::from_str::<LoggedEvent>(line).unwrap().event);
    events.filter(|event| matches!(event, Event::CheckpointCommitted { .. })).count()
}

#[test]
fn with_room_for_two_checkpoints_the_older_one_makes_room() {
    let sandbox = Sandbox::local(Load::Light);
    let Some(disk) = small_disk(&sandbox, "2600k") else { return };
    let mut job = churn(&sandbox, &disk, "").start();
    job.await_that("a fifth checkpoint", || (checkpoints(&disk) >= 5).then_some(()));
    sandbox.release();
    let ended = job.exits(0);
    assert_says(&ended.stderr, &["keeps one checkpoint instead of two"]);
    assert_same_bytes(&sandbox, &ended.summary(), &sandbox.file("out"), STATE);
}

#[test]
fn with_no_room_the_user_is_told_and_the_time_limit_holds() {
    let sandbox = Sandbox::local(Load::Light);
    let Some(disk) = small_disk(&sandbox, "200k") else { return };
    let ended = churn(&sandbox, &disk, "--time-limit 1s").exits(1);
    assert_says(&ended.stderr, &["upload failed", "No space left", "no last checkpoint", "--time-limit 1s"]);
    let stored = fs::read(disk.path("disk/job").join(layout::SUMMARY)).unwrap();
    assert_eq!(Summary::from_json(&stored).unwrap().status, Status::Killed);
}

#[test]
fn a_job_whose_directory_has_filled_up_still_commits_and_says_so() {
    let sandbox = Sandbox::local(Load::Light);
    let Some(disk) = small_disk(&sandbox, "4m") else { return };
    let mut job = churn(&sandbox, &disk, "").start();
    job.await_that("a checkpoint", || (checkpoints(&disk) >= 1).then_some(()));
    // Whenever the job frees space, the test fills that space too.
    let mut ballast = 0;
    job.await_that("the warning", || {
        ballast += 1;
        disk.fill(&format!("disk/ballast-{ballast}"));
        let stderr = fs::read_to_string(sandbox.path().join("1.stderr")).unwrap();
        stderr.contains("the job directory cannot be written").then_some(())
    });
    sandbox.release();
    assert_same_bytes(&sandbox, &job.exits(0).summary(), &sandbox.file("out"), STATE);
    let stored = fs::read(disk.path("disk/job").join(layout::SUMMARY)).unwrap();
    assert_eq!(Summary::from_json(&stored).unwrap().status, Status::Succeeded);
}
