//! `viewfs://` paths that lie above mount points.

use newt_storage::{Bare, Storage};
use newt_yarn_xml::Settings;

use crate::scratch::{Scratch, USER, assert_says};

fn view(scratch: &Scratch, entries: &[(&str, &str)]) -> Storage {
    let entry = |(key, target): &(&str, &str)| {
        (format!("fs.viewfs.mounttable.t.{key}"), scratch.at(target).to_string())
    };
    let mut overrides = Vec::from_iter(entries.iter().map(entry));
    overrides.push(("fs.defaultFS".into(), "viewfs://t".into()));
    Storage::new(Some(Settings::load(tempfile::tempdir().unwrap().path(), &overrides).unwrap()), USER)
}

#[test]
fn an_input_holds_the_mounts_below_it_and_one_location_cannot() {
    let Some(scratch) = Scratch::hdfs() else { return };
    for name in ["rest/data/own", "rest/data/a/hidden", "a/1.txt", "a/2.csv", "b/3.txt", "tmp/4.txt"] {
        scratch.put(name, "");
    }
    let links = [("link./data/a", "a"), ("link./data/more/b", "b"), ("link./data/_tmp", "tmp")];
    let with_fallback = view(&scratch, &[&links[..], &[("linkFallback", "rest")]].concat());
    let expand = |storage: &Storage, path: &str| {
        let (url, files) = storage.expand_across_mounts(path, Bare::DefaultFs).unwrap().unwrap();
        assert_eq!(url, format!("viewfs://t{path}"));
        assert_says(storage.resolve(&url, Bare::Local), "spans the view's mount point /data/");
        let names = files.iter().map(|file| &file.location.path()[scratch.root.path().len() + 1..]);
        names.collect::<Vec<_>>().join(" ")
    };
    for (path, files) in [
        ("/", "a/1.txt a/2.csv b/3.txt rest/data/own"),
        ("/data/*", "a/1.txt a/2.csv b/3.txt rest/data/own"),
        ("/data/more", "b/3.txt"),
        ("/data/*/*.txt", "a/1.txt"),
        ("/data/{_tmp,more/b}/*.txt", "b/3.txt tmp/4.txt"),
    ] {
        assert_eq!(expand(&with_fallback, path), files, "{path}");
    }
    assert_eq!(expand(&view(&scratch, &links), "/data"), "a/1.txt a/2.csv b/3.txt");
    assert_eq!(with_fallback.expand_across_mounts("/data/a/*", Bare::DefaultFs).unwrap(), None);
    assert_eq!(with_fallback.resolve("/data/a", Bare::DefaultFs).unwrap(), scratch.at("a"));
    let broken = view(&scratch, &[links[0], ("link./data/gone", "gone")]);
    assert_says(broken.expand_across_mounts("/data", Bare::DefaultFs), "gone: no such file");
}
