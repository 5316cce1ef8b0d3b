//! Going on with a batch job whose coordinator was killed or stopped.

use std::fs;
use std::path::Path;

use newt_jobdir::layout;
use newt_protocol::{Status, Stored, Summary};

use super::trial::{MILL, TASKS, tasks_before, trial};
use crate::harness::{Load, Sandbox, assert_says};
use crate::recovery::outcome::{Outcome, copy_tree, tree};

#[test]
fn finished_tasks_and_their_drafts_outlast_the_coordinator() {
    for (place, task, done) in [("map-1", 4, tasks_before(2) - 1), ("written", 2, TASKS - 1)] {
        trial(|trial| {
            let job_dir = trial.kill_coordinator(trial.start_held("", place, task, done).0);
            assert!(!trial.sandbox.exists(&trial.sandbox.file("out")));
            trial.gates.open(&format!("{place}@{task}"));
            let (tasks, _) = trial.finish(&mut trial.sandbox.resume(&job_dir, "--containers 3").start());
            assert_eq!((tasks.inherited, tasks.finished), (done, TASKS - done));
        });
    }
}

#[test]
fn drafts_that_went_with_half_a_commit_are_written_again() {
    trial(|trial| {
        let sandbox = trial.sandbox;
        let job_dir = trial.kill_coordinator(trial.start_held("--note note.txt", "end", 0, TASKS + 1).0);
        let staging = sandbox.list(&sandbox.file("")).into_iter().find(|name| name.starts_with(".newt-"));
        for drafts in [sandbox.file(&staging.unwrap()), job_dir.clone()].map(|it| it.join(layout::TASKS)) {
            for name in sandbox.list(&drafts).iter().filter(|name| name.starts_with("task-00000")) {
                sandbox.storage().remove(&drafts.join(name)).unwrap();
            }
        }
        trial.gates.open("end@0");
        assert_eq!(trial.finish(&mut sandbox.resume(&job_dir, "").start()).0.finished, 2);
        assert_eq!(sandbox.read(&sandbox.file("note.txt")), "2\n");
    });
}

#[test]
fn drafts_that_were_cut_or_altered_are_written_again_and_one_that_was_only_touched_is_not() {
    trial(|trial| {
        let sandbox = trial.sandbox;
        let job_dir = trial.kill_coordinator(trial.start_held("--note note.txt", "end", 0, TASKS + 1).0);
        let staging = sandbox.list(&sandbox.file("")).into_iter().find(|name| name.starts_with(".newt-"));
        type Change = fn(String) -> String;
        let changes: [(_, _, Change); 4] = [
            (sandbox.file(staging.as_ref().unwrap()), "task-00000", |text| text[..text.len() / 2].into()),
            (sandbox.file(staging.as_ref().unwrap()), "task-00001", |text| text.replacen('1', "2", 1)),
            (sandbox.file(staging.as_ref().unwrap()), "task-00002", |text| text),
            (job_dir.clone(), "task-00000", |text| text.replace('2', "3")),
        ];
        for (parent, task, change) in changes {
            let drafts = parent.join(layout::TASKS);
            for draft in sandbox.list(&drafts).iter().filter(|name| name.starts_with(task)) {
                fs::write(drafts.join(draft).path(), change(sandbox.read(&drafts.join(draft)))).unwrap();
            }
        }
        trial.gates.open("end@0");
        assert_eq!(trial.finish(&mut sandbox.resume(&job_dir, "").start()).0.finished, 3);
        assert_eq!(sandbox.read(&sandbox.file("note.txt")), "2\n");
    });
}

#[test]
fn a_task_that_hangs_does_not_outlast_the_time_limit() {
    trial(|trial| {
        trial.gates.close("load@0");
        let mut job = trial.job("--time-limit 200ms").start();
        assert_says(&job.exits(1).stderr, &["stopped at --time-limit 200ms", "will run again"]);
        trial.gates.open("load@0");
        trial.finish(&mut trial.sandbox.resume(&job.job_dir(), "").start());
    });
}

#[test]
fn an_output_that_is_first_named_on_resuming_gets_every_part() {
    trial(|trial| {
        let job = trial.sandbox.run(MILL);
        let job_dir = trial.kill_coordinator(trial.hold(job, "end", 0, TASKS).0);
        trial.gates.open("end@0");
        assert_eq!(trial.finish(&mut trial.sandbox.resume(&job_dir, "--output out").start()).0.finished, 3);
    });
}

#[test]
fn the_tasks_of_a_torn_journal_run_again() {
    trial(|trial| {
        let job_dir = trial.kill_coordinator(trial.start_held("", "end", 0, TASKS).0);
        fs::write(job_dir.join(layout::journal_page(1, 0)).path(), "{\"form").unwrap();
        trial.gates.open("end@0");
        assert!(trial.finish(&mut trial.sandbox.resume(&job_dir, "").start()).0.finished > 0);
    });
}

#[test]
fn a_time_limit_waits_for_running_tasks_and_keeps_them() {
    trial(|trial| {
        trial.gates.close("load");
        let mut job = trial.job("--time-limit 200ms").start();
        let (job_dir, storage) = (job.job_dir(), trial.sandbox.storage());
        job.await_that("the limit", || {
            let summary = Summary::from_json(&storage.read(&job_dir.join(layout::SUMMARY)).ok()?).unwrap();
            (summary.seconds.run > Some(1.0)).then_some(())
        });
        trial.gates.open("load");
        let stopped = job.exits(1);
        assert_says(&stopped.stderr, &["stopped at --time-limit 200ms", "resume"]);
        let kept = stopped.summary().tasks.unwrap().finished;
        assert!(stopped.summary().status == Status::Killed && (1..=2).contains(&kept), "{stopped}");
        let (tasks, _) = trial.finish(&mut trial.sandbox.resume(&job_dir, "").start());
        assert_eq!((tasks.inherited, tasks.finished), (kept, TASKS - kept));
    });
}

/// A fixture is never edited: a new format gets a new one.
#[test]
fn a_job_directory_of_format_1_resumes_to_the_known_output() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/batch-format-1");
    let sandbox = Sandbox::local(Load::Light);
    copy_tree(&fixture.join("job"), &sandbox.path().join("job"));
    let ended = sandbox.resume(&sandbox.file("job"), "--output out").exits(0);
    assert!(Outcome::of(&sandbox, &ended, "out").files == tree(&fixture.join("output")));
    let Summary { tasks, failures, counters, .. } = ended.summary();
    let tasks = tasks.unwrap();
    assert_eq!((tasks.inherited, tasks.finished, failures, counters["lines"]), (7, 5, Some(0), 400));
}
