//! A program whose output depends on everything that a rollback has to restore.
//!
//! `tests/fixtures/format-1` is a stopped job of this program, so its saved types and its arithmetic must not change.

use std::io::Write;

use newt::rand::Rng;
use newt::{Comm, InputPath, Next, Output, Program, Result, bail};
use serde::{Deserialize, Serialize};

use crate::gate::{self, Tracer};

const SAVE_EVERY: u64 = 20;
const FLAWED_ROUND: u64 = 8;

/// Mixes input, messages and random numbers into a value, and passes that value around a ring.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Relay {
    /// A text file
    #[arg(long)]
    input: InputPath,
    /// The number of rounds, each of which is a stage of two supersteps
    #[arg(long)]
    rounds: u64,
    /// A fault of the program's own
    #[arg(long)]
    flaw: Option<Flaw>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
enum Flaw {
    Error,
    Abort,
    UnreadableState,
    SharedSavedName,
    SharedOutputName,
    SavedAndOutputName,
}

#[derive(Serialize, Deserialize)]
pub struct Fixed {
    tracer: Tracer,
    key: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    /// A stage is named after the number of rounds done.
    tracer: Tracer,
    rounds: u64,
    value: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    unreadable_if_none: Option<()>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Forward,
    Backward,
}

fn stir(value: u64, with: u64) -> u64 {
    (value.rotate_left(23) ^ with).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Program for Relay {
    type Fixed = Fixed;
    type State = State;
    type Stage = Stage;

    fn start(&self, comm: &mut Comm) -> Result<(Fixed, State, Stage)> {
        let (rank, mut key) = (comm.rank(), comm.random().next_u64());
        let mut lines = comm.input(&self.input)?.share(rank, comm.ranks());
        while let Some(line) = lines.next_line()? {
            key = line.bytes.iter().fold(key, |key, &byte| stir(key, byte.into()));
            comm.count("lines", 1);
        }
        gate::pass("start", comm);
        let tracer = |name: &str| Tracer { name: name.into(), rank };
        let unreadable_if_none = (self.flaw != Some(Flaw::UnreadableState)).then_some(());
        let state = State { tracer: tracer("0"), rounds: 0, value: 0, unreadable_if_none };
        Ok((Fixed { tracer: tracer("fixed"), key }, state, Stage::Forward))
    }

    fn step(&self, stage: Stage, fixed: &Fixed, state: &mut State, comm: &mut Comm) -> Result<Next<Stage>> {
        let (rank, ranks, round) = (comm.rank(), comm.ranks(), state.rounds + 1);
        let mail = comm.inbox().messages().values::<u64>()?;
        state.value = mail.into_iter().chain([fixed.key, comm.random().next_u64()]).fold(state.value, stir);
        (state.rounds, state.tracer.name) = (round, round.to_string());
        comm.count("stirred", state.value % 1000);
        let (to, next) = match stage {
            Stage::Forward => (rank + 1, Stage::Backward),
            Stage::Backward => (rank + ranks - 1, Stage::Forward),
        };
        comm.send(to % ranks, &state.value)?;
        if round % SAVE_EVERY == 2 {
            let owner = if self.flaw == Some(Flaw::SharedSavedName) { rank.max(1) } else { rank };
            comm.save_file(&format!("saved/{round}-{owner}"), |file| Ok(writeln!(file, "{}", state.value)?))?;
        }
        // Everything is half done here, so that a rollback which forgets something shows.
        gate::pass(&format!("round-{round}"), comm);
        match self.flaw.filter(|_| round == FLAWED_ROUND && rank + 1 == ranks) {
            Some(Flaw::Error) => bail!("the baton is dropped"),
            Some(Flaw::Abort) => std::process::abort(),
            _ => {}
        }
        state.value = stir(state.value, comm.all_reduce(state.value, stir)?);
        Ok(if round < self.rounds { Next::Stage(next) } else { Next::Finish })
    }

    fn finish(&self, fixed: &Fixed, state: &State, comm: &mut Comm, out: &mut Output) -> Result<()> {
        writeln!(out, "{:016x} {:016x}", fixed.key, state.value)?;
        let name = match self.flaw {
            Some(Flaw::SharedOutputName) => format!("_extra-{}", comm.rank().max(1)),
            Some(Flaw::SavedAndOutputName) if comm.rank() == 0 => "saved/2-1".into(),
            _ => format!("_extra-{}", comm.rank()),
        };
        out.file(&name, |file| Ok(writeln!(file, "{:?}", comm.inbox().messages().values::<u64>()?)?))?;
        gate::pass("finish", comm);
        let total = comm.all_reduce(state.value, stir)?;
        writeln!(out, "{total:016x}")?;
        out.result(&format!("{total:016x}"))
    }
}
