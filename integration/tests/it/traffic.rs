//! Large and lopsided traffic neither deadlocks nor passes for a failure, in shared memory or over TCP.

use std::time::Duration;

use newt_protocol::Event;

use crate::harness::process::{self, Signal};
use crate::harness::{Load, Sandbox};

const MIB: u64 = 1 << 20;

fn delivers(sandbox: &Sandbox, words: &str, bytes: u64) {
    for transport in ["--shared-memory=true", "--shared-memory=false"] {
        let summary = sandbox.run("traffic --max-failures 0").words(words).arg(transport).exits(0).summary();
        assert_eq!((summary.counters["bytes"], summary.recoveries), (bytes, Some(0)));
    }
}

#[test]
fn more_than_2_gib_in_one_superstep() {
    let sandbox = Sandbox::local(Load::Heavy);
    delivers(&sandbox, "--ranks 2 --containers 2 --one-way --messages 2100 --kib 1024", 2100 * MIB);
}

#[test]
fn one_message_above_2_gib() {
    let sandbox = Sandbox::local(Load::Heavy);
    delivers(&sandbox, "--ranks 2 --containers 2 --one-way --messages 1 --kib 2150400", 2100 * MIB);
}

#[test]
fn ranks_flood_each_other() {
    let sandbox = Sandbox::local(Load::Heavy);
    for (ranks, containers) in [(2, 1), (2, 2), (3, 2)] {
        for sizes in ["--messages 2 --kib 32768", "--messages 65536 --kib 1"] {
            delivers(
                &sandbox,
                &format!("--ranks {ranks} --containers {containers} {sizes}"),
                ranks * 64 * MIB,
            );
        }
    }
    delivers(&sandbox, "--ranks 2 --containers 2 --exchange --messages 2 --kib 32768", 128 * MIB);
}

#[test]
fn a_rank_may_compute_past_the_heartbeat_timeout_while_data_waits_for_it() {
    let sandbox = Sandbox::local(Load::Heavy);
    let words = "--ranks 2 --containers 2 --one-way --messages 32 --kib 4096 --busy 4 --heartbeat-timeout 1s";
    delivers(&sandbox, words, 128 * MIB);
}

#[test]
fn a_sender_that_copies_a_huge_message_goes_on_reading() {
    let sandbox = Sandbox::local(Load::Heavy);
    delivers(
        &sandbox,
        "--ranks 2 --containers 2 --messages 2 --kib 1048576 --heartbeat-timeout 1s",
        4096 * MIB,
    );
}

#[test]
fn a_peer_that_is_killed_while_it_writes_is_lost_like_any_other() {
    let sandbox = Sandbox::local(Load::Heavy);
    // The ranks never stop copying into each other's memory, and a wrong byte would fail the job.
    let mut job =
        sandbox.run("traffic --ranks 2 --containers 2 --exchange --messages 999999999 --kib 4096").start();
    let job_dir = job.job_dir();
    let epochs = || {
        sandbox.events(&job_dir).iter().filter(|event| matches!(event, Event::EpochStarted { .. })).count()
    };
    for kills in 0..8 {
        job.await_that("an epoch", || (epochs() > kills).then_some(()));
        std::thread::sleep(Duration::from_millis(kills as u64));
        process::signal(*sandbox.workers(&job_dir).last().unwrap(), Signal::KILL);
    }
    job.await_that("the last recovery", || (epochs() > 8).then_some(()));
}
