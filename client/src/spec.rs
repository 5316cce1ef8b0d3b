//! Builds a new job's [`JobSpec`], the description that is stored as `job.json`.

use std::time::SystemTime;

use newt_protocol::{JobSpec, ProgramId, RunOptions, unix_time};
use newt_storage::{Bare, Storage};

use crate::cli::options::GeneralOptions;
use crate::environment::Environment;
use crate::error::Result;
use crate::{inputs, outputs};

/// Builds a spec with a new id, and the inputs and output files that `options` name. It has no output
/// directory.
pub(crate) fn new_spec(
    storage: &Storage,
    bare: Bare,
    program: ProgramId,
    options: String,
    ranks: u32,
    run: RunOptions,
) -> Result<JobSpec> {
    Ok(JobSpec {
        job_id: new_job_id()?,
        application_id: None,
        submitted: unix_time(),
        inputs: inputs::find(storage, &options, bare)?,
        output_files: outputs::find_files(storage, &options, bare)?,
        program,
        options,
        ranks,
        seed: 0,
        output: None,
        execution: Default::default(),
        map_reduce: Default::default(),
        launch: Default::default(),
        run,
    })
}

/// Builds the spec of a job on local files with default options, for `newt::testing`.
pub fn local_spec(options: String, ranks: u32, containers: u32) -> Result<JobSpec> {
    let program = ProgramId { name: String::new(), state_version: 0 };
    new_spec(&Storage::new(None, ""), Bare::Local, program, options, ranks, RunOptions::new(containers, 1))
}

/// The file systems that this user has outside a job: local disk, and HDFS if a cluster is configured.
pub fn user_storage() -> Result<Storage> {
    Ok(Environment::for_script(&GeneralOptions::default())?.storage)
}

/// Makes an id that sorts by time, such as `job-20261225-210917-5f3a9c`.
fn new_job_id() -> Result<String> {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let random = getrandom::u32().map_err(std::io::Error::other)?;
    Ok(format!("job-{}-{:06x}", time.replace(['-', ':', 'Z'], "").replace('T', "-"), random >> 8))
}
