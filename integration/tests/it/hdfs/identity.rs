//! Paths that differ in their spelling and name the same files.

use std::fs;
use std::process::Command;

use newt_storage::Location;

use crate::cluster_faults::own_cluster::OwnCluster;
use crate::harness::{Sandbox, assert_says};

pub fn spellings_of_one_hdfs_are_seen_through(_: &OwnCluster, sandbox: &Sandbox) {
    let (storage, base) = (sandbox.storage(), sandbox.hdfs(""));
    sandbox.write(&base.join("d/in/file"), "");
    sandbox.write(&base.join("dd/file"), "");
    let port = base.authority().unwrap().split_once(':').unwrap().1;
    let (path, id) = (base.path(), storage.stat(&base).unwrap().unwrap().stamp.id);
    let spellings = [
        base.to_string(),
        format!("hdfs://MASTER:0{port}{path}"),
        format!("hdfs://192.0.2.100:{port}/.reserved/raw{path}"),
        format!("hdfs://master:{port}/.reserved/.inodes/{id}"),
    ];
    let spellings = spellings.map(|text| text.parse::<Location>().unwrap());
    for (a, b) in spellings.iter().flat_map(|a| spellings.iter().map(move |b| (a, b))) {
        for (dir, at, expected) in [
            ("d", "d", true),
            ("d", "d/in/file", true),
            ("d", "d/new/er", true),
            ("d/new", "d/new/er", true),
            ("d/new", "d/in", false),
            ("d/new", "dd/new", false),
            ("d/in", "d", false),
            ("d", "dd/file", false),
        ] {
            assert_eq!(storage.contains(&a.join(dir), &b.join(at)).unwrap(), expected, "{a}/{dir}, {b}/{at}");
        }
        assert!(storage.contains(&base.join(".."), b).unwrap() && storage.is_same_file_system(a, b).unwrap());
    }
    storage.rename(&base.join("dd"), &spellings[1].join("moved")).unwrap();
    assert!(sandbox.exists(&base.join("moved/file")) && !storage.holds_mount_point(&base).unwrap());
}

/// The host's mounts are its own, and end with it.
pub fn bind_mounts_are_seen_through_and_never_emptied(_: &OwnCluster, sandbox: &Sandbox) {
    let (storage, at) = (sandbox.storage(), |name: &str| sandbox.file(name));
    let mounts = [("out", "whole"), ("out/sub", "a part"), ("data", "out/mounted")];
    let run = |program: &str, words: &[&str]| {
        assert!(Command::new(program).args(words).current_dir(sandbox.path()).status().unwrap().success());
    };
    for (source, point) in mounts {
        [source, point].iter().for_each(|name| fs::create_dir_all(sandbox.path().join(name)).unwrap());
        run("mount", &["--bind", source, point]);
    }
    for name in ["out/file", "out/sub/file", "data/file", "other/file"] {
        sandbox.write(&at(name), name);
    }
    for (dir, inner, expected) in [
        ("out", "whole/file", true),
        ("whole", "out/new", true),
        ("out", "a part/file", true),
        ("out/sub/new", "a part/new/er", true),
        ("out", "data/file", true),
        ("a part", "out/file", false),
        ("whole", "data/file", false),
        ("out", "other/file", false),
    ] {
        assert_eq!(storage.contains(&at(dir), &at(inner)).unwrap(), expected, "{dir}, {inner}");
    }
    assert!(
        storage.holds_mount_point(&at("a part")).unwrap()
            && !storage.holds_mount_point(&at("out/sub")).unwrap()
    );
    assert!(storage.is_same_file_system(&at("out/new"), &at("data")).unwrap());
    assert!(!storage.is_same_file_system(&at("out/new"), &at("whole/new")).unwrap());
    for (dir, point) in [("out", "out/mounted"), ("a part", "a part")] {
        assert_says(
            &storage.remove(&at(dir)).unwrap_err().to_string(),
            &[&format!("mounted on {}", at(point))],
        );
    }
    assert!(["data/file", "out/file", "out/sub/file"].iter().all(|name| sandbox.exists(&at(name))));
    mounts.iter().for_each(|(_, point)| run("umount", &[point]));
}
