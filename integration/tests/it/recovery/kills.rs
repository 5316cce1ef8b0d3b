//! Workers that are killed.

use std::collections::BTreeSet;
use std::fs;

use newt_jobdir::layout;

use super::trial::{OFTEN, Trial, kill, superstep_after};

#[test]
pub fn survivors_stay_up_and_roll_back_from_memory() {
    let trial = Trial::new();
    let (mut job, before) = trial.start_past_a_checkpoint(trial.job(""));
    let job_dir = trial.path(&job.job_dir());
    for rank in [0, 1, 4, 5] {
        for directory in [&layout::checkpoint(1), layout::FIXED] {
            fs::remove_file(job_dir.join(directory).join(layout::rank_file(rank))).unwrap();
        }
    }
    let after = trial.kill_and_recover(&mut job, &[before[2]]);
    assert_eq!((&after[..2], &after[4..]), (&before[..2], &before[4..]));
    assert!(!before.contains(&after[2]));
    for place in ["load-5", "load-fixed"] {
        assert_eq!(trial.visitors(place), BTreeSet::from([2, 3]));
    }
    assert_eq!((trial.visits("start"), trial.visits("round-5")), (vec![], vec![]));
    let history = trial.finish(&mut job);
    history.assert_recovered(&[before[2]], &[11]);
    assert_eq!((history.summary.failures, history.notices), (Some(1), vec![]));
}

#[test]
pub fn several_and_all_containers_at_once() {
    for victims in [&[0, 4][..], &[0, 2, 4]] {
        let trial = Trial::new();
        let (mut job, pids) = trial.start_past_a_checkpoint(trial.job(""));
        let victims: Vec<_> = victims.iter().map(|&rank| pids[rank]).collect();
        trial.kill_and_recover(&mut job, &victims);
        assert_eq!(trial.visitors("load-5").len(), 2 * victims.len());
        trial.finish(&mut job).assert_recovered(&victims, &[11]);
    }
}

#[test]
pub fn one_loss_after_another_from_the_same_and_from_later_checkpoints() {
    let trial = Trial::new();
    let (mut job, first) = trial.start_past_a_checkpoint(trial.job(""));
    let second = trial.kill_and_recover(&mut job, &[first[0]]);
    let third = trial.kill_and_recover(&mut job, &[second[2]]);
    // The first replacement has kept what it read.
    assert_eq!(trial.visitors("load-5"), BTreeSet::from([2, 3]));
    let round = trial.lead_to_a_checkpoint(&mut job);
    trial.kill_and_recover(&mut job, &[third[0]]);
    trial
        .finish(&mut job)
        .assert_recovered(&[first[0], second[2], third[0]], &[11, 11, superstep_after(round)]);
}

#[test]
pub fn a_second_failure_during_recovery() {
    for kills_the_replacement in [true, false] {
        let trial = Trial::new();
        let (mut job, pids) = trial.start_past_a_checkpoint(trial.job(""));
        trial.forget_visits();
        trial.close("load-5");
        kill(&[pids[2]]);
        let replacement = trial.await_rank(&mut job, "load-5", 2);
        let second = if kills_the_replacement { replacement } else { pids[0] };
        kill(&[second]);
        trial.open("load-5");
        trial.await_round(&mut job);
        trial.finish(&mut job).assert_recovered(&[pids[2], second], &[11]);
    }
}

#[test]
pub fn a_failure_during_an_upload_goes_back_to_the_checkpoint_before() {
    // The killed worker is either the one whose upload is held or another.
    for victim in [3, 0] {
        let trial = Trial::new();
        let (mut job, pids) = trial.start_past_a_checkpoint(trial.job(""));
        let round = trial.lead_to_a_copy(&mut job, |round| trial.close(&format!("store-{round}@3")));
        trial.await_rank(&mut job, &format!("store-{round}"), 3);
        trial.await_rank(&mut job, &format!("store-{round}"), 0);
        trial.await_round(&mut job);
        trial.hold_in(round + 2);
        trial.await_round(&mut job);

        trial.forget_visits();
        trial.close("round-6");
        kill(&[pids[victim]]);
        trial.await_all(&mut job, "round-6");
        assert_eq!(trial.sandbox.list(&job.job_dir().join(layout::CHECKPOINTS)), ["000001"]);
        assert_eq!(trial.visitors("load-5").len(), 2);
        (8..=round).for_each(|round| trial.open(&format!("store-{round}@3")));
        trial.open("round-6");
        trial.finish(&mut job).assert_recovered(&[pids[victim]], &[11]);
    }
}

#[test]
pub fn a_failure_before_the_first_checkpoint_has_committed_starts_again() {
    for place in ["start", "round-3", "store-fixed"] {
        let trial = Trial::new();
        trial.hold_in(8);
        // A container's ranks upload one after another, so its other rank must not be held.
        let gate = format!("{place}@2");
        trial.close(&gate);
        let mut job = trial.job(OFTEN).start();
        let victim = trial.await_rank(&mut job, place, 2);
        trial.await_all(&mut job, "start");
        trial.forget_visits();
        kill(&[victim]);
        trial.await_all(&mut job, "start");
        trial.open(&gate);
        trial.await_checkpoint(&mut job, 5);
        trial.finish(&mut job).assert_recovered(&[victim], &[0]);
    }
}

#[test]
pub fn a_failure_while_writing_output() {
    for (every, rollback) in [("never", 0), ("100steps", superstep_after(50))] {
        let trial = Trial::new();
        trial.close("finish");
        let mut job = trial.job("").option("checkpoint-every", every).start();
        let pids = trial.await_all(&mut job, "finish");
        if rollback > 0 {
            trial.await_checkpoint(&mut job, 50);
        }
        trial.forget_visits();
        kill(&[pids[4]]);
        trial.await_all(&mut job, "finish");
        assert!(!trial.sandbox.exists(&trial.sandbox.file("out")));
        trial.open("finish");
        trial.finish(&mut job).assert_recovered(&[pids[4]], &[rollback]);
    }
}

#[test]
pub fn a_spare_takes_over_and_is_replaced() {
    let trial = Trial::new();
    let (mut job, pids) = trial.start_past_a_checkpoint(trial.job("--spares 1"));
    let job_dir = job.job_dir();
    let worker_besides =
        |known: &[u32]| trial.sandbox.workers(&job_dir).into_iter().find(|pid| !known.contains(pid));
    let spare = job.await_that("the spare", || worker_besides(&pids));
    let after = trial.kill_and_recover(&mut job, &[pids[2]]);
    assert_eq!(after[2..4], [spare; 2], "{:#?}", trial.sandbox.events(&job_dir));

    // The loss of an idle spare interrupts nothing.
    let second = job.await_that("a second spare", || worker_besides(&[&pids[..], &[spare]].concat()));
    kill(&[second]);
    job.await_that("a third spare", || worker_besides(&[&pids[..], &[spare, second]].concat()));
    let history = trial.finish(&mut job);
    history.assert_recovered(&[pids[2], second], &[11]);
    assert_eq!(history.summary.containers, Some(3));
}
