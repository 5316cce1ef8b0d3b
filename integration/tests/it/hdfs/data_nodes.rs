//! DataNodes that are killed, frozen or gone, and replicas that are damaged.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

use newt_storage::{Location, Storage};

use super::tools::{Shell, pattern, rerun, role, storage_with};
use crate::cluster_faults::own_cluster::OwnCluster;
use crate::harness::Sandbox;

const MIB: usize = 1 << 20;

/// The lines in which the NameNode has logged giving a block to a file.
fn allocations(cluster: &OwnCluster, file: &Location) -> Vec<String> {
    let is_for_file =
        |line: &&str| line.contains("allocate blk_") && line.ends_with(&format!(" {}", file.path()));
    cluster.log("nn").lines().filter(is_for_file).map(String::from).collect()
}

pub fn transfers_go_around_dead_nodes(cluster: &OwnCluster, sandbox: &Sandbox) {
    if role().is_none() {
        return rerun(cluster, "node1", "transfers_go_around_dead_nodes", "writer", &[]);
    }
    let bytes = pattern(11 * MIB + 5);
    let [striped, xor] = erasure_coded_files(cluster, sandbox, &bytes);

    // The first replica goes to the writer's own host.
    go_around(cluster, sandbox, "freeze dn1", "dfs.replication=2");
    cluster.run("thaw dn1");
    go_around(cluster, sandbox, "stop dn1", "dfs.replication=2");
    let later = striped.join("../later");
    sandbox.write(&later, &bytes);
    for file in [striped, xor, later] {
        assert!(sandbox.storage().read(&file).unwrap() == bytes, "{file}");
    }
    // The dead node is no longer the first of a pipeline, and a second one joins it.
    go_around(cluster, sandbox, "stop node3", "dfs.replication=3");
}

/// Writes a file under a Reed-Solomon policy, and one under XOR, which has to be replicated instead.
fn erasure_coded_files(cluster: &OwnCluster, sandbox: &Sandbox, bytes: &[u8]) -> [Location; 2] {
    let (mut shell, policies) = (Shell::shared(cluster), sandbox.file("policies.xml"));
    let schema = "<schema id='s'><codec>rs</codec><k>2</k><m>1</m><options> </options></schema>";
    let policy = "<policy><schema>s</schema><cellsize>1048576</cellsize></policy>";
    let parts =
        format!("<layoutversion>1</layoutversion><schemas>{schema}</schemas><policies>{policy}</policies>");
    sandbox.write(&policies, format!("<configuration>{parts}</configuration>"));
    shell.run(&format!("ec -addPolicies -policyFile {policies}"));
    [("RS-2-1-1024k", "RS-2-1-1024k"), ("XOR-2-1-1024k", "unspecified")].map(|(policy, expected)| {
        let (dir, file) = (sandbox.hdfs(policy), sandbox.hdfs(policy).join("file"));
        sandbox.storage().create_dir_all(&dir).unwrap();
        shell.run(&format!("ec -enablePolicy -policy {policy}"));
        shell.run(&format!("ec -setPolicy -policy {policy} -path {}", dir.path()));
        sandbox.write(&file, bytes);
        assert!(shell.run(&format!("ec -getPolicy -path {}", file.path())).trim().ends_with(expected));
        file
    })
}

