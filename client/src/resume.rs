//! Going on with a job that was killed or has failed.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::time::Duration;

use newt_jobdir::{JobDir, layout};
use newt_protocol::{Claim, Execution, JobSpec, OutputSpec, Platform, Status, Summary, unix_time};
use newt_storage::Bare;
use rustix::process::{Pid, test_kill_process};

use crate::cli::options::{General, JobOptions, YarnOptions, bare_paths_on, check_ranks};
use crate::cli::site_defaults;
use crate::environment::Environment;
use crate::error::{ClientError, Result};
use crate::job::{self, Home};
use crate::terminal::{Terminal, counted};
use crate::yarn::Cluster;
use crate::{Catalogue, download, inputs, output_files};

/// What the user asked for.
pub(crate) struct Request {
    pub job_dir: String,
    /// Without one, the job goes on where it ran.
    pub platform: Option<Platform>,
    /// By the program's option.
    pub new_paths: BTreeMap<String, Vec<String>>,
    pub options: JobOptions,
    pub yarn: YarnOptions,
}

pub(crate) fn resume(
    request: Request,
    catalogue: &Catalogue,
    general: &General,
    terminal: &mut Terminal,
) -> Result<Summary> {
    let Request { job_dir, platform, mut new_paths, mut options, yarn } = request;
    let found = job::find(&job_dir, platform, general)?;
    let (location, job_dir) = (found.location().clone(), found.location().to_string());
    let (mut spec, summary) = read_job(&found)?;
    check_program(&spec, catalogue)?;

    let ran_on_yarn = spec.application_id.is_some() && location.as_local().is_none();
    let platform = platform.unwrap_or(if ran_on_yarn { Platform::Yarn } else { Platform::Local });
    if platform == Platform::Local && yarn != YarnOptions::default() {
        return Err(ClientError::Usage(
            "--queue, --name, --detach and the other YARN options need --yarn".into(),
        ));
    }
    let environment = if platform == Platform::Yarn {
        Environment::with_cluster(general)?
    } else {
        let old_output = spec.output.iter().map(|output| &output.location);
        let old_files = spec.output_files.iter().map(|file| &file.location);
        let old_paths = spec.inputs.iter().map(|input| &input.pattern).chain(old_output).chain(old_files);
        Environment::local(
            general,
            old_paths.chain(new_paths.values().flatten()).chain(&options.output).chain([&job_dir]),
        )?
    };
    let directory = JobDir::new(environment.storage.clone(), location.clone());
    if let Some(runner) = runner(&directory, &spec, summary.as_ref(), general)? {
        return Err(ClientError::Refused(format!("the job is still running, as {runner}; stop that first")));
    }

    for (name, given, fixed) in
        [("ranks", options.ranks.map(u64::from), spec.ranks.into()), ("seed", options.seed, spec.seed)]
    {
        if given.is_some_and(|given| given != fixed) {
            return Err(ClientError::Usage(format!("--{name} cannot change: the job's is {fixed}")));
        }
    }
    if platform == Platform::Yarn && spec.run.is_on_yarn() {
        options.encrypt = options.encrypt.or(Some(spec.run.encrypt));
    } else if let Some(settings) = environment.settings.as_ref().filter(|_| platform == Platform::Yarn) {
        // The job is new to the cluster.
        spec.run = JobOptions::default().run_options(
            platform,
            &site_defaults::for_yarn(settings)?,
            Some(&spec.run),
        )?;
    }
    spec.run = options.run_options(platform, &yarn, Some(&spec.run))?;
    check_ranks(spec.ranks, spec.run.containers)?;
    let stored = spec.clone();
    spec.output = match (&options.output, spec.output) {
        (Some(path), _) => {
            let location = environment.storage.resolve(path, bare_paths_on(platform))?.to_string();
            Some(OutputSpec { location, overwrite: options.overwrite, download: false })
        }
        (None, earlier) => earlier.map(|old| OutputSpec {
            overwrite: old.overwrite || options.overwrite,
            download: false,
            ..old
        }),
    };
    let old_output = stored.output.as_ref();
    output_files::find_again(
        &environment.storage,
        &mut spec,
        old_output,
        &mut new_paths,
        bare_paths_on(platform),
    )?;
    check_input_options(&spec, &new_paths)?;
    // A commit needs no input, but must know where one that has moved is, so as not to replace it.
    let has_moved_input = !new_paths.is_empty();
    if has_moved_input {
        find_inputs(&directory, &mut spec, &new_paths, bare_paths_on(platform), terminal)?;
    }
    if let Some(summary) = deliver(&directory, (&stored, &spec), summary, terminal)? {
        return Ok(terminal.with_advice(summary, &directory));
    } else if !has_moved_input {
        find_inputs(&directory, &mut spec, &new_paths, bare_paths_on(platform), terminal)?;
    }
    if spec.execution == Execution::Bsp && options.containers.is_some_and(|asked| asked > spec.ranks) {
        terminal.say(&format!(
            "the job has {0}, and that cannot change, so it can use only {1} of the {2} containers asked for",
            counted(spec.ranks, "rank"),
            spec.ranks,
            spec.run.containers
        ));
    }
    (spec.application_id, spec.submitted) = (None, unix_time());
    if !directory.has_checkpoint()? {
        terminal.say("the job has no checkpoint, so it starts from the beginning");
    }
    job::launch(platform, environment, spec, Home::Existing(location), (&options, &yarn), terminal)
}

