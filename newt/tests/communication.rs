//! What large collectives send, and that data moves while its sender computes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use newt::prelude::*;
use newt::testing::Job;

/// Runs one of this file's scenarios in `start`.
#[derive(Args, Serialize, Deserialize)]
struct Scenario {
    #[arg(long)]
    name: String,
}

const DOUBLES: usize = 300_000;

impl Program for Scenario {
    type Fixed = ();
    type State = ();
    type Stage = ();

    fn start(&self, comm: &mut Comm) -> Result<((), (), ())> {
        match &*self.name {
            "bytes" => large_collectives(comm),
            "overlap" => overlap(comm),
            _ => held_blocks(comm),
        }?;
        Ok(((), (), ()))
    }

    fn step(&self, (): (), (): &(), (): &mut (), _: &mut Comm) -> Result<Next<()>> {
        Ok(Next::Finish)
    }

    fn finish(&self, (): &(), (): &(), _: &mut Comm, _: &mut Output) -> Result<()> {
        Ok(())
    }
}

fn run(name: &str, ranks: usize, hosts: usize) {
    let job = Job::new(Scenario { name: name.into() }).ranks(ranks).containers(ranks).hosts(hosts);
    job.run().unwrap_or_else(|failure| panic!("{ranks} ranks on {hosts} hosts: {failure}"));
}

fn large_collectives(comm: &mut Comm) -> Result<()> {
    let mut array = vec![comm.rank() as f64; DOUBLES];
    let mut arrays_sent = |call: &dyn Fn(&mut Comm, &mut Vec<f64>) -> Result<()>| {
        let before = comm.network_use().bytes;
        call(comm, &mut array).map(|()| (comm.network_use().bytes - before) as f64 / (8 * DOUBLES) as f64)
    };
    let all_reduce = arrays_sent(&|comm, array| Ok(comm.all_reduce_slice(array, newt::sum)?))?;
    let slice = arrays_sent(&|comm, array| Ok(comm.broadcast_slice(1, array)?))?;
    let value = arrays_sent(&|comm, array| Ok(comm.broadcast(1, Some(array.clone())).map(drop)?))?;
    ensure!((0.99..2.0).contains(&all_reduce), "an all-reduce sent {all_reduce} arrays");
    ensure!(slice.max(value) < 1.01, "broadcasts sent {slice} and {value} arrays");
    Ok(())
}

#[test]
fn a_container_sends_under_twice_the_array_in_an_all_reduce_and_once_in_a_broadcast() {
    [2, 3, 6, 7, 16, 17].into_iter().for_each(|ranks| run("bytes", ranks, ranks));
}

/// Rank 0 makes no call until the last rank has what it needs from rank 0.
fn overlap(comm: &mut Comm) -> Result<()> {
    static HAS_ARRIVED: AtomicBool = AtomicBool::new(false);
    let (is_first, last) = (comm.rank() == 0, comm.ranks() - 1);
    let compute = || {
        let started = Instant::now();
        while !HAS_ARRIVED.swap(false, Ordering::SeqCst) {
            ensure!(started.elapsed() < Duration::from_secs(120), "the data never arrived");
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    };
    let announce = |comm: &Comm| HAS_ARRIVED.fetch_or(comm.rank() == last, Ordering::SeqCst);

    // The larger array fits neither a socket's buffers nor the shared memory.
    for array in [vec![1.0; 4000], vec![1.0; 5_000_000]] {
        if is_first {
            let request = comm.start_send_slice(last, 0, &array)?;
            compute().and_then(|()| Ok(comm.wait(request)?))?;
        } else if comm.rank() == last {
            // The sender is then likely to find no room, and to leave the rest to its other threads.
            std::thread::sleep(Duration::from_millis(50));
            ensure!(*comm.receive_slice::<f64>(0, 0)?.value == array, "a wrong array");
            announce(comm);
        }
        comm.barrier()?;
    }
    for doubles in [1, DOUBLES] {
        let request = comm.start_all_reduce_slice(&vec![1.0; doubles], newt::sum::<f64>)?;
        is_first.then(compute).transpose()?;
        ensure!(comm.wait(request)?.iter().all(|&sum| sum == comm.ranks() as f64), "a wrong sum");
        announce(comm);
        comm.barrier()?;
    }
    let before = comm.network_use().bytes;
    comm.send_slice((comm.rank() + 1) % comm.ranks(), &[1.0; 4000])?;
    ensure!(comm.network_use().bytes >= before + 32_000, "a message waits for the barrier");
    Ok(())
}

#[test]
fn data_leaves_and_an_all_reduce_goes_on_while_a_rank_computes() {
    [1, 2, 4].into_iter().for_each(|hosts| run("overlap", 4, hosts));
}

/// Each rank keeps far more of what it receives than its neighbour's shared memory holds.
fn held_blocks(comm: &mut Comm) -> Result<()> {
    let other = 1 - comm.rank();
    let mut kept = Vec::new();
    for number in 0..40u64 {
        kept.extend(comm.exchange_slices([(other, &vec![number; 300_001][..])])?);
    }
    ensure!((0..).zip(&kept).all(|(number, array)| **array == vec![number; 300_001]), "an array has changed");
    ensure!(comm.network_use().shared_memory_bytes > 40 * 8 * 300_000, "the arrays went by TCP");
    Ok(())
}

#[test]
fn arrays_that_a_receiver_keeps_stay_as_they_are() {
    run("held", 2, 1);
}
