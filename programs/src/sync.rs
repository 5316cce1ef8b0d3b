//! `sync`: measures what a superstep costs.

use std::hint::black_box;
use std::time::Instant;

use anyhow::ensure;
use clap::Args;
use newt::{Comm, Next, Output, Program, Result};
use serde::{Deserialize, Serialize};

/// The supersteps in one timing of [`Test::Send`].
const SUPERSTEPS: u64 = 100;

const TESTS: [Test; 7] = [
    Test::Barrier,
    Test::AllReduce,
    Test::Exchange,
    Test::Send(0),
    Test::Send(10_000),
    Test::Send(100_000),
    Test::Send(1_000_000),
];

/// Times barriers, all-reduces, neighbour exchanges, and supersteps in which the ranks send an array to rank 0.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub struct SyncBenchmark {
    /// Barriers, all-reduces or exchanges in one timing
    #[arg(long, value_name = "N", default_value_t = 2000)]
    calls: u64,

    /// Timings of each test, after one to warm up; the median is reported
    #[arg(long, value_name = "N", default_value_t = 3)]
    repeats: usize,

    /// Rank 0 sends its array to itself too
    #[arg(long)]
    include_self: bool,

    /// Leave out the supersteps with arrays
    #[arg(long, conflicts_with = "include_self")]
    no_arrays: bool,
}

#[derive(Clone, Copy)]
enum Test {
    Barrier,
    AllReduce,
    /// Each rank swaps a double with the ranks before and after it, in a ring.
    Exchange,
    /// Each rank sends this many doubles to rank 0, and then all enter a barrier.
    Send(usize),
}

/// Each test is one stage, so that no checkpoint pauses it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Measure,
}

/// What one call of a test cost.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cost {
    /// The median of rank 0's timings.
    seconds: f64,
    /// The greatest number of frames that any container sent.
    frames: f64,
    /// The greatest number of connections that any container had at the end.
    connections: u64,
}

#[derive(Serialize)]
struct Summary {
    barrier_us: f64,
    allreduce_us: f64,
    exchange_us: f64,
    sync0_ms: Option<f64>,
    sync1e4_ms: Option<f64>,
    sync1e5_ms: Option<f64>,
    sync1e6_ms: Option<f64>,
    barrier_frames: f64,
    allreduce_frames: f64,
    exchange_frames: f64,
    connections: u64,
}

impl SyncBenchmark {
    fn tests(&self) -> usize {
        TESTS.iter().filter(|test| !(self.no_arrays && matches!(test, Test::Send(_)))).count()
    }

    /// Times `calls` calls, once to warm up and then `--repeats` times.
    fn measure(
        &self,
        comm: &mut Comm,
        calls: u64,
        mut call: impl FnMut(&mut Comm) -> Result<()>,
    ) -> Result<Cost> {
        let (mut seconds, mut frames) = (Vec::new(), 0);
        for _ in 0..=self.repeats {
            comm.barrier()?;
            let (before, started) = (comm.network_use().frames, Instant::now());
            for _ in 0..calls {
                call(comm)?;
            }
            seconds.push(started.elapsed().as_secs_f64());
            frames = comm.network_use().frames - before;
        }
        let warm = &mut seconds[1..];
        warm.sort_by(f64::total_cmp);
        let mut maxima = [frames, comm.network_use().connections];
        comm.all_reduce_slice(&mut maxima, u64::max)?;
        let seconds = comm.broadcast(0, Some(warm[warm.len() / 2]))? / calls as f64;
        Ok(Cost { seconds, frames: maxima[0] as f64 / calls as f64, connections: maxima[1] })
    }

    fn superstep(&self, comm: &mut Comm, array: &[f64]) -> Result<()> {
        let first_sender = usize::from(!self.include_self);
        if comm.rank() >= first_sender {
            comm.send_slice(0, array)?;
        }
        comm.barrier()?;
        if comm.rank() == 0 {
            let mut received = 0;
            for message in comm.inbox().messages() {
                received += usize::from(black_box(message.slice::<f64>()?).len() == array.len());
            }
            let expected = comm.ranks() - first_sender;
            ensure!(received == expected, "rank 0 received {received} whole arrays instead of {expected}");
        }
        Ok(())
    }
}

impl Program for SyncBenchmark {
    type Fixed = ();
    /// The cost of each finished test, in the order of `TESTS`.
    type State = Vec<Cost>;
    type Stage = Stage;

    fn validate(&self) -> Result<()> {
        ensure!(self.calls > 0 && self.repeats > 0, "--calls and --repeats must be at least 1");
        Ok(())
    }

    fn start(&self, _: &mut Comm) -> Result<((), Vec<Cost>, Stage)> {
        Ok(((), Vec::new(), Stage::Measure))
    }

    fn step(&self, _: Stage, _: &(), costs: &mut Vec<Cost>, comm: &mut Comm) -> Result<Next<Stage>> {
        let cost = match TESTS[costs.len()] {
            Test::Barrier => self.measure(comm, self.calls, |comm| Ok(comm.barrier()?))?,
            Test::AllReduce => self.measure(comm, self.calls, |comm| {
                black_box(comm.all_reduce(1.0f64, newt::sum)?);
                Ok(())
            })?,
            Test::Exchange => {
                let neighbours = [comm.ranks() - 1, 1].map(|step| (comm.rank() + step) % comm.ranks());
                self.measure(comm, self.calls, |comm| {
                    black_box(comm.exchange_slices(neighbours.map(|rank| (rank, &[1.0][..])))?);
                    Ok(())
                })?
            }
            Test::Send(doubles) => {
                // The array holds ones, because the system would serve zeros from one shared page.
                let array = vec![1.0; doubles];
                self.measure(comm, SUPERSTEPS, |comm| self.superstep(comm, &array))?
            }
        };
        costs.push(cost);
        comm.progress(costs.len() as f64 / self.tests() as f64, "seconds", cost.seconds);
        Ok(Next::stage_if(costs.len() < self.tests(), Stage::Measure))
    }

    fn finish(&self, _: &(), costs: &Vec<Cost>, _: &mut Comm, out: &mut Output) -> Result<()> {
        let [barrier, allreduce, exchange] = [costs[0], costs[1], costs[2]];
        let [sync0_ms, sync1e4_ms, sync1e5_ms, sync1e6_ms] =
            [3, 4, 5, 6].map(|test| costs.get(test).map(|cost| cost.seconds * SUPERSTEPS as f64 * 1e3));
        out.result(&Summary {
            barrier_us: barrier.seconds * 1e6,
            allreduce_us: allreduce.seconds * 1e6,
            exchange_us: exchange.seconds * 1e6,
            sync0_ms,
            sync1e4_ms,
            sync1e5_ms,
            sync1e6_ms,
            barrier_frames: barrier.frames,
            allreduce_frames: allreduce.frames,
            exchange_frames: exchange.frames,
            connections: exchange.connections,
        })
    }
}
