//! `sync`: the figures that it reports, and its options.

use newt_programs::SyncBenchmark;

use crate::support::{parse, succeed};

#[test]
fn every_figure_is_reported() {
    for (option, ranks) in [("", 2), ("--include-self", 1)] {
        let result = succeed::<SyncBenchmark>(&format!("--calls 10 --repeats 1 {option}"), ranks).result;
        let calls = ["barrier_us", "allreduce_us", "exchange_us", "allreduce1e4_us", "allreduce1e6_us"];
        for name in calls.into_iter().chain(["sync0_ms", "sync1e4_ms", "sync1e5_ms", "sync1e6_ms"]) {
            assert!(result[name].as_f64().is_some_and(|figure| figure > 0.0), "{name} in {result}");
        }
    }
}

#[test]
fn chosen_lengths_are_timed_too() {
    let result = succeed::<SyncBenchmark>("--calls 10 --repeats 1 --no-arrays --doubles 1,5000", 3).result;
    assert_eq!(
        (result["arrays"][1]["doubles"].as_u64(), result["allreduce1e4_us"].as_f64()),
        (Some(5000), None)
    );
    assert!(result["arrays"][1]["broadcast_us"].as_f64().is_some_and(|figure| figure > 0.0), "{result}");
}

#[test]
fn there_must_be_something_to_time() {
    assert!(parse::<SyncBenchmark>("--calls 0").is_err());
    assert!(parse::<SyncBenchmark>("--repeats 0").is_err());
}