/// Ends a job that has nothing left to do but commit or download its output. Gives `None` for any other.
fn deliver(
    directory: &JobDir,
    (stored, spec): (&JobSpec, &JobSpec),
    summary: Option<Summary>,
    terminal: &Terminal,
) -> Result<Option<Summary>> {
    let location_of = |spec: &JobSpec| spec.output.as_ref().map(|output| output.location.clone());
    let succeeded = summary.clone().filter(|summary| summary.status == Status::Succeeded);
    if succeeded.is_none() && directory.finished_output()?.is_none() {
        return Ok(None);
    }
    job::check_places(directory.storage(), spec, directory.location())?;
    if succeeded.is_some() {
        directory.store_spec(spec)?;
        return download::fetch(directory).map(|()| succeeded);
    }
    let has_moved =
        location_of(stored) != location_of(spec) || stored.output.as_ref().is_some_and(|it| it.download);
    if has_moved {
        // A coordinator that died in its commit still holds the output, beside the old place.
        let ended = summary.clone().filter(|it| it.status.is_over());
        let ended =
            directory.finalize(stored, ended.unwrap_or_else(|| abandoned(summary.unwrap_or_default())))?;
        if ended.status == Status::Succeeded && download::is_due(directory)? {
            return deliver(directory, (stored, spec), Some(ended), terminal);
        } else if ended.status == Status::Succeeded {
            let place = location_of(stored).unwrap_or_default();
            return Err(ClientError::Refused(format!(
                "the job has already committed its output, to {place}"
            )));
        }
    }
    directory.store_spec(spec)?;
    let summary = directory.commit_finished(spec)?;
    summary.iter().for_each(|_| terminal.say("the job had finished its output, so only the commit was left"));
    Ok(summary)
}

fn read_job(directory: &JobDir) -> Result<(JobSpec, Option<Summary>)> {
    // The summary is only a help here, and may have been torn by the very crash that ended the job.
    let (location, summary) = (directory.location(), directory.summary().ok().flatten());
    if summary.as_ref().is_some_and(|summary| summary.status == Status::Succeeded)
        && !download::is_due(directory)?
    {
        return Err(ClientError::Refused(format!("the job in {location} has already succeeded")));
    }
    let spec = directory.spec()?.ok_or_else(|| {
        ClientError::Refused(format!("{location} is no job directory: it has no {}", layout::SPEC))
    })?;
    directory.check_formats()?;
    Ok((spec, summary))
}

