//! The status page from the client's side: a port for a local job's, and a file of any job's.

use std::net::{Ipv4Addr, TcpListener};

use newt_appmaster::Snapshot;
use newt_jobdir::layout;
use newt_storage::Bare;

use crate::cli::options::General;
use crate::environment::Environment;
use crate::error::{ClientError, Result};
use crate::job;
use crate::print::print_object;
use crate::resume::{abandoned, runner};
use crate::terminal::Terminal;

pub(crate) fn listen(port: u16) -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .map_err(|error| ClientError::Refused(format!("--ui {port}: {error}")))
}

/// `report`.
pub(crate) fn write(job: &String, output: &String, general: &General, terminal: &Terminal) -> Result<()> {
    let directory = job::find(job, None, general)?;
    let mut summary = directory.summary()?.ok_or_else(|| {
        ClientError::Refused(format!(
            "{} is no job directory: it has no {}",
            directory.location(),
            layout::SUMMARY
        ))
    })?;
    // Without the cluster's settings there is no telling, and the page is still of use.
    if !summary.status.is_over()
        && let Some(spec) = directory.spec()?
        && matches!(runner(&directory, &spec, Some(&summary), general), Ok(None))
    {
        summary = directory.summary()?.filter(|it| it.status.is_over()).unwrap_or_else(|| abandoned(summary));
    }
    let storage = Environment::local(general, [output].into_iter())?.storage;
    let target = storage.resolve(output, Bare::Local)?;
    let draft = target.join(format!("../.{}.newt-draft", target.name()));
    storage.create_dir_all(&target.join(".."))?;
    let written = storage.write(&draft, Snapshot::new(summary, directory.events()?).page(false).as_bytes());
    written.and_then(|()| storage.replace(&draft, &target)).inspect_err(|_| _ = storage.remove(&draft))?;
    terminal.say(&format!("wrote {target}"));
    if general.json {
        print_object(&serde_json::json!({ "output": target }));
    }
    Ok(())
}
