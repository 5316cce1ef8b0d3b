//! What must hold alike on both file systems.

use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;

use newt_storage::{Error, Input, InputFile, Storage};

use crate::foreign::tables_with_a_log_are_refused;
use crate::place::{Place, assert_says, pattern};

macro_rules! on_both {
    ($($name:ident),* $(,)?) => {
        mod local {
            $(#[test] fn $name() { super::$name(&super::Place::local()) })*
        }
        mod hdfs {
            $(#[test] fn $name() { if let Some(place) = super::Place::hdfs() { super::$name(&place) } })*
        }
    };
}

on_both!(
    files_round_trip_under_any_name,
    readers_seek_and_stay_in_range,
    nothing_creates_parents,
    wrong_kinds_are_refused,
    rename_never_overwrites,
    one_of_many_renames_wins,
    removal_fences_an_open_writer,
    patterns_expand,
    tables_with_a_log_are_refused,
    trees_copy_to_local_disk_and_back,
    private_directories_keep_others_out,
    shares_hold_every_line,
    stamps_follow_the_file_and_not_its_name,
    works_in_spawn_blocking,
);

fn files_round_trip_under_any_name(place: &Place) {
    let names = ["%41", "a b#c?d", "empty", "õ ü 中"];
    for name in names {
        place.put(name, "an older and longer text");
        place.put(name, if name == "empty" { "" } else { name });
    }
    let entries = place.storage.list(&place.root).unwrap();
    assert_eq!(entries.iter().map(|entry| entry.location.name()).collect::<Vec<_>>(), names);
    for entry in entries {
        let name = entry.location.name();
        assert_eq!(place.text(name), if name == "empty" { "" } else { name });
        assert_eq!(entry.length, place.text(name).len() as u64);
        assert!(!entry.is_dir && entry.modified_ms > 1_600_000_000_000);
        assert_eq!(place.storage.stat(&entry.location).unwrap(), Some(entry));
    }
}

fn readers_seek_and_stay_in_range(place: &Place) {
    let bytes = pattern(3_000_000);
    let at = place.at("big");
    let mut writer = place.storage.create(&at).unwrap();
    bytes[..500_000].chunks(7).for_each(|piece| writer.write_all(piece).unwrap());
    writer.write_all(&bytes[500_000..]).unwrap();
    writer.finish_unsynced().unwrap();

    let rest = |reader: &mut dyn Read| {
        let mut rest = Vec::new();
        reader.read_to_end(&mut rest).unwrap();
        rest
    };
    let mut reader = place.storage.open(&at).unwrap();
    assert_eq!(reader.length(), 3_000_000);
    assert!(rest(&mut reader) == bytes);
    reader.seek(SeekFrom::End(-10)).unwrap();
    assert_eq!(rest(&mut reader), bytes[2_999_990..]);
    reader.seek(SeekFrom::Start(5)).unwrap();
    reader.read_exact(&mut [0; 10]).unwrap();
    assert_eq!(reader.seek(SeekFrom::Current(1_000_000)).unwrap(), 1_000_015);
    assert!(rest(&mut reader) == bytes[1_000_015..]);
    reader.seek(SeekFrom::Start(u64::MAX)).unwrap();
    assert_eq!(rest(&mut reader), b"");
    assert!(reader.seek(SeekFrom::End(-3_000_001)).is_err());

    let mut reader = place.storage.open_range(&at, 1000..200_000).unwrap();
    assert_eq!(reader.length(), 199_000);
    assert!(rest(&mut reader) == bytes[1000..200_000]);
    reader.seek(SeekFrom::Start(198_000)).unwrap();
    assert_eq!(rest(&mut reader), bytes[199_000..200_000]);
    assert_eq!(rest(&mut place.storage.open_range(&at, 2_999_999..4_000_000).unwrap()), bytes[2_999_999..]);
    assert_eq!(rest(&mut place.storage.open_range(&at, 4_000_000..5_000_000).unwrap()), b"");
}

fn nothing_creates_parents(place: &Place) {
    let storage = &place.storage;
    let file = place.put("file", "x");
    place.put("other", "x");
    for orphan in [place.at("gone/x"), place.at("other/x")] {
        for result in [
            storage.write(&orphan, b"x"),
            storage.create_dir(&orphan),
            storage.rename(&file, &orphan),
            storage.replace(&file, &orphan),
            storage.copy(&file, &orphan),
            storage.rename(&orphan, &place.at("new")),
            storage.open(&orphan).map(drop),
            storage.list(&orphan).map(drop),
        ] {
            let error = result.unwrap_err();
            assert!(error.is_not_found() && !error.is_transient(), "{error}");
            assert_says(Err::<(), _>(error), &orphan.to_string());
        }
        assert_eq!(storage.stat(&orphan).unwrap(), None);
        storage.remove(&orphan).unwrap();
    }
    assert!(place.exists("file") && !place.exists("gone"));
}

fn wrong_kinds_are_refused(place: &Place) {
    let storage = &place.storage;
    let (file, dir) = (place.put("file", "x"), place.at("dir"));
    storage.create_dir(&dir).unwrap();
    storage.create_dir(&dir).unwrap();
    assert!(storage.create_dir(&file).unwrap_err().is_already_exists());
    assert!(storage.create_dir_all(&file).unwrap_err().is_already_exists());
    assert!(storage.create(&dir).unwrap_err().is_already_exists());
    assert_says(storage.open(&dir), "is a directory");
    assert_says(storage.list(&file), "not a directory");
    assert_says(storage.replace(&file, &dir), "is a directory");
    assert_says(storage.replace(&dir, &file), "is a directory");
    assert_says(storage.copy(&dir, &dir.join("inner")), "in the original");
    assert!(!storage.rename(&dir, &dir.join("inner")).unwrap_err().is_transient());
    assert_eq!(place.text("file"), "x");
}

fn rename_never_overwrites(place: &Place) {
    let storage = &place.storage;
    for name in ["file", "other", "dir/x", "full/x"] {
        place.put(name, name);
    }
    storage.create_dir(&place.at("empty")).unwrap();
    for from in ["file", "dir"] {
        for to in ["other", "full", "empty", from] {
            let error = storage.rename(&place.at(from), &place.at(to)).unwrap_err();
            assert!(error.is_already_exists(), "{error}");
        }
    }
    storage.rename(&place.at("dir"), &place.at("full/moved")).unwrap();
    storage.replace(&place.at("file"), &place.at("other")).unwrap();
    storage.replace(&place.at("other"), &place.at("new")).unwrap();
    assert_eq!([place.text("full/moved/x"), place.text("new")], ["dir/x", "file"]);
    assert!(!place.exists("dir") && !place.exists("file"));
}

fn one_of_many_renames_wins(place: &Place) {
    let rivals: Vec<_> = (0..6).map(|rival| place.put(&rival.to_string(), rival.to_string())).collect();
    let results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = rivals
            .iter()
            .map(|rival| scope.spawn(|| place.storage.rename(rival, &place.at("won"))))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let winner: usize = place.text("won").parse().unwrap();
    for (rival, result) in results.iter().enumerate() {
        assert!(result.as_ref().map_or_else(Error::is_already_exists, |()| rival == winner));
    }
}

fn removal_fences_an_open_writer(place: &Place) {
    place.put("staging/deep/old", "x");
    let mut writer = place.storage.create(&place.at("staging/new")).unwrap();
    writer.write_all(b"late").unwrap();
    place.storage.remove(&place.at("staging")).unwrap();
    assert!(writer.finish().unwrap_err().is_not_found());
    assert!(!place.exists("staging"));
}

fn patterns_expand(place: &Place) {
    for name in [
        "d/a.txt",
        "d/b.csv",
        "d/õ.txt",
        "d/_SUCCESS",
        "d/.a.crc",
        "d/_tmp/x",
        "d/sub/c.txt",
        "{x}/[a]",
        "{x}/a",
    ] {
        place.put(name, "");
    }
    let expand = |pattern: &str| {
        let files = place.storage.expand(&place.at(pattern))?;
        let names = files.iter().map(|file| &file.location.path()[place.root.path().len() + 1..]);
        Ok::<_, Error>(names.collect::<Vec<_>>().join(" "))
    };
    let all = "d/a.txt d/b.csv d/sub/c.txt d/õ.txt";
    for (pattern, files) in [
        ("d", all),
        ("d/*", all),
        ("d/_SUCCESS", "d/_SUCCESS"),
        ("d/_*", "d/_SUCCESS d/_tmp/x"),
        ("d/?.txt", "d/a.txt d/õ.txt"),
        ("d/[^aõ].*", "d/b.csv"),
        ("*/*/c.txt", "d/sub/c.txt"),
        ("d/{sub/c,a,{a,z}}.txt", "d/a.txt d/sub/c.txt"),
        ("{x}/[a]", "{x}/[a]"),
        ("{x}/[a-b]", "{x}/a"),
    ] {
        assert_eq!(expand(pattern).unwrap(), files, "{pattern}");
    }
    place.storage.create_dir(&place.at("empty")).unwrap();
    for pattern in ["missing", "missing/*", "d/*.gz", "d/a.txt/*", "{x}/missing", "empty"] {
        assert!(expand(pattern).unwrap_err().is_not_found(), "{pattern}");
    }
    assert_says(expand("d/{a"), "not closed");
    assert_says(expand("d/**/c.txt"), "** is not supported");
    assert_says(expand(&"{a,b}".repeat(30)), "choices");
}

fn trees_copy_to_local_disk_and_back(place: &Place) {
    let local = Place::local();
    place.put("tree/_SUCCESS", "");
    place.put("tree/sub/big", pattern(2_500_000));
    place.storage.copy(&place.at("tree"), &local.at("copy")).unwrap();
    place.storage.copy(&local.at("copy"), &place.at("back")).unwrap();
    assert!(place.exists("back/_SUCCESS"));
    assert!(place.storage.read(&place.at("back/sub/big")).unwrap() == pattern(2_500_000));
}

fn private_directories_keep_others_out(place: &Place) {
    place.storage.create_dir(&place.at("old")).unwrap();
    for dir in [place.at("old"), place.at("a/b/new")] {
        place.storage.create_private_dir(&dir).unwrap();
        if let Some(path) = dir.as_local() {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        } else {
            let stranger = Storage::new(None, "stranger");
            assert!(!stranger.list(&dir.parent().unwrap()).unwrap().is_empty());
            assert!(!stranger.list(&dir).unwrap_err().is_transient());
            assert_says(stranger.list(&dir), "Permission denied");
            place.storage.write(&dir.join("file"), b"x").unwrap();
            assert_says(stranger.open(&dir.join("file")), "Permission denied");
        }
    }
}

fn shares_hold_every_line(place: &Place) {
    let text: String = (0..200_000).map(|number| format!("{number}\r\n")).collect();
    let file = InputFile {
        name: "numbers".into(),
        location: place.put("numbers", &text),
        length: text.len() as u64,
    };
    let input = Input::new(place.storage.clone(), vec![file]);
    let mut expected = text.lines();
    for part in 0..7 {
        let mut lines = input.share(part, 7);
        while let Some(line) = lines.next_line().unwrap() {
            assert_eq!(line.bytes, expected.next().unwrap().as_bytes());
        }
    }
    assert_eq!(expected.next(), None);
}

fn stamps_follow_the_file_and_not_its_name(place: &Place) {
    let storage = &place.storage;
    let stamp = |name| storage.stat(&place.at(name)).unwrap().unwrap().stamp;
    let (file, other) = (place.put("file", "old"), place.put("other", "new"));
    let (old, new, reader) = (stamp("file"), stamp("other"), storage.open(&file).unwrap());
    assert_eq!((reader.stamp(), reader.current_stamp().unwrap()), (old, old));
    storage.replace(&other, &file).unwrap();
    assert!(old.id != new.id && stamp("file").id == new.id);
    assert_eq!((reader.stamp(), reader.current_stamp().unwrap().id), (old, old.id));
    assert_eq!(storage.open(&file).unwrap().stamp(), stamp("file"));
}

fn works_in_spawn_blocking(place: &Place) {
    let at = place.at("file");
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let task = runtime.spawn_blocking(move || {
        let storage = Storage::new(None, crate::place::USER);
        storage.write(&at, b"text").and_then(|()| storage.read(&at))
    });
    assert_eq!(runtime.block_on(task).unwrap().unwrap(), b"text");
}
