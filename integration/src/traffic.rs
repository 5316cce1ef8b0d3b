//! A program that sends more data than any socket buffer holds.

use std::time::Duration;

use newt::{Comm, Next, Output, Program, Result, ensure};
use serde::{Deserialize, Serialize};

/// Sends every rank's successor many bytes in one superstep, and checks each of them.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Traffic {
    /// How many messages each sender sends
    #[arg(long)]
    messages: u64,
    /// The size of each, in KiB
    #[arg(long)]
    kib: usize,
    /// Only rank 0 sends
    #[arg(long)]
    one_way: bool,
    /// Each message is a neighbour exchange between two ranks
    #[arg(long, conflicts_with = "one_way")]
    exchange: bool,
    /// The last rank computes for this many seconds first
    #[arg(long, default_value_t = 0)]
    busy: u64,
}

impl Program for Traffic {
    type Fixed = ();
    type State = ();
    type Stage = ();

    fn start(&self, _: &mut Comm) -> Result<((), (), ())> {
        Ok(((), (), ()))
    }

    fn step(&self, (): (), (): &(), (): &mut (), comm: &mut Comm) -> Result<Next<()>> {
        let (rank, ranks) = (comm.rank(), comm.ranks());
        if rank + 1 == ranks {
            std::thread::sleep(Duration::from_secs(self.busy));
        }
        if rank == 0 || !self.one_way {
            let successor = (rank + 1) % ranks;
            let mut words: Vec<u64> = (0..self.kib * 128).map(|index| word(rank, index)).collect();
            for number in 0..self.messages {
                words[0] = number;
                if self.exchange {
                    let received = comm.exchange_slices([(successor, &words[..])])?;
                    check(comm, successor, number, &received[0])?;
                } else {
                    comm.send_slice(successor, &words)?;
                }
            }
        }
        Ok(Next::Finish)
    }

    fn finish(&self, (): &(), (): &(), comm: &mut Comm, _: &mut Output) -> Result<()> {
        for (number, message) in (0..).zip(comm.inbox().clone().messages()) {
            check(comm, message.sender(), number, message.slice()?)?;
        }
        Ok(())
    }
}

fn word(sender: usize, index: usize) -> u64 {
    (sender as u64) << 56 | index as u64
}

fn check(comm: &mut Comm, sender: usize, number: u64, words: &[u64]) -> Result<()> {
    ensure!(words[0] == number, "message {} came in place of message {number}", words[0]);
    let wrong = words.iter().enumerate().skip(1).find(|&(index, &found)| found != word(sender, index));
    ensure!(wrong.is_none(), "message {number} from rank {sender} is wrong at {wrong:?}");
    comm.count("bytes", size_of_val(words) as u64);
    Ok(())
}
