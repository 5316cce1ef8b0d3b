//! Node labels, the Fair Scheduler, and clients whose settings say little of the ResourceManager.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use newt_protocol::Event;
use newt_yarn_xml::Settings;

use crate::cluster_faults::own_cluster::OwnCluster;
use crate::harness::{Invocation, Sandbox, assert_says, wait_for};

const PORT: u16 = 22200;
/// The ports of the NodeManagers' web servers. Only the second node gets the label.
const PLAIN_NODE: u16 = PORT + 20;
const LABELLED_NODE: u16 = PORT + 23;

const LABELS: &str = "\
yarn.node-labels.enabled=true
yarn.node-labels.fs-store.root-dir=file://${mini.data}/labels
yarn.nodemanager.admin-env=MALLOC_ARENA_MAX=4,HADOOP_CONF_DIR=${hadoop.home.dir}/conf
yarn.scheduler.capacity.root.accessible-node-labels.gpu.capacity=100
yarn.scheduler.capacity.root.default.accessible-node-labels.gpu.capacity=50
yarn.scheduler.capacity.root.other.accessible-node-labels.gpu.capacity=50
yarn.scheduler.capacity.root.other.default-node-label-expression=gpu
yarn.scheduler.capacity.queue-mappings=u:mapped:other";

const FAIR_QUEUES: &str = "<allocations>
  <queue name='single'><maxRunningApps>1</maxRunningApps></queue>
  <queue name='tiny'><maxResources>256 mb, 1 vcores</maxResources></queue>
</allocations>";

/// Writes the least settings that Hadoop's own client could submit with, and gives the option that names them.
fn sparse_settings(sandbox: &Sandbox, conf_dir: &Path) -> &'static str {
    let full = Settings::load(conf_dir, &[]).unwrap();
    let value = |key| full.get(key).unwrap();
    let (_, web_port) = value("yarn.resourcemanager.webapp.address").rsplit_once(':').unwrap();
    let properties = [
        ("fs.defaultFS", value("fs.defaultFS")),
        ("yarn.resourcemanager.address", value("yarn.resourcemanager.address")),
        ("yarn.resourcemanager.webapp.address", &format!("0.0.0.0:{web_port}")),
    ]
    .map(|(key, value)| format!("<property name='{key}' value='{value}'/>"));
    sandbox.write(
        &sandbox.file("sparse/yarn-site.xml"),
        format!("<configuration>{}</configuration>", properties.concat()),
    );
    "--conf-dir sparse"
}

#[test]
fn the_resource_manager_says_where_its_scheduler_is() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    sandbox
        .submit("cg --laplace 4")
        .words(sparse_settings(&sandbox, &newt_test_support::hadoop().unwrap()))
        .exits(0);
}

#[test]
#[ignore = "starts a second cluster, on ports from 22200"]
fn jobs_run_under_labels_and_under_the_fair_scheduler() {
    if newt_test_support::hadoop().is_none() {
        return;
    }
    let cluster = OwnCluster::with("up", |command| {
        command.env("MINI_HADOOP_PORT", PORT.to_string()).env("MINI_HADOOP_SETTINGS", LABELS)
    });
    all_containers_go_where_the_label_is(&cluster, &cluster.sandbox());
    change_to_the_fair_scheduler(&cluster);
    the_fair_scheduler_runs_jobs_and_its_waits_are_explained(&cluster.sandbox());
    the_node_says_where_the_scheduler_is(&cluster, &cluster.sandbox());
}

/// As a user who is no administrator, and makes a home.
fn as_user<'a>(command: Invocation<'a>, user: &str) -> Invocation<'a> {
    command.env("HADOOP_USER_NAME", user).words("-D dfs.user.home.dir.prefix=/tmp")
}

