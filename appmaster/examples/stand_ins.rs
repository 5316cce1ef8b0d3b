//! Runs the coordinator of a batch job that is too large for one machine, for `scripts/bench limits`.
//!
//! The coordinator and its connections are the real ones. Each worker is a process that speaks the control protocol,
//! but runs no program and keeps none of what it is told, so that thousands fit in memory.
//!
//! Usage: `stand_ins JOB_DIR MAPS REDUCERS CONTAINERS DESCRIPTOR_BYTES`

use std::error::Error;
use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use newt_appmaster::{LocalWorkers, Observer, Role, WorkerAssignment, reserve_descriptors, run_locally};
use newt_jobdir::Assignment;
use newt_net::wire;
use newt_protocol::{
    Epoch, Execution, Heartbeat, Hello, JobSpec, LoggedEvent, ProgramId, Report, RunOptions, Status, Summary,
    TaskCommand, TaskOutcome, TaskReport, TaskSet, WorkerCommand, unix_time,
};
use newt_storage::Location;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Thousands of processes share a few cores, so they report less often than real workers.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(600);

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The job's options.
#[derive(Serialize, Deserialize)]
struct Shape {
    maps: u32,
    reducers: u32,
    /// The length of a map task's output descriptor.
    descriptor_bytes: usize,
}

struct Silent;

impl Observer for Silent {
    fn event(&mut self, _: &LoggedEvent) {}

    fn status(&mut self, _: &Summary) {}
}

fn main() -> Outcome<()> {
    match &Vec::from_iter(env::args().skip(1))[..] {
        [role] if Role::named(role) == Some(Role::LocalWorker) => stand_in(),
        [job_dir, maps, reducers, containers, bytes] => {
            let shape =
                Shape { maps: maps.parse()?, reducers: reducers.parse()?, descriptor_bytes: bytes.parse()? };
            coordinate(job_dir.parse()?, &shape, containers.parse()?)
        }
        _ => Err("usage: stand_ins JOB_DIR MAPS REDUCERS CONTAINERS DESCRIPTOR_BYTES".into()),
    }
}

fn coordinate(job_dir: Location, shape: &Shape, containers: u32) -> Outcome<()> {
    let spec = JobSpec {
        job_id: "stand-ins".into(),
        application_id: None,
        submitted: unix_time(),
        program: ProgramId { name: "stand-ins".into(), state_version: 1 },
        options: serde_json::to_string(shape)?,
        inputs: Vec::new(),
        ranks: containers,
        seed: 0,
        output: None,
        output_files: Vec::new(),
        execution: Execution::Batch,
        map_reduce: Default::default(),
        launch: Default::default(),
        run: RunOptions {
            min_containers: containers,
            heartbeat_timeout: PATIENCE,
            start_timeout: PATIENCE,
            ..RunOptions::new(containers, 1)
        },
    };
    reserve_descriptors(&spec)?;
    let job = Assignment { job_dir, settings: None, user: whoami::username()? };
    let directory = job.open();
    directory.storage().create_private_dir(directory.location())?;
    directory.store_spec(&spec)?;
    let workers = LocalWorkers::new(&directory, &spec.launch, Vec::new())?;
    let summary = run_locally(job, spec, workers, None, &mut Silent)?;
    println!("{}", serde_json::to_string(&summary)?);
    if summary.status == Status::Succeeded { Ok(()) } else { Err(summary.error.unwrap_or_default().into()) }
}

fn stand_in() -> Outcome<()> {
    let WorkerAssignment { job, secret, container, host } = WorkerAssignment::from_parent()?;
    let directory = job.open();
    let shape: Shape = serde_json::from_str(&directory.spec()?.ok_or("there is no job")?.options)?;
    let stream = TcpStream::connect(directory.newest_claim()?.ok_or("there is no coordinator")?.address)?;
    stream.set_nodelay(true)?;
    secret.call(&stream)?;
    let writer = Arc::new(Mutex::new(stream.try_clone()?));
    let send = move |report: Report| writer.lock().write_all(&wire::encode(&report));
    let (pid, address) = (std::process::id(), stream.local_addr()?);
    send(Report::Hello(Hello { container, host, pid, address, ranks: Vec::new() }))?;
    let beat = send.clone();
    thread::spawn(move || {
        while beat(Report::Heartbeat(Heartbeat::default())).is_ok() {
            thread::sleep(HEARTBEAT_INTERVAL);
        }
    });

    let reached = |task_set, name: &str, tasks| {
        TaskReport::Reached(TaskSet {
            task_set,
            name: name.into(),
            tasks,
            has_hosts: false,
            unused: Vec::new(),
        })
    };
    let (mut commands, mut epoch, mut is_mapping) =
        (BufReader::with_capacity(64 << 10, stream), Epoch::default(), true);
    // The coordinator hangs up when the job has ended.
    while let Ok(command) = wire::read(&mut commands) {
        let report = match command {
            WorkerCommand::Tasks(TaskCommand::Replay { epoch: given, .. }) => {
                (epoch, is_mapping) = (given, true);
                reached(0, "map", shape.maps)
            }
            WorkerCommand::Tasks(TaskCommand::Run { attempt, .. }) => {
                let descriptor = "d".repeat(if is_mapping { shape.descriptor_bytes } else { 0 }).into();
                let counters = [("records".to_string(), 1)].into();
                TaskReport::Done(attempt, TaskOutcome { descriptor, counters, ..TaskOutcome::default() })
            }
            WorkerCommand::Tasks(TaskCommand::Complete(_)) if is_mapping => {
                is_mapping = false;
                reached(1, "reduce", shape.reducers)
            }
            WorkerCommand::Tasks(TaskCommand::Complete(_)) => TaskReport::Ended { result: None },
            WorkerCommand::Exit => break,
            _ => continue,
        };
        send(Report::Tasks(epoch, report))?;
    }
    Ok(())
}
