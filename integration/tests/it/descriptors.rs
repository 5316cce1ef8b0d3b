//! Local jobs under a low limit on open files.

use std::process::Command;

use crate::harness::{Load, Sandbox, assert_says};

const BSP: &str = "sync --no-arrays --calls 2 --repeats 1 --containers 100";
const BATCH: &str = "wordcount --input in --output out --overwrite --containers 100 --cores 1";

/// A launcher that sets these limits first.
fn limits(soft: u64, hard: u64) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(format!(r#"ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$@""#)).arg("sh");
    shell
}

/// The number that a refusal names.
#[track_caller]
pub fn needed(message: &str) -> u64 {
    let number = message.split_once("this job needs ").and_then(|(_, rest)| rest.split_once(" open files"));
    number.expect(message).0.parse().unwrap()
}

#[test]
fn a_hard_limit_that_is_too_low_is_refused_with_a_number_that_is_enough() {
    let sandbox = Sandbox::local(Load::Heavy);
    sandbox.write(&sandbox.file("in"), "some words\n".repeat(1000));
    for job in [BSP, BATCH, "heat --size 20 --steps 2 --containers 2 --ranks 20 --output out --overwrite"] {
        let refused = sandbox.run(job).under(limits(32, 32)).exits(1);
        assert_says(&refused.error(), &["hard limit", "is 32", "ulimit -Hn"]);
        assert!(!sandbox.exists(&sandbox.file("jobs")), "{refused}");

        let ended = sandbox.run(job).under(limits(32, needed(&refused.error()))).exits(0);
        assert_eq!(ended.summary().failures, Some(0), "{ended}");
        sandbox.storage().remove(&sandbox.file("jobs")).unwrap();
    }
}

#[test]
fn a_programs_commands_get_no_higher_limit_than_the_job_needs() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "line\n");
    sandbox.write(&sandbox.file("map.sh"), "#!/bin/sh\nulimit -Sn\n");
    let seen = |soft| {
        let job = "streaming -input in -output out --overwrite -file map.sh -mapper map.sh -numReduceTasks 0";
        sandbox.run(job).words("--containers 2 --cores 1").under(limits(soft, 2048)).exits(0);
        sandbox.parts(&sandbox.file("out"))[0].trim().parse::<u64>().unwrap()
    };
    assert!((33..1024).contains(&seen(32)));
    assert_eq!(seen(1024), 1024);
}
