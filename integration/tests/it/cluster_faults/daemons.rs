//! A cluster that is full, or has lost a machine. The cases run one after another on a cluster of their own.

use newt_protocol::Event;

use super::hosts::{Case, cases, on_hosts};
use super::own_cluster::OwnCluster;
use super::trial::{Trial, assert_same_bytes, churn, survivors};
use super::{decommissioning, nodes};
use crate::harness::process::{Signal, signal};
use crate::harness::{Sandbox, assert_says, wait_for};

/// Three containers so large that each node has room for one, with or without the ApplicationMaster.
const THREE_LARGE: &str = "--containers 3 --memory 7G";

#[test]
#[ignore = "starts a cluster with three nodes"]
fn jobs_outlive_scarcity_preemption_and_dead_daemons() {
    let cases: &[Case] = cases![
        a_container_over_its_memory_limit_ends_the_job,
        a_job_starts_with_fewer_containers_but_not_below_its_minimum,
        ranks_that_do_not_fit_into_the_first_containers_wait_for_the_rest,
        a_wait_in_a_full_queue_is_explained_and_can_be_bounded,
        a_preempted_job_checkpoints_on_the_notice,
        survivors_take_a_dead_nodes_ranks_until_it_returns,
        decommissioning::a_worker_leaves_a_decommissioned_node_after_a_checkpoint,
        decommissioning::a_coordinator_on_a_decommissioned_node_checkpoints_for_its_successor,
        nodes::nodes_whose_own_name_is_loopback_publish_an_address_that_others_reach,
        nodes::a_node_on_which_the_masters_name_is_loopback_too_is_reached,
        nodes::newt_host_moves_the_job_to_another_network_but_not_its_page,
        nodes::containers_raise_their_limit_on_open_files_or_refuse_the_job,
        nodes::the_logs_have_the_panic_that_failed_a_job_and_no_other,
        what_hdfs_refuses_comes_with_its_remedy,
        a_job_outlives_a_restart_of_the_resource_manager,
    ];
    let variables = [
        ("MINI_HADOOP_LOG_AGGREGATION", "true"),
        ("MINI_HADOOP_LOOPBACK_NAMES", "node1 node2 node3"),
        ("MINI_HADOOP_SETTINGS", nodes::SETTINGS),
    ];
    on_hosts("--hosts 3", &variables, cases);
}

fn a_container_over_its_memory_limit_ends_the_job(_: &OwnCluster, sandbox: &Sandbox) {
    let ended = churn(sandbox, "--vice hoard --memory 384M").until_released().exits(1);
    assert_says(&ended.error(), &["raise --memory", "384", "'PHYSICAL' memory limit"]);
    assert_eq!(ended.summary().recoveries, Some(0));
    assert!(!sandbox.exists(&sandbox.hdfs("out")));

    // The job's logs are complete while the nodes move them to HDFS, and afterwards.
    let id = ended.summary().application_id.unwrap();
    let logs = || sandbox.newt("logs").arg(&id).exits(0);
    let early = logs();
    wait_for("the archives", || {
        (sandbox.cluster().application(&id).log_aggregation_status == "SUCCEEDED").then_some(())
    });
    for logs in [early, logs()] {
        assert_says(&logs.stdout, &["_000001 stderr <==", "CoordinatorStarted", "JobEnded"]);
        assert!(!logs.stderr.contains("partial"), "{logs}");
    }
}

fn what_hdfs_refuses_comes_with_its_remedy(cluster: &OwnCluster, sandbox: &Sandbox) {
    sandbox.storage().create_dir_all(&sandbox.hdfs("jobs")).unwrap();
    cluster.run(&format!("hdfs dfsadmin -setQuota 1 {}", sandbox.hdfs("jobs").path()));
    assert_says(&sandbox.submit("cg --laplace 4").exits(1).error(), &["quota", "remedy: free some room"]);
    cluster.run("hdfs dfsadmin -safemode enter");
    assert_says(
        &sandbox.submit_plain("cg --laplace 4").exits(1).stderr,
        &["safe mode", "remedy: HDFS is read-only"],
    );
    cluster.run("hdfs dfsadmin -safemode leave");
}

fn a_job_starts_with_fewer_containers_but_not_below_its_minimum(_: &OwnCluster, sandbox: &Sandbox) {
    let one_too_many = "--rounds 50 --containers 4 --memory 5G --start-timeout 8s";
    let refused = churn(sandbox, one_too_many).words("--min-containers 4").exits(1);
    assert_says(&refused.error(), &["got 3 of 4 containers", "--start-timeout", "--min-containers is 4"]);

    // The second job gets its three containers only if the first job has released them.
    let ended = churn(sandbox, one_too_many).words("--min-containers 3").exits(0);
    assert_says(&ended.stderr, &["3 of 4 containers"]);
    assert_eq!(ended.summary().containers, Some(3));
    assert_same_bytes(sandbox, &ended.summary(), &sandbox.hdfs("out"), "");
}

