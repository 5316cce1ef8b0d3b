//! Cases for nodes that are set up in other ways than the usual one.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use super::own_cluster::OwnCluster;
use super::trial::Trial;
use crate::descriptors::needed;
use crate::harness::process::listening_addresses;
use crate::harness::{Sandbox, assert_says, skip};

/// Has the shell that starts a container read [`Edit::profile`] first.
pub const SETTINGS: &str = "yarn.nodemanager.admin-env=BASH_ENV=${hadoop.home.dir}/conf/profile";

/// One container fits on a node, so all nodes take part.
const ON_EVERY_NODE: &str = "--containers 3 --memory 5G --checkpoint-every 1s";

/// Changes a file of the cluster until it is dropped.
struct Edit {
    path: PathBuf,
    before: String,
}

impl Edit {
    /// The file is changed in place, since a hosts file is bind-mounted and cannot be replaced.
    fn new(cluster: &OwnCluster, file: &str, change: impl FnOnce(&str) -> String) -> Edit {
        let path = cluster.path().join(file);
        let before = fs::read_to_string(&path).unwrap_or_default();
        fs::write(&path, change(&before)).unwrap();
        Edit { path, before }
    }

    /// Shell commands that every container runs first.
    fn profile(cluster: &OwnCluster, commands: &str) -> Edit {
        Edit::new(cluster, "conf/profile", |_| commands.into())
    }
}

impl Drop for Edit {
    fn drop(&mut self) {
        let _ = fs::write(&self.path, &self.before);
    }
}

/// The HTTP status that a host gets for a URL.
fn status_code(cluster: &OwnCluster, host: &str, url: &str) -> String {
    let mut curl = cluster.command(&format!("enter {host} -- curl --silent --location --noproxy *"));
    curl.args(["--max-time", "60", "--output", "/dev/null", "--write-out", "%{http_code}", url]);
    String::from_utf8(curl.output().unwrap().stdout).unwrap()
}

/// Checks that each worker listens at its node's address on `network`.
#[track_caller]
fn assert_listen_on(cluster: &OwnCluster, workers: &[u32], network: &str) {
    assert_eq!(workers.len(), 3);
    for &pid in workers {
        let addresses = Vec::from_iter(external_listeners(pid).iter().map(|it| it.ip().to_string()));
        assert_eq!(addresses, [format!("{network}.{}", cluster.node_of(pid))]);
    }
}

fn external_listeners(pid: u32) -> Vec<SocketAddr> {
    listening_addresses(pid).into_iter().filter(|address| !address.ip().is_loopback()).collect()
}

/// The cluster must have `MINI_HADOOP_LOOPBACK_NAMES` for all of its nodes.
pub fn nodes_whose_own_name_is_loopback_publish_an_address_that_others_reach(
    cluster: &OwnCluster,
    sandbox: &Sandbox,
) {
    let mut job = Trial::submit(sandbox, ON_EVERY_NODE);
    let coordinator = job.coordinator();
    let node = cluster.node_of(coordinator);
    let hosts_file = fs::read_to_string(cluster.path().join(format!("hosts/node{node}"))).unwrap();
    assert_says(&hosts_file, &[&format!("127.0.1.1 node{node}")]);
    assert_listen_on(cluster, &job.epoch().0, "192.0.2");

    let url = job.client.await_line("status page: ");
    assert_eq!(status_code(cluster, "master", &url), "200");
    let codes = |host: u32| {
        let urls = external_listeners(coordinator).into_iter().map(|address| format!("http://{address}/"));
        let codes = urls.map(|url| status_code(cluster, &format!("node{host}"), &url));
        Vec::from_iter(codes.filter(|code| code != "000"))
    };
    assert_eq!([codes(node), codes(node % 3 + 1)], [["403"], ["403"]]);
    assert_eq!(job.finish().failures, Some(0));
}

