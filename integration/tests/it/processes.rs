//! A local job's processes and ports.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use newt_protocol::{Claim, Status, Stored};

use crate::harness::process::{self, Signal};
use crate::harness::{Load, Running, Sandbox, assert_says, wait_for};

fn hold<'a>(sandbox: &'a Sandbox, words: &str) -> (Running<'a>, Vec<u32>) {
    let mut job = sandbox.run("hold --cores 1 --output out").words(words).until_released().start();
    let workers = job.await_ranks();
    assert!(!workers.is_empty() && workers.iter().all(|&pid| process::works_in(pid, sandbox.path())));
    (job, workers)
}

fn await_exit(sandbox: &Sandbox, workers: &[u32]) {
    let are_gone = || !workers.iter().any(|&pid| process::works_in(pid, sandbox.path()));
    wait_for("the workers to exit", || are_gone().then_some(()));
}

#[test]
fn workers_exit_when_their_coordinator_is_killed() {
    let sandbox = Sandbox::local(Load::Light);
    // They must not merely give up on it.
    let (mut job, workers) = hold(&sandbox, "--containers 3 --orphan-timeout 1h");
    job.signal(Signal::KILL);
    assert_eq!(job.end().code, None);
    await_exit(&sandbox, &workers);
    assert!(!sandbox.exists(&sandbox.file("out")));
}

#[test]
fn ctrl_c_stops_the_job_and_its_workers() {
    let sandbox = Sandbox::local(Load::Light);
    let (mut job, workers) = hold(&sandbox, "--containers 2");
    job.signal(Signal::INT);
    assert_eq!(job.exits(1).summary().status, Status::Killed);
    await_exit(&sandbox, &workers);
    assert!(!sandbox.exists(&sandbox.file("out")));
}

#[test]
fn a_lost_worker_fails_a_job_that_allows_no_failure() {
    let sandbox = Sandbox::local(Load::Light);
    // It must not need a timeout to notice.
    let (mut job, workers) = hold(&sandbox, "--containers 3 --max-failures 0 --heartbeat-timeout 1h");
    process::signal(workers[1], Signal::KILL);
    assert_says(&job.exits(1).error(), &["--max-failures 0", "container"]);
    await_exit(&sandbox, &workers);
    assert!(!sandbox.exists(&sandbox.file("out")));
}

#[test]
fn connections_without_the_secret_do_not_disturb_the_job() {
    let sandbox = Sandbox::local(Load::Light);
    let (mut job, workers) = hold(&sandbox, "--containers 4 --max-failures 0");
    let claim =
        Claim::from_json(sandbox.read(&job.job_dir().join("coordinators/000001")).as_bytes()).unwrap();
    let mut addresses = vec![claim.address];
    for pid in workers {
        addresses.push(wait_for("a worker's port", || process::listening_addresses(pid).pop()));
    }
    assert_eq!(addresses.len(), 5);

    let mut idle = Vec::new();
    for address in addresses {
        assert!(address.ip().is_loopback(), "{address}");
        idle.push(TcpStream::connect(address).unwrap());
        drop(TcpStream::connect(address).unwrap());
        for junk in [&[0; 256][..], &[0xff; 256], &b"GET / HTTP/1.1\r\n".repeat(16)] {
            assert_hangs_up(address, junk);
        }
    }
    sandbox.release();
    let summary = job.exits(0).summary();
    assert_eq!((summary.recoveries, summary.containers), (Some(0), Some(4)));
    assert_eq!(sandbox.parts(&sandbox.file("out")), ["[0, 1, 2, 3]\n"; 4]);
}

#[test]
fn idle_strangers_make_way_for_later_callers() {
    let sandbox = Sandbox::local(Load::Light);
    // No stranger may merely time out.
    let (mut job, workers) = hold(&sandbox, "--containers 4 --max-failures 0 --heartbeat-timeout 1h");
    let address = wait_for("a worker's port", || process::listening_addresses(workers[0]).pop());
    let idle: Vec<_> = (0..300).map(|_| TcpStream::connect(address).unwrap()).collect();
    assert_hangs_up(address, &[0; 256]);
    idle[0].set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    (&idle[0]).read_to_end(&mut Vec::new()).expect("the oldest was displaced");
    sandbox.release();
    assert_eq!(job.exits(0).summary().recoveries, Some(0));
}

fn assert_hangs_up(address: SocketAddr, junk: &[u8]) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(junk).unwrap();
    let mut reply = Vec::new();
    if let Err(error) = stream.read_to_end(&mut reply) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    assert!(reply.len() <= size_of::<newt_net::Challenge>(), "{address} said more than its challenge");
}
