//! The tiny job that `doctor` runs, which every executable has.

use anyhow::Result;
use newt_container::{Comm, Next, Output, Program};
use serde::{Deserialize, Serialize};

/// A program whose ranks make one collective call, and whose result is their number.
#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Probe {}

impl Program for Probe {
    type Fixed = ();
    type State = usize;
    type Stage = ();

    fn start(&self, _: &mut Comm) -> Result<((), usize, ())> {
        Ok(((), 0, ()))
    }

    fn step(&self, (): (), (): &(), met: &mut usize, comm: &mut Comm) -> Result<Next<()>> {
        *met = comm.all_gather(&comm.rank())?.len();
        Ok(Next::Finish)
    }

    fn finish(&self, (): &(), met: &usize, _: &mut Comm, out: &mut Output) -> Result<()> {
        out.result(met)
    }
}
