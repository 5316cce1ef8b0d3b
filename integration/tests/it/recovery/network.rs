//! A network that drops packets without a word.

use std::fs;
use std::io::Read;
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use super::trial::Trial;
use crate::harness::{assert_says, process, skip};

/// `ip` and `nft` are not on every user's path.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const TIMEOUT_OVER_TCP: &str = "--heartbeat-timeout 2s --shared-memory=false";

/// A network namespace with nothing but loopback. It lasts while its first process does.
struct Network(Child);

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

impl Network {
    /// `None` means that the test should skip.
    fn new() -> Option<Network> {
        let mut unshare = Command::new("unshare");
        unshare.env("PATH", PATH).arg("--net").args((!is_root()).then_some("--map-root-user"));
        unshare.args(["sh", "-c", "ip link set lo up && nft add table inet faults && echo && exec cat"]);
        let network = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok().map(Network);
        let ready = network.and_then(|mut network| {
            network.0.stdout.as_mut()?.read_exact(&mut [0]).ok()?;
            Some(network)
        });
        ready.or_else(|| skip("a network namespace needs unshare, ip, nft, and root or user namespaces"))
    }

    fn launcher(&self) -> Command {
        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
        let pid = self.0.id().to_string();
        assert_ne!(namespace(&pid), namespace("self"));
        let mut nsenter = Command::new("nsenter");
        nsenter.env("PATH", PATH).args(["--target", &pid, "--net"]);
        nsenter.args(["--user", "--preserve-credentials"].iter().filter(|_| !is_root()));
        nsenter
    }

    /// Drops these connections' packets, both ways.
    fn cut(&self, connections: impl Iterator<Item = (SocketAddr, SocketAddr)>) {
        let both_ways = |(near, far): (SocketAddr, SocketAddr)| {
            [(near, far), (far, near)].map(|(from, to)| {
                format!("add rule inet faults input tcp sport {} tcp dport {} drop;", from.port(), to.port())
            })
        };
        let rules: String = connections.flat_map(both_ways).collect();
        assert!(!rules.is_empty());
        let script = format!("add chain inet faults input {{ type filter hook input priority 0; }}; {rules}");
        assert!(self.launcher().args(["nft", &script]).status().unwrap().success());
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_worker_that_is_cut_off_from_everything_is_replaced() {
    let Some(network) = Network::new() else { return };
    let trial = Trial::new();
    let (mut job, pids) =
        trial.start_past_a_checkpoint(trial.job(TIMEOUT_OVER_TCP).under(network.launcher()));
    let connections = process::connections(pids[2]);
    assert_eq!(connections.len(), 3, "one to the coordinator and one to each peer");
    network.cut(connections.into_iter());
    let history = trial.finish(&mut job);
    history.assert_recovered(&[pids[2]], &[11]);
    assert_says(&history.lost[&pids[2]], &["silent for 2s"]);
}

#[test]
fn one_of_two_workers_that_are_cut_off_from_each_other_is_replaced() {
    let Some(network) = Network::new() else { return };
    let trial = Trial::new();
    let (mut job, pids) =
        trial.start_past_a_checkpoint(trial.job(TIMEOUT_OVER_TCP).under(network.launcher()));
    let theirs = process::connections(pids[2]);
    network
        .cut(process::connections(pids[0]).into_iter().filter(|&(near, far)| theirs.contains(&(far, near))));
    let history = trial.finish(&mut job);
    let (&lost, cause) = history.lost.first_key_value().expect("a loss");
    assert!([pids[0], pids[2]].contains(&lost), "{history:#?}");
    history.assert_recovered(&[lost], &[11]);
    assert_says(cause, &["the network failed", "timed out"]);
}
