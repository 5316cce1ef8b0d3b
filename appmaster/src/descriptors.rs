//! Making sure that a job's processes may open as many files and connections as it needs.

use newt_protocol::{Execution, JobSpec};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Standard streams, event loops, listeners, and the files of the job directory.
const PER_PROCESS: u64 = 32;
/// A local coordinator has a pipe, a process handle and a connection for each worker.
const PER_LOCAL_CONTAINER: u64 = 3;
/// A coordinator connects to a worker's NodeManager, and two workers may connect to each other at once.
const PER_YARN_CONTAINER: u64 = 2;
/// A task's input, output and scratch files, or the pipes to its command.
const PER_TASK: u64 = 8;
/// The reads that a worker of a batch job makes ahead of its reducers.
const FOR_READ_AHEAD: u64 = 16;
/// Connections that have yet to prove the job's secret, and those to the status page.
const FOR_UNAUTHENTICATED: u64 = 320;

/// The hard limit on open files is too low for a job.
#[derive(Debug, thiserror::Error)]
#[error(
    "this job needs {needed} open files per process, but the hard limit on {host} is {limit}: raise that limit \
     (`ulimit -Hn`, on YARN the NodeManager's), or use fewer containers or ranks"
)]
pub struct TooFewDescriptors {
    needed: u64,
    limit: u64,
    host: String,
}

/// Raises this process's soft limit on open files to what `spec`'s job may use.
///
/// The limit is never lowered. Nor does it go straight to the hard limit: a program's child commands inherit it,
/// and some of those fail or crawl under a large one.
pub fn reserve_descriptors(spec: &JobSpec) -> Result<(), TooFewDescriptors> {
    let (needed, wanted) = estimate(spec);
    let Rlimit { current: Some(soft), maximum } = getrlimit(Resource::Nofile) else { return Ok(()) };
    let raised = wanted.min(maximum.unwrap_or(u64::MAX));
    let is_raised =
        raised > soft && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok();
    match if is_raised { raised } else { soft } {
        limit if limit >= needed => Ok(()),
        limit => {
            let host = whoami::hostname().unwrap_or_else(|_| "this machine".into());
            Err(TooFewDescriptors { needed, limit, host })
        }
    }
}

/// What the job's busiest process needs in a run without faults, and what it may use after them. All processes
/// take the same numbers, so a coordinator refuses a job that its workers would refuse, before it starts any.
fn estimate(spec: &JobSpec) -> (u64, u64) {
    let (containers, ranks) = (u64::from(spec.run.containers).max(1), u64::from(spec.ranks));
    let workers = containers + u64::from(spec.run.spares);
    let connections = workers * if spec.run.is_on_yarn() { PER_YARN_CONTAINER } else { PER_LOCAL_CONTAINER };
    let has_files = spec.output.is_some() || !spec.inputs.is_empty();
    let (files, max_tasks) = match spec.execution {
        // All of a container's ranks hold a part file at once. After losses, one container may have every rank.
        Execution::Bsp => (if has_files { ranks.div_ceil(containers) } else { 0 }, ranks),
        Execution::Batch => (u64::from(spec.run.cores) + FOR_READ_AHEAD, u64::from(spec.run.cores)),
    };
    // Each rank of a script is a process, which may connect to every other.
    let processes =
        if spec.launch.script.is_some() { ranks + PER_TASK * ranks.div_ceil(containers) } else { 0 };
    let needed = PER_PROCESS + connections.max(workers + files).max(processes);
    // A recovery opens new connections while the old ones are still closing.
    (
        needed,
        2 * (PER_PROCESS + connections + processes)
            + PER_TASK * max_tasks
            + FOR_READ_AHEAD
            + FOR_UNAUTHENTICATED,
    )
}
