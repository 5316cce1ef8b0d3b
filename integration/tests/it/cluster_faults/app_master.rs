//! The loss of the ApplicationMaster.

use newt_protocol::Event;

use super::own_cluster::OwnCluster;
use super::trial::{Trial, await_exit, survivors};
use crate::harness::Sandbox;
use crate::harness::process::{Signal, signal};

pub fn the_next_attempt_adopts_the_containers_and_can_replace_them(_: &OwnCluster, sandbox: &Sandbox) {
    let mut job = Trial::submit(sandbox, "--containers 3 --memory 512M --checkpoint-every 1s");
    let first = job.coordinator();
    let (members, _) = job.epoch();
    job.checkpoint();
    signal(first, Signal::KILL);
    assert_ne!(job.coordinator(), first);
    assert_eq!(survivors(&members, &job.restored_epoch()), members);
    let adopted = job.events.iter().filter(|event| matches!(event, Event::ContainerAdopted { .. }));
    assert_eq!(adopted.count(), 3);

    job.checkpoint();
    signal(members[0], Signal::KILL);
    assert_eq!(survivors(&members, &job.restored_epoch()), members[1..]);
    let summary = job.finish();
    assert_eq!((summary.recoveries, summary.containers), (Some(2), Some(3)));
    await_exit(&sandbox.workers(&job.job_dir));
}

pub fn orphans_exit_and_a_late_attempt_starts_new_workers(_: &OwnCluster, sandbox: &Sandbox) {
    let words = "--memory 512M --checkpoint-every 1s --heartbeat-timeout 5s --orphan-timeout 6s";
    let mut job = Trial::submit(sandbox, words);
    let first = job.coordinator();
    let (members, _) = job.epoch();
    job.checkpoint();
    signal(first, Signal::STOP);
    await_exit(&members);
    signal(first, Signal::KILL);
    job.coordinator();
    assert_eq!(survivors(&members, &job.restored_epoch()), [0; 0]);
    assert_eq!(job.finish().recoveries, Some(1));
}
