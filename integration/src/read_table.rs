//! A program that only reads a table, for tests and `scripts/bench`.

use std::time::Instant;

use newt::{Comm, InputPath, Next, Output, Program, Result};
use newt_programs::table::{self, Demands, TableOptions};
use serde::{Deserialize, Serialize};

/// Reads a table, and reports how long that took.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct ReadTable {
    /// The table
    #[arg(long)]
    input: InputPath,

    #[command(flatten)]
    table: TableOptions,
}

/// What was read. The sum shows that another reader found the same values.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    seconds: f64,
    values: usize,
    sum: f64,
}

impl Program for ReadTable {
    type Fixed = ();
    type State = Reading;
    type Stage = ();

    fn start(&self, comm: &mut Comm) -> Result<((), Reading, ())> {
        comm.barrier()?;
        let started = Instant::now();
        let columns = table::read(comm, &self.input, &self.table, &Demands::default())?.values;
        let seconds = comm.all_reduce(started.elapsed().as_secs_f64(), f64::max)?;
        let values = comm.all_reduce(columns.iter().map(Vec::len).sum(), newt::sum)?;
        let sum = comm.all_reduce(columns.iter().flatten().sum(), newt::sum)?;
        Ok(((), Reading { seconds, values, sum }, ()))
    }

    fn step(&self, (): (), (): &(), _: &mut Reading, _: &mut Comm) -> Result<Next<()>> {
        Ok(Next::Finish)
    }

    fn finish(&self, (): &(), reading: &Reading, _: &mut Comm, out: &mut Output) -> Result<()> {
        out.result(reading)
    }
}
