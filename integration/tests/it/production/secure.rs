//! A cluster with Kerberos, HTTPS and two of each master. The cases take turns on it.

use std::process::Command;

use newt_protocol::Status;

use super::logins;
use crate::cluster_faults::own_cluster::OwnCluster;
use crate::cluster_faults::trial::{Trial, churn};
use crate::harness::process::{Signal, signal};
use crate::harness::{Sandbox, assert_says, skip};

const STARTED: &str = "NEWT_TEST_SECURE_CLUSTER";

#[test]
#[ignore = "starts a second cluster, on ports from 22000"]
fn jobs_run_under_kerberos_and_outlive_failovers() {
    let Some(path) = std::env::var_os(STARTED) else { return start_cluster_and_run_again() };
    let cluster = OwnCluster::at(path.into());
    what_is_missing_is_named(&cluster.sandbox());
    a_keytab_does_without_a_ticket(&cluster, &cluster.sandbox());
    logins::a_server_must_prove_who_it_is(&cluster.sandbox());
    logins::a_ticket_acts_for_the_proxied_user_or_not_at_all(&cluster, &cluster.sandbox());
    logins::a_token_file_does_without_a_ticket(&cluster, &cluster.sandbox());
    the_doctor_names_a_frozen_name_node(&cluster, &cluster.sandbox());
    a_job_stops_before_its_tokens_end_and_resumes_with_new_ones(&cluster, &cluster.sandbox());
    a_job_outlives_the_failover_of_both_masters(&cluster, &cluster.sandbox());
}

/// The Kerberos library takes its settings from the environment, which only a new process can safely be given.
fn start_cluster_and_run_again() {
    if Sandbox::on_shared_cluster().is_none() {
        return;
    } else if Command::new("klist").arg("-V").output().is_err() {
        return skip("MIT Kerberos is not installed").unwrap_or(());
    }
    let cluster = OwnCluster::with("up --secure --ha --https", |command| {
        let directory =
            command.get_envs().find(|(name, _)| *name == "MINI_HADOOP_DIR").and_then(|(_, value)| value);
        let trust = format!("newt.ca-cert={}/conf/ca.pem", directory.unwrap().display());
        let proxy = format!("hadoop.proxyuser.{}", whoami::username().unwrap());
        let settings = format!("{trust}\n{proxy}.hosts=*\n{proxy}.users=guest");
        command.envs([("MINI_HADOOP_PORT", "22000"), ("MINI_HADOOP_SETTINGS", &settings)])
    });

    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--ignored", "--nocapture", "production::secure::"]).env(STARTED, cluster.path());
    test.env("KRB5_CONFIG", cluster.path().join("conf/krb5.conf"))
        .env("KRB5CCNAME", cluster.path().join("data/kdc/user.tickets"));
    let output = test.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(stdout.contains("ok. 1 passed"), "{stdout}\n{stderr}");
}

fn what_is_missing_is_named(sandbox: &Sandbox) {
    let no_ticket = sandbox.submit("cg --laplace 4").env("KRB5CCNAME", "FILE:none").exits(1);
    assert_says(&no_ticket.error(), &["Kerberos", "kinit"]);
    assert_eq!(no_ticket.stderr.lines().count(), 1);
    assert_says(&sandbox.newt("list -D newt.ca-cert=").exits(1).stderr, &["cannot trust", "--ca-cert"]);
    assert_says(
        &sandbox.newt("doctor").exits(0).stdout,
        &["with a ticket of", "https://", "containers reached each other"],
    );
}

