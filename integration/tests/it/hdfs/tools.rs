//! Hadoop's own tools and key server, and ways to run a case as another client.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;

use newt_storage::Storage;
use newt_yarn_xml::Settings;
use parking_lot::{Mutex, MutexGuard};

use crate::cluster_faults::own_cluster::OwnCluster;
use crate::harness::wait_for;

/// What a cluster needs to use [`key_server`].
pub const KEY_PROVIDER: &str = "hadoop.security.key.provider.path=kms://http@master:9600/kms";
const RERUN: &str = "NEWT_TEST_RERUN";

/// A process that ends when this is dropped.
pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Hadoop's command-line tools, run as the superuser.
pub struct Shell {
    process: Process,
    replies: BufReader<ChildStdout>,
}

impl Shell {
    /// One serves all cases of a process, and ends with its standard input.
    pub fn shared(cluster: &OwnCluster) -> MutexGuard<'static, Shell> {
        static SHELL: OnceLock<Mutex<Shell>> = OnceLock::new();
        SHELL.get_or_init(|| Mutex::new(Shell::start(cluster))).lock()
    }

    fn start(cluster: &OwnCluster) -> Shell {
        let mut java = java(cluster, &[cluster.path().join("conf")]);
        java.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/hdfs/Shell.java"));
        java.env("KRB5CCNAME", cluster.path().join("data/kdc/hadoop.tickets"));
        let mut child = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Shell { replies: BufReader::new(child.stdout.take().unwrap()), process: Process(child) }
    }

    /// The standard output of a command, which must succeed.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> String {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{command}").unwrap();
        let (mut output, mut status) = (Vec::new(), String::new());
        self.replies.read_until(0, &mut output).unwrap();
        self.replies.read_line(&mut status).unwrap();
        output.pop();
        let output = String::from_utf8(output).unwrap();
        assert_eq!(status.trim(), "0", "{command} failed: {output}");
        output
    }
}

fn java(cluster: &OwnCluster, first: &[PathBuf]) -> Command {
    let jars = PathBuf::from(env::var_os("HADOOP_CLASSPATH").unwrap());
    let classpath = Vec::from_iter(first.iter().chain([&jars]).map(|path| path.display().to_string()));
    let mut java = Command::new("java");
    java.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "--add-opens=java.base/java.lang=ALL-UNNAMED"]);
    java.arg(format!("-Djava.security.krb5.conf={}", cluster.path().join("conf/krb5.conf").display()));
    java.args(["-Dmini.log.level=ERROR", "-cp", &classpath.join(":")]);
    java
}

/// The folder with the key server's jars. They are fetched if need be, which only works outside the cluster's network.
pub fn key_server_jars() -> PathBuf {
    let version = env::var("MINI_HADOOP_VERSION").unwrap_or("3.4.1".into());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("kms-{version}"));
    static FETCHING: Mutex<()> = Mutex::new(());
    let _fetching = FETCHING.lock();
    // A distribution has them among its own.
    let is_needed = env::var_os("NEWT_TEST_HADOOP").is_some() && env::var_os("HADOOP_HOME").is_none();
    if is_needed && !folder.join(format!("hadoop-kms-{version}.jar")).exists() {
        let mut maven = Command::new("mvn");
        maven.args([
            "--batch-mode",
            "--quiet",
            "dependency:copy-dependencies",
            "-DexcludeTransitive",
            "--file",
        ]);
        maven.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/hadoop/kms-pom.xml"));
        maven.arg(format!("-Dhadoop.version={version}"));
        assert!(maven.arg(format!("-DoutputDirectory={}", folder.display())).status().unwrap().success());
    }
    folder
}

/// Starts Hadoop's key server on this host, without Kerberos.
pub fn key_server(cluster: &OwnCluster) -> Process {
    let home = cluster.path().join("data/kms");
    fs::create_dir_all(&home).unwrap();
    let store = format!(
        "<name>hadoop.kms.key.provider.uri</name><value>jceks://file@{}/keys</value>",
        home.display()
    );
    fs::write(
        home.join("kms-site.xml"),
        format!("<configuration><property>{store}</property></configuration>"),
    )
    .unwrap();
    fs::write(home.join("core-site.xml"), "<configuration/>").unwrap();
    let rule = "<property><name>default.key.acl.KIND</name><value>*</value></property>";
    let rules = ["MANAGEMENT", "GENERATE_EEK", "DECRYPT_EEK", "READ"].map(|kind| rule.replace("KIND", kind));
    fs::write(home.join("kms-acls.xml"), format!("<configuration>{}</configuration>", rules.concat()))
        .unwrap();

    let mut java = java(cluster, &[home.clone(), key_server_jars().join("*")]);
    java.arg(format!("-Dkms.config.dir={}", home.display())).arg(format!("-Dkms.log.dir={}", home.display()));
    java.arg(format!(
        "-Dlog4j.configuration=file:{}",
        cluster.path().join("conf/log4j.properties").display()
    ));
    java.arg("org.apache.hadoop.crypto.key.kms.server.KMSWebServer").current_dir(&home);
    let log = File::create(cluster.path().join("logs/kms.log")).unwrap();
    let mut server = Process(java.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    wait_for("the key server", || {
        assert!(server.0.try_wait().unwrap().is_none(), "{}", cluster.log("kms"));
        TcpStream::connect("master:9600").ok()
    });
    server
}

/// A new client with these further settings, each a `key=value`.
pub fn storage_with(cluster: &OwnCluster, user: &str, settings: &[&str]) -> Storage {
    let pair =
        |setting: &&str| setting.split_once('=').map(|(key, value)| (key.into(), value.into())).unwrap();
    let overrides = Vec::from_iter(settings.iter().map(pair));
    Storage::new(Some(Settings::load(&cluster.path().join("conf"), &overrides).unwrap()), user)
}

/// What this process was started to do by [`rerun`], if it was.
pub fn role() -> Option<String> {
    env::var(RERUN).ok()
}

/// Runs the case with this name again, in a new process on `host` that has a role and further variables.
#[track_caller]
pub fn rerun(cluster: &OwnCluster, host: &str, case: &str, role: &str, variables: &[&str]) {
    let mut test = cluster.command(&format!("enter {host} -- env {RERUN}={role} NEWT_TEST_CASE={case}"));
    test.args(variables).arg(env::current_exe().unwrap());
    test.args(["--include-ignored", "--nocapture", "--exact", std::thread::current().name().unwrap()]);
    let output = test.stderr(Stdio::inherit()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{case} failed as {role}");
}

/// Bytes in which a misplaced piece shows.
pub fn pattern(length: usize) -> Vec<u8> {
    (0..length as u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}
