//! A program that makes seeded random calls in random groups, and checks each against a sequential model.
//!
//! All ranks draw the same script. Every value that a rank contributes follows from the call's number and the
//! rank's, so each rank can work out on its own what a call must return.

mod calls;
mod model;

use std::io::Write;

use newt::{Comm, Grid, Group, Next, Output, Program, Result, ensure};
use serde::{Deserialize, Serialize};

use self::calls::{Call, Pending};
use self::model::Dice;

const CALLS_PER_STAGE: u64 = 12;

/// Makes random calls, and checks what they return.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct RandomCalls {
    /// The number of stages
    #[arg(long)]
    pub stages: u64,
    /// Now and then, a rank makes another call than the others, or forgets a request
    #[arg(long)]
    pub errs: bool,
}

/// A group, with the ranks that the model gives it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Modelled(Group, Vec<usize>);

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    /// Made in the previous stage.
    group: Modelled,
    /// A hash of all that the calls have returned.
    digest: u64,
}

/// Splits the communicator's ranks, which are `ranks`, at random.
fn split(comm: &mut Comm, ranks: &[usize], dice: &mut Dice) -> Result<Modelled> {
    let (colors, keys) = (1 + dice.below(3), 1 + dice.below(4));
    let drawn = Vec::from_iter(ranks.iter().map(|_| (dice.below(colors), dice.below(keys))));
    let (color, key) = drawn[comm.rank()];
    let with_key = |key| drawn.iter().zip(ranks).filter(move |(drawn, _)| **drawn == (color, key));
    let expected = (0..keys).flat_map(with_key).map(|(_, &rank)| rank).collect();
    Ok(Modelled(comm.split(color, key)?, expected))
}

impl Program for RandomCalls {
    type Fixed = Vec<Modelled>;
    type State = State;
    type Stage = u64;

    fn start(&self, comm: &mut Comm) -> Result<(Vec<Modelled>, State, u64)> {
        let (all, dice) = (Vec::from_iter(0..comm.ranks()), &mut Dice::new(&[comm.seed()]));
        let grid = Grid::new(comm.ranks(), &[false, false])?;
        let sharing = |axis: usize| {
            let position = |rank| grid.coordinates(rank)[axis];
            all.iter().copied().filter(|&rank| position(rank) == position(comm.rank())).collect()
        };
        let mut groups =
            vec![Modelled(grid.row(comm)?, sharing(1)), Modelled(grid.column(comm)?, sharing(0))];
        groups.push(split(comm, &all, dice)?);
        Ok((groups, State { group: split(comm, &all, dice)?, digest: 0 }, 0))
    }

    fn step(
        &self,
        stage: u64,
        groups: &Vec<Modelled>,
        state: &mut State,
        comm: &mut Comm,
    ) -> Result<Next<u64>> {
        let (seed, rank, all) = (comm.seed(), comm.rank(), Vec::from_iter(0..comm.ranks()));
        let (shared, own) = (&mut Dice::new(&[seed, stage]), &mut Dice::new(&[seed, stage, rank as u64]));
        let mut pending: Vec<Pending> = Vec::new();
        for number in stage * CALLS_PER_STAGE..(stage + 1) * CALLS_PER_STAGE {
            let mut errs = || self.errs && own.below(4 * CALLS_PER_STAGE as usize) == 0;
            let [choice, script] = [shared.next(), shared.next()].map(|drawn| drawn + u64::from(errs()));
            let forgets = errs();
            let mut make = |comm: &mut Comm, ranks: &[usize]| {
                ensure!(
                    (ranks.len(), ranks.get(comm.rank())) == (comm.ranks(), Some(&rank)),
                    "a wrong group"
                );
                let (dice, digest) = (Dice::new(&[script]), &mut state.digest);
                Call { number, ranks: ranks.to_vec(), own: comm.rank(), dice }.make(comm, digest)
            };
            let opened = match groups.iter().chain([&state.group]).nth(choice as usize % 7) {
                Some(Modelled(group, ranks)) => make(&mut *comm.within(group)?, ranks)?,
                None => make(comm, &all)?,
            };
            pending.extend(opened.into_iter().filter(|_| !forgets));
            // Each rank finishes its requests at other times, and in another order.
            while !pending.is_empty() && own.below(4) == 0 {
                pending.swap_remove(own.below(pending.len()))(comm)?;
            }
        }
        // The groups of a group that is split again are of other sizes, so they cannot share dice.
        let Modelled(outer, ranks) = &groups[shared.below(groups.len())];
        state.group = split(&mut *comm.within(outer)?, ranks, &mut Dice::new(&[shared.next()]))?;
        ensure!(state.group.0.job_ranks().eq(state.group.1.iter().copied()), "a wrong split");
        pending.into_iter().try_for_each(|finish| finish(comm))?;
        Ok(Next::stage_if(stage + 1 < self.stages, stage + 1))
    }

    fn finish(&self, _: &Vec<Modelled>, state: &State, _: &mut Comm, out: &mut Output) -> Result<()> {
        Ok(writeln!(out, "{:016x}", state.digest)?)
    }
}