fn a_keytab_does_without_a_ticket(cluster: &OwnCluster, sandbox: &Sandbox) {
    let conf = cluster.path().join("conf").display().to_string();
    let unknown = sandbox.newt("list --principal stranger").option("keytab", format!("{conf}/user.keytab"));
    assert_says(&unknown.exits(1).stderr, &["gives no ticket for stranger"]);
    let login = format!(
        "--principal {} --keytab {conf}/user.keytab -D newt.ca-cert= --ca-cert {conf}/ca.pem",
        sandbox.cluster().user
    );
    let ended = churn(sandbox, "--vice abort --max-failures 0")
        .until_released()
        .words(&login)
        .words(
            "-D yarn.resourcemanager.scheduler.address.rm1= -D yarn.resourcemanager.scheduler.address.rm2=",
        )
        .env("KRB5CCNAME", "FILE:none")
        .exits(1);
    assert_says(&ended.error(), &["the butter has turned"]);
    assert!(!sandbox.read(&ended.job_dir().join("launch.json")).contains("user.keytab"));
}

fn the_doctor_names_a_frozen_name_node(cluster: &OwnCluster, sandbox: &Sandbox) {
    let standby = std::fs::read_to_string(cluster.path().join("pids/nn2")).unwrap().trim().parse().unwrap();
    signal(standby, Signal::STOP);
    let found = sandbox.newt("doctor -D dfs.ha.namenodes.mini=nn2,nn1").exits(0).stdout;
    signal(standby, Signal::CONT);
    assert_says(
        &found,
        &[
            "ok      NameNode",
            "the NameNode at localhost:22008 does not answer",
            "ok      DataNodes",
            "not tried",
        ],
    );
    assert_eq!(found.matches("Failover").count(), 1, "{found}");
}

fn a_job_stops_before_its_tokens_end_and_resumes_with_new_ones(cluster: &OwnCluster, sandbox: &Sandbox) {
    // Tokens last seven days.
    let mut job = Trial::submit(sandbox, "--checkpoint-every 1h -D newt.token-margin=167h59m40s");
    assert_says(&job.client.await_line("the job's HDFS tokens expire at"), &["`resume`"]);
    let stopped = job.client.exits(1);
    assert_says(&stopped.stderr, &["tokens are about to expire"]);
    assert_eq!((stopped.summary().status, stopped.summary().checkpoints), (Status::Killed, Some(1)));
    let is_private = std::env::var("MINI_HADOOP_PROTECTION").ok().is_none_or(|level| level == "privacy");
    assert!(sandbox.read(&job.job_dir.join("job.json")).contains(&format!("\"encrypt\": {is_private}")));

    let mut job = Trial::resume(sandbox, &job.job_dir, "--modify-acl guest");
    job.restored_epoch();
    let id = job.client.await_line(", as ").split(';').next().unwrap().to_owned();
    let mut other = sandbox.submit("hold --containers 1").until_released().start();
    let other_id = other.await_line(", as ").split(';').next().unwrap().to_owned();
    let guest = |id| {
        sandbox
            .newt("kill --principal guest")
            .option("keytab", cluster.path().join("conf/user.keytab").display())
            .arg(id)
    };
    assert_says(&guest(other_id).exits(1).stderr, &["guest"]);
    guest(id).exits(0);
    job.client.exits(1);

    let mut job = Trial::resume(sandbox, &job.job_dir, "");
    job.restored_epoch();
    job.finish();
    other.exits(0);
}

fn a_job_outlives_the_failover_of_both_masters(cluster: &OwnCluster, sandbox: &Sandbox) {
    let mut job = Trial::submit(sandbox, "--checkpoint-every 1s");
    let (members, _) = job.epoch();
    job.checkpoint();
    cluster.run(if cluster.log("rm").contains("Transitioned to active state") {
        "stop rm1"
    } else {
        "stop rm2"
    });
    cluster.run("stop nn1");
    for _ in 0..3 {
        job.checkpoint();
    }
    // The replacement comes from the other ResourceManager, and reads from the other NameNode.
    signal(members[0], Signal::KILL);
    while job.restored_epoch().len() < 2 {}
    assert_eq!(job.finish().status, Status::Succeeded);
    assert_says(&sandbox.newt("list").exits(0).stdout, &[sandbox.name()]);
}
