//! `-archives`.

use std::fs;
use std::io::{Cursor, Write};

use tar::EntryType::{self, Directory, Link, Regular, Symlink};
use zip::write::SimpleFileOptions;

use super::{job, mapped_by, parts};
use crate::harness::{Load, Sandbox, assert_says};

/// Its kind, path, mode, and content or target.
type Entry<'a> = (EntryType, &'a str, u32, &'a str);

const TREE: [Entry; 4] = [
    (Directory, "bin", 0o555, ""),
    (Regular, "bin/run", 0o755, "#!/bin/sh\necho ran\n"),
    (Regular, "data/words", 0o644, "#!/bin/sh\necho words\n"),
    (Symlink, "bin/words", 0o777, "../data/words"),
];

fn tar(entries: &[Entry]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(kind, path, mode, text) in entries {
        let mut header = tar::Header::new_gnu();
        // `set_path` would refuse a path that leads outside.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        let (content, target) = if kind == Regular { (text, "") } else { ("", text) };
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(entries: &[Entry]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(kind, path, mode, text) in entries {
        let options = SimpleFileOptions::default().unix_permissions(mode);
        match kind {
            Directory => archive.add_directory(path, options).unwrap(),
            Symlink => archive.add_symlink(path, text, options).unwrap(),
            _ => {
                archive.start_file(path, options).unwrap();
                archive.write_all(text.as_bytes()).unwrap();
            }
        }
    }
    archive.finish().unwrap().into_inner()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = newt_storage::Codec::Gzip.encoder(Vec::new()).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "a\n");
    sandbox
}

#[test]
fn archives_are_unpacked_with_their_modes_and_links() {
    let sandbox = sandbox();
    let (tar, zip) = (tar(&TREE), zip(&TREE));
    for (name, bytes) in
        [("a.zip", &zip), ("b.JAR", &zip), ("c.tar", &tar), ("d.tar.gz", &gzip(&tar)), ("e.tgz", &gzip(&tar))]
    {
        sandbox.write(&sandbox.file(name), bytes);
    }
    let script = "for at in a.zip b c d/d e.tgz; do
        echo $($at/bin/run) $(stat -c %a $at/data/words) $(readlink $at/bin/words) $(tail -n 1 $at/bin/words); done";
    let words = "-archives a.zip,b.JAR#b,c.tar#c -archives d.tar.gz#d/d -cacheArchive e.tgz -reducer NONE";
    assert_eq!(
        parts(&sandbox, mapped_by(&sandbox, script, words)),
        ["ran 644 ../data/words echo words\t\n".repeat(5)]
    );
    assert_eq!(parts(&sandbox, job(&sandbox, "-archives a.zip#a -mapper a/data/words")), ["words\t\n"]);
}

#[test]
fn other_files_and_folders_are_shipped_as_they_are() {
    let sandbox = sandbox();
    let zip = zip(&TREE);
    for name in ["a.zip", "b.whl", "folder.zip/c.zip", "table/_delta_log/0.json", "table/part.zip"] {
        sandbox.write(&sandbox.file(name), &zip);
    }
    let script = "cat a.zip b.whl folder.zip/c.zip table/*/0.json table/part.zip | wc -c";
    let job = mapped_by(&sandbox, script, "-files a.zip,table -archives b.whl,folder.zip");
    assert_eq!(parts(&sandbox, job), [format!("{}\t\n", 5 * zip.len())]);
}

#[test]
fn a_damaged_archive_or_one_that_leads_outside_fails_the_job() {
    let sandbox = sandbox();
    let outside = sandbox.file("outside");
    sandbox.write(&outside.join("kept"), "kept");
    let (up, kept) = ([(Regular, "../escaped", 0o644, "x")], outside.join("kept"));
    let through_link = [(Symlink, "link", 0o777, outside.path()), (Regular, "link/escaped", 0o644, "x")];
    let whole = gzip(&tar(&TREE));
    for (name, bytes) in [
        ("up.tar", tar(&up)),
        ("up.zip", zip(&up)),
        ("link.tar", tar(&through_link)),
        ("link.zip", zip(&through_link)),
        ("hard.tar", tar(&[(Link, "link", 0o644, kept.path())])),
        ("cut.tgz", whole[..whole.len() - 4].to_vec()),
        ("cut.tar", tar(&TREE)[..1030].to_vec()),
        ("cut.zip", zip(&TREE)[..200].to_vec()),
    ] {
        sandbox.write(&sandbox.file(name), bytes);
        assert_says(
            &job(&sandbox, "-mapper cat -archives").arg(name).exits(1).error(),
            &["cannot unpack", name],
        );
    }
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 1);
    let twice = job(&sandbox, "-mapper cat -archives up.tar#lib -files in#lib/in");
    assert_says(&twice.exits(2).error(), &["where lib/in is shipped"]);
}
