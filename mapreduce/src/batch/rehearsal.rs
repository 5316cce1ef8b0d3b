//! Running a batch job inside this process, one task at a time, for tests of programs.

use std::path::Path;
use std::sync::mpsc;

use anyhow::{Result, bail};
use newt_container::Rehearsal;
use newt_container::runtime::{Job, Service};
use newt_protocol::{
    Draft, DraftTarget, Epoch, JobSpec, Order, Report, TaskOrder, TaskReport, add_counters, layout,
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
    let drafts = directory.join(layout::TASKS);
    storage.create_dir(&drafts)?;
    let (sender, reports) = mpsc::channel();
    let report = Box::new(move |report| _ = sender.send(report));
    let job =
        Job { spec: spec.clone(), storage: storage.clone(), directory, scratch: job_dir.into(), report };
    let mut host = Host::new(job.into(), engine.clone());
    let epoch = Epoch { generation: 1, number: 1 };
    host.obey(Order::Tasks(TaskOrder::Replay { epoch, drafts: Some(drafts.to_string()) }))?;

    let (mut rehearsal, mut tasks, mut receipts) = (Rehearsal::default(), 0, Vec::new());
    for attempt in 0.. {
        match reports.recv()? {
            Report::Tasks(_, TaskReport::Reached(reached)) => (tasks, receipts) = (reached.tasks, Vec::new()),
            Report::Tasks(_, TaskReport::Done(_, outcome)) => {
                receipts.push(outcome.receipt);
                add_counters(&mut rehearsal.counters, outcome.counters);
                if let Some(Draft { name, target, .. }) = outcome.draft {
                    let target: Location = match target {
                        DraftTarget::Output(name) => output.join(name),
                        DraftTarget::OutputFile(index) => spec.output_files[index].location.parse()?,
                    };
                    storage.create_dir_all(&target.join(".."))?;
                    storage.copy(&drafts.join(name), &target)?;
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
        host.obey(Order::Tasks(match receipts.len() as u32 {
            task if task < tasks => TaskOrder::Run { task, attempt, crash: None },
            _ => TaskOrder::Complete(receipts.as_slice().into()),
        }))?;
    }
    Ok(rehearsal)
}
