//! The lengths of stages, counted in supersteps, since only a stage's end allows a checkpoint.

use newt::testing::Job;
use newt::{Comm, Next, Output, Program, Result};
use newt_programs::{Cg, Heat, Pam};
use serde::{Deserialize, Serialize};

use crate::support::{Files, parse};

/// Runs a program, and gives the number of supersteps in each of its stages.
#[derive(clap::Args, Serialize, Deserialize)]
struct Measured<P: clap::Args> {
    #[command(flatten)]
    program: P,
}

impl<P: Program> Program for Measured<P> {
    type Fixed = P::Fixed;
    type State = (P::State, Vec<u64>);
    type Stage = P::Stage;

    fn start(&self, comm: &mut Comm) -> Result<(P::Fixed, Self::State, P::Stage)> {
        let (fixed, state, stage) = self.program.start(comm)?;
        Ok((fixed, (state, Vec::new()), stage))
    }

    fn step(
        &self,
        stage: P::Stage,
        fixed: &P::Fixed,
        state: &mut Self::State,
        comm: &mut Comm,
    ) -> Result<Next<P::Stage>> {
        let before = comm.superstep();
        let next = self.program.step(stage, fixed, &mut state.0, comm)?;
        state.1.push(comm.superstep() - before);
        Ok(next)
    }

    fn finish(&self, _: &P::Fixed, state: &Self::State, _: &mut Comm, out: &mut Output) -> Result<()> {
        out.result(&state.1)
    }
}

fn stages<P: Program>(options: &str, ranks: usize, containers: usize) -> Vec<u64> {
    let job = Job::new(Measured::<P> { program: parse(options).unwrap() });
    job.ranks(ranks).containers(containers).run().unwrap().result_as().unwrap()
}

#[test]
fn on_many_ranks_a_stage_has_few_supersteps() {
    let files = Files::new();
    // Between texts of equal distances no bound rules out a member, so the search in their cluster is long.
    let words: String = (0..1500).map(|at| format!("{}\n", char::from_u32(0x4e00 + at).unwrap())).collect();
    let pam = format!(
        "--input {} --k 1 --metric levenshtein --method alternating --init first",
        files.write("words", words)
    );
    for (name, stages) in [
        ("cg", stages::<Cg>("--laplace 16 --iterations 40", 256, 1)),
        ("heat", stages::<Heat>("--size 16 --steps 2", 256, 1)),
        ("pam", stages::<Pam>(&pam, 256, 1)),
    ] {
        assert!(
            stages.iter().sum::<u64>() > 60 && stages.iter().all(|&stage| stage <= 30),
            "{name}: {stages:?}"
        );
    }
}

#[test]
fn a_small_job_has_long_stages() {
    assert_eq!(stages::<Cg>("--laplace 8 --iterations 2000", 2, 1).len(), 2);
    assert_eq!(stages::<Heat>("--size 8 --steps 20", 2, 1).len(), 1);
}

#[test]
fn the_containers_do_not_change_the_stages() {
    let [one, many] = [1, 6].map(|containers| stages::<Heat>("--size 12 --steps 8", 32, containers));
    assert!(one.len() > 1 && one == many, "{one:?} and {many:?}");
}

#[test]
fn a_snapshot_ends_its_stage() {
    assert_eq!(stages::<Heat>("--size 4 --steps 7 --snapshot-every 2", 2, 1).len(), 4);
}
