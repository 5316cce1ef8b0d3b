//! `-archives`.

use std::fs;

use tar::EntryType::{Link, Regular, Symlink};

use super::{job, mapped_by, parts};
use crate::harness::archives::{TREE, gzip, tar, zip};
use crate::harness::{Load, Sandbox, assert_says};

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