fn all_containers_go_where_the_label_is(cluster: &OwnCluster, sandbox: &Sandbox) {
    cluster.run("yarn rmadmin -addToClusterNodeLabels gpu");
    cluster.run(&format!("yarn rmadmin -replaceLabelsOnNode localhost:{}=gpu", LABELLED_NODE + 1));
    for (user, words, node) in [
        ("ann", "", PLAIN_NODE),
        ("ann", "--node-label gpu", LABELLED_NODE),
        ("ann", "--queue root.other", LABELLED_NODE),
        ("mapped", "", LABELLED_NODE),
    ] {
        let ended = as_user(sandbox.submit_plain("cg --laplace 4 --json").words(words), user).exits(0);
        let granted = sandbox.events(&ended.job_dir()).into_iter().filter_map(|event| match event {
            Event::ContainerGranted { node, .. } => Some(node),
            _ => None,
        });
        let granted = Vec::from_iter(granted);
        assert_eq!(granted.len(), 3, "the coordinator and two workers");
        assert_eq!(
            BTreeSet::from_iter(granted),
            [format!("http://localhost:{node}")].into(),
            "{user} {words}"
        );
    }
    let doctor = sandbox.newt("doctor --queue other").exits(0).stdout;
    assert_says(&doctor, &["the default label gpu", "containers reached each other"]);
    assert_says(&sandbox.submit("cg --laplace 4 --node-label fpga").exits(1).error(), &["fpga"]);
}

/// The new ResourceManager also shows its settings to administrators alone.
fn change_to_the_fair_scheduler(cluster: &OwnCluster) {
    cluster.run("stop rm");
    fs::remove_dir_all(cluster.path().join("data/rm")).unwrap();
    fs::write(cluster.path().join("conf/fair-scheduler.xml"), FAIR_QUEUES).unwrap();
    let added = [
        (
            "yarn.resourcemanager.scheduler.class",
            "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
        ),
        ("yarn.resourcemanager.scheduler.monitor.enable", "false"),
        ("yarn.node-labels.enabled", "false"),
        ("yarn.resource-types.memory-mb.increment-allocation", "128"),
        ("yarn.acl.enable", "true"),
        ("yarn.admin.acl", "nobody"),
        ("hadoop.security.authorization", "true"),
        ("hadoop.security.instrumentation.requires.admin", "true"),
    ]
    .map(|(key, value)| format!("<property name='{key}' value='{value}'/>"));
    let site = cluster.path().join("conf/yarn-site.xml");
    let text = fs::read_to_string(&site)
        .unwrap()
        .replace("</configuration>", &(added.concat() + "</configuration>"));
    fs::write(site, text).unwrap();
    cluster.run("start rm");
}

fn the_fair_scheduler_runs_jobs_and_its_waits_are_explained(sandbox: &Sandbox) {
    let doctor = sandbox.newt("doctor --queue single").exits(0).stdout;
    assert_says(&doctor, &["ok      Queue", "root.tiny", "containers reached each other"]);

    let mut first = sandbox.submit("hold --containers 1 --queue single").until_released().start();
    first.await_ranks();
    let waiting = |queue, cause| {
        let job = sandbox.submit("cg --laplace 4 --detach").option("queue", queue);
        let id = job.exits(0).summary().application_id.unwrap();
        wait_for("YARN's reason", || {
            let said = sandbox.newt("status").arg(&id).exits(0).stderr;
            said.contains("YARN says").then(|| assert_says(&said, &[cause]))
        });
        id
    };
    waiting("tiny", "has reached its AM limit");
    let second = waiting("single", "as many applications as it may");
    sandbox.release();
    first.exits(0);
    sandbox.newt("wait").arg(second).exits(0);
}

fn the_node_says_where_the_scheduler_is(cluster: &OwnCluster, sandbox: &Sandbox) {
    let doctor = sandbox.newt("doctor").words(sparse_settings(sandbox, &cluster.path().join("conf")));
    assert_says(
        &as_user(doctor, "ann").exits(0).stdout,
        &["AM attempts: unknown", "containers reached each other"],
    );
}
