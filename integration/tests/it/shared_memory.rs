//! Containers of one host share memory unless they cannot or may not, and need few threads without it.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use newt_protocol::Event;

use crate::harness::process::{self, Signal};
use crate::harness::{Invocation, Load, Sandbox, skip};

/// The memory files that a process has mapped.
fn segments(pid: u32) -> BTreeSet<String> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    maps.lines().filter_map(|line| Some(line.split_once("/memfd:newt-")?.1.into())).collect()
}

/// Whether any container of a job on three of them sent frames for a barrier, as it must over TCP.
fn needs_frames(job: Invocation) -> bool {
    let ended = job.words("--no-arrays --calls 5 --repeats 1 --containers 3 --ranks 3").exits(0);
    ended.summary().result.unwrap()["barrier_frames"] != 0.0
}

#[test]
fn it_is_used_unless_it_is_turned_off() {
    let sandbox = Sandbox::local(Load::Light);
    assert!(!needs_frames(sandbox.run("sync")));
    assert!(needs_frames(sandbox.run("sync --shared-memory=false")));
}

#[test]
fn containers_on_yarn_share_memory() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    assert!(!needs_frames(sandbox.submit("sync --memory 256M --min-containers 3")));
}

#[test]
fn containers_that_cannot_make_or_open_the_memory_use_tcp() {
    let sandbox = Sandbox::local(Load::Light);
    let mut small_files = Command::new("/bin/sh");
    small_files.args(["-c", r#"ulimit -f 4096 && exec "$@""#, "sh"]);
    assert!(needs_frames(sandbox.run("sync").under(small_files)));

    // In a new PID namespace with the old /proc, a process's id leads to another process, as between Docker containers.
    let unshare = || {
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--pid", "--fork", "--kill-child"]);
        unshare
    };
    if !unshare().arg("true").status().is_ok_and(|status| status.success()) {
        return skip("a PID namespace needs unshare, and root or user namespaces").unwrap_or_default();
    }
    assert!(needs_frames(sandbox.run("sync").under(unshare())));
}

#[test]
fn each_epoch_has_its_own_memory_and_no_name_or_descriptor_keeps_it() {
    let sandbox = Sandbox::local(Load::Light);
    let mut job = sandbox.run("hold --containers 3 --ranks 3").until_released().start();
    let job_dir = job.job_dir();
    let mut mapped_in_epoch = |number: usize, pids: std::ops::Range<usize>| {
        let is_start = |event: &&Event| matches!(event, Event::EpochStarted { .. });
        job.await_that("the epoch", || {
            (sandbox.events(&job_dir).iter().filter(is_start).count() >= number).then_some(())
        });
        let workers = sandbox.workers(&job_dir)[pids].to_vec();
        let mapped = job.await_that("one segment", || {
            let mapped = BTreeSet::from_iter(workers.iter().flat_map(|&pid| segments(pid)));
            (mapped.len() == 1 && !segments(workers[0]).is_empty()).then_some(mapped)
        });
        for descriptor in workers.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap()) {
            let target = fs::read_link(descriptor.unwrap().path()).unwrap_or_default();
            assert!(!target.to_string_lossy().contains("memfd:newt"), "{target:?}");
        }
        mapped
    };
    let first = mapped_in_epoch(1, 0..3);
    assert!(first.iter().all(|name| name.ends_with("(deleted)")), "{first:?}");
    process::signal(sandbox.workers(&job_dir)[0], Signal::KILL);
    assert_ne!(mapped_in_epoch(2, 1..3), first);
    sandbox.release();
    job.exits(0);
}

#[test]
fn an_all_to_all_over_tcp_needs_no_thread_per_connection() {
    let sandbox = Sandbox::local(Load::Heavy);
    let mut job =
        sandbox.run("hold --containers 64 --ranks 64 --shared-memory=false").until_released().start();
    job.await_event(|event| matches!(event, Event::EpochStarted { .. }).then_some(()));
    let (workers, mut most) = (sandbox.workers(&job.job_dir()), 0);
    sandbox.release();
    while let Some(threads) = workers
        .iter()
        .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok())
        .map(Iterator::count)
        .max()
    {
        most = most.max(threads);
    }
    job.exits(0);
    assert!((5..=18).contains(&most), "{most} threads");
}
