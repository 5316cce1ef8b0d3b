//! Commands that fail, stall or misbehave.

use super::{job, mapped_by, parts};
use crate::harness::process::{self, Signal};
use crate::harness::{Load, Sandbox, assert_says, wait_for};

/// Its input is more than pipes hold.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "key\tvalue\n".repeat(100_000));
    sandbox
}

#[test]
fn a_failing_command_shows_the_end_of_its_stderr() {
    let sandbox = sandbox();
    let script = r"seq 1000 >&2; printf 'reporter:status:half\nbad \033[2Jrow' >&2; echo some; exit 3";
    let error = mapped_by(&sandbox, script, "").exits(1).error();
    assert_says(
        &error,
        &["mapper `map.sh`, reading in,", "status: 3", "half", "  999\n  1000\n  bad \u{fffd}[2Jrow"],
    );
    assert!(!error.contains("900") && !sandbox.exists(&sandbox.file("out")));
    assert_says(&job(&sandbox, "-mapper cat -reducer false").exits(1).error(), &["reducer `false` failed"]);

    let lenient = mapped_by(&sandbox, script, "-D stream.non.zero.exit.is.failure=false");
    assert_eq!(parts(&sandbox, lenient), ["some\t\n"]);
}

#[test]
fn a_command_that_cannot_start_says_why() {
    let sandbox = sandbox();
    assert_says(&job(&sandbox, "-mapper ./forgotten.py").exits(1).error(), &["forgotten.py", "-file"]);
    for (script, cause) in [("#!/bin/sh\r\ncat\r\n", "CRLF"), ("#!/no/python\n", "#!/no/python")] {
        sandbox.write(&sandbox.file("script"), script);
        assert_says(&job(&sandbox, "-mapper script -file script").exits(1).error(), &[cause]);
    }
    for (name, says) in [("m.py", "-mapper 'python3 m.py'"), ("m", "/bin/sh ran it")] {
        sandbox.write(&sandbox.file(name), "print(1)\n");
        assert_says(&job(&sandbox, &format!("-mapper {name} -file {name}")).exits(1).error(), &["#!", says]);
    }
    sandbox.write(&sandbox.file("script"), "echo no first line\n");
    assert_eq!(parts(&sandbox, job(&sandbox, "-mapper script -file script")), ["no first line\t\n"]);
}

#[test]
fn a_command_may_flood_stderr_before_it_reads_and_then_stop_reading() {
    let sandbox = sandbox();
    let ended = mapped_by(&sandbox, "seq 500000 >&2; head -c 5000000 /dev/zero >&2; head -n 1", "").exits(0);
    assert_eq!(sandbox.parts(&sandbox.file("out")), ["key\tvalue\n"]);
    assert!(ended.stderr.len() < 300_000);
}

/// A script that starts a further process, notes its id, and then neither reads nor writes.
fn stalling(sandbox: &Sandbox) -> String {
    format!("sleep 1000 & echo $! >{}; wait", sandbox.file("pid"))
}

fn stalled_process(sandbox: &Sandbox) -> Option<u32> {
    std::fs::read_to_string(sandbox.path().join("pid")).ok()?.trim().parse().ok()
}

#[test]
fn a_silent_command_times_out_and_leaves_no_process() {
    let sandbox = sandbox();
    let error = mapped_by(&sandbox, &stalling(&sandbox), "-D mapreduce.task.timeout=1000").exits(1).error();
    assert_says(&error, &["nothing for 1s", "mapreduce.task.timeout"]);
    let pid = stalled_process(&sandbox).unwrap();
    wait_for("the command's end", || (!process::works_in(pid, sandbox.path())).then_some(()));
}

#[test]
fn a_killed_container_takes_its_commands_with_it() {
    let sandbox = sandbox();
    let script = format!("[ -e {} ] && exec head -n 1\n{}", sandbox.file("pid"), stalling(&sandbox));
    let mut running = mapped_by(&sandbox, &script, "--cores 1").start();
    let pid = running.await_that("the command", || stalled_process(&sandbox));
    assert!(process::works_in(pid, sandbox.path()));
    let job_dir = running.job_dir();
    let worker = running.await_that("the worker", || sandbox.workers(&job_dir).pop());
    process::signal(worker, Signal::KILL);
    running.exits(0);
    assert_eq!(sandbox.parts(&sandbox.file("out")), ["key\tvalue\n"]);
    // Its directory may be gone, so its place tells nothing now.
    wait_for("the command's end", || std::fs::read_link(format!("/proc/{pid}/cwd")).err());
}
