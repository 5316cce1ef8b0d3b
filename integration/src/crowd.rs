//! A program that counts how many of a process's ranks are outside collectives at once.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use newt::{Comm, Next, Output, Program, Result, max};
use serde::{Deserialize, Serialize};

static BUSY: AtomicUsize = AtomicUsize::new(0);

/// Gives the largest number of ranks that were computing at once.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Crowd {
    /// Does nothing, but has the name of one of NEWT's options
    #[arg(long)]
    priority: Option<String>,
}

impl Program for Crowd {
    type Fixed = ();
    type State = usize;
    type Stage = u32;

    fn start(&self, _: &mut Comm) -> Result<((), usize, u32)> {
        Ok(((), 0, 0))
    }

    fn step(&self, round: u32, (): &(), most: &mut usize, comm: &mut Comm) -> Result<Next<u32>> {
        let busy = BUSY.fetch_add(1, SeqCst) + 1;
        std::thread::sleep(Duration::from_millis(20));
        BUSY.fetch_sub(1, SeqCst);
        *most = comm.all_reduce(busy.max(*most), max)?;
        Ok(if round < 10 { Next::Stage(round + 1) } else { Next::Finish })
    }

    fn finish(&self, (): &(), most: &usize, _: &mut Comm, out: &mut Output) -> Result<()> {
        out.result(most)
    }
}
