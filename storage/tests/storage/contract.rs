//! What must hold alike on both file systems.

use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;

use newt_storage::{Error, Input, InputFile, Storage};

use crate::scratch::{Scratch, assert_says, pattern};
use crate::unsupported::tables_with_a_log_are_refused;

macro_rules! on_both {
    ($($name:ident),* $(,)?) => {
        mod local {
            $(#[test] fn $name() { super::$name(&super::Scratch::local()) })*
        }
        mod hdfs {
            $(#[test] fn $name() { if let Some(scratch) = super::Scratch::hdfs() { super::$name(&scratch) } })*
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

fn files_round_trip_under_any_name(scratch: &Scratch) {
    let names = ["%41", "a b#c?d", "empty", "õ ü 中"];
    for name in names {
        scratch.put(name, "an older and longer text");
        scratch.put(name, if name == "empty" { "" } else { name });
    }
    let entries = scratch.storage.list(&scratch.root).unwrap();
    assert_eq!(entries.iter().map(|entry| entry.location.name()).collect::<Vec<_>>(), names);
    for entry in entries {
        let name = entry.location.name();
        assert_eq!(scratch.text(name), if name == "empty" { "" } else { name });
        assert_eq!(entry.length, scratch.text(name).len() as u64);
        assert!(!entry.is_dir && entry.modified_ms > 1_600_000_000_000);
        assert_eq!(scratch.storage.stat(&entry.location).unwrap(), Some(entry));
    }
}

fn readers_seek_and_stay_in_range(scratch: &Scratch) {
    let bytes = pattern(3_000_000);
    let at = scratch.at("big");
    let mut writer = scratch.storage.create(&at).unwrap();
    bytes[..500_000].chunks(7).for_each(|piece| writer.write_all(piece).unwrap());
    writer.write_all(&bytes[500_000..]).unwrap();
    writer.finish_unsynced().unwrap();

    let rest = |reader: &mut dyn Read| {
        let mut rest = Vec::new();
        reader.read_to_end(&mut rest).unwrap();
        rest
    };
    let mut reader = scratch.storage.open(&at).unwrap();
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

    let mut reader = scratch.storage.open_range(&at, 1000..200_000).unwrap();
    assert_eq!(reader.length(), 199_000);
    assert!(rest(&mut reader) == bytes[1000..200_000]);
    reader.seek(SeekFrom::Start(198_000)).unwrap();
    assert_eq!(rest(&mut reader), bytes[199_000..200_000]);
    assert_eq!(rest(&mut scratch.storage.open_range(&at, 2_999_999..4_000_000).unwrap()), bytes[2_999_999..]);
    assert_eq!(rest(&mut scratch.storage.open_range(&at, 4_000_000..5_000_000).unwrap()), b"");
}

fn nothing_creates_parents(scratch: &Scratch) {
    let storage = &scratch.storage;
    let file = scratch.put("file", "x");
    scratch.put("other", "x");
    for orphan in [scratch.at("gone/x"), scratch.at("other/x")] {
        for result in [
            storage.write(&orphan, b"x"),
            storage.create_dir(&orphan),
            storage.rename(&file, &orphan),
            storage.replace(&file, &orphan),
            storage.copy(&file, &orphan),
            storage.rename(&orphan, &scratch.at("new")),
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
    assert!(scratch.exists("file") && !scratch.exists("gone"));
}

fn wrong_kinds_are_refused(scratch: &Scratch) {
    let storage = &scratch.storage;
    let (file, dir) = (scratch.put("file", "x"), scratch.at("dir"));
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
    assert_eq!(scratch.text("file"), "x");
}

fn rename_never_overwrites(scratch: &Scratch) {
    let storage = &scratch.storage;
    for name in ["file", "other", "dir/x", "full/x"] {
        scratch.put(name, name);
    }
    storage.create_dir(&scratch.at("empty")).unwrap();
    for from in ["file", "dir"] {
        for to in ["other", "full", "empty", from] {
            let error = storage.rename(&scratch.at(from), &scratch.at(to)).unwrap_err();
            assert!(error.is_already_exists(), "{error}");
        }
    }
    storage.rename(&scratch.at("dir"), &scratch.at("full/moved")).unwrap();
    storage.replace(&scratch.at("file"), &scratch.at("other")).unwrap();
    storage.replace(&scratch.at("other"), &scratch.at("new")).unwrap();
    assert_eq!([scratch.text("full/moved/x"), scratch.text("new")], ["dir/x", "file"]);
    assert!(!scratch.exists("dir") && !scratch.exists("file"));
}

fn one_of_many_renames_wins(scratch: &Scratch) {
    let rivals: Vec<_> = (0..6).map(|rival| scratch.put(&rival.to_string(), rival.to_string())).collect();
    let results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = rivals
            .iter()
            .map(|rival| scope.spawn(|| scratch.storage.rename(rival, &scratch.at("won"))))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let winner: usize = scratch.text("won").parse().unwrap();
    for (rival, result) in results.iter().enumerate() {
        assert!(result.as_ref().map_or_else(Error::is_already_exists, |()| rival == winner));
    }
}

fn removal_fences_an_open_writer(scratch: &Scratch) {
    scratch.put("staging/deep/old", "x");
    let mut writer = scratch.storage.create(&scratch.at("staging/new")).unwrap();
    writer.write_all(b"late").unwrap();
    scratch.storage.remove(&scratch.at("staging")).unwrap();
    assert!(writer.finish().unwrap_err().is_not_found());
    assert!(!scratch.exists("staging"));
}

fn patterns_expand(scratch: &Scratch) {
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
        scratch.put(name, "");
    }
    let expand = |pattern: &str| {
        let files = scratch.storage.expand(&scratch.at(pattern))?;
        let names = files.iter().map(|file| &file.location.path()[scratch.root.path().len() + 1..]);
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
    scratch.storage.create_dir(&scratch.at("empty")).unwrap();
    for pattern in ["missing", "missing/*", "d/*.gz", "d/a.txt/*", "{x}/missing", "empty"] {
        assert!(expand(pattern).unwrap_err().is_not_found(), "{pattern}");
    }
    assert_says(expand("d/{a"), "not closed");
    assert_says(expand("d/**/c.txt"), "** is not supported");
    assert_says(expand(&"{a,b}".repeat(30)), "choices");
}

fn trees_copy_to_local_disk_and_back(scratch: &Scratch) {
    let local = Scratch::local();
    scratch.put("tree/_SUCCESS", "");
    scratch.put("tree/sub/big", pattern(2_500_000));
    scratch.storage.copy(&scratch.at("tree"), &local.at("copy")).unwrap();
    scratch.storage.copy(&local.at("copy"), &scratch.at("back")).unwrap();
    assert!(scratch.exists("back/_SUCCESS"));
    assert!(scratch.storage.read(&scratch.at("back/sub/big")).unwrap() == pattern(2_500_000));
}

fn private_directories_keep_others_out(scratch: &Scratch) {
    scratch.storage.create_dir(&scratch.at("old")).unwrap();
    for dir in [scratch.at("old"), scratch.at("a/b/new")] {
        scratch.storage.create_private_dir(&dir).unwrap();
        if let Some(path) = dir.as_local() {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        } else {
            let stranger = Storage::new(None, "stranger");
            assert!(!stranger.list(&dir.parent().unwrap()).unwrap().is_empty());
            assert!(!stranger.list(&dir).unwrap_err().is_transient());
            assert_says(stranger.list(&dir), "Permission denied");
            scratch.storage.write(&dir.join("file"), b"x").unwrap();
            assert_says(stranger.open(&dir.join("file")), "Permission denied");
        }
    }
}

fn shares_hold_every_line(scratch: &Scratch) {
    let text: String = (0..200_000).map(|number| format!("{number}\r\n")).collect();
    let file = InputFile {
        name: "numbers".into(),
        location: scratch.put("numbers", &text),
        length: text.len() as u64,
    };
    let input = Input::new(scratch.storage.clone(), vec![file]);
    let mut expected = text.lines();
    for part in 0..7 {
        let mut lines = input.share(part, 7);
        while let Some(line) = lines.next_line().unwrap() {
            assert_eq!(line.bytes, expected.next().unwrap().as_bytes());
        }
    }
    assert_eq!(expected.next(), None);
}

fn stamps_follow_the_file_and_not_its_name(scratch: &Scratch) {
    let storage = &scratch.storage;
    let stamp = |name| storage.stat(&scratch.at(name)).unwrap().unwrap().stamp;
    let (file, other) = (scratch.put("file", "old"), scratch.put("other", "new"));
    let (old, new, reader) = (stamp("file"), stamp("other"), storage.open(&file).unwrap());
    assert_eq!((reader.stamp(), reader.current_stamp().unwrap()), (old, old));
    storage.replace(&other, &file).unwrap();
    assert!(old.id != new.id && stamp("file").id == new.id);
    assert_eq!((reader.stamp(), reader.current_stamp().unwrap().id), (old, old.id));
    assert_eq!(storage.open(&file).unwrap().stamp(), stamp("file"));
}

fn works_in_spawn_blocking(scratch: &Scratch) {
    let at = scratch.at("file");
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let task = runtime.spawn_blocking(move || {
        let storage = Storage::new(None, crate::scratch::USER);
        storage.write(&at, b"text").and_then(|()| storage.read(&at))
    });
    assert_eq!(runtime.block_on(task).unwrap().unwrap(), b"text");
}
