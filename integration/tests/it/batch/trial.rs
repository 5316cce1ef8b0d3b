//! A harness that steps the `mill` program from gate to gate, so that a fault comes at a known place.

use std::fs;
use std::path::PathBuf;

use newt_jobdir::layout;
use newt_protocol::{JournalPage, Stored, Summary, TaskCounts, TaskEntry};
use newt_storage::Location;

use crate::harness::process::{self, Signal};
use crate::harness::{Gates, Invocation, Load, Running, Sandbox, wait_for};
use crate::recovery::outcome::Outcome;

pub const MILL: &str = "mill --input in.txt --ranks 3 --seed 7 --split-size 8K";
/// The tasks of load, map 1, reduce 1, map 2, reduce 2 and write.
const STAGES: [u64; 6] = [5, 5, 3, 3, 3, 3];
pub const TASKS: u64 = tasks_before(STAGES.len());

pub const fn tasks_before(stage: usize) -> u64 {
    if stage == 0 { 0 } else { tasks_before(stage - 1) + STAGES[stage - 1] }
}

/// 4000 lines, with their numbers padded to this width.
fn input(width: usize) -> String {
    (0..4000).map(|number| format!("line {number:<width$}\n")).collect()
}

/// A sandbox with `mill`'s input, gates and undisturbed outcome.
pub struct Trial<'a> {
    pub sandbox: &'a Sandbox,
    pub gates: Gates,
    expected: Outcome,
}

/// Runs a test in a local sandbox.
pub fn trial(test: impl FnOnce(&Trial)) {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in.txt"), input(0));
    let expected = Outcome::undisturbed(&sandbox, MILL);
    test(&Trial { sandbox: &sandbox, gates: Gates::install(&sandbox), expected });
}

impl Trial<'_> {
    /// The job, on two containers.
    pub fn job(&self, options: &str) -> Invocation<'_> {
        self.sandbox.run(MILL).words("--containers 2 --cores 1 --output out").words(options)
    }

    /// Starts the job, and holds one task at a place until `done` tasks are in the journal. Gives its process.
    #[track_caller]
    pub fn start_held(&self, options: &str, place: &str, task: usize, done: u64) -> (Running<'_>, u32) {
        self.hold(self.job(options), place, task, done)
    }

    #[track_caller]
    pub fn hold<'j>(&self, job: Invocation<'j>, place: &str, task: usize, done: u64) -> (Running<'j>, u32) {
        hold(self.sandbox, &self.gates, job, (place, task), done)
    }

    /// The files of a stage's attempts at a task.
    pub fn files(&self, job: &Running, stage: u64, task: u32) -> Vec<PathBuf> {
        let directory = job.job_dir().join(layout::task_set(stage));
        let names = self.sandbox.list(&directory).into_iter();
        let names = names.filter(|name| name.starts_with(&format!("task-{task:05}-")));
        names.map(|name| directory.join(name).path().into()).collect()
    }

    pub fn remove_files(&self, job: &Running, stage: u64, task: u32) {
        self.files(job, stage, task).iter().for_each(|file| fs::remove_file(file).unwrap());
    }

    /// Kills the coordinator, and waits until its workers are gone too.
    pub fn kill_coordinator(&self, mut job: Running) -> Location {
        job.signal(Signal::KILL);
        job.end();
        let is_alive = |pid| process::works_in(pid, self.sandbox.path());
        let workers = self.sandbox.workers(&job.job_dir());
        wait_for("the workers' end", || (!workers.iter().copied().any(is_alive)).then_some(()));
        job.job_dir()
    }

    /// Waits for the job's end, which must be that of the undisturbed one, with nothing left behind.
    #[track_caller]
    pub fn finish(&self, job: &mut Running) -> (TaskCounts, Summary) {
        let ended = job.exits(0);
        Outcome::of(self.sandbox, &ended, "out").assert_same_as(&self.expected);
        assert_eq!(self.sandbox.list(&job.job_dir()), ["events.jsonl", "summary.json"]);
        let names = self.sandbox.list(&self.sandbox.file(""));
        assert!(!names.iter().any(|name| name.starts_with('.')), "drafts are left: {names:?}");
        (ended.summary().tasks.unwrap_or_default(), ended.summary())
    }
}

#[track_caller]
fn hold<'a>(
    sandbox: &Sandbox,
    gates: &Gates,
    job: Invocation<'a>,
    (place, task): (&str, usize),
    done: u64,
) -> (Running<'a>, u32) {
    gates.close(&format!("{place}@{task}"));
    let mut job = job.start();
    let (pid, journal) = (gates.await_rank(&mut job, place, task), job.job_dir().join(layout::JOURNAL));
    job.await_that("the journal", || {
        let pages = sandbox.list(&journal).into_iter().map(|page| sandbox.read(&journal.join(page)));
        let entries = pages.flat_map(|page| JournalPage::from_json(page.as_bytes()).unwrap().entries);
        (entries.filter(|entry| matches!(entry, TaskEntry::Done(..))).count() as u64 >= done).then_some(())
    });
    (job, pid)
}

/// Submits the job with 20 MB of input. Once all of its first maps but the last are done, `inject` gets the job and
/// the process of that last task. The output must be that of an undisturbed local run.
#[track_caller]
pub fn on_cluster(sandbox: &Sandbox, options: &str, inject: impl FnOnce(&mut Running, u32)) -> Summary {
    let mill = "mill --ranks 3 --split-size 4M";
    [sandbox.file("in"), sandbox.hdfs("in")].iter().for_each(|file| sandbox.write(file, input(5000)));
    let calm = sandbox.run(mill).words("--input in --output calm").exits(0).summary();
    let gates = Gates::install(sandbox);
    let job = sandbox.submit(mill).words("--containers 2 --memory 512M").option("gates", gates.0.display());
    let job = job.words(options).option("input", sandbox.hdfs("in")).option("output", sandbox.hdfs("out"));
    let (mut job, pid) = hold(sandbox, &gates, job, ("map-1", 4), tasks_before(2) - 1);
    inject(&mut job, pid);
    gates.open("map-1@4");
    let summary = job.exits(0).summary();
    assert!(sandbox.parts(&sandbox.hdfs("out")) == sandbox.parts(&sandbox.file("calm")), "the parts differ");
    assert_eq!(summary.counters, calm.counters);
    summary
}
