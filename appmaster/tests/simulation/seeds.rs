//! Many seeded runs, which between them must meet every fault and every way to end.

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use crate::faults::FAULTS;
use crate::setup::Setup;
use crate::world::World;

const SEEDS: u64 = 5000;
const THREADS: u64 = 2;
const SITUATIONS: &[&str] = &[
    "a chaos kill",
    "a checkpoint made room",
    "a checkpoint was out of reach",
    "a damaged checkpoint was found",
    "a host was avoided",
    "avoided hosts were tried again",
    "a loss before the first checkpoint",
    "a loss during an upload",
    "a loss during recovery",
    "a successor found the output committed",
    "a zombie acted",
    "an epoch on fewer containers",
    "ended: failed commit",
    "ended: over memory",
    "ended: program error",
    "ended: repeated crash",
    "ended: stopped",
    "ended: storage failure",
    "ended: success",
    "ended: time limit",
    "ended: too few containers",
    "ended: too many failures",
    "crowded ranks went over memory",
];

fn simulate(seed: u64, is_traced: bool) -> World {
    let mut world = World::new(Setup::from_seed(seed), seed);
    world.is_traced = is_traced;
    world.trace(format_args!("{:?}", world.setup));
    world.finish();
    world
}

fn variable(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn every_seed_keeps_the_invariants() {
    if let Some(seed) = variable("NEWT_SIM_SEED") {
        simulate(seed, true);
        return;
    }
    let seeds = variable("NEWT_SIM_SEEDS").unwrap_or(SEEDS);
    let share = |thread| {
        let own = (0..seeds).filter(|seed| seed / 1000 % THREADS == thread);
        own.map(|seed| (seed, catch_unwind(|| simulate(seed, false).seen))).collect::<Vec<_>>()
    };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || share(thread))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("panics are caught")).collect()
    });
    let (mut counts, mut failed) = (BTreeMap::<_, u64>::new(), Vec::new());
    for (seed, outcome) in outcomes {
        match outcome {
            Ok(seen) => seen.into_iter().for_each(|what| *counts.entry(what).or_default() += 1),
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str);
                let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                failed.push(format!("NEWT_SIM_SEED={seed}: {message}"));
            }
        }
    }
    assert!(
        failed.is_empty(),
        "{} seeds failed:\n{}",
        failed.len(),
        failed[..failed.len().min(20)].join("\n")
    );
    println!("seeds that met each case: {counts:#?}");
    let faults = FAULTS.iter().map(|(fault, _)| format!("{fault:?}"));
    let cases = faults.chain(SITUATIONS.iter().map(ToString::to_string));
    let missed: Vec<_> = cases.filter(|case| !counts.contains_key(case)).collect();
    assert!(missed.is_empty() || seeds < SEEDS, "no seed met {missed:?}");
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..20 {
        assert_eq!(simulate(seed, false).log, simulate(seed, false).log, "seed {seed}");
    }
}