fn ranks_that_do_not_fit_into_the_first_containers_wait_for_the_rest(_: &OwnCluster, sandbox: &Sandbox) {
    // This leaves room for a coordinator and two containers of 384 MiB.
    let hog = sandbox.submit("hold --containers 3 --memory 7424M");
    let mut hog = hog.option("until", sandbox.file("room").path()).start();
    assert_eq!(hog.await_ranks().len(), 3);

    let mut job = Trial::submit(sandbox, "--ballast 200 --containers 4 --memory 384M --start-timeout 5s");
    job.next("the wait", |event| {
        matches!(event, Event::Notice { message } if message.contains("waiting for more than 2 of 4"))
            .then_some(())
    });
    sandbox.write(&sandbox.file("room"), "");
    hog.exits(0);
    assert_eq!(job.epoch().0.len(), 4);
    assert_eq!(job.finish().containers, Some(4));
}

fn a_wait_in_a_full_queue_is_explained_and_can_be_bounded(_: &OwnCluster, sandbox: &Sandbox) {
    // This job and its coordinator leave no room for another job.
    let mut hog =
        sandbox.submit("hold --containers 4 --memory 7680M --start-timeout 1s").until_released().start();
    assert_says(&hog.await_line("note: waiting for 1 more"), &["--memory 7.5 GiB", "queue is full"]);

    let ended = sandbox.submit("hold --queue-timeout 7s").until_released().exits(1);
    assert_says(
        &ended.stderr,
        &["waiting for YARN to start", "queue is full", "YARN says", "--queue-timeout 7s"],
    );
    assert!(sandbox.cluster().application(&ended.summary().application_id.unwrap()).state.is_over());
    sandbox.release();
    hog.exits(0);
}

fn a_job_outlives_a_restart_of_the_resource_manager(cluster: &OwnCluster, sandbox: &Sandbox) {
    let mut job = Trial::submit(sandbox, "--checkpoint-every 1s");
    let (members, _) = job.epoch();
    job.checkpoint();
    cluster.run("stop rm");
    // The ResourceManager restarts with REST submission turned off, which a running job does not need.
    let site = cluster.path().join("conf/yarn-site.xml");
    let setting =
        "<property><name>yarn.webapp.enable-rest-app-submissions</name><value>false</value></property>";
    let settings = std::fs::read_to_string(&site).unwrap();
    std::fs::write(&site, settings.replace("</configuration>", &format!("{setting}</configuration>")))
        .unwrap();
    cluster.run("start rm");
    assert_says(&sandbox.submit("cg --laplace 4").exits(1).error(), &["via REST is disabled", "remedy: "]);
    // Only a coordinator that has registered again gets a replacement.
    signal(members[0], Signal::KILL);
    while job.restored_epoch().len() < 2 {}
    assert_eq!(job.finish().failures, Some(1));
    assert_eq!(sandbox.workers(&job.job_dir).len(), 3);
}

fn a_preempted_job_checkpoints_on_the_notice(_: &OwnCluster, sandbox: &Sandbox) {
    let mut job = Trial::submit(sandbox, &format!("{THREE_LARGE} --checkpoint-every 1h --max-failures 0"));
    let (members, _) = job.epoch();
    assert_eq!(members.len(), 3);
    let mut rival = sandbox.submit("hold --queue other --containers 1 --memory 4G").until_released().start();
    job.checkpoint();
    assert_says(&job.loss(), &["preempted"]);
    let remaining = job.restored_epoch();
    assert!(remaining.len() < 3 && survivors(&remaining, &members) == remaining, "{:#?}", job.events);
    rival.await_ranks();
    let summary = job.finish();
    rival.exits(0);
    assert!(summary.failures == Some(0) && summary.recoveries >= Some(1), "{summary:?}");
}

fn survivors_take_a_dead_nodes_ranks_until_it_returns(cluster: &OwnCluster, sandbox: &Sandbox) {
    let mut job = Trial::submit(sandbox, &format!("{THREE_LARGE} --checkpoint-every 2s"));
    let node = cluster.node_of(job.coordinator()) % 3 + 1;
    let (members, _) = job.epoch();
    let (victims, others): (Vec<u32>, Vec<u32>) =
        members.iter().partition(|&&pid| cluster.node_of(pid) == node);
    assert_eq!((victims.len(), others.len()), (1, 2));
    job.checkpoint();
    cluster.run(&format!("stop node{node}"));
    let shrunk = job.restored_epoch();
    assert_eq!((&survivors(&others, &shrunk), shrunk.len()), (&others, 2));

    cluster.run(&format!("start node{node}"));
    while job.restored_epoch().len() < 3 {}
    let summary = job.finish();
    assert_eq!((summary.recoveries, summary.failures, summary.containers), (Some(1), Some(1), Some(3)));
    assert_eq!(sandbox.workers(&job.job_dir).len(), 4);
}
