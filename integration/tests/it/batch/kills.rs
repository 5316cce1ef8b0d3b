//! Containers that die, freeze or lag.

use newt_protocol::Event;

use super::trial::{MILL, TASKS, tasks_before, trial};
use crate::harness::process::{Signal, signal};
use crate::harness::{assert_says, wait_for};
use crate::recovery::outcome::Outcome;

#[test]
fn a_container_killed_in_map_in_reduce_or_with_its_part_written_costs_only_its_task() {
    for (place, task, stage) in [("map-1", 4, 1), ("reduce-1", 2, 2), ("written", 2, 5)] {
        trial(|trial| {
            let (mut job, pid) = trial.start_held("", place, task, tasks_before(stage + 1) - 1);
            signal(pid, Signal::KILL);
            job.await_event(|event| matches!(event, Event::ContainerLost { .. }).then_some(()));
            trial.gates.open(&format!("{place}@{task}"));
            let (tasks, summary) = trial.finish(&mut job);
            assert_eq!((tasks.finished, summary.counters["tasks"]), (TASKS, TASKS), "{place}");
            assert_eq!((tasks.lost, summary.recoveries), (1, Some(1)), "{place}");
        });
    }
}

#[test]
fn all_containers_killed_just_before_the_commit_cost_no_task() {
    trial(|trial| {
        let (mut job, _) = trial.start_held("", "end", 0, TASKS);
        job.await_that("both containers", || (trial.gates.visits("end").len() == 2).then_some(()));
        trial.gates.visits("end").into_iter().for_each(|(_, pid)| signal(pid, Signal::KILL));
        trial.gates.open("end@0");
        let (tasks, summary) = trial.finish(&mut job);
        assert_eq!((tasks.finished, tasks.lost, summary.failures), (TASKS, 0, Some(2)));
    });
}

#[test]
fn a_frozen_container_loses_its_task() {
    trial(|trial| {
        // With one container, no speculative attempt can finish the task instead.
        let job =
            trial.sandbox.run(MILL).words("--containers 1 --cores 1 --output out --heartbeat-timeout 2s");
        trial.gates.close("reduce-2");
        let mut job = job.start();
        signal(trial.gates.await_rank(&mut job, "reduce-2", 0), Signal::STOP);
        trial.gates.open("reduce-2");
        assert_eq!(trial.finish(&mut job).0.finished, TASKS);
        assert_says(&job.end().stderr, &["silent for 2s"]);
    });
}

#[test]
fn a_straggler_gets_a_speculative_attempt_and_only_one_attempt_counts() {
    trial(|trial| {
        let (mut job, pid) = trial.start_held("", "written", 2, TASKS - 1);
        // Both attempts have written the part file by the time that they are released together.
        let speculative = wait_for("a speculative attempt", || {
            trial.gates.visits("written").into_iter().filter(|&(task, _)| task == 2).nth(1)
        });
        assert_ne!(speculative.1, pid);
        trial.gates.open("written@2");
        let (tasks, summary) = trial.finish(&mut job);
        assert!(tasks.speculative >= 1, "{tasks:?}");
        assert_eq!((tasks.finished, summary.counters["tasks"], summary.failures), (TASKS, TASKS, Some(0)));
    });
}

#[test]
fn a_speculative_attempt_finishes_the_job_for_an_attempt_that_never_ends() {
    trial(|trial| {
        let (mut job, _) = trial.start_held("", "map-2", 2, tasks_before(4) - 1);
        let stuck = trial.gates.visits("map-2").into_iter().find(|&(task, _)| task == 2).unwrap().1;
        trial.gates.close(&format!("map-2@2@{stuck}"));
        trial.gates.open("map-2@2");
        let (tasks, _) = trial.finish(&mut job);
        assert!(tasks.speculative >= 1 && tasks.lost == 0 && tasks.finished == TASKS, "{tasks:?}");
    });
}

#[test]
fn chaos_on_either_engine_changes_no_byte() {
    trial(|trial| {
        let mut parts = Vec::new();
        for engine in ["", "--in-memory"] {
            let program = format!("{MILL} --rounds 12 {engine}");
            let expected = Outcome::undisturbed(trial.sandbox, &format!("{program} --overwrite"));
            for seed in 1..=3 {
                let job = trial.sandbox.run(&program).words("--output out --overwrite --max-failures 0");
                let ended = job.option("containers", seed).option("chaos", seed).exits(0);
                Outcome::of(trial.sandbox, &ended, "out").assert_same_as(&expected);
                assert!(ended.summary().recoveries >= Some(1), "{ended}");
            }
            parts.push(trial.sandbox.parts(&trial.sandbox.file("out")));
        }
        assert!(parts[0] == parts[1], "the engines differ");
    });
}
