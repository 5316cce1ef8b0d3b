//! Running a batch job inside this process, one task at a time, for tests of programs.

use std::path::Path;
use std::sync::mpsc;

use anyhow::{Result, bail};
use newt_container::Rehearsal;
use newt_container::runtime::{Job, Service};
use newt_jobdir::layout;
use newt_protocol::{
    Epoch, JobSpec, Report, StagedFile, StagedTarget, TaskCommand, TaskReport, WorkerCommand, add_counters,
};
use newt_storage::{Bare, Location, Storage};

use super::BatchEngine;
use super::host::Host;

/// Runs a job with its output going into `output`. Both directories must exist.
pub fn rehearse(spec: &JobSpec, engine: &BatchEngine, job_dir: &Path, output: &Path) -> Result<Rehearsal> {
    let storage = Storage::new(None, "");
    let [directory, output] =
        [job_dir, output].map(|path| storage.resolve(&path.to_string_lossy(), Bare::Local));
    let (directory, output) = (directory?, output?);
    let staging = directory.join(layout::TASKS);
    storage.create_dir(&staging)?;
    let (sender, reports) = mpsc::channel();
    let report = Box::new(move |report| _ = sender.send(report));
    let job =
        Job { spec: spec.clone(), storage: storage.clone(), directory, scratch: job_dir.into(), report };
    let mut host = Host::new(job.into(), engine.clone());
    let epoch = Epoch { generation: 1, number: 1 };
    host.obey(WorkerCommand::Tasks(TaskCommand::Replay { epoch, staging: Some(staging.to_string()) }))?;

    let (mut rehearsal, mut tasks, mut descriptors) = (Rehearsal::default(), 0, Vec::new());
    for attempt in 0.. {
        match reports.recv()? {
            Report::Tasks(_, TaskReport::Reached(reached)) => {
                (tasks, descriptors) = (reached.tasks, Vec::new())
            }
            Report::Tasks(_, TaskReport::Done(_, outcome)) => {
                descriptors.push(outcome.descriptor);
                add_counters(&mut rehearsal.counters, outcome.counters);
                if let Some(StagedFile { name, target, .. }) = outcome.staged_file {
                    let target: Location = match target {
                        StagedTarget::Output(name) => output.join(name),
                        StagedTarget::OutputFile(index) => spec.output_files[index].location.parse()?,
                    };
                    storage.create_dir_all(&target.join(".."))?;
                    storage.copy(&staging.join(name), &target)?;
                }
            }
            Report::Tasks(_, TaskReport::Ended { result }) => return Ok(Rehearsal { result, ..rehearsal }),
            Report::Tasks(_, TaskReport::Failed { message, result, .. }) => {
                return Ok(Rehearsal { error: Some(message), result, ..rehearsal });
            }
            Report::Notice(text) => {
                rehearsal.notices.extend((!rehearsal.notices.contains(&text)).then_some(text));
                continue;
            }
            other => bail!("the job was interrupted: {other:?}"),
        }
        host.obey(WorkerCommand::Tasks(match descriptors.len() as u32 {
            task if task < tasks => TaskCommand::Run { task, attempt, crash: None },
            _ => TaskCommand::Complete(descriptors.as_slice().into()),
        }))?;
    }
    Ok(rehearsal)
}
