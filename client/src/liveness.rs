//! Finds out whether a job that has not recorded its end is still running, or has lost its coordinator.

use std::net::TcpStream;
use std::time::Duration;

use newt_jobdir::JobDir;
use newt_protocol::{Claim, JobSpec, Status, Summary};
use rustix::process::{Pid, test_kill_process};

use crate::cli::options::GeneralOptions;
use crate::error::Result;
use crate::yarn::Cluster;

/// Names the YARN application or the local process that is running a job, if there is one.
pub(crate) fn running_as(
    directory: &JobDir,
    spec: &JobSpec,
    summary: Option<&Summary>,
    general: &GeneralOptions,
) -> Result<Option<String>> {
    let this_run = summary.filter(|summary| summary.application_id == spec.application_id);
    if this_run.is_some_and(|summary| summary.status.is_over()) {
        return Ok(None);
    }
    let is_copy = summary.is_some_and(|summary| summary.job_dir != Some(directory.location().to_string()));
    Ok(match (&spec.application_id, directory.newest_claim()?) {
        (Some(_), _) if is_copy && directory.location().as_local().is_some() => None,
        (Some(id), _) => Cluster::connect(general)?
            .is_live(id.parse().map_err(newt_yarn::Error::from)?)?
            .then(|| id.clone()),
        (None, Some(claim)) => {
            is_alive(directory, spec, &claim)?.then(|| format!("process {} on {}", claim.pid, claim.host))
        }
        (None, None) => None,
    })
}

/// Turns the last summary of a job whose coordinator has vanished into the summary of a failed job.
pub(crate) fn abandoned(summary: Summary) -> Summary {
    let error = Some("its coordinator was lost before it could say how the job ended".into());
    Summary { status: Status::Failed, error, warning: None, ..summary }
}

/// Whether a local coordinator still exists.
fn is_alive(directory: &JobDir, spec: &JobSpec, claim: &Claim) -> Result<bool> {
    if whoami::hostname().is_ok_and(|host| host == claim.host) {
        // The id alone proves nothing, as it may be reused or belong to a zombie, so the port is checked too.
        let exists = Pid::from_raw(claim.pid as i32)
            .is_some_and(|pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH));
        return Ok(exists
            && claim.address.ip().is_loopback()
            && TcpStream::connect_timeout(&claim.address, Duration::from_secs(1)).is_ok());
    }
    // A coordinator on another machine shows that it is alive only by rewriting the summary.
    let read = || directory.summary().ok().flatten();
    let before = read();
    std::thread::sleep(spec.run.heartbeat_timeout.min(Duration::from_secs(3)));
    Ok(read() != before)
}
