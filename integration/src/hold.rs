//! A program that runs for exactly as long as a test wants it to.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use newt::{Comm, Next, Output, Program, Result};
use serde::{Deserialize, Serialize};

/// Repeats a short stage until a file appears.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Hold {
    /// The file, on rank 0's machine
    #[arg(long)]
    until: PathBuf,
}

impl Program for Hold {
    type Fixed = ();
    type State = ();
    type Stage = ();

    fn start(&self, _: &mut Comm) -> Result<((), (), ())> {
        Ok(((), (), ()))
    }

    fn step(&self, (): (), (): &(), (): &mut (), comm: &mut Comm) -> Result<Next<()>> {
        std::thread::sleep(Duration::from_millis(10));
        let is_released = comm.broadcast(0, Some(self.until.exists()))?;
        Ok(if is_released { Next::Finish } else { Next::Stage(()) })
    }

    fn finish(&self, (): &(), (): &(), comm: &mut Comm, out: &mut Output) -> Result<()> {
        // From four containers on, this opens connections that no all-reduce has needed.
        let senders = comm.all_to_all(&vec![comm.rank(); comm.ranks()])?;
        writeln!(out, "{senders:?}")?;
        out.result(&senders)
    }
}
