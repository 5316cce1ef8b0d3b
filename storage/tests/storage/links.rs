//! Symbolic links on local disk.

use std::os::unix::fs::symlink;

use crate::place::{Place, assert_says};

fn link(place: &Place, name: &str, target: &str) {
    place.storage.create_dir_all(&place.at(name).join("..")).unwrap();
    symlink(target, place.at(name).path()).unwrap();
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
        let (place, elsewhere) = (Place::local(), Place::local());
        place.put("in/file", "x");
        links.iter().for_each(|(name, target)| link(&place, name, target));
        let message = format!("{}: this symbolic link leads into a loop", place.at(named));
        assert_says(place.storage.expand(&place.at("in")), &message);
        assert_says(place.storage.expand(&place.at("in/*")), &message);
        assert_says(place.storage.copy(&place.at("in"), &elsewhere.at("copy")), &message);
    }
}

#[test]
fn two_links_to_one_directory_are_no_loop() {
    let place = Place::local();
    place.put("data/file", "x");
    for (name, target) in [("in/a", "../data"), ("in/b", "a"), ("in/.hidden", "."), ("in/c", "../data/file")]
    {
        link(&place, name, target);
    }
    assert_eq!(place.storage.expand(&place.at("in")).unwrap().len(), 3);
}

#[test]
fn containment_sees_through_links() {
    let place = Place::local();
    place.put("out/sub/file", "x");
    place.put("outer/file", "x");
    for (name, target) in [
        ("alias", "out"),
        ("deep", "out/sub"),
        ("file", "deep/file"),
        ("dangling", "out/new"),
        ("out/away", "../outer"),
    ] {
        link(&place, name, target);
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
        assert_eq!(place.storage.contains(&place.at(dir), &place.at(at)).unwrap(), expected, "{dir}, {at}");
    }
    assert_says(place.storage.copy(&place.at("out"), &place.at("deep/copy")), "in the original");
}
