//! Running a batch job inside this process, for `newt::testing`.

use anyhow::{Result, bail};
use newt_container::runtime::Executor;
use newt_container::{TestDriver, TestOutcome};
use newt_protocol::{Report, TaskCommand, TaskReport, WorkerCommand, add_counters};

use super::executor::TaskExecutor;
use crate::BatchEngine;

/// Runs a batch job on one executor, one task at a time.
pub fn run_in_process(mut driver: TestDriver, engine: BatchEngine) -> Result<TestOutcome> {
    let (job, reports) = driver.open_epoch()?;
    let mut executor = TaskExecutor::new(job, engine);
    let mut command = TaskCommand::Replay { epoch: driver.epoch, staging: driver.writer.staged_parts() };
    let (mut tasks, mut descriptors, mut staged) = (0, Vec::new(), Vec::new());
    for attempt in 0.. {
        executor.handle(WorkerCommand::Tasks(command))?;
        match driver.next_report(&reports)? {
            Report::Tasks(_, TaskReport::Reached(reached)) => {
                (tasks, descriptors) = (reached.tasks, Vec::new())
            }
            Report::Tasks(_, TaskReport::Done(_, outcome)) => {
                descriptors.push(outcome.descriptor);
                staged.extend(outcome.staged_file);
                add_counters(&mut driver.outcome.counters, outcome.counters);
            }
            Report::Tasks(_, TaskReport::Ended { result }) => {
                driver.outcome.result = result;
                break;
            }
            Report::Tasks(_, TaskReport::Failed { message, result, .. }) => {
                (driver.outcome.error, driver.outcome.result) = (Some(message), result);
                break;
            }
            other => bail!("the job was interrupted: {other:?}"),
        }
        command = match descriptors.len() as u32 {
            task if task < tasks => TaskCommand::Run { task, attempt, crash: None },
            _ => TaskCommand::Complete(descriptors.as_slice().into()),
        };
    }
    driver.finish(&staged)
}
