//! A failed commit of the output loses nothing, and `resume` then only commits.

use std::fs;
use std::path::PathBuf;

use newt_jobdir::layout;
use newt_protocol::Status;
use newt_storage::Location;

use super::outcome::{Outcome, copy_tree, tree};
use super::trial::{RANKS, Trial};
use crate::batch;
use crate::harness::{Gates, Invocation, Load, Running, Sandbox, assert_says};
use crate::mounts::Mounts;

/// The directory of a job whose output `out` appeared while it ran.
fn job_that_could_not_commit(trial: &Trial) -> Location {
    let (mut job, _) = trial.start_past_a_checkpoint(trial.job(""));
    trial.sandbox.write(&trial.sandbox.file("out/theirs"), "precious");
    trial.hold_in(0);
    let ended = job.exits(1);
    assert_says(&ended.error(), &["could not be committed", "already exists", "All of it is kept"]);
    assert_says(&ended.stderr, &["to go on from what was saved"]);
    assert_eq!(trial.sandbox.list(&trial.sandbox.file("out")), ["theirs"]);
    trial.forget_visits();
    job.job_dir()
}

fn kept_output(sandbox: &Sandbox) -> PathBuf {
    let hidden = sandbox.list(&sandbox.file("")).into_iter().find(|name| name.starts_with(".newt-"));
    sandbox.path().join(hidden.unwrap()).join(layout::FINISHED)
}

#[test]
fn resume_commits_the_kept_output_without_its_input() {
    let trial = Trial::new();
    let (sandbox, job_dir) = (&trial.sandbox, job_that_could_not_commit(&trial));
    fs::remove_file(sandbox.path().join("in.txt")).unwrap();
    assert_says(&sandbox.resume(&job_dir, "").exits(1).error(), &["already exists"]);
    let history = trial.finish(&mut sandbox.resume(&job_dir, "--overwrite").start());
    assert_says(&history.stderr, &["only the commit was left"]);
    assert_eq!((trial.visits("finish"), history.epochs), (vec![], vec![0]));
}

#[test]
fn resume_commits_it_to_another_directory_or_file_system() {
    for output in ["elsewhere/out", "disk/out"] {
        let trial = Trial::new();
        let (sandbox, job_dir) = (&trial.sandbox, job_that_could_not_commit(&trial));
        let Some(mounts) = Mounts::new(sandbox, "mkdir disk; mount -t tmpfs none disk") else { return };
        let ended = sandbox.resume(&job_dir, "").option("output", output).under(mounts.launcher()).exits(0);
        copy_tree(&mounts.path(output), &sandbox.path().join("copy"));
        trial.assert_undisturbed(&Outcome::of(sandbox, &ended, "copy"));
        assert_eq!(trial.visits("finish"), []);
        assert_eq!(sandbox.list(&sandbox.file("out")), ["theirs"]);
        assert_eq!(sandbox.list(&job_dir), ["events.jsonl", "summary.json"]);
        assert!(!sandbox.list(&sandbox.file("")).iter().any(|name| name.starts_with('.')));
    }
}

#[test]
fn a_kept_output_that_was_only_touched_is_committed_and_a_moved_input_is_not_replaced() {
    let trial = Trial::new();
    let (sandbox, job_dir) = (&trial.sandbox, job_that_could_not_commit(&trial));
    let part = kept_output(sandbox).join(layout::part_file(1));
    fs::write(&part, fs::read(&part).unwrap()).unwrap();
    fs::copy(sandbox.path().join("in.txt"), sandbox.path().join("out/in.txt")).unwrap();
    let refused = sandbox.resume(&job_dir, "--overwrite --input out/in.txt").exits(1);
    assert_says(&refused.error(), &["holds the job's input"]);
    trial.finish(&mut sandbox.resume(&job_dir, "--overwrite").start());
    assert_eq!(trial.visits("finish"), []);
}

