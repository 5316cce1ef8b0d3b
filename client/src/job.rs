//! Starting a job: `run` and `submit`.

use std::path::Path;

use newt_appmaster::run_locally;
use newt_jobdir::JobDir;
use newt_protocol::{JobSpec, MapReduceOptions, OutputSpec, Platform, Summary};
use newt_storage::{Bare, Location, Storage};
use newt_yarn::ApplicationId;

use crate::cli::options::{General, JobOptions, YarnOptions, bare_paths_on, check_ranks};
use crate::environment::Environment;
use crate::error::{ClientError, Result};
use crate::terminal::Terminal;
use crate::yarn::Cluster;
use crate::{Launch, output, output_files, page, spec};

/// What the user asked for.
pub(crate) struct Request {
    pub platform: Platform,
    pub launch: Launch,
    pub map_reduce: MapReduceOptions,
    pub job_dir: Option<String>,
    pub options: JobOptions,
    pub yarn: YarnOptions,
}

/// A job's directory, and whether it has to be made.
pub(crate) enum Home {
    Existing(Location),
    /// Without a location, it goes to the default place.
    New(Option<Location>),
}

impl Home {
    /// Checks the output against the job directory, and makes that if it is new.
    pub fn prepare(
        self,
        storage: &Storage,
        spec: &JobSpec,
        default: impl FnOnce() -> Result<Location>,
    ) -> Result<JobDir> {
        let (location, is_new) = match self {
            Home::Existing(location) => (location, false),
            Home::New(location) => (location.map_or_else(default, Ok)?, true),
        };
        check_places(storage, spec, &location)?;
        if is_new {
            if storage.stat(&location)?.is_some() && !storage.list(&location)?.is_empty() {
                return Err(ClientError::Refused(format!(
                    "--job-dir {location} is not empty; if it holds a job that did not finish, `resume` goes on with it"
                )));
            }
            storage.create_private_dir(&location)?;
        }
        Ok(JobDir::new(storage.clone(), location))
    }
}

/// Refuses outputs that could not be committed, or whose commit would destroy something.
pub(crate) fn check_places(storage: &Storage, spec: &JobSpec, job_dir: &Location) -> Result<()> {
    output::check(storage, spec, job_dir)?;
    output_files::check(storage, spec, job_dir)
}

/// The directory of a job that the user has named by that directory or by an application's id.
pub(crate) fn find(job: &String, platform: Option<Platform>, general: &General) -> Result<JobDir> {
    // A copy of a job directory has the application's name.
    if let Ok(id) = job.parse::<ApplicationId>()
        && (platform == Some(Platform::Yarn) || !Path::new(job).exists())
    {
        return Cluster::connect(general)?.job_dir(id);
    }
    let (environment, bare) = match platform {
        Some(Platform::Yarn) => (Environment::with_cluster(general)?, Bare::DefaultFs),
        _ => (Environment::local(general, [job].into_iter())?, Bare::Local),
    };
    let location = environment.storage.resolve(job, bare)?;
    Ok(JobDir::new(environment.storage, location))
}

pub(crate) fn start(request: Request, general: &General, terminal: &mut Terminal) -> Result<Summary> {
    let Request {
        platform,
        launch: Launch { program, options: program_options, execution },
        map_reduce,
        job_dir,
        options,
        yarn,
    } = request;
    let run = options.run_options(platform, &yarn, None)?;
    let ranks = options.ranks.unwrap_or(run.containers * run.cores);
    check_ranks(ranks, run.containers)?;
    if options.overwrite && options.output.is_none() {
        return Err(ClientError::Usage("--overwrite needs --output".into()));
    }
    let environment = match platform {
        Platform::Yarn => Environment::with_cluster(general)?,
        Platform::Local => Environment::local(
            general,
            [&program_options].into_iter().chain(&job_dir).chain(&options.output),
        )?,
    };
    let resolve = |path: &String| environment.storage.resolve(path, bare_paths_on(platform));
    let mut spec = spec::new_spec(
        (&environment.storage, bare_paths_on(platform)),
        program,
        program_options,
        ranks,
        run,
    )?;
    (spec.seed, spec.execution, spec.map_reduce) = (options.seed.unwrap_or(0), execution, map_reduce);
    let output = options.output.as_ref().map(resolve).transpose()?;
    spec.output = output.map(|at| OutputSpec {
        location: at.to_string(),
        overwrite: options.overwrite,
        download: false,
    });
    let home = Home::New(job_dir.as_ref().map(resolve).transpose()?);
    launch(platform, environment, spec, home, (&options, &yarn), terminal)
}

/// Runs a new or resumed job, and gives its summary: the final one, unless the user detaches.
pub(crate) fn launch(
    platform: Platform,
    environment: Environment,
    mut spec: JobSpec,
    home: Home,
    (options, yarn): (&JobOptions, &YarnOptions),
    terminal: &mut Terminal,
) -> Result<Summary> {
    if platform == Platform::Yarn {
        spec.run.encrypt |= options.encrypt.is_none() && environment.wants_privacy();
        return Cluster::new(environment)?.submit(spec, home, yarn, terminal);
    }
    newt_appmaster::reserve_descriptors(&spec).map_err(newt_appmaster::Error::from)?;
    let page = options.ui.map(page::listen).transpose()?;
    let directory =
        home.prepare(&environment.storage, &spec, || Ok(environment.local_jobs()?.join(&spec.job_id)))?;
    directory.store_spec(&spec)?;
    terminal.announce(&spec, directory.location());
    if let Some(page) = &page {
        terminal.say(&format!("status page: http://{}/", page.local_addr()?));
    }
    let summary = run_locally(environment.assignment(directory.location()), spec, page, terminal);
    terminal.clear_progress();
    Ok(terminal.with_advice(summary?, &directory))
}
