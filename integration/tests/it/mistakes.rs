//! A program's mistake ends the job with a message that names the ranks and the stage.

use crate::harness::{Load, Sandbox, assert_says};

/// Ranks, containers and whether those share memory: threads, processes and a mix.
const PLACEMENTS: [(usize, usize, bool); 7] =
    [(2, 1, true), (2, 2, false), (3, 1, true), (3, 2, false), (3, 3, true), (7, 3, true), (7, 7, false)];

/// In `expected`, `LAST` stands for the last rank, which makes the mistake, and `OTHERS` for the rest.
fn fails_with(kind: &str, expected: &[&str]) {
    let sandbox = Sandbox::local(Load::Light);
    for (ranks, containers, shared_memory) in PLACEMENTS {
        let words = format!("mistake --kind {kind} --ranks {ranks} --containers {containers} --output out");
        let ended = sandbox.run(&words).arg(format!("--shared-memory={shared_memory}")).exits(1);
        let others = if ranks == 2 { "rank 0".into() } else { format!("ranks 0-{}", ranks - 2) };
        for part in expected {
            let part = part.replace("LAST", &format!("rank {}", ranks - 1)).replace("OTHERS", &others);
            assert_says(&ended.error(), &[&part]);
        }
        assert_eq!(ended.summary().recoveries, Some(0), "{ended}");
        assert!(!sandbox.exists(&sandbox.file("out")));
    }
}

macro_rules! mistakes {
    ($($name:ident: $($expected:literal),+;)*) => {$(
        #[test]
        fn $name() {
            fails_with(&stringify!($name).trim_start_matches("r#").replace('_', "-"), &[$($expected),+]);
        }
    )*};
}

mistakes! {
    collective: "OTHERS called all_reduce", "LAST called all_gather", "stage Blunder";
    r#type: "OTHERS called all_reduce on u64", "LAST called all_reduce on f64", "stage Blunder";
    reduction: "OTHERS called all_reduce on u64 with sum", "LAST called all_reduce on u64 with max", "stage Blunder";
    root: "OTHERS called broadcast on u64 with root 0", "LAST called broadcast on u64 with root 1", "stage Blunder";
    length: "OTHERS called all_reduce_slice on 2 of f64", "LAST called all_reduce_slice on 3", "stage Blunder";
    next_stage: "OTHERS ended the stage with Stage(Left)", "LAST ended the stage with Stage(Right)", "stage Blunder";
    early_finish: "OTHERS ended the stage with Stage(Left)", "LAST ended the stage with Finish", "stage Blunder";
    lone_collective: "OTHERS ended the stage", "LAST called barrier in stage Blunder";
    lone_collective_in_finish: "OTHERS ended the stage", "LAST called barrier in stage finish";
    one_sided_exchange: "LAST waits for rank 0 in an exchange", "rank 0 did not list it", "stage Blunder";
    exchange_against_barrier: "LAST waits for rank 0 in an exchange", "called barrier in stage Blunder";
    exchange_type: "rank 0", "LAST", "sent another type", "stage Blunder";
    message_type: "LAST sent a value of type u64, but rank 0 read it as a value of type f64", "Blunder";
    no_such_rank: "LAST", "there is no rank", "Blunder";
    cycle_of_receives: "a cycle of receives among ranks 0-", "rank 0 waits for a message from rank 1 with tag 5", "LAST waits for a message from rank 0", "Blunder";
    receive_against_barrier: "LAST waits for a message from rank 0 with tag 5", "OTHERS ended the stage", "deadlock";
    open_request: "LAST", "a request from start_receive is still open", "Blunder";
    unreceived_message: "LAST sent a direct message with tag 5 that rank 0 did not receive", "Blunder";
    direct_message_type: "LAST sent a value of type u64, but rank 0 read it as a value of type f64", "Blunder";
    undelivered_in_group: "LAST", "call `barrier` within that group", "Blunder";
    collective_in_group: "rank 0 called barrier", "LAST called all_gather", "the group of 2 ranks", "Blunder";
    long_length: "OTHERS called all_reduce_slice on 50000 of f64", "LAST called all_reduce_slice on 50001";
    two_roots: "ranks disagree", "broadcast_slice", "Blunder";
    started_reduction: "OTHERS called start_all_reduce on u64 with sum", "LAST called start_all_reduce on u64 with max";
    panic_in_started_reduction: "mistake.rs", "the reactor has melted", "Blunder";
    swallowed: "OTHERS called barrier", "LAST called all_gather", "stage Blunder";
    swallowed_encoding: "rank ", "a value of type Value cannot be sent", "Blunder";
    error: "LAST", "Blunder", "the reactor is too hot";
    panic: "LAST", "Blunder", "mistake.rs", "the reactor has melted";
}

#[test]
fn a_single_rank_reports_its_own_mistakes() {
    let sandbox = Sandbox::local(Load::Light);
    for (kind, message) in [("error", "too hot"), ("panic", "melted"), ("no-such-rank", "there is no rank 1")]
    {
        let ended = sandbox.run("mistake --ranks 1").option("kind", kind).exits(1);
        assert_says(&ended.error(), &["rank 0", "Blunder", message]);
    }
}