#[test]
fn a_kept_output_that_was_changed_is_made_again() {
    let harms: [fn(PathBuf); 3] = [
        |part| fs::write(&part, fs::read_to_string(&part).unwrap().replace('\n', " ")).unwrap(),
        |part| fs::remove_file(part).unwrap(),
        |part| fs::remove_dir_all(part.parent().unwrap()).unwrap(),
    ];
    for damage in harms {
        let trial = Trial::new();
        let job_dir = job_that_could_not_commit(&trial);
        damage(kept_output(&trial.sandbox).join(layout::part_file(2)));
        let history = trial.finish(&mut trial.sandbox.resume(&job_dir, "--overwrite").start());
        assert_says(&history.stderr, &["the finished output is made again"]);
        assert_eq!(trial.visitors("finish").len(), RANKS);
    }
}

/// Starts `mill` and holds it just before its end.
fn held_at_the_end<'a>(gates: &Gates, job: Invocation<'a>) -> Running<'a> {
    gates.close("end");
    let mut job = job.start();
    gates.await_rank(&mut job, "end", 0);
    job
}

#[test]
fn a_full_disk_under_an_output_file_replaces_nothing() {
    for engine in ["", "--in-memory"] {
        let sandbox = Sandbox::local(Load::Light);
        for (file, text) in [("in.txt", "a\nb\n"), ("out/old", "old output")] {
            sandbox.write(&sandbox.file(file), text);
        }
        let script = "mkdir small; mount -t tmpfs -o size=64k none small; echo old >small/note";
        let Some(mounts) = Mounts::new(&sandbox, script) else { return };
        let (gates, mill) = (Gates::install(&sandbox), format!("{} {engine}", batch::trial::MILL));
        let job = sandbox.run(&mill).words("--output out --overwrite --note small/note");
        let mut job = held_at_the_end(&gates, job.under(mounts.launcher()));
        mounts.fill("small/ballast");
        gates.open("end");
        assert_says(&job.exits(1).error(), &["could not be committed", "No space left"]);
        assert_eq!(sandbox.list(&sandbox.file("out")), ["old"]);
        assert_eq!(fs::read_to_string(mounts.path("small/note")).unwrap(), "old\n");

        gates.forget_visits();
        let ended = sandbox.resume(&job.job_dir(), "--note out/note").under(mounts.launcher()).exits(0);
        assert_eq!((ended.summary().status, gates.visits("written")), (Status::Succeeded, vec![]));
        assert_eq!(sandbox.read(&sandbox.file("out/note")), "2\n");
        sandbox.run(&mill).words("--output calm").exits(0);
        assert_eq!(sandbox.parts(&sandbox.file("out")), sandbox.parts(&sandbox.file("calm")));
        assert_eq!(Vec::from_iter(tree(&mounts.path("small")).keys()), ["ballast", "note"]);
    }
}

#[test]
fn an_output_that_has_appeared_leaves_the_old_output_file_and_takes_its_own_along() {
    for (note, resumed, moved) in
        [("note", "", "note"), ("out/note", "", "new/note"), ("out/note", "--note n", "n")]
    {
        let sandbox = Sandbox::local(Load::Light);
        [("in.txt", "a\nb\n"), ("note", "old")]
            .iter()
            .for_each(|(file, text)| sandbox.write(&sandbox.file(file), text));
        let gates = Gates::install(&sandbox);
        let mut job = held_at_the_end(
            &gates,
            sandbox.run(batch::trial::MILL).words("--output out").option("note", note),
        );
        sandbox.write(&sandbox.file("out/theirs"), "");
        gates.open("end");
        job.exits(1);
        assert_eq!(sandbox.read(&sandbox.file("note")), "old");
        gates.forget_visits();
        sandbox.resume(&job.job_dir(), resumed).words("--output new").exits(0);
        assert_eq!((sandbox.read(&sandbox.file(moved)), gates.visits("end")), ("2\n".into(), vec![]));
        assert_eq!(sandbox.list(&sandbox.file("out")), ["theirs"]);
    }
}
