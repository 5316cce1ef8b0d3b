//! A program whose every round changes all of its state, so that any mistake in a recovery shows.

use std::cell::RefCell;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use newt::rand::Rng;
use newt::{Comm, InputPath, Next, Output, Program, Result};
use serde::{Deserialize, Serialize};

/// Mixes its input, its random stream and its neighbour's messages into its state. The result is the number of
/// rounds, so that a test can repeat a run that it held for some time.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Churn {
    /// Lines to mix in
    #[arg(long)]
    input: InputPath,
    /// The size of each rank's state, in KiB
    #[arg(long, default_value_t = 1)]
    kib: usize,
    /// Memory that each rank fills besides its state, in MiB
    #[arg(long, default_value_t = 0)]
    ballast: usize,
    /// Stop after this many rounds
    #[arg(long)]
    rounds: Option<u64>,
    /// Go slowly, and stop once this file is on rank 0's machine
    #[arg(long)]
    until: Option<PathBuf>,
    /// What the last rank does wrong in its tenth round
    #[arg(long)]
    vice: Option<Misbehaviour>,
}

thread_local! {
    /// The extra memory lives as long as its rank's thread, and stays out of checkpoints.
    static BALLAST: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
enum Misbehaviour {
    /// Fill 400 MiB
    Hoard,
    /// Print a message and abort
    Abort,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    round: u64,
    words: Vec<u64>,
}

impl Program for Churn {
    type Fixed = u64;
    type State = State;
    type Stage = ();

    fn start(&self, comm: &mut Comm) -> Result<(u64, State, ())> {
        let mut lines = comm.input(&self.input)?.share(comm.rank(), comm.ranks());
        let mut digest = 0;
        while let Some(line) = lines.next_line()? {
            digest = line.bytes.iter().fold(digest, |digest, &byte| mix(digest, byte.into()));
        }
        Ok((digest, State { round: 0, words: (0..self.kib as u64 * 128).collect() }, ()))
    }

    fn step(&self, (): (), digest: &u64, state: &mut State, comm: &mut Comm) -> Result<Next<()>> {
        state.round += 1;
        BALLAST.with_borrow_mut(|ballast| ballast.resize(self.ballast << 20, 1));
        if let Some(vice) = self.vice.filter(|_| state.round == 10 && comm.rank() + 1 == comm.ranks()) {
            vice.indulge();
        }
        let received = comm.inbox().messages().values::<u64>()?;
        let salt = received.into_iter().fold(mix(*digest, comm.random().next_u64()), mix);
        state.words.iter_mut().for_each(|word| *word = mix(*word, salt));
        if self.until.is_some() {
            std::thread::sleep(Duration::from_millis(50));
        }
        let is_over =
            self.rounds == Some(state.round) || self.until.as_ref().is_some_and(|file| file.exists());
        let is_over = comm.broadcast(0, Some(is_over))?;
        comm.send((comm.rank() + 1) % comm.ranks(), &state.words[0])?;
        Ok(if is_over { Next::Finish } else { Next::Stage(()) })
    }

    fn finish(&self, _: &u64, state: &State, _: &mut Comm, out: &mut Output) -> Result<()> {
        state.words.iter().try_for_each(|word| writeln!(out, "{word:016x}"))?;
        out.result(&state.round)
    }
}

impl Misbehaviour {
    fn indulge(self) {
        match self {
            Misbehaviour::Hoard => _ = std::hint::black_box(vec![1u8; 400 << 20].leak()),
            Misbehaviour::Abort => {
                eprintln!("{}the butter has turned", "chatter\n".repeat(2000));
                std::process::abort();
            }
        }
    }
}

fn mix(word: u64, salt: u64) -> u64 {
    (word ^ salt).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}
