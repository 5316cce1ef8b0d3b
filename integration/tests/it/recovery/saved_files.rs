//! Files that stages saved for the output, and that are damaged before the job's end.

use std::fs;
use std::path::Path;

use newt_jobdir::layout;

use super::outcome::copy_tree;
use super::trial::{Trial, superstep_after};
use crate::harness::assert_says;

const DAMAGES: [fn(&Path); 3] = [
    |file| fs::write(file, &fs::read(file).unwrap()[1..]).unwrap(),
    |file| fs::write(file, fs::read_to_string(file).unwrap().replace('\n', "?")).unwrap(),
    |file| fs::remove_file(file).unwrap(),
];

#[test]
fn one_that_was_harmed_while_the_job_was_stopped_is_saved_again() {
    for damage in DAMAGES {
        let trial = Trial::new();
        let job_dir = trial.kill_coordinator(trial.start_past_a_checkpoint(trial.job("")).0);
        damage(&trial.path(&job_dir.join(layout::FILES)).join("saved/2-4"));
        let history = trial.finish(&mut trial.sandbox.resume(&job_dir, "").start());
        assert_says(&history.stderr, &["the saved file saved/2-4 is damaged", "starts again"]);
    }
}

#[test]
fn the_job_goes_back_no_further_than_it_must() {
    let trial = Trial::new();
    trial.hold_in(21);
    let mut job = trial.job("--checkpoint-every 40steps").start();
    trial.await_checkpoint(&mut job, 20);
    trial.await_round(&mut job);
    assert!(trial.lead_to_a_checkpoint(&mut job) > 22);
    let job_dir = trial.kill_coordinator(job);
    DAMAGES[1](&trial.path(&job_dir.join(layout::FILES)).join("saved/22-1"));
    let history = trial.finish(&mut trial.sandbox.resume(&job_dir, "").start());
    assert_says(&history.stderr, &["saved/22-1 is damaged", "falling back to checkpoint 1"]);
    assert_eq!(history.epochs, [0, superstep_after(20)]);
}

#[test]
fn one_that_is_harmed_while_the_job_runs_is_found_at_the_end() {
    for damage in DAMAGES {
        let trial = Trial::new();
        let (mut job, _) = trial.start_past_a_checkpoint(trial.job(""));
        damage(&trial.path(&job.job_dir().join(layout::FILES)).join("saved/2-0"));
        assert_says(&trial.finish(&mut job).stderr, &["the saved file saved/2-0 is damaged"]);
    }
}

#[test]
fn a_copy_of_them_is_as_good() {
    let trial = Trial::new();
    let original = trial.kill_coordinator(trial.start_past_a_checkpoint(trial.job("")).0);
    let copy = trial.sandbox.file("copy");
    copy_tree(&trial.path(&original), &trial.path(&copy));
    let history = trial.finish(&mut trial.sandbox.resume(&copy, "").start());
    assert_eq!((history.epochs, history.notices), (vec![0, 11], vec![]));
}
