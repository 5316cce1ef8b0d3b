//! Workers that die, freeze or misbehave.

use newt_protocol::Event;
use newt_yarn::FinalStatus;

use super::own_cluster::OwnCluster;
use super::trial::{Trial, assert_same_bytes, await_exit, churn, survivors};
use crate::harness::process::{Signal, signal};
use crate::harness::{Sandbox, assert_says, wait_for};

pub fn killed_and_frozen_containers_are_replaced_while_the_others_stay(_: &OwnCluster, sandbox: &Sandbox) {
    let words = "--containers 3 --memory 512M --checkpoint-every 1s --heartbeat-timeout 6s";
    let mut job = Trial::submit(sandbox, words);
    let (mut members, _) = job.epoch();
    for (fault, cause) in [(Signal::KILL, "closed"), (Signal::STOP, "--heartbeat-timeout")] {
        job.checkpoint();
        let victim = members.remove(0);
        signal(victim, fault);
        assert_says(&job.loss(), &[cause]);
        let next = job.restored_epoch();
        assert_eq!((survivors(&members, &next), next.len()), (members, 3));
        await_exit(&[victim]);
        members = next;
    }
    let summary = job.finish();
    assert_eq!((summary.recoveries, summary.failures, summary.containers), (Some(2), Some(2), Some(3)));
}

pub fn a_spare_takes_over_and_is_itself_replaced(_: &OwnCluster, sandbox: &Sandbox) {
    let mut job = Trial::submit(sandbox, "--containers 2 --spares 1 --memory 512M --checkpoint-every 1s");
    let (members, _) = job.epoch();
    job.checkpoint();
    let job_dir = job.job_dir.clone();
    let workers = |count| Some(sandbox.workers(&job_dir)).filter(|all| all.len() >= count);
    let mut rest = wait_for("the spare", || workers(3));
    signal(members[0], Signal::KILL);
    rest.retain(|&pid| pid != members[0]);
    assert_eq!(survivors(&rest, &job.restored_epoch()), rest);
    wait_for("a new spare", || workers(4));
    let summary = job.finish();
    assert_eq!((summary.recoveries, summary.containers), (Some(1), Some(2)));
}

pub fn chaos_kills_containers_and_spends_no_failure(_: &OwnCluster, sandbox: &Sandbox) {
    let ended = churn(sandbox, "--rounds 100 --memory 512M --chaos 1 --max-failures 0").exits(0);
    let is_chaos =
        |event: &&Event| matches!(event, Event::ContainerLost { cause, .. } if cause.contains("--chaos"));
    let kills = sandbox.events(&ended.job_dir()).iter().filter(is_chaos).count();
    assert!(kills >= 2 && ended.summary().recoveries >= Some(1), "{ended}");
    assert_same_bytes(sandbox, &ended.summary(), &sandbox.hdfs("out"), "");
}

pub fn a_repeated_crash_ends_the_job_with_the_end_of_its_stderr(_: &OwnCluster, sandbox: &Sandbox) {
    let ended = churn(sandbox, "--vice abort --memory 512M").until_released().exits(1);
    assert_says(&ended.error(), &["crashed 3 times", "signal 6", "the butter has turned"]);
    assert_says(&ended.stderr, &["the butter has turned"]);
    let report = sandbox.cluster().ended_application(&ended.summary().application_id.unwrap());
    assert_eq!(report.final_status, FinalStatus::Failed);
    assert!(!sandbox.exists(&sandbox.hdfs("out")));
}
