//! Part files with a suffix, on each engine.

use std::io::Write;

use newt::mapreduce::{Iterative, Jobs, Round, Text};
use newt::testing::Job;
use newt::{Comm, Next, Output, Program, Result};
use serde::{Deserialize, Serialize};

/// Writes each rank's or task's number as its part.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
struct Numbered {
    suffix: String,
    tasks: usize,
}

impl Program for Numbered {
    type Fixed = ();
    type State = ();
    type Stage = ();

    fn start(&self, _: &mut Comm) -> Result<((), (), ())> {
        Ok(((), (), ()))
    }

    fn step(&self, _: (), _: &(), _: &mut (), _: &mut Comm) -> Result<Next<()>> {
        Ok(Next::Finish)
    }

    fn finish(&self, _: &(), _: &(), comm: &mut Comm, out: &mut Output) -> Result<()> {
        out.set_part_suffix(&self.suffix)?;
        Ok(write!(out, "{}", comm.rank())?)
    }
}

impl Iterative for Numbered {
    type Cached = ();
    type State = ();

    fn start(&self, _: &mut Jobs) -> Result<((), ())> {
        Ok(((), ()))
    }

    fn round(&self, _: &(), _: &mut (), _: &mut Jobs) -> Result<Round> {
        Ok(Round::Finish)
    }

    fn finish(&self, _: &(), _: &(), jobs: &mut Jobs) -> Result<()> {
        jobs.set_part_suffix(&self.suffix)?;
        jobs.map_only("write", 0..self.tasks, |_, task, out: &mut Text| Ok(write!(out, "{task}")?))
    }
}

#[test]
fn a_suffix_gives_each_task_a_part_of_its_own_whatever_the_number_of_ranks() {
    let program = Numbered { suffix: ".txt".into(), tasks: 3 };
    let on_ranks = [2, 5].map(|ranks| Job::iterative(program.clone()).ranks(ranks));
    for job in on_ranks.into_iter().chain([Job::new(program).ranks(3)]) {
        let outcome = job.run().unwrap();
        assert_eq!(outcome.parts, [b"0", b"1", b"2"]);
        assert!(outcome.files.is_empty(), "{:?}", outcome.files.keys());
    }
}

#[test]
fn a_suffix_may_not_change_the_number_or_directory_of_a_part() {
    for suffix in ["1", "./../a"] {
        let program = Numbered { suffix: suffix.into(), tasks: 1 };
        for job in [Job::iterative(program.clone()), Job::new(program)] {
            assert!(job.run().unwrap_err().message.contains("must start with a dot"));
        }
    }
}
