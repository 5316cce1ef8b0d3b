"""Measures how long a job with no work takes, from the command's start to its exit."""

import json
import time
import urllib.request
from itertools import pairwise

from .cluster import hadoop, jittered
from .common import Bench, header, output_of, row, speedup, spread
from .jobs import setting, webhdfs
from .peers import mpirun
from .processes import seconds_of

EMPTY_JOB = ["cg", "--laplace", 1, "--containers", 2]
EMPTY_MPI = "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }\n"
PHASES = [
    "The client, until YARN has the job",
    "YARN, until the coordinator runs",
    "YARN, until both workers run",
    "The job and its commit",
    "Until the client has exited",
]


def local(bench: Bench) -> None:
    source, program = bench.scratch / "empty.c", bench.scratch / "empty"
    source.write_text(EMPTY_MPI)
    output_of("mpicc", "-O2", source, "-o", program)
    commands = [bench.words(*EMPTY_JOB), [*mpirun("shm"), program]]
    ours, theirs = ([1e3 * seconds_of(*command) for _ in range(3 * bench.repeats)] for command in commands)
    header("Two processes", "NEWT, ms", "`mpirun`, ms", "Speed-up")
    row("`run` of an empty job", spread(ours), spread(theirs), speedup(ours, theirs))


def milestones(bench: Bench) -> list[float]:
    """Submits a job, and returns the times at which the PHASES begin and end."""
    start = time.time()
    summary = json.loads(output_of(bench.newt, "submit", *EMPTY_JOB, "--json"))
    end = time.time()
    manager = setting("yarn-site.xml", "yarn.resourcemanager.webapp.address")
    with urllib.request.urlopen(f"http://{manager}/ws/v1/cluster/apps/{summary['application_id']}") as reply:
        accepted = json.load(reply)["app"]["startedTime"] / 1e3
    with urllib.request.urlopen(webhdfs(f"{summary['job_dir']}/events.jsonl", op="OPEN")) as reply:
        last = {event["event"]: event["time"] for event in map(json.loads, reply)}
    return [start, accepted, last["coordinator_started"], last["container_started"], last["job_ended"], end]


def startup(bench: Bench) -> None:
    local(bench)
    with hadoop(bench):
        runs = [milestones(bench) for _ in jittered(3 * bench.repeats)]
    header("`submit` of an empty job with 2 containers", "Seconds")
    for phase, spans in zip(PHASES, zip(*map(pairwise, runs), strict=True), strict=True):
        row(phase, spread([end - start for start, end in spans]))
    row("In all", spread([run[-1] - run[0] for run in runs]))
