//! Seeded random programs agree with a sequential model on any placement and transport, and wrong ones end.

#[path = "../../src/random_calls/mod.rs"]
mod program;

use newt::testing::Job;

use self::program::RandomCalls;
use crate::harness::{Load, Sandbox};

/// `NEWT_CALL_SEEDS=N` tries more programs.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("NEWT_CALL_SEEDS").map_or(default, |seeds| seeds.parse().unwrap())
}

/// A seed's ranks, containers and hosts.
fn placement(seed: u64) -> [usize; 3] {
    let ranks: usize = [2, 3, 4, 6, 7, 8, 13, 1][seed as usize % 8];
    let containers = [ranks, ranks.div_ceil(2), ranks.div_ceil(4)][seed as usize % 3];
    [ranks, containers, [1, containers, 2, 3, containers][seed as usize % 5]]
}

#[test]
fn every_placement_gives_the_models_values_through_a_crash() {
    let _sandbox = Sandbox::local(Load::Heavy);
    for seed in seeds(48) {
        let [ranks, containers, hosts] = placement(seed);
        let job = || Job::new(RandomCalls { stages: 3, errs: false }).seed(seed).ranks(ranks);
        let run = |job: Job| job.run().unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        let expected = run(job());
        let crash = 1 + seed * 7 % expected.supersteps;
        assert_eq!(run(job().containers(containers).hosts(hosts).crash_at(crash)), expected, "seed {seed}");
    }
}

#[test]
fn killed_processes_change_nothing_over_either_transport() {
    let sandbox = Sandbox::local(Load::Heavy);
    for (seed, ranks, containers) in [(1, 2, 2), (2, 6, 4), (3, 7, 7)] {
        let job = || {
            let job = sandbox.run("random-calls --stages 25 --output out --overwrite");
            job.option("seed", seed).option("ranks", ranks)
        };
        let calm = job().exits(0);
        assert_eq!(calm.stderr.matches("may depend on timing").count(), 1, "{calm}");
        let expected = sandbox.parts(&sandbox.file("out"));
        for shared_memory in ["--shared-memory=true", "--shared-memory=false"] {
            let job = job().option("containers", containers).option("chaos", seed).arg(shared_memory);
            let ended = job.words("--checkpoint-every 10steps").exits(0);
            assert!(ended.summary().recoveries >= Some(1), "{ended}");
            assert_eq!(sandbox.parts(&sandbox.file("out")), expected);
        }
    }
}

#[test]
fn a_program_whose_ranks_disagree_ends_with_a_reason() {
    let _sandbox = Sandbox::local(Load::Heavy);
    let (mut deadlocks, mut other_failures) = (0, 0);
    for seed in seeds(80) {
        let [ranks, containers, hosts] = placement(seed);
        let job = Job::new(RandomCalls { stages: 2, errs: true }).seed(seed).ranks(ranks);
        let Err(failure) = job.containers(containers).hosts(hosts).run() else { continue };
        let message = failure.to_string();
        assert!(
            message.contains("failed in stage") && !message.contains("panicked"),
            "seed {seed}: {message}"
        );
        *if message.contains("deadlock") { &mut deadlocks } else { &mut other_failures } += 1;
    }
    assert!(deadlocks >= 5 && other_failures >= 5, "{deadlocks} deadlocks, {other_failures} other failures");
}
