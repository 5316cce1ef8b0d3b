//! Uploads a job's files to the cluster, and submits the job to the ResourceManager.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use newt_appmaster::{Role, YarnAssignment, coordinator_memory_mb};
use newt_jobdir::{Assignment, JobDir};
use newt_net::Secret;
use newt_protocol::{JobSpec, Summary};
use newt_storage::{Location, Storage};
use newt_yarn::{Resources, Submission};

use super::executable::{Executable, upload_once};
use super::{APPLICATION_TYPE, Cluster, EXECUTABLES, base_dir, link};
use crate::cli::options::YarnOptions;
use crate::error::{ClientError, Result};
use crate::job_dir::JobDirChoice;
use crate::script::PythonEnvironment;
use crate::shipping::Shipment;
use crate::terminal::Terminal;
use crate::{inputs, outputs};

/// YARN lowers this number to the cluster's own limit.
const APP_MASTER_ATTEMPTS: u32 = 10;

impl Cluster {
    /// Submits a new or resumed job and, unless the user detaches, follows it to its end.
    pub fn submit(
        &self,
        mut spec: JobSpec,
        (shipment, python): (&Shipment, Option<PythonEnvironment>),
        dir_choice: JobDirChoice,
        yarn: &YarnOptions,
        terminal: &mut Terminal,
    ) -> Result<Summary> {
        let storage = &self.environment.storage;
        let base = base_dir(storage)?;
        // The cluster cannot see local paths, unless its default file system is local and thus shared.
        let is_client_local =
            |location: &Location| location.as_local().is_some() && base.as_local().is_none();
        if let JobDirChoice::Existing(location) | JobDirChoice::New(Some(location)) = &dir_choice
            && is_client_local(location)
        {
            return Err(ClientError::Refused(format!(
                "the job directory {location} is on this machine, where the cluster cannot see it: put it on HDFS"
            )));
        }
        if let Some(output) = &mut spec.output {
            output.download = is_client_local(&output.location.parse()?);
        }
        for file in &mut spec.output_files {
            file.download = is_client_local(&file.location.parse()?);
        }
        if let JobDirChoice::Existing(location) | JobDirChoice::New(Some(location)) = &dir_choice {
            storage.check_usable_in_containers(location)?;
        }
        check_usable_in_containers(storage, &spec, &base)?;
        let executable =
            Executable::read(yarn.executable.as_deref(), &spec.launch.variables, &self.settings)?;
        let application = self.runtime.block_on(self.rest.new_application())?;
        check_size(&spec, application.maximum)?;
        let (id, default_dir) = (application.id, base.join(application.id.to_string()));
        spec.application_id = Some(id.to_string());

        let directory = dir_choice.prepare(storage, &spec, || Ok(default_dir.clone()))?;
        let earlier_events = directory.events()?.len();
        if *directory.location() != default_dir {
            let link = link(&base, id);
            link.parent().iter().try_for_each(|links| storage.create_dir_all(links))?;
            storage.write(&link, directory.location().to_string().as_bytes())?;
        }
        if base.as_local().is_none() {
            inputs::upload(&directory, &mut spec.inputs)?;
        }
        self.locate(&mut spec, directory.location());
        let mut credentials = self.tokens(&mut spec, directory.location(), terminal)?;
        credentials.add_secret(Secret::ALIAS, Secret::generate()?.as_bytes());
        shipment.store_with_spec(&directory, &mut spec)?;
        let mut uploads = executable.upload(storage, &base.join(EXECUTABLES))?;
        if let Some(python) = python {
            uploads.environment =
                Some(upload_once(storage, &base.join(EXECUTABLES), &python.hash(), |file| {
                    terminal
                        .say("uploading the Python environment, which later jobs will find on the cluster");
                    python.pack(file)
                })?);
        }
        let job = Assignment {
            settings: Some(self.settings.for_containers()),
            ..self.environment.assignment(directory.location())
        };
        let scheduling = &spec.run.scheduling;
        let assignment = YarnAssignment::store(job, &directory, &spec, &uploads)?;
        let launch = assignment.launch(&directory, &spec, Role::AppMaster, credentials)?;
        self.runtime.block_on(self.rest.submit(&Submission {
            id,
            name: yarn.name.clone().unwrap_or_else(|| spec.program.name.clone()),
            application_type: APPLICATION_TYPE.into(),
            queue: spec.run.queue.clone(),
            resources: coordinator_size(&spec, &directory, application.maximum),
            priority: scheduling.priority.unwrap_or(0),
            node_label: scheduling.node_label.clone(),
            tags: scheduling.tags.clone(),
            launch,
            max_attempts: APP_MASTER_ATTEMPTS,
        }))?;
        if yarn.detach {
            let (program, job_dir) = (Some(spec.program.name), Some(directory.location().to_string()));
            let (job_id, application_id, ranks) = (Some(spec.job_id), spec.application_id, Some(spec.ranks));
            return Ok(Summary { program, job_id, application_id, job_dir, ranks, ..Summary::default() });
        }
        self.follow(id, &directory, earlier_events, yarn.queue_timeout, terminal, |terminal| {
            terminal.announce(&spec, directory.location())
        })
    }
}

/// Refuses an encryption zone whose keys the containers could not get, before anything is uploaded.
fn check_usable_in_containers(storage: &Storage, spec: &JobSpec, base: &Location) -> Result<()> {
    let inputs = spec.inputs.iter().flat_map(|input| &input.files);
    let paths = inputs.map(|file| &file.location).chain(outputs::paths(spec));
    let files = paths.filter_map(|path| path.parse::<Location>().ok());
    let directories: BTreeSet<_> = files.filter_map(|file| file.parent()).chain([base.clone()]).collect();
    Ok(directories.iter().try_for_each(|directory| storage.check_usable_in_containers(directory))?)
}

/// The estimate has a wide margin, so the cluster's maximum may do where the estimate exceeds it.
fn coordinator_size(spec: &JobSpec, directory: &JobDir, maximum: Resources) -> Resources {
    let earlier = directory.summary().ok().flatten().and_then(|summary| summary.tasks);
    let finished_tasks = earlier.map_or(0, |tasks| tasks.inherited + tasks.finished);
    Resources { memory_mb: coordinator_memory_mb(spec, finished_tasks).min(maximum.memory_mb), cores: 1 }
}

fn check_size(spec: &JobSpec, maximum: Resources) -> Result<()> {
    let (memory, max_memory) =
        (ByteSize::mib(spec.run.memory_mb.unwrap_or(0)), ByteSize::mib(maximum.memory_mb));
    let (asked, max) = match spec.run.cores {
        _ if memory > max_memory => (format!("--memory {memory}"), max_memory.to_string()),
        cores if cores > maximum.cores => (format!("--cores {cores}"), maximum.cores.to_string()),
        _ => return Ok(()),
    };
    Err(ClientError::Refused(format!(
        "{asked} is above the cluster's maximum of {max} per container; use more --containers instead"
    )))
}
