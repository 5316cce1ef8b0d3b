//! Lengths, modes, the trash and quotas, on a healthy cluster.

use newt_storage::Location;

use super::tools::{Shell, storage_with};
use crate::cluster_faults::own_cluster::OwnCluster;
use crate::harness::Sandbox;

pub fn open_files_are_read_as_far_as_they_are_flushed(cluster: &OwnCluster, sandbox: &Sandbox) {
    let (mut shell, storage, file) = (Shell::shared(cluster), sandbox.storage(), sandbox.hdfs("in/log"));
    storage.create_dir_all(&sandbox.hdfs("in")).unwrap();
    let mut lines = 0;
    // The NameNode hears only of the first flush in each block. The last two flushes are in the second block.
    for more in [0, 1000, 500, 400_000, 7] {
        shell.run(&format!("hflush {} {more}", file.path()));
        lines += more;
        let text = shell.run(&format!("dfs -cat {file}"));
        assert_eq!(text.len(), lines * 11);
        assert!(sandbox.read(&file) == text, "after {lines} lines");
        let entry = storage.stat(&file).unwrap().unwrap();
        assert_eq!((entry.length, entry.stamp), (text.len() as u64, storage.open(&file).unwrap().stamp()));
        assert_eq!(storage.list(&sandbox.hdfs("in")).unwrap(), [entry]);
    }
    assert!(shell.run(&format!("dfs -stat %b {file}")).trim().parse::<usize>().unwrap() < lines * 11);
    sandbox.run("copy --output out").option("input", sandbox.hdfs("in")).exits(0);
    assert_eq!(sandbox.parts(&sandbox.file("out")).concat().len(), lines * 11);
}

pub fn modes_and_acls_are_those_of_hadoops_client(cluster: &OwnCluster, sandbox: &Sandbox) {
    let mut shell = Shell::shared(cluster);
    let input = sandbox.hdfs("input");
    sandbox.write(&input, "a b\n");
    let team = "default:group:team:rwx,default:other::---";
    for (name, umask, acl) in
        [("private", "077", None), ("shared", "u=rwx,g=rwx,o=rx", None), ("team", "077", Some(team))]
    {
        let dir = sandbox.hdfs(name);
        shell.run(&format!("dfs -mkdir {dir}"));
        shell.run(&format!("dfs -chgrp {name} {dir}"));
        acl.inspect(|acl| drop(shell.run(&format!("dfs -setfacl -m {acl} {dir}"))));
        let settings =
            [&format!("fs.permissions.umask-mode={umask}"), "dfs.blocksize=3m", "dfs.replication=1"];
        let options = settings.map(|setting| format!("-D {setting}")).join(" ");
        shell.run(&format!("dfs {options} -mkdir -p {dir}/theirs/deep"));
        shell.run(&format!("dfs {options} -cp {input} {dir}/theirs/deep/file"));

        let storage = storage_with(cluster, &sandbox.cluster().user, &settings);
        storage.create_dir_all(&dir.join("ours/deep")).unwrap();
        storage.write(&dir.join("ours/deep/file"), b"a b\n").unwrap();
        let mut pairs =
            vec![("theirs", "ours"), ("theirs/deep", "ours/deep"), ("theirs/deep/file", "ours/deep/file")];
        // One job of each kind, since their parts take different ways into the output.
        let job = match name {
            "private" => Some(("copy", "job/part-00000")),
            "team" => Some(("mill --rounds 1", "job/part-00000")),
            _ => None,
        };
        if let Some((program, part)) = job {
            let job = sandbox.submit(program).words("--containers 1").words(&options);
            job.option("input", &input).option("output", dir.join("job")).exits(0);
            pairs.extend([
                ("theirs/deep", "job"),
                ("theirs/deep/file", part),
                ("theirs/deep/file", "job/_SUCCESS"),
            ]);
        }
        let mut describe = |at: Location| {
            let acl = shell.run(&format!("dfs -getfacl {at}"));
            shell.run(&format!("dfs -stat %a,%o,%r {at}")) + acl.split_once('\n').unwrap().1
        };
        for (theirs, ours) in pairs {
            assert_eq!(describe(dir.join(ours)), describe(dir.join(theirs)), "{name}/{ours}");
        }
        let mode = match name {
            "private" => "600",
            "shared" => "664",
            _ => "660",
        };
        assert!(describe(dir.join("ours/deep/file")).starts_with(&format!("{mode},3145728,1\n")), "{name}");
    }
}

pub fn the_trash_is_laid_out_as_by_hadoops_shell(cluster: &OwnCluster, sandbox: &Sandbox) {
    let (mut shell, original, aside) = (Shell::shared(cluster), sandbox.hdfs("out"), sandbox.hdfs("aside"));
    let storage = storage_with(cluster, &sandbox.cluster().user, &["fs.trash.interval=0.5"]);
    let trash = storage.home().unwrap().join(".Trash/Current").join(sandbox.hdfs("").path());
    sandbox.write(&aside, "first");
    assert!(!sandbox.storage().move_to_trash(&aside, &original).unwrap() && sandbox.exists(&aside));
    assert!(storage.move_to_trash(&aside, &original).unwrap() && !sandbox.exists(&aside));
    assert_eq!(sandbox.read(&trash.join("out")), "first");
    assert_eq!(shell.run(&format!("dfs -stat %a {trash}")), "700\n");

    // The name is taken, and then a file is in a parent's place.
    for original in [original.clone(), original.join("inner")] {
        sandbox.write(&aside, "later");
        assert!(storage.move_to_trash(&aside, &original).unwrap());
    }
    sandbox.write(&sandbox.hdfs("theirs"), "");
    shell.run(&format!("dfs -D fs.trash.interval=1 -rm {}", sandbox.hdfs("theirs")));
    let names = sandbox.list(&trash);
    assert_eq!((names.len(), &*names[0], &*names[3]), (4, "out", "theirs"), "{names:?}");
    assert_eq!(
        [trash.join(&names[1]), trash.join(&names[2]).join("inner")].map(|at| sandbox.read(&at)),
        ["later"; 2]
    );
    assert!(!storage.move_to_trash(&trash, &trash).unwrap());
    assert!(storage.move_to_trash(&storage.home().unwrap(), &storage.home().unwrap()).is_err());
}

pub fn quotas_are_reported_as_full(cluster: &OwnCluster, sandbox: &Sandbox) {
    let (mut shell, storage, dir) = (Shell::shared(cluster), sandbox.storage(), sandbox.hdfs(""));
    storage.create_dir(&dir).unwrap();
    shell.run(&format!("dfsadmin -setSpaceQuota 9m {dir}"));
    shell.run(&format!("dfsadmin -setQuota 2 {dir}"));
    let too_large = storage_with(cluster, &sandbox.cluster().user, &["dfs.blocksize=200t"]);
    for outcome in [
        storage.write(&dir.join("file"), &vec![0; 5 << 20]),
        storage.create_dir(&dir.join("dir")),
        // No DataNode has room for such a block.
        too_large.write(&storage.home().unwrap().join("huge"), b"x"),
    ] {
        let error = outcome.unwrap_err();
        assert!(error.is_full() && !error.is_transient(), "{error}");
    }
}