/// Causes a fault while each of several clients is at another point of a file.
fn go_around(cluster: &OwnCluster, sandbox: &Sandbox, fault: &str, replication: &str) {
    let (dir, bytes) = (sandbox.hdfs(&fault.replace(' ', "-")), &pattern(26 * MIB + 5));
    let user = &sandbox.cluster().user;
    let client = |size: usize| storage_with(cluster, user, &[replication, &format!("dfs.blocksize={size}m")]);
    sandbox.storage().create_dir(&dir).unwrap();
    client(8).write(&dir.join("old"), &bytes[..9 * MIB]).unwrap();
    // Before the first block, between two, early and late in a later one, and just before the end.
    let points = [(8, 0), (8, 8 * MIB), (8, 10 * MIB), (24, 22 * MIB), (4, 26 * MIB)];
    let writers = points.map(|(block_mib, sent)| {
        let (storage, file) = (client(block_mib), dir.join(format!("{block_mib}-{sent}")));
        let mut writer = storage.create(&file).unwrap();
        writer.write_all(&bytes[..sent]).unwrap();
        (storage, file, writer, block_mib, sent)
    });
    cluster.run(fault);
    thread::scope(|scope| {
        scope.spawn(|| assert!(client(8).read(&dir.join("old")).unwrap() == bytes[..9 * MIB]));
        for (storage, file, mut writer, block_mib, sent) in writers {
            scope.spawn(move || {
                writer.write_all(&bytes[sent..]).unwrap();
                writer.finish().unwrap();
                assert!(storage.read(&file).unwrap() == *bytes, "{file}");
                // A block is abandoned once for each dead node at most.
                let (blocks, given) = (bytes.len().div_ceil(block_mib * MIB), allocations(cluster, &file));
                assert!((blocks..=blocks + 2).contains(&given.len()), "{given:#?}");
                if sent == 0 {
                    assert!(given.len() > blocks, "no block met a dead node: {given:#?}");
                    let next = file.join("../next");
                    storage.write(&next, &bytes[..9 * MIB]).unwrap();
                    assert_eq!(allocations(cluster, &next).len(), 2, "the dead node was forgotten");
                }
            });
        }
    });
}

pub fn a_lost_block_is_told_from_an_outage(cluster: &OwnCluster, sandbox: &Sandbox) {
    let (mut shell, bytes) = (Shell::shared(cluster), pattern(5 * MIB));
    let user = &sandbox.cluster().user;
    let client = || storage_with(cluster, user, &[]);
    let [half, corrupt, deleted, unsure] =
        ["half", "corrupt", "deleted", "unsure"].map(|name| sandbox.hdfs(name));
    let replicas_of = |file: &Location| {
        sandbox.write(file, &bytes);
        replicas(cluster, file)
    };
    let damage = |replica: &PathBuf| fs::write(replica, vec![0; MIB]).unwrap();
    damage(&replicas_of(&half)[0]);
    replicas_of(&corrupt).iter().for_each(damage);
    replicas_of(&deleted).iter().for_each(|replica| fs::remove_file(replica).unwrap());
    let read = |storage: Storage, file: &Location| storage.read(file).unwrap_err();

    assert!(client().read(&half).unwrap() == bytes);
    thread::scope(|scope| {
        for file in [&corrupt, &deleted] {
            scope.spawn(|| {
                let error = read(client(), file);
                assert!(error.is_lost() && !error.is_transient(), "{error}");
            });
        }
    });

    // In safe mode, sound replicas may not have been reported yet.
    shell.run("dfsadmin -safemode enter");
    let error = read(client(), &corrupt);
    let refusal = client().create_dir(&sandbox.hdfs("dir")).unwrap_err();
    shell.run("dfsadmin -safemode leave");
    assert!(error.is_transient(), "{error}");
    assert!(refusal.is_transient() && refusal.to_string().contains("safe mode"), "{refusal}");

    // One replica is damaged, and the other is out of reach.
    let replicas = replicas_of(&unsure);
    damage(&replicas[0]);
    let holder = replicas[1].strip_prefix(cluster.path().join("data")).unwrap().iter().next().unwrap();
    cluster.run(&format!("stop {}", holder.display()));
    let error = read(client(), &unsure);
    assert!(error.is_transient(), "{error}");

    // Nodes that are remembered as dead are used again when there are no others.
    (1..=3).for_each(|node| cluster.run(&format!("stop dn{node}")));
    let error = sandbox.storage().write(&half, b"x").unwrap_err();
    assert!(error.is_transient(), "{error}");
    cluster.run("start dn2");
    sandbox.write(&half, "y");
    assert_eq!(sandbox.read(&half), "y");
}

/// The files in which DataNodes keep a file's last block.
fn replicas(cluster: &OwnCluster, file: &Location) -> Vec<PathBuf> {
    let line = allocations(cluster, file).pop().unwrap();
    let name = line.split(' ').find(|word| word.starts_with("blk_")).unwrap().rsplit_once('_').unwrap().0;
    let found = Command::new("find").arg(cluster.path().join("data")).args(["-name", name]).output().unwrap();
    let replicas = Vec::from_iter(String::from_utf8(found.stdout).unwrap().lines().map(PathBuf::from));
    assert_eq!(replicas.len(), 2, "{line}");
    replicas
}
