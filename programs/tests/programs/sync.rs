//! `sync`: the figures that it reports, and its options.

use newt_programs::SyncBenchmark;

use crate::support::{parse, succeed};

#[test]
fn every_figure_is_reported() {
    for (option, ranks) in [("", 2), ("--include-self", 1)] {
        let result = succeed::<SyncBenchmark>(&format!("--calls 10 --repeats 1 {option}"), ranks).result;
        let small = ["barrier_us", "allreduce_us", "exchange_us"];
        for name in small.into_iter().chain(["sync0_ms", "sync1e4_ms", "sync1e5_ms", "sync1e6_ms"]) {
            assert!(result[name].as_f64().is_some_and(|figure| figure > 0.0), "{name} in {result}");
        }
    }
}

#[test]
fn there_must_be_something_to_time() {
    assert!(parse::<SyncBenchmark>("--calls 0").is_err());
    assert!(parse::<SyncBenchmark>("--repeats 0").is_err());
}
