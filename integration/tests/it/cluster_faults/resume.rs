//! Jobs on a cluster that are stopped and resumed.

use newt_jobdir::layout;
use newt_protocol::{Status, Stored, Summary};
use newt_storage::Location;

use super::own_cluster::OwnCluster;
use super::trial::{RANKS, Trial, await_exit, input};
use crate::harness::process::Signal;
use crate::harness::{Sandbox, assert_says, wait_for};

pub fn a_killed_job_goes_on_as_a_new_application_but_a_running_one_is_refused(
    _: &OwnCluster,
    sandbox: &Sandbox,
) {
    let mut job = Trial::submit(sandbox, "--containers 2 --memory 512M --checkpoint-every 1s");
    let (members, _) = job.epoch();
    job.checkpoint();
    let stored = wait_for("the summary", || sandbox.storage().read(&job.job_dir.join(layout::SUMMARY)).ok());
    let id = Summary::from_json(&stored).unwrap().application_id.unwrap();
    for platform in ["--yarn", "--local"] {
        let refused = sandbox.newt("resume").arg(&job.job_dir).arg(platform).exits(1);
        assert_says(&refused.stderr, &["still running", &id]);
    }

    sandbox.newt("kill").arg(&id).exits(0);
    let killed = job.client.exits(1);
    assert_eq!(killed.summary().status, Status::Killed);
    assert_says(&killed.stderr, &["resume", &job.job_dir.to_string()]);
    await_exit(&members);

    let mut job = Trial::resume(sandbox, &job.job_dir, &format!("--containers 3 --name {}", sandbox.name()));
    assert_eq!(job.restored_epoch().len(), 3);
    assert_ne!(job.finish().application_id.unwrap(), id);
}

pub fn a_job_stops_at_its_time_limit_and_moves_to_a_laptop(_: &OwnCluster, sandbox: &Sandbox) {
    let mut job = Trial::submit(sandbox, "--memory 512M --time-limit 1s --checkpoint-every 1h");
    let stopped = job.client.exits(1);
    assert_eq!((stopped.summary().status, stopped.summary().checkpoints), (Status::Killed, Some(1)));
    assert_says(&stopped.stderr, &["--time-limit", "resume", &job.job_dir.to_string()]);

    let copy = sandbox.file("copy");
    move_directory(sandbox, &job.job_dir, &copy);
    sandbox.storage().remove(&sandbox.hdfs("input")).unwrap();
    let words = format!("--containers 3 --output here --input {}", input(sandbox, sandbox.file("")));
    let mut job = Trial::resume(sandbox, &copy, &words);
    assert_eq!(job.restored_epoch().len(), 3);
    assert_eq!(job.finish_at(&sandbox.file("here"), "").summary().application_id, None);
    assert!(!sandbox.exists(&sandbox.hdfs("out")));
}

pub fn a_job_moves_from_a_laptop_to_the_cluster(_: &OwnCluster, sandbox: &Sandbox) {
    let local = sandbox.run("churn --output here").option("ranks", RANKS);
    let mut job = Trial::start(sandbox, local.option("input", input(sandbox, sandbox.file(""))));
    job.epoch();
    job.client.signal(Signal::INT);
    job.client.exits(1);

    let (copy, moved) = (sandbox.hdfs("copy"), input(sandbox, sandbox.hdfs("")));
    move_directory(sandbox, &job.job_dir, &copy);
    sandbox.storage().remove(&sandbox.file("input")).unwrap();
    let paths = format!("--input {} --output {}", moved.path(), sandbox.hdfs("out").path());
    let words = format!("--yarn --containers 2 --memory 512M --name {} {paths}", sandbox.name());
    let mut job = Trial::resume(sandbox, &copy, &words);
    assert_eq!(job.restored_epoch().len(), 2);
    assert!(job.finish().application_id.is_some());
    assert!(!sandbox.exists(&sandbox.file("here")));
}

fn move_directory(sandbox: &Sandbox, from: &Location, to: &Location) {
    let storage = sandbox.storage();
    storage.create_dir_all(to).unwrap();
    for entry in storage.list(from).unwrap() {
        let target = to.join(entry.location.name());
        match entry.is_dir {
            true => move_directory(sandbox, &entry.location, &target),
            false => storage.copy(&entry.location, &target).unwrap(),
        }
    }
    storage.remove(from).unwrap();
}
