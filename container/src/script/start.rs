//! The start of a rank's process: within a job, or alone.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use newt_jobdir::Assignment;
use newt_net::{Secret, wire};
use newt_protocol::{Epoch, EpochAssignment, Heartbeat, JobSpec, Report, WorkerCommand};
use newt_storage::{Bare, Storage};
use parking_lot::Mutex;
use rustix::process::{Signal, kill_current_process_group};
use serde::{Deserialize, Serialize};

use super::rank::ScriptRank;
use crate::context::Context;
use crate::job::Job;
use crate::procfs::peak_memory;
use crate::threads::{crash, spawn_helper};
use crate::transport::{Connector, CorePermit, Cores, Transport};
use crate::worker::{Executor, RankExecutor, WorkerConfig, make_ranks};

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a worker tells a rank's process first, as a line of JSON after a line with its version.
#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    pub spec: JobSpec,
    pub job: Assignment,
    pub secret: Secret,
    pub host: String,
    pub free_cores: usize,
    pub scratch: PathBuf,
    pub epoch: Epoch,
    pub rank: u32,
}

/// Joins the job of the worker at the other end of `control`. This process and its group end when that end closes.
pub fn in_job(control: UnixStream) -> Result<(ScriptRank, JobSpec)> {
    let mut commands = BufReader::new(control.try_clone()?);
    let mut lines = (&mut commands).lines();
    let version = lines.next().context("the worker has ended")??;
    ensure!(
        version == VERSION,
        "the executable is of NEWT {version}, and the Python package of NEWT {VERSION}"
    );
    let Setup { spec, job, secret, host, free_cores, scratch, epoch, rank } =
        serde_json::from_str(&lines.next().context("the worker has ended")??)?;
    let config =
        WorkerConfig { job_dir: job.open(), secret, container: String::new(), host, free_cores, scratch };

    let control = Mutex::new(control);
    // A write fails only if the worker is gone, which the thread that reads its commands finds too.
    let job = config.job(spec.clone(), move |report| _ = control.lock().write_all(&wire::encode(&report)));
    let mut executor = RankExecutor::new(&config, job.clone(), None)?;
    (job.report)(Report::Listening(epoch, rank, executor.introduction().0));
    let mut early_request = None;
    let (context, activities) = loop {
        match wire::read(&mut commands) {
            Ok(WorkerCommand::Begin(assignment)) => {
                let checkpoint = early_request.or(assignment.checkpoint);
                break executor.open_epoch(EpochAssignment { checkpoint, ..*assignment })?;
            }
            Ok(WorkerCommand::Checkpoint(_, request)) => early_request = Some(request),
            Ok(_) => (job.report)(Report::Heartbeat(Heartbeat::default())),
            Err(_) => end_process_group(),
        }
    };
    spawn_helper("commands", move || {
        while let Ok(command) = wire::read(&mut commands) {
            if matches!(command, WorkerCommand::Heartbeat) {
                let peak_memory = peak_memory().unwrap_or(0);
                (job.report)(Report::Heartbeat(Heartbeat { peak_memory, ..executor.heartbeat() }));
            }
            let _ = executor.handle(command);
        }
        end_process_group();
    })?;
    let Some(rank) = make_ranks(&context, &activities, &Arc::default())?.and_then(|mut ranks| ranks.pop())
    else {
        // The epoch has ended, so the worker is about to end this process.
        loop {
            std::thread::park();
        }
    };
    CorePermit::new(rank.activity.waited.clone(), None, None).install();
    Ok((ScriptRank::new(rank), spec))
}

/// Ends this process and those that the script has started.
fn end_process_group() -> ! {
    let _ = kill_current_process_group(Signal::KILL);
    crash();
    std::process::abort()
}

/// The only rank of a script that no job has started. It takes no checkpoint and has no output directory.
pub fn alone(spec: JobSpec, storage: Storage) -> Result<ScriptRank> {
    let scratch = std::env::temp_dir();
    let directory = storage.resolve(&scratch.to_string_lossy(), Bare::Local)?;
    let notices = Mutex::new(std::collections::HashSet::new());
    let report = move |report| match report {
        Report::Notice(text) if notices.lock().insert(text.clone()) => {
            _ = writeln!(io::stderr(), "note: {text}")
        }
        _ => {}
    };
    let assignment = EpochAssignment {
        epoch: Epoch::default(),
        members: [(Ipv4Addr::LOCALHOST, 0).into()].into(),
        placement: [0].into(),
        member: 0,
        restore: None,
        checkpoint: None,
        output: None,
        crash_at: None,
    };
    let connector = Connector { secret: Secret::generate()?, tls: None, timeout: spec.run.heartbeat_timeout };
    let transport =
        Transport::open(&assignment, Cores { free: 1, max: None }, connector, Box::new(|_, _| {}))?;
    let job = Arc::new(Job { spec, storage, directory, scratch, report: Box::new(report) });
    let (checkpoint_request, progress) = Default::default();
    let context = Arc::new(Context { job, assignment, transport, checkpoint_request, progress });
    match make_ranks(&context, &vec![(0, Arc::default())], &Arc::default())?.and_then(|mut ranks| ranks.pop())
    {
        Some(rank) => Ok(ScriptRank::new(rank)),
        None => bail!("the rank could not start"),
    }
}
