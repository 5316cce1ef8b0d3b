//! A cluster that has lost a DataNode. The cases take turns on one cluster of their own.

use newt_protocol::{Event, layout};

use super::own_cluster::OwnCluster;
use super::trial::Trial;
use crate::batch;
use crate::harness::Sandbox;
use crate::harness::process::{Signal, signal};

#[test]
#[ignore = "starts a second cluster, on ports from 21960"]
fn jobs_outlive_dead_datanodes() {
    if Sandbox::on_shared_cluster().is_none() {
        return;
    }
    let cluster = OwnCluster::up();
    checkpoints_and_output_pass_a_dead_datanode(&cluster, &cluster.sandbox());
    cluster.run("start dn1");
    a_batch_job_loses_only_running_tasks_with_a_datanode_and_a_container(&cluster, &cluster.sandbox());
    cluster.run("start dn2");
    a_batch_job_makes_again_what_only_a_dead_datanode_had(&cluster, &cluster.sandbox());
}

fn checkpoints_and_output_pass_a_dead_datanode(cluster: &OwnCluster, sandbox: &Sandbox) {
    let two_blocks = "--kib 5000";
    let mut job = Trial::submit(sandbox, &format!("{two_blocks} --memory 1G --checkpoint-every 1s"));
    let (members, _) = job.epoch();
    job.checkpoint();
    cluster.run("stop dn1");
    // The first may have been under way.
    job.checkpoint();
    job.checkpoint();
    // Its replacement has to read what was written past the dead node.
    signal(members[0], Signal::KILL);
    job.restored_epoch();
    let summary = job.finish_at(&sandbox.hdfs("out"), two_blocks).summary();
    assert_eq!((summary.recoveries, summary.failures), (Some(1), Some(1)));
    assert!(cluster.log("nn").contains("recoverLease"), "no later block met the dead node");
    let notices =
        sandbox.events(&job.job_dir).into_iter().filter(|event| matches!(event, Event::Notice { .. }));
    assert_eq!(Vec::from_iter(notices), []);
}

fn a_batch_job_loses_only_running_tasks_with_a_datanode_and_a_container(
    cluster: &OwnCluster,
    sandbox: &Sandbox,
) {
    let summary = batch::trial::on_cluster(sandbox, "", |_, pid| {
        cluster.run("stop dn2");
        signal(pid, Signal::KILL);
    });
    assert_eq!((summary.tasks.unwrap().finished, summary.failures), (batch::trial::TASKS, Some(1)));
}

fn a_batch_job_makes_again_what_only_a_dead_datanode_had(cluster: &OwnCluster, sandbox: &Sandbox) {
    let summary = batch::trial::on_cluster(sandbox, "--intermediate-replication 1", |job, _| {
        let holders = cluster.holders(job.job_dir().join(layout::stage(1)).path());
        assert_eq!(holders.len(), 1, "{holders:?}");
        cluster.run(&format!("stop {}", holders[0]));
    });
    assert!(summary.tasks.unwrap().finished > batch::trial::TASKS);
}
