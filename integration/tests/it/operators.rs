//! The commands around a job, as an operator uses them.

use std::process::Command;

use newt_jobdir::layout;
use newt_protocol::{Status, Stored, Summary};
use newt_storage::Location;

use crate::cluster_faults::trial::{Trial, input};
use crate::harness::process::Signal;
use crate::harness::{Gates, Load, Running, Sandbox, assert_says};

fn application_of(job: &mut Running) -> String {
    job.await_line(", as ").split(';').next().unwrap().into()
}

fn stored_summary(sandbox: &Sandbox, job_dir: &Location) -> Summary {
    Summary::from_json(sandbox.read(&job_dir.join(layout::SUMMARY)).as_bytes()).unwrap()
}

#[test]
fn kill_takes_a_last_checkpoint_and_resume_and_report_take_the_id() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let mut job = Trial::submit(&sandbox, "--checkpoint-every 1h");
    job.epoch();
    let id = application_of(&mut job.client);
    let status = job.client.await_that("both peaks", || {
        Some(sandbox.newt("status").arg(&id).exits(0).stdout)
            .filter(|it| it.matches("peak memory").count() == 2)
    });
    assert_says(&status, &["MiB in container_"]);

    let killed = sandbox.newt("kill --json").arg(&id).exits(0);
    assert_eq!((killed.summary().status, killed.summary().checkpoints), (Status::Killed, Some(1)));
    assert_says(&killed.stderr, &[&format!("resume {}", job.job_dir)]);
    let saved = job.checkpoint();
    job.client.exits(1);
    sandbox.newt("report --output page.html").arg(&id).exits(0);
    assert_says(&sandbox.read(&sandbox.file("page.html")), &["kill command"]);

    let events = sandbox.events(&job.job_dir).len();
    job.client = sandbox.newt("resume --json --containers 5 --name").arg(sandbox.name()).arg(&id).start();
    job.client.await_that("new events", || (sandbox.events(&job.job_dir).len() > events).then_some(()));
    job.events.clear();
    let ended = job.finish_at(&sandbox.hdfs("out"), "");
    assert_says(&ended.stderr, &["only 4 of the 5 containers"]);
    let resumed = |event: &_| matches!(event, newt_protocol::Event::EpochStarted { superstep, .. } if *superstep == saved);
    assert!(saved > 0 && sandbox.events(&job.job_dir).iter().any(resumed));
}

#[test]
fn kill_now_skips_the_checkpoint_and_leaves_no_running_summary() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let mut job = Trial::submit(&sandbox, "--checkpoint-every 1h");
    job.epoch();
    let id = application_of(&mut job.client);
    job.client.signal(Signal::KILL);
    sandbox.newt("kill --now").arg(&id).exits(0);
    let stored = stored_summary(&sandbox, &job.job_dir);
    assert_eq!((stored.status, stored.checkpoints), (Status::Killed, Some(0)));
}

#[test]
fn status_closes_the_books_of_a_job_that_yarn_has_killed() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let mut job = Trial::submit(&sandbox, "");
    job.epoch();
    let id = application_of(&mut job.client);
    job.client.signal(Signal::KILL);
    sandbox.cluster().kill(&id);
    assert_eq!(sandbox.newt("status --json").arg(&id).exits(0).summary().status, Status::Killed);
    assert_eq!(stored_summary(&sandbox, &job.job_dir).status, Status::Killed);
    assert!(!sandbox.list(&sandbox.hdfs("")).iter().any(|name| name.starts_with('.')));
}

#[test]
fn a_bare_input_that_is_only_on_this_machine_gets_a_hint() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let local = input(&sandbox, sandbox.file(""));
    for path in ["input", local.path(), "inp*"] {
        let error = sandbox.submit("wordcount").option("input", path).words("--output out").exits(1).error();
        assert_says(
            &error,
            &["this machine has such a file", &format!("file://{}", sandbox.path().display())],
        );
    }
    let error = sandbox.submit("wordcount --input nowhere --output out").exits(1).error();
    assert!(error.contains("no such file") && !error.contains("file://"), "{error}");
}

#[test]
fn a_summary_that_cannot_be_printed_is_a_failure() {
    let sandbox = Sandbox::local(Load::Light);
    for words in ["run cg --laplace 2", "run cg --laplace 2 --json", "completions bash"] {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "exec \"$0\" \"$@\" >/dev/full"]);
        assert_says(&sandbox.newt(words).under(shell).exits(1).stderr, &["cannot write to standard output"]);
    }
}

#[test]
fn the_summary_gives_each_containers_peak_memory() {
    let sandbox = Sandbox::local(Load::Light);
    let input = input(&sandbox, sandbox.file(""));
    let job = sandbox.run("churn --containers 2 --ranks 2 --rounds 11 --vice hoard").option("input", &input);
    let mut peaks = Vec::from_iter(job.exits(0).summary().peak_memory.into_values().map(|bytes| bytes >> 20));
    peaks.sort();
    assert!(matches!(peaks[..], [1..200, 400..600]), "{peaks:?}");
    let batch = sandbox.run("mill --containers 1").option("input", &input).exits(0).summary();
    assert!(matches!(Vec::from_iter(batch.peak_memory.values())[..], [1_000_000..=u64::MAX]), "{batch:?}");
}

#[test]
fn report_and_clean_know_a_job_whose_coordinator_was_lost() {
    let sandbox = Sandbox::local(Load::Light);
    let (input, gates) = (input(&sandbox, sandbox.file("")), Gates::install(&sandbox));
    sandbox.write(&sandbox.file("results/out/old"), "precious");
    gates.close("end");
    let job = sandbox.newt("run mill --output results/out --overwrite --note results/note");
    let mut job = job.option("input", input).start();
    gates.await_rank(&mut job, "end", 0);
    let job_dir: Location = job.await_line("job directory ").parse().unwrap();
    job.signal(Signal::KILL);
    job.end();
    sandbox.newt("report --output page.html").arg(&job_dir).exits(0);
    assert_says(&sandbox.read(&sandbox.file("page.html")), &["its coordinator was lost"]);

    // It died between the two renames of its commit.
    let staging = sandbox.file("results").join(layout::hidden_prefix(job_dir.name()));
    sandbox.storage().rename(&sandbox.file("results/out"), &staging.join("000001/replaced")).unwrap();
    assert_says(&sandbox.newt("clean --older-than 0s --dry-run").exits(0).stdout, &[staging.path()]);
    assert!(sandbox.exists(&staging.join("000001/replaced")));
    sandbox.newt("clean --older-than 0s").exits(0);
    assert!(!sandbox.exists(&job_dir));
    assert_eq!(sandbox.list(&sandbox.file("results")), ["out"]);
    assert_eq!(sandbox.read(&sandbox.file("results/out/old")), "precious");
}

#[test]
fn clean_removes_a_link_to_a_job_directory_that_is_gone() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    // A home of its own keeps the other tests' jobs out of it.
    let home = format!("dfs.user.home.dir.prefix={}", sandbox.hdfs("homes").path());
    let links = sandbox.hdfs("homes").join(&sandbox.cluster().user).join(".newt/links");
    sandbox.write(
        &sandbox.hdfs("kept/summary.json"),
        Summary { status: Status::Killed, ..Summary::default() }.to_json(),
    );
    for (name, target) in [("application_1_0001", "gone"), ("application_1_0002", "kept")] {
        sandbox.write(&links.join(name), sandbox.hdfs(target).to_string());
    }
    sandbox.newt("clean -D").arg(home).exits(0);
    assert_eq!(sandbox.list(&links), ["application_1_0002"]);
}
