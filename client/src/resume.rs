//! The `resume` command, which continues a killed or failed job from its job directory.

use std::collections::BTreeMap;

use newt_jobdir::{JobDir, layout};
use newt_protocol::{Execution, JobSpec, OutputSpec, Platform, Status, Summary, unix_time};
use newt_storage::Bare;

use crate::cli::options::{GeneralOptions, JobOptions, YarnOptions, bare_paths_on, check_ranks};
use crate::cli::site_defaults;
use crate::environment::Environment;
use crate::error::{ClientError, Result};
use crate::job_dir::JobDirChoice;
use crate::liveness::{abandoned, running_as};
use crate::terminal::{Terminal, counted};
use crate::{Catalogue, download, inputs, job, outputs, script};

/// The arguments of `resume`.
pub(crate) struct Request {
    pub job_dir: String,
    /// By default, the job continues on the platform on which it ran.
    pub platform: Option<Platform>,
    /// New paths for inputs and output files, by the name of the program's option.
    pub new_paths: BTreeMap<String, Vec<String>>,
    pub options: JobOptions,
    pub yarn: YarnOptions,
}

pub(crate) fn resume(
    request: Request,
    catalogue: &Catalogue,
    general: &GeneralOptions,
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
        let message = "--queue, --name, --detach and the other YARN options need --yarn";
        return Err(ClientError::Usage(message.into()));
    }
    let old_paths = spec.inputs.iter().map(|input| &input.pattern).chain(outputs::paths(&spec));
    let paths = old_paths.chain(new_paths.values().flatten()).chain(&options.output).chain([&job_dir]);
    let paths = paths.chain(options.launch.paths());
    let (environment, bare) = (Environment::for_job(platform, general, paths)?, bare_paths_on(platform));
    let environment = environment.widened_for(&spec.launch, general)?;
    if let Some(script) = &mut spec.launch.script {
        let [path, python] = ["script", "python"].map(|option| new_paths.remove(option).unwrap_or_default());
        script::relocate(script, path.last(), python.last())?;
    }
    let directory = JobDir::new(environment.storage.clone(), location.clone());
    if let Some(running_as) = running_as(&directory, &spec, summary.as_ref(), general)? {
        return Err(ClientError::Refused(format!(
            "the job is still running, as {running_as}; stop that first"
        )));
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
        // The job has not run on the cluster before, so the site's defaults apply.
        let defaults = site_defaults::for_yarn(settings)?;
        spec.run = JobOptions::default().run_options(platform, &defaults, Some(&spec.run))?;
    }
    spec.run = options.run_options(platform, &yarn, Some(&spec.run))?;
    check_ranks(spec.ranks, spec.run.containers)?;
    let stored = spec.clone();
    spec.output = match (&options.output, spec.output) {
        (Some(path), _) => {
            let location = environment.storage.resolve(path, bare)?.to_string();
            Some(OutputSpec { location, overwrite: options.overwrite, download: false })
        }
        (None, earlier) => earlier.map(|old| OutputSpec {
            overwrite: old.overwrite || options.overwrite,
            download: false,
            ..old
        }),
    };
    let old_output = stored.output.as_ref();
    outputs::find_files_again(
        &environment.storage,
        &mut spec,
        old_output,
        &mut new_paths,
        bare_paths_on(platform),
    )?;
    check_input_options(&spec, &new_paths)?;
    // A job that has only its commit left needs no input. A moved input is still looked up first, so that the
    // commit cannot overwrite it.
    let has_moved_input = !new_paths.is_empty();
    if has_moved_input {
        find_inputs(&directory, &mut spec, &new_paths, bare, terminal)?;
    }
    if let Some(summary) = finish_output(&directory, (&stored, &spec), summary, terminal)? {
        return Ok(terminal.with_advice(summary, &directory));
    } else if !has_moved_input {
        find_inputs(&directory, &mut spec, &new_paths, bare, terminal)?;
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
    job::launch(platform, environment, spec, JobDirChoice::Existing(location), (&options, &yarn), terminal)
}

/// Completes a job that has only the commit or download of its output left. Returns `None` for any other job.
fn finish_output(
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
    outputs::check(directory.storage(), spec, directory.location())?;
    if succeeded.is_some() {
        directory.store_spec(spec)?;
        return download::fetch(directory).map(|()| succeeded);
    }
    let has_moved =
        location_of(stored) != location_of(spec) || stored.output.as_ref().is_some_and(|it| it.download);
    if has_moved {
        // A coordinator that died during its commit has left the output beside the old location.
        let ended = summary.clone().filter(|it| it.status.is_over());
        let ended =
            directory.finalize(stored, ended.unwrap_or_else(|| abandoned(summary.unwrap_or_default())))?;
        if ended.status == Status::Succeeded && download::is_due(directory)? {
            return finish_output(directory, (stored, spec), Some(ended), terminal);
        } else if ended.status == Status::Succeeded {
            let place = location_of(stored).unwrap_or_default();
            let message = format!("the job has already committed its output, to {place}");
            return Err(ClientError::Refused(message));
        }
    }
    directory.store_spec(spec)?;
    let summary = directory.commit_finished(spec)?;
    summary.iter().for_each(|_| terminal.say("the job had finished its output, so only the commit was left"));
    Ok(summary)
}

fn read_job(directory: &JobDir) -> Result<(JobSpec, Option<Summary>)> {
    // An unreadable summary is ignored, since the crash that ended the job may have left it half written.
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

fn check_input_options(spec: &JobSpec, new_paths: &BTreeMap<String, Vec<String>>) -> Result<()> {
    for (option, paths) in new_paths {
        let message = match spec.inputs.iter().filter(|input| input.option == *option).count() {
            0 => format!("--{option} names no input of this job, and other options cannot change"),
            count if count != paths.len() => format!("the job has {count} of --{option}"),
            _ => continue,
        };
        return Err(ClientError::Usage(message));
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
            let option = &input.option;
            terminal.say(&format!("--{option} is too large to compare whole, so only samples were compared"));
        }
        Ok(())
    })
}
