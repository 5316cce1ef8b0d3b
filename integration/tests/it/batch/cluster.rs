//! Batch jobs on real YARN and HDFS.

use std::path::Path;
use std::process::Command;

use newt_jobdir::layout;
use newt_protocol::{Event, JobSpec, PreferredHost, Stored};

use super::input::{assert_counts, records, write_awkward_files};
use super::trial::{TASKS, on_cluster, tasks_before};
use crate::harness::Sandbox;
use crate::harness::process::{Signal, signal};

#[test]
fn containers_are_asked_for_at_the_input_and_the_next_attempt_keeps_finished_tasks() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let summary = on_cluster(&sandbox, "", |job, _| {
        let spec = JobSpec::from_json(sandbox.read(&job.job_dir().join(layout::SPEC)).as_bytes()).unwrap();
        let [PreferredHost { host, rack, .. }] = &spec.run.preferred_hosts[..] else { panic!("{spec:?}") };
        assert_eq!((&**host, &**rack), ("localhost", "/default-rack"));
        let coordinator = |wanted| {
            move |event| match event {
                Event::CoordinatorStarted { pid, generation, .. } if generation == wanted => Some(pid),
                _ => None,
            }
        };
        signal(job.await_event(coordinator(1)), Signal::KILL);
        job.await_event(coordinator(2));
    });
    let (tasks, kept) = (summary.tasks.unwrap(), tasks_before(2) - 1);
    assert_eq!((tasks.inherited, tasks.finished, summary.recoveries), (kept, TASKS - kept, Some(1)));
}

#[test]
fn wordcount_reads_locally_and_agrees_with_hadoops_example() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let hadoop = |words: &str| {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/mini-hadoop");
        let output = Command::new(script).args(words.split(' ')).output().unwrap();
        assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    };
    let text = write_awkward_files(&sandbox, &sandbox.file("in"));
    let [input, ours, theirs] = ["in", "ours", "theirs"].map(|name| sandbox.hdfs(name));
    sandbox.storage().create_dir_all(&sandbox.hdfs("")).unwrap();
    // Small blocks make many lines cross the end of a block.
    hadoop(&format!("hdfs dfs -Ddfs.blocksize=32768 -put {} {input}", sandbox.file("in").path()));
    let job = sandbox.submit("wordcount --containers 2 --memory 512M --split-size 32K");
    let mut job = job.option("input", &input).option("output", &ours).start();
    hadoop(&format!("example wordcount {input} {theirs}"));
    let tasks = job.exits(0).summary().tasks.unwrap();

    assert_counts(&records(&sandbox, &ours), &text);
    assert!(records(&sandbox, &ours) == records(&sandbox, &theirs), "Hadoop's records differ");
    assert_eq!((tasks.local_reads, tasks.remote_reads), (tasks.finished - tasks.stage_tasks, 0));
}
