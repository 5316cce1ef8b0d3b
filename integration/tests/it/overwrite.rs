//! `--overwrite` and the commit must destroy nothing that the user needs, however its path is spelled.

use std::fs;
use std::os::unix::fs::symlink;

use crate::harness::{Load, Sandbox, assert_says};
use crate::mounts::Mounts;

const COUNT: &str = "wordcount --overwrite";

#[test]
fn an_input_is_known_through_links_and_bind_mounts() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("data/sub/in"), "precious\n");
    symlink("data", sandbox.path().join("link")).unwrap();
    symlink("data/sub/in", sandbox.path().join("file-link")).unwrap();
    let script = "mkdir alias inner; mount --bind data alias; mount --bind data/sub inner";
    let Some(mounts) = Mounts::new(&sandbox, script) else { return };
    for (input, output) in [
        ("link/sub/in", "data"),
        ("data/sub", "link/sub"),
        ("file-link", "data"),
        ("alias/sub/in", "data"),
        ("data/sub/in", "alias/sub"),
        ("inner/in", "data"),
    ] {
        let job = sandbox.run(COUNT).option("input", input).option("output", output).under(mounts.launcher());
        assert_says(&job.exits(1).error(), &["holds the job's input"]);
    }
    assert_eq!(sandbox.read(&sandbox.file("data/sub/in")), "precious\n");
}

#[test]
fn a_job_directory_is_known_through_a_link() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "word\n");
    fs::create_dir_all(sandbox.path().join("out/job")).unwrap();
    symlink("out", sandbox.path().join("link")).unwrap();
    symlink("out/job", sandbox.path().join("job")).unwrap();
    for places in [
        "--job-dir link/new --output out",
        "--job-dir job --output out",
        "--job-dir job --output out/job/files",
    ] {
        let ended = sandbox.newt("run wordcount --input in --overwrite --json").words(places).exits(1);
        assert_says(&ended.error(), &["must not lie inside one another"]);
    }
}

#[test]
fn a_commit_that_is_bound_to_fail_is_refused_at_the_start() {
    let sandbox = Sandbox::local(Load::Light);
    symlink("nothing", sandbox.path().join("dangling")).unwrap();
    let script = "mkdir -p point full frozen above/deep; mount -t tmpfs none above/deep; touch a.svg b.svg; mount --bind a.svg b.svg; \
                  mount -t tmpfs -o size=64k none point; mount -t tmpfs -o size=64k none full; \
                  mount -t tmpfs -o ro none frozen";
    let Some(mounts) = Mounts::new(&sandbox, script) else { return };
    mounts.fill("full/ballast");
    for (options, why) in [
        ("--output point --overwrite", "is a mount point"),
        ("--output above --overwrite", "or holds one"),
        ("--output dangling", "symbolic link to nothing"),
        ("--output frozen/new/out", "cannot be written"),
        ("--output full/out", "cannot be written"),
        ("--plot full/p.svg", "cannot be written"),
        ("--plot b.svg", "is a mount point"),
    ] {
        let ended = sandbox.run("cg --laplace 2").words(options).under(mounts.launcher()).exits(1);
        assert_says(&ended.error(), &[why]);
    }
    assert!(!sandbox.exists(&sandbox.file("jobs")));
}

#[test]
fn an_input_on_hdfs_is_known_under_another_name_of_its_namenode() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let (input, output) = (sandbox.hdfs("d/in"), sandbox.hdfs("d"));
    sandbox.write(&input, "precious\n");
    let alias = |at: &newt_storage::Location| at.to_string().replace("127.0.0.1", "localhost");
    assert_ne!(alias(&input), input.to_string());
    for job in [sandbox.run(COUNT), sandbox.submit(COUNT)] {
        let ended = job.option("input", alias(&input)).option("output", &output).exits(1);
        assert_says(&ended.error(), &["holds the job's input"]);
    }
    let job = sandbox.submit(COUNT).option("input", &input).option("output", alias(&sandbox.hdfs("jobs")));
    assert_says(&job.exits(1).error(), &["must not lie inside one another"]);
    assert_eq!(sandbox.read(&input), "precious\n");
}

#[test]
fn what_is_replaced_on_hdfs_goes_to_the_trash_where_that_is_on() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    sandbox.write(&sandbox.hdfs("in"), "word\n");
    let trash = sandbox.storage().home().unwrap().join(".Trash/Current");
    for (name, is_submitted, minutes) in [("off", false, 0), ("local", false, 60), ("yarn", true, 60)] {
        let output = sandbox.hdfs(name);
        sandbox.write(&output.join("old"), "precious");
        let job = if is_submitted { sandbox.submit(COUNT) } else { sandbox.run(COUNT) };
        let job = job.option("input", sandbox.hdfs("in")).option("output", &output);
        job.arg("-D").arg(format!("fs.trash.interval={minutes}")).exits(0);
        assert!(!sandbox.exists(&output.join("old")) && sandbox.parts(&output).concat().contains("word"));
        let trashed = sandbox.storage().read(&trash.join(output.path()).join("old")).ok();
        assert_eq!(trashed, (minutes > 0).then(|| b"precious".to_vec()), "{name}");
    }
    assert!(!sandbox.list(&sandbox.hdfs("")).iter().any(|name| name.starts_with('.')));
}
