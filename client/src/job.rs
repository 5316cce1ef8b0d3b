//! Starts a job for `run`, `submit` and `resume`, either locally or on YARN.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use newt_appmaster::{LocalWorkers, run_locally};
use newt_jobdir::JobDir;
use newt_protocol::{Execution, JobSpec, MapReduceOptions, OutputSpec, Platform, ProgramId, Summary};
use newt_yarn::ApplicationId;

use crate::cli::options::{GeneralOptions, JobOptions, YarnOptions, bare_paths_on, check_ranks};
use crate::environment::Environment;
use crate::error::{ClientError, Result};
use crate::job_dir::JobDirChoice;
use crate::shipping::Shipment;
use crate::terminal::Terminal;
use crate::yarn::Cluster;
use crate::{libraries, script, spec};

/// A program with its options, ready to be started as a job.
pub struct Launch {
    /// The program's name and state version.
    pub program: ProgramId,
    /// The program's own options, as JSON.
    pub options: String,
    /// The kind of execution that those options select.
    pub execution: Execution,
}

/// A new job, as the user described it.
pub(crate) struct Request {
    pub platform: Platform,
    pub launch: Launch,
    pub is_script: bool,
    pub map_reduce: MapReduceOptions,
    pub job_dir: Option<String>,
    pub options: JobOptions,
    pub yarn: YarnOptions,
}

/// Finds the directory of a job that the user has named by its path or by its application id.
pub(crate) fn find(job: &String, platform: Option<Platform>, general: &GeneralOptions) -> Result<JobDir> {
    // A local copy of a job directory is named like the application, so an existing path takes precedence.
    if let Ok(id) = job.parse::<ApplicationId>()
        && (platform == Some(Platform::Yarn) || !Path::new(job).exists())
    {
        return Ok(Cluster::connect(general)?.find(id)?.1);
    }
    let platform = platform.unwrap_or(Platform::Local);
    let environment = Environment::for_job(platform, general, [job])?;
    let location = environment.storage.resolve(job, bare_paths_on(platform))?;
    Ok(JobDir::new(environment.storage, location))
}

pub(crate) fn start(request: Request, general: &GeneralOptions, terminal: &mut Terminal) -> Result<Summary> {
    let Request { platform, launch: program, is_script, map_reduce, job_dir, options, yarn } = request;
    let run = options.run_options(platform, &yarn, None)?;
    let ranks = options.ranks.unwrap_or(run.containers * run.cores);
    check_ranks(ranks, run.containers)?;
    if options.overwrite && options.output.is_none() {
        return Err(ClientError::Usage("--overwrite needs --output".into()));
    }
    let paths =
        [&program.options].into_iter().chain(&job_dir).chain(&options.output).chain(options.launch.paths());
    let (environment, bare) = (Environment::for_job(platform, general, paths)?, bare_paths_on(platform));
    let resolve = |path: &String| environment.storage.resolve(path, bare);
    let mut spec = spec::new_spec(&environment.storage, bare, program.program, program.options, ranks, run)?;
    (spec.seed, spec.execution, spec.map_reduce) = (options.seed.unwrap_or(0), program.execution, map_reduce);
    let (output, overwrite) = (options.output.as_ref().map(resolve).transpose()?, options.overwrite);
    spec.output = output.map(|at| OutputSpec { location: at.to_string(), overwrite, download: false });
    let dir_choice = JobDirChoice::New(job_dir.as_ref().map(resolve).transpose()?);
    spec.launch.script = is_script.then(|| script::from_options(&spec.options)).transpose()?;
    launch(
        platform,
        environment.widened_for(&spec.launch, general)?,
        spec,
        dir_choice,
        (&options, &yarn),
        terminal,
    )
}

/// Runs a new or resumed job, and returns its summary, which is the final one unless the user gave
/// `--detach`.
pub(crate) fn launch(
    platform: Platform,
    environment: Environment,
    mut spec: JobSpec,
    dir_choice: JobDirChoice,
    (options, yarn): (&JobOptions, &YarnOptions),
    terminal: &mut Terminal,
) -> Result<Summary> {
    let prepared = script::prepare(&mut spec.launch, platform)?;
    if prepared.files.len() > 1 {
        terminal.say(&format!(
            "shipping {}",
            Vec::from_iter(prepared.files.iter().map(|(_, name)| &**name)).join(", ")
        ));
    }
    terminal.shows_script = spec.launch.script.is_some();
    let shipment = Shipment::plan(
        &environment.storage,
        bare_paths_on(platform),
        (&options.launch, &prepared.files),
        &mut spec.launch,
        terminal,
    )?;
    if platform == Platform::Yarn {
        spec.run.encrypt |= options.encrypt.is_none() && environment.wants_privacy();
        return Cluster::new(environment)?.submit(
            spec,
            (&shipment, prepared.environment),
            dir_choice,
            yarn,
            terminal,
        );
    }
    newt_appmaster::reserve_descriptors(&spec).map_err(newt_appmaster::Error::from)?;
    let listen = |port| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        listener.map_err(|error| ClientError::Refused(format!("--ui {port}: {error}")))
    };
    let page = options.ui.map(listen).transpose()?;
    let directory = dir_choice
        .prepare(&environment.storage, &spec, || Ok(environment.local_jobs()?.join(&spec.job_id)))?;
    shipment.store_with_spec(&directory, &mut spec)?;
    let mut workers =
        LocalWorkers::new(&directory, &spec.launch, libraries::dirs_for_local_workers(&spec.launch))?;
    workers.shares_stdout = terminal.shows_script && !terminal.stdout_is_for_json;
    terminal.announce(&spec, directory.location());
    if let Some(page) = &page {
        terminal.say(&format!("status page: http://{}/", page.local_addr()?));
    }
    let summary = run_locally(environment.assignment(directory.location()), spec, workers, page, terminal);
    terminal.clear_progress();
    Ok(terminal.with_advice(summary?, &directory))
}
