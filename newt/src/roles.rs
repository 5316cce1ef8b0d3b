//! The start of a worker or an ApplicationMaster, which are the processes that NEWT itself starts.

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result};
use newt_appmaster::{
    Role, WorkerAssignment, bootstrap_worker, python_command, reserve_descriptors, run_on_yarn,
};
use newt_container::WorkerConfig;
use newt_protocol::ProgramId;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::engine::Runtime;
use crate::{Engine, allocator};

/// Runs this process in `role` to its end. `engine` makes a program from its name and options.
pub(crate) fn run_role(
    role: Role,
    programs: Vec<ProgramId>,
    engine: impl Fn(&str, &str) -> Result<Engine>,
) -> ExitCode {
    // A local worker shares the user's terminal. On YARN, standard error is the container's log.
    let (ours, others) = match role {
        Role::LocalWorker => (LevelFilter::ERROR, LevelFilter::OFF),
        Role::YarnWorker | Role::YarnBootstrap | Role::AppMaster => (LevelFilter::INFO, LevelFilter::WARN),
    };
    let filter = Targets::new().with_target("newt", ours).with_default(others);
    // This fails if the program has set up logging of its own, which then stays.
    let _ = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(filter)
        .try_init();
    if role != Role::LocalWorker {
        allocator::limit_arenas();
        newt_container::runtime::keep_backtraces();
    }
    let outcome = match role {
        Role::AppMaster => run_on_yarn(programs).map(drop).map_err(Into::into),
        Role::YarnBootstrap => bootstrap_worker().map(drop).map_err(Into::into),
        Role::LocalWorker | Role::YarnWorker => serve(role, engine),
    };
    outcome.map_or_else(
        |error| {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve(role: Role, engine: impl Fn(&str, &str) -> Result<Engine>) -> Result<()> {
    let is_local = role == Role::LocalWorker;
    let WorkerAssignment { job, secret, container, host } =
        if is_local { WorkerAssignment::from_parent()? } else { WorkerAssignment::from_yarn()? };
    let directory = job.open();
    let spec = directory.spec()?.with_context(|| format!("{} holds no job", job.job_dir))?;
    reserve_descriptors(&spec)?;
    let machine_cores = std::thread::available_parallelism().map_or(1, usize::from);
    let free_cores =
        if is_local { machine_cores / spec.run.containers.min(spec.ranks) as usize } else { machine_cores };
    // The working directory of a YARN container is on one of its node's scratch disks.
    let scratch =
        if is_local { job.job_dir.as_local().map_or_else(env::temp_dir, Into::into) } else { ".".into() };
    let config = WorkerConfig { job_dir: directory, secret, container, host, free_cores, scratch };
    if let Some(script) = &spec.launch.script {
        let command = Box::new(python_command(script).context("cannot unpack the Python environment")?);
        return Ok(newt_container::script::work(&config, spec, job, command)?);
    }
    Ok(match engine(&spec.program.name, &spec.options)?.runtime {
        Runtime::Bsp(engine) => newt_container::work(&config, spec, engine),
        Runtime::Batch(engine) => newt_mapreduce::work(&config, spec, engine),
    }?)
}
