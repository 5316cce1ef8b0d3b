//! Resuming a job that has stopped, and the cases in which `resume` refuses.

use std::fs;
use std::path::Path;
use std::process::Command;

use newt_jobdir::layout;
use newt_protocol::{JobSpec, Status, Stored};
use newt_storage::Location;

use super::outcome::{copy_tree, tree};
use super::trial::{History, RANKS, Trial, kill, superstep_after};
use crate::harness::process::Signal;
use crate::harness::{Ended, assert_says};

/// The directory of a job whose coordinator was killed after checkpoint 1.
fn killed_job(trial: &Trial, options: &str) -> Location {
    trial.kill_coordinator(trial.start_past_a_checkpoint(trial.job(options)).0)
}

#[test]
fn after_the_coordinator_was_killed_on_any_number_of_containers() {
    for containers in [3, 1, 4] {
        let trial = Trial::new();
        let job_dir = killed_job(&trial, "");
        let history =
            trial.finish(&mut trial.sandbox.resume(&job_dir, "").option("containers", containers).start());
        history.assert_recovered(&[], &[11]);
        assert_eq!(history.summary.containers, Some(containers));
        assert_eq!((trial.visitors("load-5").len(), trial.visits("start")), (RANKS, vec![]));
    }
}

#[test]
fn without_a_checkpoint_it_starts_again_and_says_so() {
    let trial = Trial::new();
    trial.hold_in(4);
    let mut job = trial.job("").start();
    trial.await_round(&mut job);
    let history = trial.finish(&mut trial.sandbox.resume(&trial.kill_coordinator(job), "").start());
    history.assert_recovered(&[], &[0]);
    assert_says(&history.stderr, &["no checkpoint", "from the beginning"]);
}

/// Has a shell run the command that a stopped job printed.
fn follow_the_advice(trial: &Trial, stopped: &Ended, round: u64) {
    assert_eq!((stopped.summary().status, stopped.summary().checkpoints), (Status::Killed, Some(1)));
    let advice = stopped.stderr.lines().find_map(|line| line.split_once("from what was saved: "));
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec {} --json", advice.expect("a command").1)]);
    // The shell ignores the arguments after its command.
    let history = trial.finish(&mut trial.sandbox.resume(&stopped.job_dir(), "").under(shell).start());
    assert_eq!(history.epochs, [0, superstep_after(round)]);
}

#[test]
fn ctrl_c_takes_a_checkpoint_and_prints_the_command() {
    let trial = Trial::new();
    trial.hold_in(4);
    let mut job = trial.job("").start();
    trial.await_round(&mut job);
    job.signal(Signal::INT);
    let round = trial.lead_to_a_copy(&mut job, |_| {});
    let stopped = job.exits(1);
    assert_says(&stopped.stderr, &["stopped by Ctrl-C"]);
    follow_the_advice(&trial, &stopped, round);
}

#[test]
fn a_time_limit_takes_a_checkpoint_and_prints_the_command() {
    for every in ["auto", "never"] {
        let trial = Trial::new();
        trial.hold_in(1);
        let mut job = trial.job("--time-limit 100ms").option("checkpoint-every", every).start();
        let round = trial.lead_to_a_copy(&mut job, |_| {});
        let stopped = job.exits(1);
        assert_says(&stopped.stderr, &["stopped at --time-limit 100ms"]);
        follow_the_advice(&trial, &stopped, round);
    }
}

#[test]
fn from_a_copied_directory_with_a_moved_input() {
    let trial = Trial::new();
    let (sandbox, original) = (&trial.sandbox, trial.path(&killed_job(&trial, "")));
    let copy = sandbox.file("far away/copy");
    copy_tree(&original, &trial.path(&copy));
    fs::remove_dir_all(original).unwrap();
    fs::rename(sandbox.path().join("in.txt"), sandbox.path().join("moved.txt")).unwrap();
    assert_says(&sandbox.resume(&copy, "").exits(1).error(), &["in.txt", "if it has moved", "--input"]);
    trial
        .finish(&mut sandbox.resume(&copy, "--input moved.txt --containers 2").start())
        .assert_recovered(&[], &[11]);
}

fn flip_a_bit(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(file, bytes).unwrap();
}

fn cut_short(file: &Path) {
    let bytes = fs::read(file).unwrap();
    fs::write(file, &bytes[..bytes.len() / 2]).unwrap();
}

fn remove(file: &Path) {
    fs::remove_file(file).unwrap();
}

/// Resumes a job with two checkpoints, after damaging one of its files.
fn resume_damaged(file: &str, damage: fn(&Path)) -> History {
    let trial = Trial::new();
    let (mut job, _) = trial.start_past_a_checkpoint(trial.job(""));
    trial.lead_to_a_checkpoint(&mut job);
    let job_dir = trial.kill_coordinator(job);
    damage(&trial.path(&job_dir).join(file));
    trial.finish(&mut trial.sandbox.resume(&job_dir, "").start())
}

