//! Logging in to NameNodes, and finding one that is active.

use std::io::Write;

use newt_storage::{Bare, Location};
use newt_yarn_xml::Settings;

use super::tools::{Shell, pattern, rerun, role, storage_with};
use crate::cluster_faults::own_cluster::OwnCluster;
use crate::harness::process::{Signal, signal};
use crate::harness::{Sandbox, assert_says};

fn address(cluster: &OwnCluster, id: &str) -> String {
    let settings = Settings::load(&cluster.path().join("conf"), &[]).unwrap();
    settings.get_trimmed(&format!("dfs.namenode.rpc-address.mini.{id}")).unwrap().into()
}

pub fn a_restart_is_an_outage_that_an_open_file_outlasts(cluster: &OwnCluster, sandbox: &Sandbox) {
    let (storage, file, bytes) = (sandbox.storage(), sandbox.hdfs("file"), pattern(9 << 20));
    sandbox.write(&file, "");
    let mut writer = storage.create(&file).unwrap();
    writer.write_all(&bytes[..5 << 20]).unwrap();
    cluster.run("stop nn");
    let error = storage.stat(&file).unwrap_err();
    assert!(error.is_transient() && error.to_string().contains("the NameNode at master:"), "{error}");
    cluster.run("start nn");
    writer.write_all(&bytes[5 << 20..]).unwrap();
    writer.finish().unwrap();
    assert!(storage.read(&file).unwrap() == bytes);
}

pub fn every_login_works_and_the_server_is_checked(cluster: &OwnCluster, sandbox: &Sandbox) {
    let keytab = format!("newt.keytab={}", cluster.path().join("conf/user.keytab").display());
    let file_of = |user: &str| format!("hdfs://mini/tmp/login-{user}").parse::<Location>().unwrap();
    if let Some(user) = role() {
        let login = if user == "hadoop" { &[][..] } else { &["newt.principal=guest", &keytab] };
        let storage = storage_with(cluster, &user, login);
        storage.write(&file_of(&user), &pattern(300_000)).unwrap();
        return assert!(storage.read(&file_of(&user)).unwrap() == pattern(300_000));
    }
    let (mut shell, tokens) = (Shell::shared(cluster), sandbox.file("tokens"));
    shell.run(&format!("fetchdt --renewer hadoop {tokens}"));
    let token_file = format!("HADOOP_TOKEN_FILE_LOCATION={tokens}");
    for (user, variable) in [("hadoop", &*token_file), ("guest", "A=b"), ("ann", "HADOOP_PROXY_USER=ann")] {
        rerun(cluster, "master", "every_login_works", user, &["KRB5CCNAME=FILE:none", variable]);
        assert_eq!(shell.run(&format!("dfs -stat %u {}", file_of(user))).trim(), user);
    }

    let stat = |settings: &[&str]| storage_with(cluster, "", settings).stat(&file_of("ann"));
    let another = "dfs.namenode.kerberos.principal=HTTP/_HOST@NEWT.TEST";
    assert!(stat(&[another, "dfs.namenode.kerberos.principal.pattern=hadoop/*@NEWT.TEST"]).is_ok());
    for wrong in [another, "dfs.namenode.kerberos.principal.pattern=hdfs/*"] {
        let error = stat(&[wrong]).unwrap_err();
        assert!(!error.is_transient(), "{error}");
        assert_says(&error.to_string(), &["login to the NameNode at", &address(cluster, "nn1")]);
    }
}

pub fn a_name_service_has_other_spellings(cluster: &OwnCluster, sandbox: &Sandbox) {
    let (storage, input) = (sandbox.storage(), sandbox.hdfs("in"));
    sandbox.write(&input, "line\n");
    let by = |authority: &str, name: &str| format!("hdfs://{authority}{}", sandbox.hdfs(name).path());
    assert_eq!(storage.resolve(&by("mini:8020", "in"), Bare::Local).unwrap(), input);
    for authority in ["mini:8020", &address(cluster, "nn1")] {
        let spelled = by(authority, "in").parse().unwrap();
        assert!(sandbox.read(&spelled) == "line\n" && storage.contains(&sandbox.hdfs(""), &spelled).unwrap());
    }
    let job = sandbox.submit_plain("copy --containers 1 -D fs.defaultFS=hdfs://mini:8020");
    job.option("input", input.path()).option("output", by("mini:8020", "out")).exits(0);
    assert_eq!(sandbox.parts(&sandbox.hdfs("out")).concat(), "line\n");
}

pub fn observers_and_frozen_name_nodes_are_passed_over(cluster: &OwnCluster, sandbox: &Sandbox) {
    let (mut shell, bytes) = (Shell::shared(cluster), pattern(9 << 20));
    let provider = "dfs.client.failover.proxy.provider.mini=\
                    org.apache.hadoop.hdfs.server.namenode.ha.ObserverReadProxyProvider";
    let client = || storage_with(cluster, "", &[provider]);
    let (old, file) = (client(), sandbox.hdfs("file"));
    old.create_dir_all(&sandbox.hdfs("")).unwrap();
    for step in ["-transitionToStandby nn1", "-transitionToObserver nn1", "-transitionToActive nn2"] {
        shell.run(&format!("haadmin {step}"));
    }
    client().write(&file, &bytes).unwrap();
    // The observer answers, and will not hear of the file for minutes.
    let observer = format!("hdfs://{}{}", address(cluster, "nn1"), sandbox.hdfs("").path());
    assert_eq!(shell.run(&format!("dfs -ls {observer}")), "");
    assert!(old.stat(&file).unwrap().is_some() && client().stat(&file).unwrap().is_some());
    assert_says(&old.list(&observer.parse().unwrap()).unwrap_err().to_string(), &["not the active one"]);

    shell.run("haadmin -transitionToStandby nn1");
    cluster.run("freeze nn");
    assert!(client().read(&file).unwrap() == bytes && old.read(&file).unwrap() == bytes);
    client().write(&sandbox.hdfs("past the standby"), b"x").unwrap();
    cluster.run("thaw nn");
    shell.run("haadmin -transitionToStandby nn2");
    shell.run("haadmin -transitionToActive nn1");

    // The active one freezes in the middle of a file, and a call is waiting for it before the other takes over.
    let mut writer = old.create(&sandbox.hdfs("new")).unwrap();
    writer.write_all(&bytes[..5 << 20]).unwrap();
    let pid = std::fs::read_to_string(cluster.path().join("pids/nn")).unwrap();
    signal(pid.trim().parse().unwrap(), Signal::STOP);
    std::thread::scope(|scope| {
        scope.spawn(|| old.rename(&file, &file.join("../renamed")).unwrap());
        scope.spawn(|| writer.write_all(&bytes[5 << 20..]).unwrap());
        shell.run("haadmin -transitionToActive --forceactive nn2");
    });
    writer.finish().unwrap();
    assert!(["new", "renamed"].iter().all(|name| client().read(&sandbox.hdfs(name)).unwrap() == bytes));
    // Nothing fences it, so it must never wake up.
    cluster.run("stop nn");

    cluster.run("stop nn2");
    let error = old.stat(&file).unwrap_err();
    assert!(error.is_transient(), "{error}");
    assert_says(&error.to_string(), &["NameNode", &address(cluster, "nn1"), &address(cluster, "nn2")]);
}