fn check_program(spec: &JobSpec, catalogue: &Catalogue) -> Result<()> {
    let (name, version) = (&spec.program.name, spec.program.state_version);
    let why = match catalogue.find(name) {
        Some(program) if program.state_version == version => return Ok(()),
        Some(program) => {
            format!("with state version {version}, and this executable has version {}", program.state_version)
        }
        None => "which is not in this executable".into(),
    };
    Err(ClientError::Refused(format!("the job belongs to a different program: {name}, {why}")))
}

/// The application or process that is running a job, if any is.
pub(crate) fn runner(
    directory: &JobDir,
    spec: &JobSpec,
    summary: Option<&Summary>,
    general: &General,
) -> Result<Option<String>> {
    let this_run = summary.filter(|summary| summary.application_id == spec.application_id);
    if this_run.is_some_and(|summary| summary.status.is_over()) {
        return Ok(None);
    }
    let is_copy = summary.is_some_and(|summary| summary.job_dir != Some(directory.location().to_string()));
    Ok(match (&spec.application_id, directory.newest_claim()?) {
        (Some(_), _) if is_copy && directory.location().as_local().is_some() => None,
        (Some(id), _) => Cluster::connect(general)?.is_live(id.parse()?)?.then(|| id.clone()),
        (None, Some(claim)) => {
            is_alive(directory, spec, &claim)?.then(|| format!("process {} on {}", claim.pid, claim.host))
        }
        (None, None) => None,
    })
}

/// The last summary of a job that nothing runs any more, as that of a job that has ended.
pub(crate) fn abandoned(summary: Summary) -> Summary {
    let error = Some("its coordinator was lost before it could say how the job ended".into());
    Summary { status: Status::Failed, error, warning: None, ..summary }
}

/// Whether a local coordinator still exists.
fn is_alive(directory: &JobDir, spec: &JobSpec, claim: &Claim) -> Result<bool> {
    if whoami::hostname().is_ok_and(|host| host == claim.host) {
        // Process ids are reused, and a process that nobody has waited for keeps its id, but not its port.
        let exists = Pid::from_raw(claim.pid as i32)
            .is_some_and(|pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH));
        return Ok(exists
            && claim.address.ip().is_loopback()
            && TcpStream::connect_timeout(&claim.address, Duration::from_secs(1)).is_ok());
    }
    // On another machine, the only sign of life is that it keeps rewriting the summary.
    let read = || directory.summary().ok().flatten();
    let before = read();
    std::thread::sleep(spec.run.heartbeat_timeout.min(Duration::from_secs(3)));
    Ok(read() != before)
}

fn check_input_options(spec: &JobSpec, new_paths: &BTreeMap<String, Vec<String>>) -> Result<()> {
    for (option, paths) in new_paths {
        match spec.inputs.iter().filter(|input| input.option == *option).count() {
            0 => {
                return Err(ClientError::Usage(format!(
                    "--{option} names no input of this job, and other options cannot change"
                )));
            }
            count if count != paths.len() => {
                return Err(ClientError::Usage(format!("the job has {count} of --{option}")));
            }
            _ => {}
        }
    }
    Ok(())
}

fn find_inputs(
    directory: &JobDir,
    spec: &mut JobSpec,
    new_paths: &BTreeMap<String, Vec<String>>,
    bare: Bare,
    terminal: &Terminal,
) -> Result<()> {
    let mut new_paths: BTreeMap<_, _> =
        new_paths.iter().map(|(option, paths)| (option, paths.iter())).collect();
    spec.inputs.iter_mut().try_for_each(|input| {
        let new_path = new_paths.get_mut(&input.option).and_then(Iterator::next);
        if inputs::find_again(directory, input, new_path, bare)? {
            terminal.say(&format!(
                "--{} is too large to compare whole, so only samples were compared",
                input.option
            ));
        }
        Ok(())
    })
}
