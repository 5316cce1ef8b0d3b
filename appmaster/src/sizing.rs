//! The memory that a job's coordinator asks of YARN.

use newt_protocol::{Execution, InputSpec, JobSpec, MAX_TASKS};

/// The process itself, and room for what no specification shows: a long chain of jobs, large results and events.
const BASE_MB: u64 = 448;
const STEP_MB: u64 = 128;
/// YARN kills a container that exceeds its size, and the allocator keeps some of what has been freed.
const SAFETY_FACTOR: u64 = 2;
/// A connection's buffers and tasks, the connection to the NodeManager, and the container's events.
const WORKER_BYTES: u64 = 48 << 10;
const TLS_SESSION_BYTES: u64 = 96 << 10;
/// A rank's timeline, and its entries in the manifests and in the record of the output.
const RANK_BYTES: u64 = 4 << 10;
/// What each member is told of every member and of every rank. All members may be told at once.
const ASSIGNED_MEMBER_BYTES: u64 = 24;
const ASSIGNED_RANK_BYTES: u64 = 3;
/// A finished task's output descriptor and counters.
const TASK_BYTES: u64 = 2 << 10;
/// An input file or block, in all copies of the specification, besides its names.
const INPUT_ENTRY_BYTES: u64 = 512;
const SPEC_COPIES: u64 = 3;
/// The size that the splits of a large input have by default.
const LARGE_SPLIT_BYTES: u64 = 128 << 20;

/// The size in MiB of the container for `spec`'s coordinator. `finished_tasks` is the number of tasks that earlier
/// runs of a batch job have finished.
pub fn coordinator_memory_mb(spec: &JobSpec, finished_tasks: u64) -> u64 {
    let (containers, ranks) = (u64::from(spec.run.containers), u64::from(spec.ranks));
    let per_worker = WORKER_BYTES + if spec.run.encrypt { TLS_SESSION_BYTES } else { 0 };
    let workers = (containers + u64::from(spec.run.spares)) * per_worker;
    let work = match spec.execution {
        Execution::Bsp => {
            ranks * RANK_BYTES
                + containers * (containers * ASSIGNED_MEMBER_BYTES + ranks * ASSIGNED_RANK_BYTES)
        }
        Execution::Batch => (finished_tasks + tasks_of_one_job(spec)) * TASK_BYTES,
    };
    let bytes = workers + work + spec.inputs.iter().map(input_bytes).sum::<u64>();
    (BASE_MB + (SAFETY_FACTOR * bytes).div_ceil(1 << 20)).next_multiple_of(STEP_MB)
}

/// The maps and reduces of a MapReduce job over all of the input.
fn tasks_of_one_job(spec: &JobSpec) -> u64 {
    let bytes: u64 = spec.inputs.iter().flat_map(|input| &input.files).map(|file| file.length).sum();
    let maps = bytes.div_ceil(spec.map_reduce.split_size.unwrap_or(LARGE_SPLIT_BYTES).max(1));
    let reducers = spec.map_reduce.reducers.unwrap_or(spec.ranks);
    maps.min(MAX_TASKS.into()) + u64::from(reducers.min(MAX_TASKS))
}

fn input_bytes(input: &InputSpec) -> u64 {
    let files = input.files.iter().map(|file| file.name.len() + file.location.len());
    let blocks = input.blocks.iter().map(|block| block.hosts.iter().map(String::len).sum());
    files.chain(blocks).map(|names| INPUT_ENTRY_BYTES + SPEC_COPIES * names as u64).sum()
}
