//! Jobs on YARN whose files on HDFS run out of room, are lost, or are in the way.

use std::fs;
use std::path::Path;

use newt_jobdir::layout;
use newt_protocol::{Event, Status};
use newt_storage::Location;

use crate::cluster_faults::trial::{Trial, assert_same_bytes, input};
use crate::harness::process::Signal;
use crate::harness::{Gates, Sandbox, assert_says};

/// Runs `scripts/mini-hadoop` on the shared cluster, and gives what it prints.
fn mini_hadoop(words: &str) -> String {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/mini-hadoop");
    let output = std::process::Command::new(script).args(words.split(' ')).output().unwrap();
    assert!(output.status.success(), "mini-hadoop {words}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Deletes every replica of a file's first block from the DataNodes' disks.
fn lose_block(file: &Location) {
    fn remove_below(directory: &Path, block: &str) -> usize {
        let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
        let remove = |path: &Path| usize::from(path.ends_with(block) && fs::remove_file(path).is_ok());
        entries.map(|path| if path.is_dir() { remove_below(&path, block) } else { remove(&path) }).sum()
    }
    let report = mini_hadoop(&format!("hdfs fsck {} -files -blocks", file.path()));
    let block = report.split([':', ' ']).find(|word| word.starts_with("blk_")).expect(&report);
    let (block, data) =
        (block.rsplit_once('_').unwrap().0, newt_test_support::hadoop().unwrap().join("../data"));
    assert!(
        ["dn1", "dn2", "dn3"].map(|node| remove_below(&data.join(node), block)).iter().sum::<usize>() > 0
    );
}

#[test]
fn a_lost_block_of_the_newest_checkpoint_leads_to_the_older_one() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let mut job = Trial::submit(&sandbox, "--checkpoint-every 1s");
    job.checkpoint();
    job.checkpoint();
    let id = job.client.await_line(", as ").split(';').next().unwrap().to_owned();
    sandbox.newt("kill").arg(&id).exits(0);
    job.client.exits(1);
    let checkpoints = job.job_dir.join(layout::CHECKPOINTS);
    let [older, newest] = &sandbox.list(&checkpoints)[..] else { panic!("there are not two checkpoints") };
    lose_block(&checkpoints.join(newest).join(layout::rank_file(1)));
    lose_block(&job.job_dir.join(layout::SUMMARY));

    let mut job = Trial::resume(&sandbox, &job.job_dir, &format!("--name {}", sandbox.name()));
    assert!(job.epoch().1 > 0);
    let ended = job.finish_at(&sandbox.hdfs("out"), "");
    assert_says(&ended.stderr, &[&format!("falling back to checkpoint {}", older.parse::<u64>().unwrap())]);
}

#[test]
fn a_quota_is_reported_by_way_of_yarn_and_the_job_can_still_be_stopped() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let mut job = Trial::submit(&sandbox, "--checkpoint-every 1s");
    job.checkpoint();
    let id = job.client.await_line(", as ").split(';').next().unwrap().to_owned();
    mini_hadoop(&format!("hdfs dfsadmin -setSpaceQuota 1 {}", job.job_dir.path()));
    assert_says(&job.client.await_line("note: the job directory cannot be written"), &["quota"]);
    let status = || sandbox.newt("status --json").arg(&id).exits(0).summary();
    let first = status();
    assert_says(first.warning.as_ref().unwrap(), &["quota"]);
    job.client.await_that("progress", || (status().supersteps > first.supersteps).then_some(()));

    sandbox.newt("kill --now").arg(&id).exits(0);
    assert_eq!((job.client.exits(1).summary().status, status().status), (Status::Killed, Status::Killed));
    let stored = sandbox.storage().read(&job.job_dir.join(layout::SUMMARY)).unwrap_or_default();
    assert!(!String::from_utf8_lossy(&stored).contains("running"));
    mini_hadoop(&format!("hdfs dfsadmin -clrSpaceQuota {}", job.job_dir.path()));
    let mut job = Trial::resume(&sandbox, &job.job_dir, &format!("--name {}", sandbox.name()));
    assert!(job.epoch().1 > 0);
    job.finish();
}

#[test]
fn a_commit_or_download_that_fails_is_finished_by_resume_without_an_application() {
    for is_downloaded in [false, true] {
        let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
        let output = if is_downloaded { sandbox.file("out") } else { sandbox.hdfs("out") };
        let job = sandbox.submit("churn --ranks 4").option("input", input(&sandbox, sandbox.hdfs("")));
        let url = if is_downloaded { format!("file://{output}") } else { output.to_string() };
        let mut job = Trial::start(&sandbox, job.option("output", url));
        job.epoch();
        sandbox.write(&output.join("theirs"), "precious");
        sandbox.release();
        assert_says(&job.client.exits(1).error(), &["already exists", "`resume` only"]);

        let new = sandbox.file("new");
        let ended = sandbox.resume(&job.job_dir, "").option("output", format!("file://{new}")).exits(0);
        assert_same_bytes(&sandbox, &ended.summary(), &new, "");
        let starts = sandbox
            .events(&job.job_dir)
            .into_iter()
            .filter(|it| matches!(it, Event::CoordinatorStarted { .. }));
        assert_eq!((starts.count(), sandbox.list(&output)), (1, vec!["theirs".into()]));
        assert_eq!(sandbox.list(&job.job_dir), ["events.jsonl", "summary.json"]);
        assert!(!sandbox.list(&output.join("..")).iter().any(|name| name.starts_with('.')));
    }
}

#[test]
fn an_input_that_is_replaced_on_hdfs_fails_the_job() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let (input, gates) = (sandbox.hdfs("in"), Gates::install(&sandbox));
    sandbox.write(&input, "old line\n".repeat(2000));
    gates.close("load@1");
    let mut job = sandbox.run("mill --split-size 8K").option("input", &input).start();
    gates.await_rank(&mut job, "load", 1);
    // Other tasks are running, and must not find a file that is half written.
    sandbox.write(&sandbox.hdfs("new"), "new line\n".repeat(2000));
    sandbox.storage().replace(&sandbox.hdfs("new"), &input).unwrap();
    gates.open("load@1");
    assert_says(&job.exits(1).error(), &[input.path(), "replaced"]);
}

#[test]
fn an_input_above_the_mount_points_of_a_view_has_the_files_of_all_and_is_found_again() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let (gates, mut view) = (Gates::install(&sandbox), String::new());
    for (point, target, lines) in [("/data", "top", 100), ("/data/deep/inner", "elsewhere", 11)] {
        sandbox.write(&sandbox.hdfs(target).join("file"), "line\n".repeat(lines));
        view += &format!(" -D fs.viewfs.mounttable.v.link.{point}={}", sandbox.hdfs(target));
    }
    gates.close("end");
    let mut job = sandbox.run("mill --input viewfs://v/data").words(&view).start();
    gates.await_rank(&mut job, "end", 0);
    job.signal(Signal::KILL);
    job.end();
    gates.open("end");
    assert_eq!(sandbox.resume(&job.job_dir(), &view).exits(0).summary().counters["lines"], 111);
}
