//! An input that changes while its job runs or is stopped.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use crate::batch::trial::{MILL, trial};
use crate::harness::process::Signal;
use crate::harness::{Gates, Load, Sandbox, assert_says};

fn large_text(mebibytes: usize) -> String {
    format!("{:1023}\n", "line").repeat(mebibytes << 10)
}

fn altered(file: &Path) -> String {
    fs::read_to_string(file).unwrap().replace("line", "lime")
}

#[test]
fn one_that_is_replaced_between_two_tasks_fails_the_job() {
    let replacements: [fn(&Path); 3] = [
        |file| fs::write(file, altered(file)).unwrap(),
        |file| fs::write(file, altered(file) + "more\n").unwrap(),
        |file| {
            fs::write(file.with_extension("new"), altered(file)).unwrap();
            fs::rename(file.with_extension("new"), file).unwrap();
        },
    ];
    for replace in replacements {
        trial(|trial| {
            let (mut job, _) = trial.start_held("", "load", 4, 4);
            replace(&trial.sandbox.path().join("in.txt"));
            trial.gates.open("load@4");
            assert_says(&job.exits(1).error(), &["in.txt", "replaced or changed since the job began"]);
            assert!(!trial.sandbox.exists(&trial.sandbox.file("out")));
        });
    }
}

#[test]
fn one_that_is_only_added_to_or_written_again_as_it_was_is_read() {
    let changes: [fn(&Path); 2] = [
        |file| File::options().append(true).open(file).unwrap().write_all(b"more\n").unwrap(),
        |file| {
            fs::copy(file, file.with_extension("new")).unwrap();
            fs::rename(file.with_extension("new"), file).unwrap();
        },
    ];
    for change in changes {
        trial(|trial| {
            let (mut job, _) = trial.start_held("", "load", 4, 4);
            change(&trial.sandbox.path().join("in.txt"));
            trial.gates.open("load@4");
            trial.finish(&mut job);
        });
    }
}

#[test]
fn a_large_one_outlasts_chmod_but_no_write() {
    type Change = fn(&Path);
    let changes: [(Change, i32); 2] = [
        (|file| fs::set_permissions(file, Permissions::from_mode(0o600)).unwrap(), 0),
        (
            |file| {
                fs::write(
                    file,
                    large_text(65).replacen("line", "lime", 100).replacen("lime", "line", 99) + "more\n",
                )
                .unwrap()
            },
            1,
        ),
    ];
    for (change, status) in changes {
        let sandbox = Sandbox::local(Load::Light);
        let (input, gates) = (sandbox.path().join("in.txt"), Gates::install(&sandbox));
        fs::write(&input, large_text(65)).unwrap();
        gates.close("load");
        let mut job = sandbox.run(&MILL.replace("8K", "32M")).start();
        gates.await_rank(&mut job, "load", 0);
        change(&input);
        gates.open("load");
        assert_eq!(job.exits(status).stderr.contains("in.txt: it has been replaced or changed"), status == 1);
    }
}

#[test]
fn resume_notices_an_edit_between_its_samples_and_takes_a_copy() {
    // The larger input is too large to be checksummed whole.
    for (mebibytes, how) in [(4, "has other contents"), (65, "too large to compare whole")] {
        let sandbox = Sandbox::local(Load::Light);
        let (input, gates) = (sandbox.path().join("in.txt"), Gates::install(&sandbox));
        fs::write(&input, large_text(mebibytes)).unwrap();
        gates.close("load");
        let mut job = sandbox.run(&MILL.replace("8K", "32M")).start();
        gates.await_rank(&mut job, "load", 0);
        job.signal(Signal::KILL);
        job.end();
        gates.open("load");

        let file = File::options().write(true).open(&input).unwrap();
        let (modified, between_samples) = (file.metadata().unwrap().modified().unwrap(), 100 << 10);
        file.write_all_at(b"L", between_samples).unwrap();
        file.set_modified(modified).unwrap();
        assert_says(
            &sandbox.resume(&job.job_dir(), "").exits(1).error(),
            &["--input has changed", "in.txt", how],
        );

        file.write_all_at(b"l", between_samples).unwrap();
        fs::copy(&input, sandbox.path().join("copy.txt")).unwrap();
        let resumed = sandbox.resume(&job.job_dir(), "--input copy.txt").exits(0);
        assert_eq!(resumed.stderr.contains("only samples were compared"), mebibytes == 65, "{resumed}");
    }
}
