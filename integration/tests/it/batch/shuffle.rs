//! Shuffles between many maps and many reducers.

use newt_jobdir::layout;

use super::trial::{TASKS, on_cluster};
use crate::harness::{Load, Sandbox};

/// Lines of 20 bytes in no order, and the same lines sorted.
fn lines(count: u64) -> (String, String) {
    let line = |number: u64| format!("{:019x}\n", number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let mut lines = Vec::from_iter((0..count).map(line));
    let unsorted = lines.concat();
    lines.sort();
    (unsorted, lines.concat())
}

#[test]
fn descriptors_that_fill_many_messages_and_indexes_that_need_files_are_read_in_order() {
    let sandbox = Sandbox::local(Load::Light);
    let (unsorted, sorted) = lines(30_000);
    sandbox.write(&sandbox.file("in"), unsorted);
    for shape in ["--split-size 1K --reducers 3", "--split-size 256K --reducers 150 --sort-memory 64K"] {
        let job = sandbox.run("sort --input in --output out --overwrite --containers 3 --cores 2");
        job.words(shape).exits(0);
        assert!(sandbox.parts(&sandbox.file("out")).concat() == sorted, "{shape}");
    }
}

#[test]
fn the_name_node_is_not_asked_for_each_map_and_reducer() {
    const MAPS: usize = 50;
    const REDUCERS: usize = 48;
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let (unsorted, sorted) = lines(MAPS as u64 * 1024);
    sandbox.write(&sandbox.hdfs("in"), unsorted);
    let job =
        sandbox.submit("sort --containers 2 --memory 512M --split-size 20K").option("reducers", REDUCERS);
    let ended = job.option("input", sandbox.hdfs("in")).option("output", sandbox.hdfs("out")).exits(0);
    assert!(sandbox.parts(&sandbox.hdfs("out")).concat() == sorted);

    // The first two task sets draw the sample.
    let (log, maps) = (sandbox.cluster().name_node_log(), ended.job_dir().join(layout::task_set(2)));
    let calls = log.lines().filter(|line| line.contains(&format!("\tsrc={}", maps.path())));
    let (writes, reads): (Vec<_>, Vec<_>) = calls.partition(|line| line.contains("\tcmd=create\t"));
    assert!(writes.len() >= MAPS, "the audit log shows only {} files", writes.len());
    // Under Kerberos, each container looks up each file once.
    assert!(reads.len() <= 2 * MAPS * REDUCERS / 40, "{reads:#?}");
}

#[test]
fn a_file_that_is_missing_from_hdfs_is_made_again() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let summary = on_cluster(&sandbox, "", |job, _| {
        let maps = job.job_dir().join(layout::task_set(1));
        let files = sandbox.list(&maps).into_iter().filter(|name| name.starts_with("task-00002-"));
        files.for_each(|name| sandbox.storage().remove(&maps.join(name)).unwrap());
    });
    assert_eq!((summary.tasks.unwrap().finished, summary.failures), (TASKS + 1, Some(1)));
}
