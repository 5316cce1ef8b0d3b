//! What cannot be shipped is refused before a job starts.

use std::os::unix::fs::symlink;

use tar::EntryType::{Link, Regular, Symlink};

use super::printed;
use crate::harness::archives::{TREE, gzip, tar, zip};
use crate::harness::{Load, Sandbox, assert_says};

#[test]
fn bad_names_and_variables_are_bad_usage() {
    let sandbox = Sandbox::local(Load::Light);
    ["a", "b", "x/a", "y/a"].into_iter().for_each(|name| sandbox.write(&sandbox.file(name), ""));
    sandbox.write(&sandbox.file("t.tar"), tar(&TREE));
    for (words, expected) in [
        ("--env UNSET", "UNSET is not set here"),
        ("--env =1", "expected NAME=VALUE"),
        ("--env CONTAINER_ID=1", "sets CONTAINER_ID"),
        ("--files missing", "missing does not exist"),
        ("--files [ab]#c", "is several files"),
        ("--files a#", "cannot be shipped"),
        ("--files a#/etc/a", "cannot be shipped"),
        ("--files .", "cannot be shipped"),
        ("--archives t.tar#../t", "cannot be shipped"),
        ("--files a,x/a", "x/a would be shipped as a;"),
        ("--files x,y#x", "y/a would be shipped as x/a;"),
        ("--files a,b#a/b", "where a/b is shipped"),
        ("--files b#t/b --archives t.tar#t", "where t/b is shipped"),
        ("--files x --archives t.tar#x", "t.tar would be shipped as x;"),
    ] {
        assert_says(&sandbox.run("shell --script true").words(words).exits(2).error(), &[expected]);
    }
    symlink("nowhere", sandbox.path().join("y/broken")).unwrap();
    assert_says(&sandbox.run("shell --script true --files y").exits(1).error(), &["--files", "y/broken"]);
    let overwriting = sandbox.run("shell --script true --files x --output x --overwrite");
    assert_says(&overwriting.exits(1).error(), &["--overwrite would delete"]);
    assert!(!sandbox.exists(&sandbox.file("jobs")));
}

#[test]
fn an_archive_is_checked_whole_before_the_job_has_a_directory() {
    let sandbox = Sandbox::local(Load::Light);
    let link = |name, target| (Symlink, name, 0o777, target);
    let file = |name| (Regular, name, 0o644, "x");
    let (whole, outside) = (gzip(&tar(&TREE)), "leads outside its directory");
    for (name, bytes, expected) in [
        ("up.tar", tar(&[file("a/../../escaped")]), outside),
        ("up.zip", zip(&[file("../escaped")]), outside),
        ("link.tar", tar(&[link("up", ".."), file("up/escaped")]), outside),
        ("chain.tar", tar(&[link("here", "."), link("here/up", ".."), file("up/escaped")]), outside),
        ("loop.tar", tar(&[link("a", "b"), link("b", "a"), file("a/x")]), outside),
        ("hard.tar", tar(&[link("up", ".."), (Link, "hard", 0o644, "up/other")]), outside),
        ("link.zip", zip(&[link("up", "../other")]), outside),
        ("cut.tar", tar(&TREE)[..1030].to_vec(), "ends within its entry bin/run"),
        ("cut.tgz", whole[..whole.len() - 4].to_vec(), ""),
        ("text.zip", b"text".to_vec(), ""),
    ] {
        sandbox.write(&sandbox.file(name), bytes);
        let error = sandbox.run("shell --script true").option("archives", name).exits(1).error();
        assert_says(&error, &["--archives: cannot unpack", name, expected]);
    }
    assert!(!sandbox.exists(&sandbox.file("jobs")));

    // A Python environment has links like these.
    let links =
        [link("python", "/bin/sh"), link("lib64", "lib"), file("lib64/b"), (Link, "c", 0o644, "lib/a")];
    sandbox
        .write(&sandbox.file("env.tar"), tar(&[&[file("./lib/a"), file("/absolute")][..], &links].concat()));
    let job = sandbox.run("shell --archives env.tar#env");
    let script = "cd env; ./python -c 'cat lib/a lib/b c absolute'";
    assert_eq!(printed(&job.option("script", script).exits(0)), "xxxx");
}
