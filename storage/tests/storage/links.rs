//! Symbolic links on local disk.

use std::os::unix::fs::symlink;

use crate::scratch::{Scratch, assert_says};

fn link(scratch: &Scratch, name: &str, target: &str) {
    scratch.storage.create_dir_all(&scratch.at(name).join("..")).unwrap();
    symlink(target, scratch.at(name).path()).unwrap();
}

#[test]
fn a_loop_is_an_error_that_names_the_link() {
    for (links, named) in [
        (&[("in/self", ".")][..], "in/self"),
        (&[("in/sub/up", "../..")], "in/sub/up"),
        (&[("in/a", "b"), ("in/b", "a")], "in/a"),
        (&[("in/a/to-b", "../b"), ("in/b/to-a", "../a")], "in/a/to-b/to-a"),
        (&[("in/out", "../other"), ("other/back", "../in")], "in/out/back"),
    ] {
        let (scratch, elsewhere) = (Scratch::local(), Scratch::local());
        scratch.put("in/file", "x");
        links.iter().for_each(|(name, target)| link(&scratch, name, target));
        let message = format!("{}: this symbolic link leads into a loop", scratch.at(named));
        assert_says(scratch.storage.expand(&scratch.at("in")), &message);
        assert_says(scratch.storage.expand(&scratch.at("in/*")), &message);
        assert_says(scratch.storage.copy(&scratch.at("in"), &elsewhere.at("copy")), &message);
    }
}

#[test]
fn two_links_to_one_directory_are_no_loop() {
    let scratch = Scratch::local();
    scratch.put("data/file", "x");
    for (name, target) in [("in/a", "../data"), ("in/b", "a"), ("in/.hidden", "."), ("in/c", "../data/file")]
    {
        link(&scratch, name, target);
    }
    assert_eq!(scratch.storage.expand(&scratch.at("in")).unwrap().len(), 3);
}

#[test]
fn containment_sees_through_links() {
    let scratch = Scratch::local();
    scratch.put("out/sub/file", "x");
    scratch.put("outer/file", "x");
    for (name, target) in [
        ("alias", "out"),
        ("deep", "out/sub"),
        ("file", "deep/file"),
        ("dangling", "out/new"),
        ("out/away", "../outer"),
    ] {
        link(&scratch, name, target);
    }
    for (dir, at, expected) in [
        ("out", "alias", true),
        ("alias", "out/sub/file", true),
        ("out", "deep/new/er", true),
        ("out", "file", true),
        ("out", "dangling/x", true),
        ("alias/new", "dangling/x", true),
        ("out", "alias/away/file", true),
        ("out", "outer/file", false),
        ("deep", "out", false),
        ("out/new", "alias/newer", false),
    ] {
        assert_eq!(
            scratch.storage.contains(&scratch.at(dir), &scratch.at(at)).unwrap(),
            expected,
            "{dir}, {at}"
        );
    }
    assert_says(scratch.storage.copy(&scratch.at("out"), &scratch.at("deep/copy")), "in the original");
}
