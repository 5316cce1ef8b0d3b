//! Whom a command acts as: `HADOOP_PROXY_USER` and token files, and servers that are not who they should be.
//!
//! The cases with a cluster for an argument run on that of [`super::secure`], where the user may act for guest.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use newt_yarn::RestClient;
use newt_yarn_xml::Settings;

use crate::cluster_faults::own_cluster::OwnCluster;
use crate::harness::{Invocation, Sandbox, assert_says, wait_for};

/// Only the superuser could give guest a home in `/user`.
const HOMES: &str = "-D dfs.user.home.dir.prefix=/tmp";
const TOKEN_FILE: &str = "HADOOP_TOKEN_FILE_LOCATION";

fn mini_hadoop(conf_dir: &Path, words: &str) -> String {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/mini-hadoop"));
    let output =
        command.args(words.split(' ')).env("MINI_HADOOP_DIR", conf_dir.parent().unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a job to its end, and checks that its application and all of its files are guest's.
fn assert_all_is_guests<'a>(
    conf_dir: &Path,
    sandbox: &'a Sandbox,
    as_guest: impl Fn(Invocation<'a>) -> Invocation<'a>,
) {
    let output = format!("results/{}", sandbox.name());
    let job = sandbox.submit_plain("cg --laplace 4 --json --overwrite").option("output", &output);
    let ended = as_guest(job.words(HOMES)).exits(0);
    assert_eq!(sandbox.cluster().application(&ended.summary().application_id.unwrap()).user, "guest");
    assert!(ended.job_dir().path().starts_with("/tmp/guest/.newt/"), "{ended}");
    let listing = mini_hadoop(conf_dir, &format!("hdfs dfs -ls -d /tmp/guest/.newt /tmp/guest/{output}/*"));
    let owners = Vec::from_iter(listing.lines().filter_map(|line| line.split_whitespace().nth(2)));
    assert_eq!(owners, ["guest"; 5], "{listing}");
}

/// Starts a job as guest that runs until it is killed, and gives its id.
fn start_holding<'a>(sandbox: &'a Sandbox, as_guest: impl Fn(Invocation<'a>) -> Invocation<'a>) -> String {
    let job = sandbox.submit_plain("hold --containers 1 --detach --json").words(HOMES).until_released();
    let id = as_guest(job).exits(0).summary().application_id.unwrap();
    let status = || as_guest(sandbox.newt("status --json").arg(&id).words(HOMES)).exits(0).json();
    wait_for("the job to run", || (status()["status"] == "running").then_some(()));
    id
}

#[test]
fn without_kerberos_the_proxied_user_owns_everything() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    assert_all_is_guests(&newt_test_support::hadoop().unwrap(), &sandbox, |command| {
        command.env("HADOOP_USER_NAME", "scheduler").env("HADOOP_PROXY_USER", "guest")
    });
}

pub(super) fn a_ticket_acts_for_the_proxied_user_or_not_at_all(cluster: &OwnCluster, sandbox: &Sandbox) {
    let conf_dir = cluster.path().join("conf");
    let proxied = |user| move |command| Invocation::env(command, "HADOOP_PROXY_USER", user);
    assert_all_is_guests(&conf_dir, sandbox, proxied("guest"));
    let refused = proxied("stranger")(sandbox.submit_plain("cg --laplace 4 --json")).exits(1);
    assert_says(&refused.error(), &["is not allowed to impersonate stranger"]);
    proxied("")(sandbox.newt("clean --dry-run")).exits(0);

    // To another user than its owner, the proxy would show a warning in place of the page.
    let id = start_holding(sandbox, proxied("guest"));
    let rest = RestClient::new(&Settings::load(&conf_dir, &[]).unwrap(), &sandbox.cluster().user).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // The page is there a moment before the job's first status is.
    wait_for("the job on its page", || {
        let page = runtime.block_on(rest.through_proxy(id.parse().unwrap(), "status.json")).ok()?;
        (serde_json::from_slice::<serde_json::Value>(&page).unwrap()["program"] == "hold").then_some(())
    });
    // A NodeManager would refuse the ticket's owner unless the job's access list named them. Under Kerberos it
    // then fails to open the file, for lack of Hadoop's native library.
    let logs = proxied("guest")(sandbox.newt("logs").arg(&id).words(HOMES)).start().end();
    assert!(!logs.stderr.contains("refused"), "{logs}");
    proxied("guest")(sandbox.newt("kill").arg(&id).words(HOMES)).exits(0);
}

pub(super) fn a_token_file_does_without_a_ticket(cluster: &OwnCluster, sandbox: &Sandbox) {
    let conf_dir = cluster.path().join("conf");
    let mut java = Command::new(Path::new(
        &std::env::var_os("JAVA_HOME").map_or("java".into(), |home| Path::new(&home).join("bin/java")),
    ));
    java.arg(format!("-Djava.security.krb5.conf={}/krb5.conf", conf_dir.display()))
        .args(["-XX:TieredStopAtLevel=1", "-Dmini.log.level=WARN", "-Dmini.instance=1", "-classpath"])
        .arg(format!("{}:{}", conf_dir.display(), mini_hadoop(&conf_dir, "classpath").trim()))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/production/Tokens.java"));
    let made = java.current_dir(sandbox.path()).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    let with =
        |file| move |command| Invocation::env(command, TOKEN_FILE, file).env("KRB5CCNAME", "FILE:none");

    assert_all_is_guests(&conf_dir, sandbox, with("both"));
    // The end of that job has not cancelled the tokens.
    let id = start_holding(sandbox, with("both"));
    assert_says(&with("both")(sandbox.newt("list")).exits(0).stdout, &[&id]);
    assert_says(
        &with("both")(sandbox.newt("logs").arg(&id).words(HOMES)).exits(1).stderr,
        &["takes no token"],
    );
    assert_says(
        &with("two-users")(sandbox.newt("kill --now").arg(&id).words(HOMES)).exits(1).stderr,
        &["one user's"],
    );
    with("both")(sandbox.newt("kill").arg(&id).words(HOMES)).exits(0);
    with("both")(sandbox.newt("clean --older-than 0s").words(HOMES)).exits(0);
    // The file wins over the ticket of another user, as it does for HDFS.
    let doctor = sandbox.newt("doctor").words(HOMES).env(TOKEN_FILE, "both").exits(0);
    assert_says(&doctor.stdout, &["guest, with the tokens in both", "containers reached each other"]);

    let error = |file, proxied| {
        let job =
            sandbox.submit_plain("cg --laplace 4 --json").words(HOMES).env("HADOOP_PROXY_USER", proxied);
        with(file)(job).exits(1).error()
    };
    assert_says(&error("only-hdfs", ""), &["only-hdfs", "has no RM_DELEGATION_TOKEN"]);
    assert_says(&error("only-yarn", ""), &["only-yarn", "has no HDFS_DELEGATION_TOKEN"]);
    assert_says(&error("two-users", ""), &["for guest, but the ResourceManager takes you for"]);
    assert_says(&error("absent", ""), &["cannot read the token file absent"]);
    assert_says(&error("both", "stranger"), &["HADOOP_PROXY_USER is stranger", "are guest's"]);
}

pub(super) fn a_server_must_prove_who_it_is(sandbox: &Sandbox) {
    let other_principal = "-D dfs.namenode.kerberos.principal=HTTP/_HOST@NEWT.TEST";
    assert_says(
        &sandbox.newt("doctor").words(other_principal).exits(1).stdout,
        &["FAILED  NameNode", "login"],
    );

    // This web server asks for a ticket, and has no key to read it with.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (status, mut stream) in ["401 Unauthorized", "200 OK"].iter().zip(listener.incoming().flatten()) {
            let head = "WWW-Authenticate: Negotiate\r\nConnection: close\r\nContent-Length: 2";
            let _ = stream
                .read(&mut [0; 1 << 16])
                .and_then(|_| write!(stream, "HTTP/1.1 {status}\r\n{head}\r\n\r\n{{}}"));
        }
    });
    let list = sandbox.newt("list -D yarn.resourcemanager.ha.enabled=false -D yarn.http.policy=HTTP_ONLY -D");
    let list = list.arg(format!("yarn.resourcemanager.webapp.address=localhost:{port}"));
    assert_says(&list.exits(1).stderr, &["cannot trust", "did not prove that it is HTTP/localhost"]);
}
