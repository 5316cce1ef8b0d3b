//! Locations and errors. Nothing here connects anywhere.

use std::io;

use newt_storage::{Bare, Error, Location, Storage};
use newt_yarn_xml::Settings;

use crate::scratch::{Scratch, assert_says};

fn with_default_fs(url: &str) -> Storage {
    let dir = tempfile::tempdir().unwrap();
    Storage::new(Some(Settings::load(dir.path(), &[("fs.defaultFS".into(), url.into())]).unwrap()), "ann")
}

#[test]
fn paths_resolve_and_round_trip() {
    let storage = with_default_fs("hdfs://localhost:9000/");
    let here = std::env::current_dir().unwrap().display().to_string();
    for (text, bare, expected) in [
        ("/a//b/./c/../", Bare::Local, "/a/b"),
        ("a:b", Bare::Local, &format!("{here}/a:b")),
        ("/../a", Bare::DefaultFs, "hdfs://localhost:9000/a"),
        ("a", Bare::DefaultFs, "hdfs://localhost:9000/user/ann/a"),
        ("hdfs:///a %20#?õ", Bare::Local, "hdfs://localhost:9000/a %20#?õ"),
        ("HDFS://ns", Bare::Local, "hdfs://ns/"),
        ("file:///a%20", Bare::DefaultFs, "/a%20"),
        ("file:/a", Bare::DefaultFs, "/a"),
    ] {
        let location = storage.resolve(text, bare).unwrap();
        assert_eq!(location.to_string(), expected);
        let json = serde_json::to_string(&location).unwrap();
        assert_eq!(serde_json::from_str::<Location>(&json).unwrap(), location);
    }
    assert_eq!(with_default_fs("file:///").resolve("/a", Bare::DefaultFs).unwrap().to_string(), "/a");
}

#[test]
fn unusable_paths_say_why() {
    let storage = Storage::new(None, "ann");
    assert_says(storage.resolve("hdfs:///a", Bare::Local), "HADOOP_CONF_DIR");
    assert_says(storage.resolve("s3a://bucket/a", Bare::Local), "s3a:// is not supported");
    assert_says(storage.resolve("file://data/a", Bare::Local), "file:///absolute/path");
    assert_says(storage.resolve("hdfs://host:port/a", Bare::Local), "not a host and port");
    assert_says(storage.resolve("", Bare::Local), "empty");
    assert_says(with_default_fs("viewfs://all").resolve("a", Bare::DefaultFs), "mounttable.all");
    assert_says(with_default_fs("file:///").resolve("hdfs:///a", Bare::Local), "fs.defaultFS");
    for scheme in ["s3a", "abfs", "ofs"] {
        let foreign = with_default_fs(&format!("{scheme}://user@store/"));
        for outcome in [foreign.home(), foreign.resolve("a", Bare::DefaultFs)] {
            assert_says(outcome, &format!("cannot use {scheme}://; give -D fs.defaultFS=hdfs://"));
        }
    }
    assert_says("relative".parse::<Location>(), "expected /path");
    assert_says(storage.expand(&"/dev/null".parse().unwrap()), "pipe or a device");
}

#[test]
fn locations_compare_by_whole_names() {
    let at = |text: &str| text.parse::<Location>().unwrap();
    assert!(at("/a/b").starts_with(&at("/a")) && at("/a").starts_with(&at("/")));
    assert!(!at("/ab").starts_with(&at("/a")) && !at("hdfs://ns/a").starts_with(&at("/a")));
    assert_eq!((at("hdfs://ns/a").parent(), at("hdfs://ns").parent()), (Some(at("hdfs://ns/")), None));
}

#[test]
fn errors_are_found_through_wrappers() {
    #[derive(Debug, thiserror::Error)]
    #[error("outer")]
    struct Outer(#[source] io::Error);

    let scratch = Scratch::local();
    let error = scratch.storage.read(&scratch.at("missing")).unwrap_err();
    assert!(Error::find(&Outer(io::Error::other(io::Error::from(error)))).unwrap().is_not_found());
    assert!(Error::find(&Outer(io::ErrorKind::NotFound.into())).is_none());
}
