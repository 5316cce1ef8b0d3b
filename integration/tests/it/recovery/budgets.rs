//! Failures that end a job.

use super::trial::{History, OFTEN, Trial, kill};
use crate::harness::assert_says;

#[test]
fn one_failure_more_than_allowed_ends_the_job_which_can_be_resumed() {
    let trial = Trial::new();
    let (mut job, first) = trial.start_past_a_checkpoint(trial.job("--max-failures 2"));
    let second = trial.kill_and_recover(&mut job, &[first[0]]);
    let third = trial.kill_and_recover(&mut job, &[second[2]]);
    kill(&[third[4]]);
    let ended = job.exits(1);
    assert_says(&ended.error(), &["--max-failures 2", "SIGKILL"]);
    assert_says(&ended.stderr, &[" resume "]);
    assert_eq!(ended.summary().failures, Some(3));
    assert!(!trial.sandbox.exists(&trial.sandbox.file("out")));
    trial.await_no_workers(&job.job_dir());

    let history = trial.finish(&mut trial.sandbox.resume(&job.job_dir(), "").start());
    assert_eq!((history.epochs.last(), history.summary.failures), (Some(&11), Some(0)));
}

#[test]
fn the_programs_own_error_is_not_retried() {
    let trial = Trial::new();
    let (mut job, _) = trial.start_past_a_checkpoint(trial.job("--flaw error"));
    trial.hold_in(0);
    let ended = job.exits(1);
    assert_says(&ended.error(), &["rank 5", "stage Backward", "the baton is dropped"]);
    let history = History::of(&trial.sandbox, ended);
    history.assert_recovered(&[], &[]);
    assert_eq!(history.epochs, [0]);
}

#[test]
fn an_abort_that_repeats_ends_the_job() {
    for checkpoints in ["--checkpoint-every never", OFTEN] {
        let trial = Trial::new();
        let ended = trial.job(checkpoints).words("--flaw abort --max-failures 1000").exits(1);
        assert_says(&ended.error(), &["crashed 3 times", "SIGABRT"]);
        let history = History::of(&trial.sandbox, ended);
        assert!(history.lost.len() >= 3 && history.summary.recoveries >= Some(2), "{history:#?}");
        assert!(!trial.sandbox.exists(&trial.sandbox.file("out")));
    }
}

#[test]
fn two_ranks_cannot_use_one_file_name() {
    let trial = Trial::new();
    for (flaw, name) in [
        ("shared-saved-name", "saved/2-1"),
        ("shared-output-name", "_extra-1"),
        ("saved-and-output-name", "saved/2-1"),
    ] {
        let error = trial.job("").option("flaw", flaw).exits(1).error();
        assert_says(&error, &[name, "used twice"]);
        assert!(!trial.sandbox.exists(&trial.sandbox.file("out")));
    }
}
