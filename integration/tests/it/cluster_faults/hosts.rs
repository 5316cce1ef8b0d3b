//! Runs a test's cases one after another on a cluster with a host per node.
//!
//! Only a process inside the cluster's namespaces can reach it, so the test runs its own executable again there.
//! `NEWT_TEST_CLUSTER=DIR` uses a cluster that is already up, and `NEWT_TEST_CASE=TEXT` runs only the cases whose
//! names contain that text.

use std::env;

use super::own_cluster::OwnCluster;
use crate::harness::{Load, Sandbox};

/// Set for the process inside the namespaces, to the cluster's directory.
const INSIDE: &str = "NEWT_TEST_INSIDE";

/// A case's name and function.
pub type Case = (&'static str, fn(&OwnCluster, &Sandbox));

/// Makes a slice of [`Case`] from the names of functions.
macro_rules! cases {
    ($($case:path),+ $(,)?) => { &[$((stringify!($case), $case)),+] };
}
pub(crate) use cases;

/// Starts a cluster by `mini-hadoop up OPTIONS` with these variables, and runs the cases on its host `master`.
/// Each case gets a new sandbox, and finds all nodes and daemons running.
pub fn on_hosts(options: &str, variables: &[(&str, &str)], cases: &[Case]) {
    if let Some(path) = env::var_os(INSIDE) {
        return run_cases(&OwnCluster::at(path.into()), cases);
    }
    let given = env::var_os("NEWT_TEST_CLUSTER");
    if given.is_none() && newt_test_support::hadoop().is_none() {
        return;
    }
    let _share_of_the_machine = Sandbox::local(Load::Light);
    let cluster = match given {
        Some(path) => Some(OwnCluster::at(path.into())),
        None => OwnCluster::try_with(&format!("up {options}"), |up| up.envs(variables.iter().copied())),
    };
    let Some(cluster) = cluster else { return };

    let mut test = cluster.command("enter --");
    test.arg(env::current_exe().unwrap()).env(INSIDE, cluster.path());
    test.args(["--include-ignored", "--nocapture", "--exact", std::thread::current().name().unwrap()]);
    // The inner test's standard error is inherited, so that the cases are named as they start.
    let output = test.stderr(std::process::Stdio::inherit()).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains("ok. 1 passed"), "a case failed; its message is on standard error\n{stdout}");
}

fn run_cases(cluster: &OwnCluster, cases: &[Case]) {
    let wanted = env::var("NEWT_TEST_CASE").unwrap_or_default();
    let chosen = Vec::from_iter(cases.iter().filter(|(name, _)| name.contains(&wanted)));
    assert!(!chosen.is_empty(), "no case's name contains {wanted:?}");
    for (name, case) in chosen {
        let up = cluster.command("up").output().unwrap();
        assert!(up.status.success(), "{}", String::from_utf8_lossy(&up.stderr));
        eprintln!("case {name}");
        case(cluster, &cluster.sandbox());
    }
}
