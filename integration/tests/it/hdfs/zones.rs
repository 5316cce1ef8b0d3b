//! Encryption zones, with a real key server.

use newt_storage::Location;

use super::tools::{Shell, key_server, pattern, storage_with};
use crate::cluster_faults::own_cluster::OwnCluster;
use crate::harness::{Sandbox, assert_says};

fn make_zone(shell: &mut Shell, sandbox: &Sandbox) -> Location {
    let (zone, key) = (sandbox.hdfs("zone"), sandbox.name().to_lowercase());
    sandbox.storage().create_dir_all(&zone).unwrap();
    shell.run(&format!("key create {key}"));
    shell.run(&format!("crypto -createZone -keyName {key} -path {}", zone.path()));
    zone
}

pub fn a_job_runs_in_a_zone(cluster: &OwnCluster, sandbox: &Sandbox) {
    let (mut shell, server, storage) = (Shell::shared(cluster), key_server(cluster), sandbox.storage());
    let (zone, user) = (make_zone(&mut shell, sandbox), &sandbox.cluster().user);
    let (input, output) = (zone.join("in"), zone.join("out"));
    shell.run(&format!("hflush {} 1000", input.path()));
    storage.check_usable_in_containers(&output).unwrap();
    let job = sandbox.submit_plain("copy --containers 1 --ranks 1").option("job-dir", zone.join("job"));
    job.option("input", &input).option("output", &output).exits(0);
    let text = "0123456789\n".repeat(1000);
    assert!(shell.run(&format!("dfs -cat {output}/part-00000")) == text);
    let raw = zone.join(format!("/{}.reserved/raw{}/part-00000", "../".repeat(3), output.path()));
    let stored = storage.read(&raw).unwrap();
    assert!(stored.len() == text.len() && stored != text.as_bytes());

    assert!(storage.holds_mount_point(&zone).unwrap() && !storage.holds_mount_point(&output).unwrap());
    assert!(storage.is_same_file_system(&input, &zone.join("new/er")).unwrap());
    assert!(!storage.is_same_file_system(&input, &sandbox.hdfs("new")).unwrap());
    assert!(storage_with(cluster, user, &["fs.trash.interval=1"]).move_to_trash(&output, &output).unwrap());
    assert!(sandbox.exists(&zone.join(format!(".Trash/{user}/Current{}/part-00000", output.path()))));

    let key_file = "hadoop.security.key.provider.path=jceks://file/keys";
    assert!(storage_with(cluster, user, &[key_file]).read(&input).unwrap() == text.as_bytes());
    let own_keys =
        storage_with(cluster, user, &[key_file, "dfs.client.ignore.namenode.default.kms.uri=true"]);
    assert_says(
        &own_keys.check_usable_in_containers(&input).unwrap_err().to_string(),
        &["not on a key server"],
    );
    drop(server);
    let error = storage.read(&input).unwrap_err();
    assert!(error.is_transient() && error.to_string().contains("key server"), "{error}");
}

pub fn containers_are_kept_out_of_a_zone_under_kerberos(cluster: &OwnCluster, sandbox: &Sandbox) {
    let (mut shell, _server, storage) = (Shell::shared(cluster), key_server(cluster), sandbox.storage());
    let zone = make_zone(&mut shell, sandbox);
    storage.check_usable_in_containers(&sandbox.hdfs("out")).unwrap();
    let error = storage.check_usable_in_containers(&zone.join("new/out")).unwrap_err().to_string();
    assert_says(&error, &[&format!("encryption zone {}", zone.path()), "Kerberos"]);
    sandbox.write(&zone.join("file"), pattern(100_000));
    assert!(storage.read(&zone.join("file")).unwrap() == pattern(100_000));

    let outside = sandbox.hdfs("outside");
    sandbox.write(&outside.join("file"), "line\n");
    for zoned in ["input", "output", "job-dir"] {
        let place = |option: &str, name: &str| if option == zoned { &zone } else { &outside }.join(name);
        let job = sandbox.submit_plain("copy --json").option("input", place("input", "file"));
        let job = job.option("output", place("output", "out")).option("job-dir", place("job-dir", "job"));
        assert_says(&job.exits(1).error(), &["encryption zone", "Kerberos"]);
    }
    assert_eq!(
        [sandbox.list(&zone), sandbox.list(&outside)].concat().iter().filter(|it| *it != ".Trash").count(),
        2
    );
}
