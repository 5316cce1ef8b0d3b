//! A program that shows a test what its workers were started with.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use newt::{Comm, Next, Output, Program, Result, ensure};
use serde::{Deserialize, Serialize};

/// Runs a shell script in each rank. The result lists what each has printed.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Shell {
    #[arg(long)]
    script: String,
    /// First wait until this file appears on rank 0's machine
    #[arg(long)]
    until: Option<PathBuf>,
}

impl Program for Shell {
    type Fixed = ();
    type State = ();
    type Stage = ();

    fn start(&self, _: &mut Comm) -> Result<((), (), ())> {
        Ok(((), (), ()))
    }

    fn step(&self, (): (), (): &(), (): &mut (), comm: &mut Comm) -> Result<Next<()>> {
        std::thread::sleep(Duration::from_millis(10));
        let is_released = comm.broadcast(0, Some(self.until.as_ref().is_none_or(|file| file.exists())))?;
        Ok(if is_released { Next::Finish } else { Next::Stage(()) })
    }

    fn finish(&self, (): &(), (): &(), comm: &mut Comm, out: &mut Output) -> Result<()> {
        let ran = Command::new("/bin/sh").args(["-ec", &self.script]).output()?;
        ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        out.result(&comm.all_gather(&String::from_utf8(ran.stdout)?)?)
    }
}
