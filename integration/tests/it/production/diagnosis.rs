//! `doctor`, `logs`, and errors with their remedies.

use serde_json::json;

use crate::cluster_faults::trial::churn;
use crate::harness::{Load, Sandbox, assert_says};

fn site(sandbox: &Sandbox, settings: &[(&str, &str)]) {
    let properties = settings
        .iter()
        .map(|(key, value)| format!("<property><name>{key}</name><value>{value}</value></property>\n"));
    sandbox.write(
        &sandbox.file("conf/yarn-site.xml"),
        format!("<configuration>\n{}</configuration>", String::from_iter(properties)),
    );
}

#[test]
fn offline_the_doctor_gives_the_settings_and_their_origins() {
    let sandbox = Sandbox::local(Load::Light);
    site(
        &sandbox,
        &[
            ("yarn.resourcemanager.hostname", "rm.invalid"),
            ("hadoop.security.authentication", "kerberos"),
            ("newt.qeue", "x"),
        ],
    );
    let doctor = |words| {
        sandbox.newt("doctor --offline --conf-dir conf -D fs.defaultFS=hdfs://nn.invalid").words(words)
    };
    let found = doctor("--json").exits(0).json();
    assert_eq!(found["default_fs"], "hdfs://nn.invalid");
    assert_eq!(
        found["resource_managers"],
        json!([{"web_url": "http://rm.invalid:8088", "scheduler_address": "rm.invalid:8030"}])
    );
    assert_says(
        &doctor("").exits(0).stdout,
        &["yarn-site.xml:2", "-D fs.defaultFS", "newt.qeue in", "no effect"],
    );

    site(&sandbox, &[]);
    assert_says(&doctor("").exits(1).stderr, &["wildcard", "yarn.resourcemanager.hostname"]);
    site(&sandbox, &[("newt.ports", "many")]);
    assert_says(
        &doctor("").exits(1).stderr,
        &["newt.ports in", "yarn-site.xml:2", "expected a range of ports"],
    );
}

#[test]
fn the_doctor_checks_each_part_and_names_what_is_wrong() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let found = sandbox.newt("doctor --json").exits(0).json();
    let verdicts = found["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|check| format!("{} {}, ", check["name"], check["status"]));
    assert_says(
        &String::from_iter(verdicts).replace('"', ""),
        &["DataNodes ok", "Queue ok", "AM attempts warning", "RM recovery ok", "A tiny job ok"],
    );

    let wrong_queue = sandbox.newt("doctor --queue nonesuch").exits(1).stdout;
    assert_says(
        &wrong_queue,
        &["there is no queue nonesuch", "other", "FAILED  A tiny job", "remedy: choose a --queue"],
    );
    let homeless = sandbox.newt("doctor").env("HADOOP_USER_NAME", "homeless").exits(1).stdout;
    assert_says(&homeless, &["FAILED  DataNodes", "Permission denied", "HDFS home"]);
}

#[test]
fn a_crash_names_its_rank_host_stage_and_last_words_and_logs_follow_it() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let mut job = churn(&sandbox, "--vice abort --max-failures 0").until_released().start();
    let id = job.await_line(", as ").split(';').next().unwrap().to_owned();
    let followed = sandbox.newt("logs --follow").arg(&id).exits(0).stdout;
    assert_says(&job.exits(1).error(), &["(ranks 2-3) on localhost", "the butter has turned"]);
    assert_says(&followed, &["JobEnded", "the butter has turned"]);
    assert_eq!(followed.matches("CoordinatorStarted").count(), 1);

    let only = sandbox.newt("logs --container 1 --json").arg(&id).exits(0).json();
    assert!(
        only["logs"]
            .as_array()
            .unwrap()
            .iter()
            .all(|log| log["container"].as_str().unwrap().ends_with("_000001")),
        "{only}"
    );
    assert_says(&sandbox.newt("logs --container 99").arg(&id).exits(1).stderr, &["no container", "99"]);

    let panicked = sandbox.submit("mistake --kind panic").exits(1);
    assert_says(&panicked.error(), &["rank 1 failed in stage Blunder", "on localhost"]);
    let logs = sandbox.newt("logs").arg(panicked.summary().application_id.unwrap()).exits(0).stdout;
    let of_workers =
        logs.split("==> ").filter(|file| file.contains(" stderr <==") && !file.contains("_000001 stderr"));
    assert_says(&String::from_iter(of_workers), &["panicked at", "mistake.rs", "backtrace"]);
}

#[test]
fn an_executable_that_the_nodes_cannot_run_is_named() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let error = |words| sandbox.submit("cg --laplace 4").words(words).exits(1).error();
    assert_says(&error("-D newt.node-glibc=2.3"), &["needs glibc 2.", "have 2.3", "--executable"]);
    assert_says(&error("-D newt.node-arch=s390x"), &["the nodes are s390x"]);
    sandbox.write(&sandbox.file("script"), "#!/bin/sh\n");
    assert_says(&error("--executable script"), &["no Linux executable"]);

    // The ELF header's machine is at byte 18, and 22 is IBM's s390.
    let mut foreign = std::fs::read("/bin/true").unwrap();
    foreign[18] = 22;
    sandbox.write(&sandbox.file("foreign"), foreign);
    assert_says(
        &error("--executable foreign"),
        &["Exec format error", "remedy: the nodes cannot run this executable"],
    );
}
