//! The whole BSP model in one program.
//!
//! Each rank asserts the values that it can work out from rank numbers alone. It writes the other values to its part
//! file, as `name value` lines, for the test to check.

mod collectives;
mod messages;
mod neighbours;
mod payloads;

use std::io::Write;

use newt::rand::Rng;
use newt::{Comm, Next, Output, Program, Result};
use serde::{Deserialize, Serialize};

const REPEATS: u64 = 50;

/// Uses every part of the programming model.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Model {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Messages,
    Collectives,
    Neighbours,
    Services,
    PassOn { round: u64 },
}

impl Program for Model {
    type Fixed = usize;
    type State = Vec<String>;
    type Stage = Stage;

    fn start(&self, comm: &mut Comm) -> Result<(usize, Vec<String>, Stage)> {
        comm.send_all(&comm.rank())?;
        Ok((comm.rank(), Vec::new(), Stage::Messages))
    }

    fn step(
        &self,
        stage: Stage,
        rank: &usize,
        lines: &mut Vec<String>,
        comm: &mut Comm,
    ) -> Result<Next<Stage>> {
        assert_eq!(*rank, comm.rank());
        comm.count("stages", 1);
        Ok(Next::Stage(match stage {
            Stage::Messages => {
                assert_eq!(comm.inbox().messages().values::<usize>()?, Vec::from_iter(0..comm.ranks()));
                messages::check(comm)?;
                Stage::Collectives
            }
            Stage::Collectives => {
                collectives::check(comm, lines)?;
                Stage::Neighbours
            }
            Stage::Neighbours => {
                neighbours::check(comm)?;
                Stage::Services
            }
            Stage::Services => {
                use_services(comm, lines)?;
                comm.send(comm.rank(), &comm.rank())?;
                Stage::PassOn { round: 0 }
            }
            Stage::PassOn { round } => {
                let token: usize = comm.inbox().messages().values()?[0];
                comm.send((comm.rank() + 1) % comm.ranks(), &token)?;
                if round + 1 == REPEATS {
                    return Ok(Next::Finish);
                }
                Stage::PassOn { round: round + 1 }
            }
        }))
    }

    fn finish(&self, rank: &usize, lines: &Vec<String>, comm: &mut Comm, out: &mut Output) -> Result<()> {
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        writeln!(out, "token {:?}", comm.inbox().messages().values::<usize>()?)?;
        out.file(&format!("_extra/{rank}"), |file| Ok(write!(file, "extra {rank}")?))?;
        let ranks = comm.all_gather(rank)?;
        out.result(&serde_json::json!({"from": rank, "ranks": ranks}))
    }
}

fn use_services(comm: &mut Comm, lines: &mut Vec<String>) -> Result<()> {
    let rank = comm.rank();
    lines.push(format!("seed {}", comm.seed()));
    lines.push(format!("random {:?}", [(); 3].map(|()| comm.random().next_u64())));
    comm.count("rank numbers", rank as u64);
    comm.notice("every rank says this");
    comm.notice(format!("only rank {rank} says this"));
    comm.progress(0.5, "figure", 1.0);
    comm.save_file(&format!("saved/{rank}"), |file| Ok(write!(file, "saved {rank}")?))?;
    for refused in ["../outside", "/absolute", "part-00000", "_SUCCESS"] {
        assert!(comm.save_file(refused, |_| Ok(())).is_err(), "{refused} was saved");
    }
    Ok(())
}