/// The masters' name resolves to loopback on a small Debian cluster's node that also runs them. Here every node is
/// set up like that one.
pub fn a_node_on_which_the_masters_name_is_loopback_too_is_reached(cluster: &OwnCluster, sandbox: &Sandbox) {
    if Command::new("sh")
        .args(["-c", "PATH=$PATH:/usr/sbin:/sbin nft --version"])
        .output()
        .unwrap()
        .stdout
        .is_empty()
    {
        return skip("nftables is not installed").unwrap_or(());
    }
    let forward = "add table ip masters; \
        add chain ip masters out { type nat hook output priority -100; }; \
        add rule ip masters out ip daddr 127.0.1.2 dnat to 192.0.2.100; \
        add chain ip masters post { type nat hook postrouting priority 100; }; \
        add rule ip masters post ip saddr 127.0.0.0/8 oifname eth0 masquerade";
    let _hosts_files = [1, 2, 3].map(|node| {
        let script = format!("echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet && nft '{forward}'");
        assert!(
            cluster.command(&format!("enter node{node} -- sh -c")).arg(script).status().unwrap().success()
        );
        Edit::new(cluster, &format!("hosts/node{node}"), |hosts| hosts.replace("192.0.2.100", "127.0.1.2"))
    });
    let mut job = Trial::submit(sandbox, ON_EVERY_NODE);
    let coordinator = job.coordinator();
    assert_listen_on(cluster, &job.epoch().0, "192.0.2");
    // The proxy is taken to run on the coordinator's own node.
    let node = format!("node{}", cluster.node_of(coordinator));
    let codes = |host: &str| {
        let urls = external_listeners(coordinator).into_iter().map(|address| format!("http://{address}/"));
        Vec::from_iter(urls.map(|url| status_code(cluster, host, &url)).filter(|code| code != "000"))
    };
    assert_eq!([codes(&node), codes("master")], [["200"], ["403"]]);
    assert_eq!(job.finish().failures, Some(0));
}

pub fn newt_host_moves_the_job_to_another_network_but_not_its_page(cluster: &OwnCluster, sandbox: &Sandbox) {
    // The master host has no address on that network.
    for node in 1..=3 {
        cluster.run(&format!("enter node{node} -- ip address replace 198.51.100.{node}/24 dev eth0"));
    }
    let _profile = Edit::profile(cluster, "export NEWT_HOST=198.51.100.${HOSTNAME#node}");
    let mut job = Trial::submit(sandbox, ON_EVERY_NODE);
    assert_listen_on(cluster, &job.epoch().0, "198.51.100");
    assert_eq!(status_code(cluster, "master", &job.client.await_line("status page: ")), "200");
    assert_eq!(job.finish().failures, Some(0));
}

pub fn containers_raise_their_limit_on_open_files_or_refuse_the_job(cluster: &OwnCluster, sandbox: &Sandbox) {
    let profile = Edit::profile(cluster, "ulimit -n 256");
    let refused = sandbox.submit("sync --containers 150 --memory 128M").exits(1);
    assert_says(&refused.error(), &["hard limit on node", "is 256"]);
    assert!(needed(&refused.error()) > 256);
    drop(profile);

    // This limit is enough to read the job's spec, but not to run the job.
    let _profile = Edit::profile(cluster, "ulimit -Sn 24");
    let job = "sync --no-arrays --calls 2 --repeats 1 --containers 16 --memory 512M";
    assert_eq!(sandbox.submit(job).exits(0).summary().failures, Some(0));
    sandbox.write(&sandbox.hdfs("in"), "some words\n".repeat(1000));
    let batch = sandbox.submit("wordcount --containers 2 --cores 8 --split-size 1K --memory 1G");
    let batch = batch.option("input", sandbox.hdfs("in")).option("output", sandbox.hdfs("out"));
    assert_eq!(batch.exits(0).summary().failures, Some(0));
}

pub fn the_logs_have_the_panic_that_failed_a_job_and_no_other(_: &OwnCluster, sandbox: &Sandbox) {
    sandbox.write(&sandbox.hdfs("in"), "line 1\nline 2\n");
    let batch = sandbox.submit("mill --flaw panic --ranks 3").option("input", sandbox.hdfs("in"));
    for (job, message, caller) in [
        (
            sandbox.submit("mistake --kind panic-among-unwraps"),
            "the reactor has melted",
            "newt_container::rank",
        ),
        // Which frames of the engine remain depends on what the compiler inlines.
        (batch, "the stone has cracked", "newt_mapreduce::"),
    ] {
        let ended = job.words("--containers 3 --memory 512M").exits(1);
        assert_says(&ended.error(), &[message]);
        let logs = sandbox.newt("logs").arg(ended.summary().application_id.unwrap()).exits(0).stdout;
        let [before, backtrace] = logs.split("\nstack backtrace:\n").collect::<Vec<_>>()[..] else {
            panic!("expected one backtrace in:\n{logs}");
        };
        assert_says(before.lines().last().unwrap(), &["panicked at", message]);
        assert_says(backtrace, &[caller]);
    }
}
