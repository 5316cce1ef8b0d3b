//! The `report` command, which saves a job's status page as one HTML file.

use newt_appmaster::Snapshot;
use newt_jobdir::layout;
use newt_protocol::Platform;
use newt_storage::Bare;

use crate::cli::options::GeneralOptions;
use crate::environment::Environment;
use crate::error::{ClientError, Result};
use crate::job;
use crate::liveness::{abandoned, running_as};
use crate::print::print_object;
use crate::terminal::Terminal;

/// Writes the page of `job`, which is a job directory or an application id, to `output`.
pub(crate) fn write(
    job: &String,
    output: &String,
    general: &GeneralOptions,
    terminal: &Terminal,
) -> Result<()> {
    let directory = job::find(job, None, general)?;
    let missing = format!("{} is no job directory: it has no {}", directory.location(), layout::SUMMARY);
    let mut summary = directory.summary()?.ok_or(ClientError::Refused(missing))?;
    // If it cannot be told whether the job still runs, its last summary is shown as it is.
    if !summary.status.is_over()
        && let Some(spec) = directory.spec()?
        && matches!(running_as(&directory, &spec, Some(&summary), general), Ok(None))
    {
        summary = directory.summary()?.filter(|it| it.status.is_over()).unwrap_or_else(|| abandoned(summary));
    }
    let storage = Environment::for_job(Platform::Local, general, [output])?.storage;
    let target = storage.resolve(output, Bare::Local)?;
    let staged = target.join(format!("../.{}.newt-draft", target.name()));
    storage.create_dir_all(&target.join(".."))?;
    let written = storage.write(&staged, Snapshot::new(summary, directory.events()?).page(false).as_bytes());
    written.and_then(|()| storage.replace(&staged, &target)).inspect_err(|_| _ = storage.remove(&staged))?;
    terminal.say(&format!("wrote {target}"));
    if general.json {
        print_object(&serde_json::json!({ "output": target }));
    }
    Ok(())
}