#[test]
fn a_damaged_newest_checkpoint_gives_way_to_the_older_one() {
    let (state, manifest) = ("checkpoints/000002/rank-00003", "checkpoints/000002/manifest.json");
    for (file, damage) in
        [(state, flip_a_bit as fn(&Path)), (state, remove), (manifest, cut_short), (manifest, remove)]
    {
        let history = resume_damaged(file, damage);
        history.assert_recovered(&[], &[11]);
        assert_says(&history.stderr, &["checkpoint 2 is damaged", file, "falling back"]);
    }
}

#[test]
fn damaged_fixed_data_starts_the_program_again() {
    let history = resume_damaged("fixed/rank-00001", cut_short);
    history.assert_recovered(&[], &[0]);
    assert_says(&history.stderr, &["fixed/rank-00001", "cut short", "starts again"]);
}

#[test]
fn refusals_leave_the_job_as_it_was() {
    let trial = Trial::new();
    let (sandbox, job_dir) = (&trial.sandbox, killed_job(&trial, ""));
    let (input, spec) = (sandbox.file("in.txt"), job_dir.join(layout::SPEC));
    let manifest = job_dir.join(layout::checkpoint(1)).join(layout::MANIFEST);
    let newer = ["format version 2", "newer build"];
    for (file, old, new, expected) in [
        (&input, "line 7\n", "line seven\n", ["--input has changed", "bytes, and had"]),
        (&input, "line 7\n", "line 8\n", ["--input has changed", "other contents"]),
        (&spec, "\"relay\"", "\"marathon\"", ["different program", "marathon"]),
        (&spec, "\"state_version\": 1", "\"state_version\": 2", ["different program", "state version 2"]),
        (&spec, "\"format\": 1", "\"format\": 2", newer),
        (&manifest, "\"format\": 1", "\"format\": 2", newer),
    ] {
        let (intact, before) = (sandbox.read(file), tree(&trial.path(&job_dir)));
        sandbox.write(file, intact.replace(old, new));
        assert_says(&sandbox.resume(&job_dir, "").exits(1).error(), &expected);
        sandbox.write(file, intact);
        assert!(tree(&trial.path(&job_dir)) == before, "refusing {new} changed the job directory");
    }
    for option in ["--ranks", "--seed", "--rounds"] {
        assert_says(
            &sandbox.resume(&job_dir, "").arg(option).arg(5).exits(2).stderr,
            &[option, "cannot change"],
        );
    }
    trial.finish(&mut sandbox.resume(&job_dir, "").start()).assert_recovered(&[], &[11]);
}

#[test]
fn a_job_that_is_running_or_has_succeeded_is_refused() {
    let trial = Trial::new();
    let (mut job, _) = trial.start_past_a_checkpoint(trial.job(""));
    let job_dir = job.job_dir();
    let refusal = || trial.sandbox.newt("resume --json").arg(&job_dir).exits(1).error();
    assert_says(&refusal(), &["still running"]);
    job.signal(Signal::STOP);
    assert_says(&refusal(), &["still running"]);
    job.signal(Signal::CONT);
    trial.finish(&mut job).assert_recovered(&[], &[]);
    assert_says(&refusal(), &["already succeeded"]);
}

#[test]
fn an_old_output_survives_a_coordinator_that_died_while_replacing_it() {
    let trial = Trial::new();
    let (sandbox, out) = (&trial.sandbox, trial.sandbox.path().join("out"));
    sandbox.write(&sandbox.file("out/precious"), "old");
    let (old, job_dir) = (tree(&out), killed_job(&trial, "--overwrite"));
    // The test makes the first of the commit's two renames itself.
    let spec = JobSpec::from_json(sandbox.read(&job_dir.join(layout::SPEC)).as_bytes()).unwrap();
    fs::rename(&out, sandbox.path().join(format!(".newt-{}/000001/replaced", spec.job_id))).unwrap();

    let mut job = sandbox.resume(&job_dir, "--max-failures 0").start();
    let pids = trial.await_round(&mut job);
    assert_eq!(tree(&out), old);
    kill(&[pids[0]]);
    job.exits(1);
    assert_eq!(tree(&out), old);
    trial.finish(&mut sandbox.resume(&job_dir, "").start());
}

#[test]
fn a_coordinator_that_died_just_after_its_commit_has_succeeded() {
    let trial = Trial::new();
    let job_dir = killed_job(&trial, "");
    let unfinished = trial.sandbox.file("unfinished");
    copy_tree(&trial.path(&job_dir), &trial.path(&unfinished));
    trial.finish(&mut trial.sandbox.resume(&job_dir, "").start());
    // The output is committed, but the job directory does not record that.
    copy_tree(&trial.path(&unfinished), &trial.path(&job_dir));
    trial.forget_visits();
    trial.finish(&mut trial.sandbox.resume(&job_dir, "").start());
    assert_eq!(trial.visits("finish"), []);
}
