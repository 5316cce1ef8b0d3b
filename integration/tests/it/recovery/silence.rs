//! Processes that freeze and wake again, and long stages that must not be mistaken for that.

use std::fs;

use newt_jobdir::layout;
use newt_protocol::{Claim, Event, Stored, Summary};
use newt_storage::Location;

use super::outcome::tree;
use super::trial::Trial;
use crate::harness::process::{self, Signal};
use crate::harness::{Load, Running, assert_says};

#[test]
pub fn a_frozen_worker_is_replaced_and_cannot_wake() {
    let trial = Trial::new();
    let (mut job, pids) = trial.start_past_a_checkpoint(trial.job("--heartbeat-timeout 2s"));
    trial.forget_visits();
    process::signal(pids[2], Signal::STOP);
    trial.hold_in(9);
    trial.await_round(&mut job);
    process::signal(pids[2], Signal::CONT);
    job.await_that("its end", || (!process::works_in(pids[2], trial.sandbox.path())).then_some(()));
    let history = trial.finish(&mut job);
    history.assert_recovered(&[pids[2]], &[11]);
    assert_says(&history.lost[&pids[2]], &["silent for 2s", "--heartbeat-timeout"]);
}

#[test]
fn a_stage_that_lasts_many_timeouts_is_no_failure_and_gets_one_warning() {
    let trial = Trial::with_load(Load::Heavy);
    trial.close("round-1@3");
    let mut job = trial.job("--heartbeat-timeout 1s --checkpoint-every 2steps").start();
    job.await_event(|event| matches!(event, Event::Notice { .. }).then_some(()));
    // The coordinator's own clock shows that it has had several more chances to warn.
    let summary = job.job_dir().join(layout::SUMMARY);
    let seconds =
        || Summary::from_json(trial.sandbox.read(&summary).as_bytes()).unwrap().seconds.run.unwrap();
    let warned_at = seconds();
    assert!(warned_at > 4.0);
    job.await_that("a later summary", || (seconds() > warned_at + 0.5).then_some(()));
    trial.open("round-1@3");

    let history = trial.finish(&mut job);
    history.assert_recovered(&[], &[]);
    assert_eq!(history.notices.len(), 1, "{history:#?}");
    assert_says(&history.notices[0], &["overdue", "stage Forward", "Next::Stage"]);
    assert_eq!(history.stderr.matches("overdue").count(), 1);
}

/// Freezes a coordinator, and rewrites its claim to name another machine. With this machine's name, `resume` would
/// see that the process exists and refuse.
fn freeze_far_away(trial: &Trial, job: &Running) -> Location {
    job.signal(Signal::STOP);
    let file = job.job_dir().join("coordinators/000001");
    let claim = Claim::from_json(trial.sandbox.read(&file).as_bytes()).unwrap();
    trial.sandbox.write(&file, Claim { host: "elsewhere.invalid".into(), ..claim }.to_json());
    job.job_dir()
}

#[track_caller]
fn wake_in_vain(mut zombie: Running, workers: &[u32]) {
    workers.iter().for_each(|&pid| process::signal(pid, Signal::CONT));
    zombie.signal(Signal::CONT);
    assert_says(&zombie.exits(1).error(), &["another coordinator has taken over"]);
    // Dropping the frozen job would kill the successor's workers, which the same log names.
    std::mem::forget(zombie);
}

#[test]
pub fn a_job_that_froze_in_an_upload_changes_nothing_when_it_wakes_beside_its_successor() {
    let trial = Trial::new();
    let (mut zombie, workers) = trial.start_past_a_checkpoint(trial.job("--heartbeat-timeout 2s"));
    let round = trial.lead_to_a_copy(&mut zombie, |round| trial.close(&format!("store-{round}@3")));
    trial.await_rank(&mut zombie, &format!("store-{round}"), 3);
    trial.await_round(&mut zombie);
    let job_dir = freeze_far_away(&trial, &zombie);
    workers.iter().for_each(|&pid| process::signal(pid, Signal::STOP));
    (8..=round).for_each(|round| trial.open(&format!("store-{round}@3")));

    trial.close("round-7");
    trial.forget_visits();
    let mut successor = trial.sandbox.resume(&job_dir, "--heartbeat-timeout 1m").start();
    trial.await_all(&mut successor, "round-7");
    successor.await_event(|event| matches!(event, Event::Recovered { .. }).then_some(()));
    let stored = || {
        let committed = [layout::CHECKPOINTS, layout::FIXED, layout::FILES, layout::COORDINATORS];
        (committed.map(|name| tree(&trial.path(&job_dir).join(name))), trial.sandbox.events(&job_dir))
    };
    let before = stored();
    trial.hold_in(0);
    wake_in_vain(zombie, &workers);
    assert!(stored() == before);
    assert_eq!(trial.sandbox.list(&job_dir.join(layout::STAGING)), ["000002"]);
    assert!(!trial.sandbox.exists(&trial.sandbox.file("out")));
    trial.open("round-7");
    trial.finish(&mut successor).assert_recovered(&[], &[11]);
}

#[test]
pub fn a_coordinator_that_froze_before_its_commit_changes_nothing_when_it_wakes_after_its_successor() {
    let trial = Trial::new();
    trial.close("finish");
    let mut zombie = trial.job("--heartbeat-timeout 2s --checkpoint-every 100steps --overwrite").start();
    trial.await_all(&mut zombie, "finish");
    trial.await_checkpoint(&mut zombie, 50);
    let job_dir = freeze_far_away(&trial, &zombie);
    // The frozen coordinator's workers finish, so it will wake to their report that the output is ready.
    trial.open("finish");

    let mut successor = trial.sandbox.resume(&job_dir, "").start();
    successor.exits(0);
    let stored = || [trial.path(&job_dir), trial.sandbox.path().join("out")].map(|root| tree(&root));
    let before = stored();
    wake_in_vain(zombie, &[]);
    assert!(stored() == before);
    assert_eq!(fs::read_dir(trial.path(&job_dir)).unwrap().count(), 2);
    trial.finish(&mut successor).assert_recovered(&[], &[101]);
}
