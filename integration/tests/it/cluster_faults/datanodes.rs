//! A cluster that has lost a DataNode.

use newt_jobdir::layout;
use newt_protocol::Event;

use super::own_cluster::OwnCluster;
use super::trial::Trial;
use crate::batch;
use crate::harness::Sandbox;
use crate::harness::process::{Signal, signal};

pub fn checkpoints_and_output_pass_a_dead_datanode(cluster: &OwnCluster, sandbox: &Sandbox) {
    let two_blocks = "--kib 5000";
    let mut job = Trial::submit(sandbox, &format!("{two_blocks} --memory 1G --checkpoint-every 1s"));
    let (members, _) = job.epoch();
    job.checkpoint();
    // The NameNode goes on offering a writer the DataNode on its own host first.
    cluster.run(&format!("stop dn{}", cluster.node_of(members[1])));
    // Two checkpoints are awaited, since the first may have begun before the DataNode stopped.
    job.checkpoint();
    job.checkpoint();
    // The killed worker's replacement has to read what was written without the dead DataNode.
    signal(members[0], Signal::KILL);
    job.restored_epoch();
    let summary = job.finish_at(&sandbox.hdfs("out"), two_blocks).summary();
    assert_eq!((summary.recoveries, summary.failures), (Some(1), Some(1)));
    let notices =
        sandbox.events(&job.job_dir).into_iter().filter(|event| matches!(event, Event::Notice { .. }));
    assert_eq!(Vec::from_iter(notices), []);
}

pub fn a_batch_job_loses_only_running_tasks_with_a_datanode_and_a_container(
    cluster: &OwnCluster,
    sandbox: &Sandbox,
) {
    let summary = batch::trial::on_cluster(sandbox, "", |_, pid| {
        cluster.run(&format!("stop dn{}", cluster.node_of(pid)));
        signal(pid, Signal::KILL);
    });
    assert_eq!((summary.tasks.unwrap().finished, summary.failures), (batch::trial::TASKS, Some(1)));
}

pub fn a_batch_job_makes_again_what_only_a_dead_datanode_had(cluster: &OwnCluster, sandbox: &Sandbox) {
    let summary = batch::trial::on_cluster(sandbox, "--intermediate-replication 1", |job, _| {
        let holders = cluster.holders(job.job_dir().join(layout::task_set(1)).path());
        assert_eq!(holders.len(), 1, "{holders:?}");
        cluster.run(&format!("stop {}", holders[0]));
    });
    assert!(summary.tasks.unwrap().finished > batch::trial::TASKS);
}
