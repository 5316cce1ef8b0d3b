//! `sync`: measures what a superstep costs.

use std::hint::black_box;
use std::time::Instant;

use anyhow::ensure;
use clap::{Args, value_parser};
use newt::{Comm, Next, Output, Program, Result};
use serde::{Deserialize, Serialize};

/// The supersteps in one timing of [`Test::Send`].
const SUPERSTEPS: u64 = 100;

/// The fewest calls in one timing of a collective on an array.
const MIN_CALLS: u64 = 5;
const MAX_DOUBLES: u64 = 1 << 30;

const SMALL_TESTS: [Test; 3] = [Test::Barrier, Test::AllReduce, Test::Exchange];
const ARRAY_TESTS: [Test; 6] = [
    Test::Send(0),
    Test::Send(10_000),
    Test::Send(100_000),
    Test::Send(1_000_000),
    Test::AllReduceArray(10_000),
    Test::AllReduceArray(1_000_000),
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

    /// Leave out the supersteps and all-reduces with arrays, except those of --doubles
    #[arg(long, conflicts_with = "include_self")]
    no_arrays: bool,

    /// Also time an all-reduce and a broadcast of arrays of these lengths. Longer arrays get fewer calls
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = value_parser!(u64).range(1..=MAX_DOUBLES))]
    #[serde(default)]
    doubles: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Test {
    Barrier,
    AllReduce,
    /// Each rank swaps a double with the ranks before and after it, in a ring.
    Exchange,
    /// Each rank sends this many doubles to rank 0, and then all enter a barrier.
    Send(usize),
    /// An all-reduce of this many doubles.
    AllReduceArray(usize),
    /// A broadcast of this many doubles. The root moves on with each call, so that calls do not overlap.
    Broadcast(usize),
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
    allreduce1e4_us: Option<f64>,
    allreduce1e6_us: Option<f64>,
    barrier_frames: f64,
    allreduce_frames: f64,
    exchange_frames: f64,
    connections: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    arrays: Vec<ArrayCosts>,
}

#[derive(Serialize)]
struct ArrayCosts {
    doubles: u64,
    allreduce_us: f64,
    broadcast_us: f64,
}

impl SyncBenchmark {
    fn tests(&self) -> Vec<Test> {
        let chosen = self
            .doubles
            .iter()
            .flat_map(|&n| [Test::AllReduceArray(n as usize), Test::Broadcast(n as usize)]);
        SMALL_TESTS
            .into_iter()
            .chain(ARRAY_TESTS.into_iter().filter(|_| !self.no_arrays))
            .chain(chosen)
            .collect()
    }

    fn calls_with(&self, doubles: usize) -> u64 {
        (self.calls / (1 + doubles as u64 / 1000)).max(MIN_CALLS)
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
    /// The cost of each finished test, in the order of `tests`.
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
        let tests = self.tests();
        let cost = match tests[costs.len()] {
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
            Test::AllReduceArray(doubles) => {
                let mut array = vec![1.0; doubles];
                self.measure(comm, self.calls_with(doubles), |comm| {
                    Ok(comm.all_reduce_slice(&mut array, newt::sum::<f64>)?)
                })?
            }
            Test::Broadcast(doubles) => {
                let (mut array, calls, mut call) = (vec![1.0f64; doubles], self.calls_with(doubles), 0);
                self.measure(comm, calls, |comm| {
                    comm.broadcast_slice(call as usize % comm.ranks(), &mut array)?;
                    call = (call + 1) % calls;
                    // Rank 0 may leave a broadcast before the others have the array, so a timing ends in a barrier.
                    Ok(if call == 0 { comm.barrier() } else { Ok(()) }?)
                })?
            }
        };
        costs.push(cost);
        comm.progress(costs.len() as f64 / tests.len() as f64, "seconds", cost.seconds);
        Ok(Next::stage_if(costs.len() < tests.len(), Stage::Measure))
    }

    fn finish(&self, _: &(), costs: &Vec<Cost>, _: &mut Comm, out: &mut Output) -> Result<()> {
        let [barrier, allreduce, exchange] = [costs[0], costs[1], costs[2]];
        let (standard, chosen) = costs.split_at(costs.len() - 2 * self.doubles.len());
        let [sync0_ms, sync1e4_ms, sync1e5_ms, sync1e6_ms] =
            [3, 4, 5, 6].map(|test| standard.get(test).map(|cost| cost.seconds * SUPERSTEPS as f64 * 1e3));
        let [allreduce1e4_us, allreduce1e6_us] =
            [7, 8].map(|test| standard.get(test).map(|cost| cost.seconds * 1e6));
        let arrays = self.doubles.iter().zip(chosen.chunks(2)).map(|(&doubles, costs)| ArrayCosts {
            doubles,
            allreduce_us: costs[0].seconds * 1e6,
            broadcast_us: costs[1].seconds * 1e6,
        });
        out.result(&Summary {
            barrier_us: barrier.seconds * 1e6,
            allreduce_us: allreduce.seconds * 1e6,
            exchange_us: exchange.seconds * 1e6,
            sync0_ms,
            sync1e4_ms,
            sync1e5_ms,
            sync1e6_ms,
            allreduce1e4_us,
            allreduce1e6_us,
            barrier_frames: barrier.frames,
            allreduce_frames: allreduce.frames,
            exchange_frames: exchange.frames,
            connections: exchange.connections,
            arrays: arrays.collect(),
        })
    }
}
