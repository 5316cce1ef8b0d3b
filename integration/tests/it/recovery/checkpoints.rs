//! When checkpoints are taken, what they store, and what happens if storing one fails.

use std::fs;

use newt_jobdir::layout;
use newt_protocol::{Epoch, Event};

use super::outcome::tree;
use super::trial::{History, OFTEN, RANKS, Trial, superstep_after};
use crate::harness::{Running, assert_says};

#[test]
fn two_checkpoints_are_kept_and_fixed_data_is_written_once() {
    let trial = Trial::new();
    let (mut job, pids) = trial.start_past_a_checkpoint(trial.job(""));
    let checkpoints = job.job_dir().join(layout::CHECKPOINTS);
    for number in 2..=4u64 {
        trial.lead_to_a_checkpoint(&mut job);
        assert_eq!(trial.sandbox.list(&checkpoints), [number - 1, number].map(layout::numbered));
    }
    assert_eq!(trial.visits("store-fixed").len(), RANKS);

    // Neither a replacement worker nor a new coordinator writes the fixed data again.
    trial.kill_and_recover(&mut job, &[pids[0]]);
    trial.lead_to_a_checkpoint(&mut job);
    assert_eq!(trial.visits("store-fixed"), []);
    let mut job = trial.sandbox.resume(&trial.kill_coordinator(job), "").start();
    trial.await_round(&mut job);
    trial.lead_to_a_checkpoint(&mut job);
    assert_eq!(trial.sandbox.list(&checkpoints).len(), 2);
    trial.finish(&mut job);
    assert_eq!(trial.visits("store-fixed"), []);
}

/// Puts a file where the second checkpoint's directory belongs, and leads the job some rounds past that checkpoint.
fn obstruct_an_upload(trial: &Trial, job: &mut Running) -> (std::path::PathBuf, u64) {
    let job_dir = trial.path(&job.job_dir());
    let obstacle = job_dir.join(layout::staged_checkpoint(Epoch { generation: 1, number: 1 }, 2));
    fs::write(&obstacle, "").unwrap();
    let last_good = tree(&job_dir.join(layout::CHECKPOINTS));
    let round = trial.lead_to_a_copy(job, |_| {});
    let notice =
        job.await_event(|event| if let Event::Notice { message } = event { Some(message) } else { None });
    assert_says(&notice, &["upload failed", "retried", "checkpoint-000002"]);
    trial.hold_in(round + 3);
    trial.await_round(job);
    assert!(tree(&job_dir.join(layout::CHECKPOINTS)) == last_good);
    (obstacle, round)
}

#[test]
fn a_failed_upload_is_retried_while_the_job_goes_on() {
    let trial = Trial::new();
    let (mut job, pids) = trial.start_past_a_checkpoint(trial.job(""));
    let (obstacle, round) = obstruct_an_upload(&trial, &mut job);
    fs::remove_file(obstacle).unwrap();
    trial.await_checkpoint(&mut job, round);
    trial.kill_and_recover(&mut job, &[pids[2]]);
    trial.finish(&mut job).assert_recovered(&[pids[2]], &[superstep_after(round)]);
}

#[test]
fn a_failed_upload_leaves_the_last_good_checkpoint() {
    let trial = Trial::new();
    let (mut job, pids) = trial.start_past_a_checkpoint(trial.job(""));
    obstruct_an_upload(&trial, &mut job);
    trial.kill_and_recover(&mut job, &[pids[2]]);
    trial.finish(&mut job).assert_recovered(&[pids[2]], &[11]);
}

#[test]
fn state_that_cannot_be_read_back_fails_at_the_first_checkpoint() {
    let trial = Trial::new();
    trial.hold_in(8);
    let ended = trial.job(OFTEN).words("--flaw unreadable-state").exits(1);
    assert_says(&ended.error(), &["State", "cannot be saved and read back", "skip_serializing_if"]);
    let history = History::of(&trial.sandbox, ended);
    history.assert_recovered(&[], &[]);
    assert_eq!((history.summary.checkpoints, history.summary.supersteps), (Some(0), Some(11)));
}

#[test]
fn the_summary_gives_the_interval_between_checkpoints() {
    let trial = Trial::new();
    let interval = |options| {
        trial.finish(&mut trial.job(options).arg("--overwrite").start()).summary.checkpoint_interval
    };
    assert_eq!(interval(""), Some(30.0));
    assert_eq!(interval("--checkpoint-every 7m"), Some(420.0));
    assert_eq!(interval("--checkpoint-every never"), None);
    assert_eq!(interval(OFTEN), None);
}

#[test]
fn auto_picks_its_interval_from_the_measured_cost() {
    let trial = Trial::new();
    trial.hold_in(1);
    // Stopping takes a checkpoint, long before `auto` would.
    let mut job = trial.job("--time-limit 1ms").start();
    trial.lead_to_a_copy(&mut job, |_| {});
    let interval = job.exits(1).summary().checkpoint_interval.unwrap();
    let cost = job.await_event(|event| match event {
        Event::CheckpointCommitted { pause, upload, .. } => Some(pause + upload),
        _ => None,
    });
    let young_and_daly = (2.0 * cost * 86_400.0).sqrt().max(5.0);
    assert!((interval / young_and_daly - 1.0).abs() < 1e-3, "{interval} s for a cost of {cost} s");
}
