//! How often a worker without a coordinator uses the job directory, as the kernel counts it.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::time::Duration;
use std::{fs, io, thread};

use newt_container::runtime::{Executor, serve};
use newt_container::{WorkerConfig, WorkerError};
use newt_jobdir::{JobDir, layout};
use newt_net::Secret;
use newt_protocol::{Claim, Heartbeat, JobSpec, RunOptions, Stored, Summary, WorkerCommand};
use newt_storage::Storage;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use serde_json::json;

struct Idle;

impl Executor for Idle {
    fn handle(&mut self, _: WorkerCommand) -> io::Result<()> {
        Ok(())
    }

    fn heartbeat(&self) -> Heartbeat {
        Heartbeat::default()
    }
}

/// Runs one of a thousand workers until it gives up, and counts by name what it has opened in the job directory. The
/// coordinator admits it and falls silent, or else is gone.
fn opened_by_orphan(is_admitted: bool) -> BTreeMap<String, u32> {
    let (directory, secret) = (tempfile::tempdir().unwrap(), Secret::generate().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let claim = Claim { generation: 1, address, host: "here".into(), pid: 1, application_id: None };
    let claims = directory.path().join(layout::COORDINATORS);
    fs::create_dir(&claims).unwrap();
    fs::write(claims.join("000001"), claim.to_json()).unwrap();
    fs::write(directory.path().join(layout::SUMMARY), Summary::default().to_json()).unwrap();
    let coordinators_secret = secret.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().filter(|_| is_admitted) {
            coordinators_secret.accept(&stream).unwrap();
            let _ = io::copy(&mut stream, &mut io::sink());
        }
    });
    // The kernel merges equal events in a row, so closing is watched too.
    let watcher = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    for watched in [directory.path(), &claims] {
        inotify::add_watch(&watcher, watched, WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE).unwrap();
    }

    let (heartbeat_timeout, orphan_timeout) = (Duration::from_secs(3), Duration::from_secs(7));
    let run = RunOptions { heartbeat_timeout, orphan_timeout, ..RunOptions::new(1000, 1) };
    let spec: JobSpec = serde_json::from_value(json!({
        "job_id": "job", "submitted": 0, "program": { "name": "idle", "state_version": 1 }, "options": "{}",
        "inputs": [], "ranks": 1000, "seed": 0, "run": run,
    }))
    .unwrap();
    let job_dir = JobDir::new(Storage::new(None, ""), directory.path().to_str().unwrap().parse().unwrap());
    let (container, host, scratch) = ("orphan".into(), "127.0.0.1".into(), directory.path().into());
    let config = WorkerConfig { job_dir, secret, container, host, free_cores: 0, scratch };
    assert!(matches!(serve(&config, spec, |_| Ok(Idle)), Err(WorkerError::Orphaned { .. })));

    let (mut buffer, mut opened) = ([MaybeUninit::uninit(); 4096], BTreeMap::new());
    let mut events = inotify::Reader::new(&watcher, &mut buffer);
    while let Ok(event) = events.next() {
        if let Some(name) = event.file_name().filter(|_| event.events().contains(ReadFlags::OPEN)) {
            *opened.entry(name.to_str().unwrap().into()).or_default() += 1;
        }
    }
    opened
}

// A slow machine makes only fewer calls. At five polls a second, each count would be 35 here, and 16 below.
#[test]
fn an_orphan_whose_coordinator_is_gone_backs_off() {
    let opened = opened_by_orphan(false);
    assert!(opened[layout::COORDINATORS] <= 11 && opened[layout::SUMMARY] <= 3, "{opened:?}");
    assert_eq!(opened["000001"], 1);
}

#[test]
fn an_orphan_whose_coordinator_is_silent_backs_off() {
    let opened = opened_by_orphan(true);
    assert!(opened[layout::COORDINATORS] <= 8 && opened[layout::SUMMARY] <= 2, "{opened:?}");
    assert!(opened["000001"] <= 2, "{opened:?}");
}
