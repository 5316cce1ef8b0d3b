//! Intermediate files that are damaged or gone.

use std::fs;

use newt_jobdir::layout;

use super::trial::{TASKS, tasks_before, trial};
use crate::harness::assert_says;

#[test]
fn a_flipped_a_truncated_or_a_missing_file_is_made_again() {
    type Harm = fn(Vec<u8>) -> Option<Vec<u8>>;
    let flip: Harm = |mut bytes| {
        bytes[100] ^= 1;
        Some(bytes)
    };
    let harms: [(Harm, _); 3] =
        [(flip, "checksum"), (|bytes| Some(bytes[..50].to_vec()), "too short"), (|_| None, "no such file")];
    for (damage, cause) in harms {
        trial(|trial| {
            let (mut job, _) = trial.start_held("", "map-1", 4, tasks_before(2) - 1);
            for file in trial.files(&job, 1, 2) {
                let harmed = damage(fs::read(&file).unwrap());
                harmed.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, bytes)).unwrap();
            }
            trial.gates.open("map-1@4");
            let (tasks, summary) = trial.finish(&mut job);
            assert_eq!((tasks.finished, tasks.lost, summary.failures), (TASKS + 1, 1, Some(1)), "{cause}");
            assert_says(&job.end().stderr, &["task 2 of round 1 (map)", cause, "runs again"]);
        });
    }
}

#[test]
fn discarded_files_are_made_again_for_a_task_that_needs_them() {
    trial(|trial| {
        let (mut job, _) = trial.start_held("", "map-2", 2, tasks_before(4) - 1);
        let stages = [0, 1].map(|stage| job.job_dir().join(layout::task_set(stage)));
        job.await_that("the discard", || (!stages.iter().any(|it| trial.sandbox.exists(it))).then_some(()));
        trial.remove_files(&job, 2, 2);
        trial.gates.open("map-2@2");
        let (tasks, summary) = trial.finish(&mut job);
        assert_eq!((tasks.finished, summary.failures), (TASKS + 1 + tasks_before(2), Some(1)));
    });
}

#[test]
fn many_lost_files_of_one_stage_count_as_three_failures() {
    trial(|trial| {
        let (mut job, _) = trial.start_held("--max-failures 3", "map-1", 4, tasks_before(2) - 1);
        (0..4).for_each(|task| trial.remove_files(&job, 1, task));
        trial.gates.open("map-1@4");
        assert_eq!(trial.finish(&mut job).1.failures, Some(3));
    });
}
