//! Nodes that an operator takes out of service, with notice.

use std::fs;

use super::own_cluster::OwnCluster;
use super::trial::{Trial, survivors};
use crate::harness::{Sandbox, assert_says};

/// One container runs on each node. Only the notice can bring a checkpoint, and any failure ends the job.
const JOB: &str = "--containers 3 --memory 5G --checkpoint-every 1h --max-failures 0";

/// Starts a graceful decommissioning, with a timeout longer than any case runs.
fn decommission(cluster: &OwnCluster, node: u32) {
    fs::write(cluster.path().join("conf/yarn.exclude"), format!("node{node}\n")).unwrap();
    cluster.run("yarn rmadmin -refreshNodes -g 600 -server");
}

fn recommission(cluster: &OwnCluster, node: u32) {
    cluster.run(&format!("stop nm{node}"));
    fs::write(cluster.path().join("conf/yarn.exclude"), "").unwrap();
    cluster.run("yarn rmadmin -refreshNodes");
}

pub fn a_worker_leaves_a_decommissioned_node_after_a_checkpoint(cluster: &OwnCluster, sandbox: &Sandbox) {
    let mut job = Trial::submit(sandbox, JOB);
    let node = cluster.node_of(job.coordinator()) % 3 + 1;
    let (mut others, _) = job.epoch();
    others.retain(|&pid| cluster.node_of(pid) != node);
    decommission(cluster, node);
    job.checkpoint();
    assert_says(&job.loss(), &["decommissioned"]);
    let remaining = job.restored_epoch();
    assert_eq!((&survivors(&others, &remaining), remaining.len()), (&others, 2));
    assert_eq!(job.finish().failures, Some(0));
    recommission(cluster, node);
}

pub fn a_coordinator_on_a_decommissioned_node_checkpoints_for_its_successor(
    cluster: &OwnCluster,
    sandbox: &Sandbox,
) {
    let mut job = Trial::submit(sandbox, JOB);
    let node = cluster.node_of(job.coordinator());
    job.epoch();
    decommission(cluster, node);
    job.checkpoint();
    // The test ends the grace period itself, so that the checkpoint never races a timer.
    cluster.run("yarn rmadmin -refreshNodes");
    assert_ne!(cluster.node_of(job.coordinator()), node);
    assert_eq!(job.restored_epoch().len(), 2);
    assert_eq!(job.finish().failures, Some(0));
    recommission(cluster, node);
}
