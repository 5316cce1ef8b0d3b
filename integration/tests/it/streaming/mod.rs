//! `streaming`, with Hadoop's command lines.

mod archives;
mod codecs;
mod hadoop_classes;
mod jobs;
mod rules;
mod splits;
mod trouble;

use crate::harness::{Invocation, Sandbox};

/// A local job from `in` to `out`.
fn job<'a>(sandbox: &'a Sandbox, words: &str) -> Invocation<'a> {
    sandbox.run("streaming -input in -output out --overwrite").words(words)
}

/// The same, with `script` as its mapper.
fn mapped_by<'a>(sandbox: &'a Sandbox, script: &str, words: &str) -> Invocation<'a> {
    sandbox.write(&sandbox.file("map.sh"), format!("#!/bin/sh\n{script}\n"));
    job(sandbox, "-file map.sh -mapper map.sh").words(words)
}

/// The part files of a job that succeeds.
#[track_caller]
fn parts(sandbox: &Sandbox, job: Invocation) -> Vec<String> {
    job.exits(0);
    sandbox.parts(&sandbox.file("out"))
}

/// Seeded numbers below a bound.
fn dice() -> impl FnMut(usize) -> usize {
    let mut state = 1_u64;
    move |bound| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    }
}
