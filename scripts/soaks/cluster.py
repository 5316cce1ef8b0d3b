"""Kills the processes and the nodes of jobs on YARN."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from . import local
from .hadoop import COORDINATOR, WORKER, Hadoop
from .outcome import Failure, Json, compare, outcome_of

PROGRAMS = [
    "cg --laplace 48 --iterations 2000 --ranks 6",
    "cg --laplace 32 --iterations 25 --ranks 4 --engine mapreduce",
    "heat --size 32 --steps 200 --snapshot-every 25 --ranks 4",
]
CHECKPOINT_EVERY = ["500ms", "2s", "200steps"]
WEIGHTS = {"workers": 5, "coordinators": 2, "nodes": 3}
MAX_KILLS_PER_JOB = 8
MEAN_SECONDS_BETWEEN_KILLS = 4
# The range covers nodes that return before YARN has declared them lost, and nodes that return later.
SECONDS_WITHOUT_POWER = (2, 45)
HANG_SECONDS = 600


class Faults:
    """Injects faults into a cluster. Only one node is down at a time, since HDFS keeps two copies of a block."""

    def __init__(self, hadoop: Hadoop, rng: random.Random) -> None:
        self.hadoop, self.rng = hadoop, rng
        self.kills: Counter[str] = Counter()
        self.coordinators_nodes = 0
        self.dead_node: str | None = None
        self.restart_time = 0.0

    def inject_fault(self) -> str | None:
        """Kills a process or a node of the running job, if there is one to kill, and names the victim."""
        [kind] = self.rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
        workers, coordinators = self.hadoop.containers(WORKER), self.hadoop.containers(COORDINATOR)
        victims = {"workers": workers, "coordinators": coordinators, "nodes": workers | coordinators}[kind]
        if not workers or not victims or (kind == "nodes" and self.dead_node):
            return None
        pid, node = self.rng.choice(list(victims.items()))
        if kind == "nodes":
            self.hadoop.run("stop", node)
            self.dead_node, self.restart_time = node, time.monotonic() + self.rng.uniform(*SECONDS_WITHOUT_POWER)
            self.coordinators_nodes += node in coordinators.values()
        else:
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                return None
        self.kills[kind] += 1
        return node if kind == "nodes" else f"process {pid} among the {kind}, on {node}"

    def restart_node_when_due(self) -> None:
        if self.dead_node and time.monotonic() >= self.restart_time:
            self.hadoop.run("start", self.dead_node)
            self.dead_node = None


def inject_faults(client: subprocess.Popen[bytes], faults: Faults, max_kills: int, log: Path) -> None:
    """Injects faults until the job has ended, but no more than `max_kills`."""
    last, deadline = faults.kills.total() + max_kills, time.monotonic() + HANG_SECONDS
    while client.poll() is None:
        if time.monotonic() > deadline:
            raise Failure(f"it hangs: no end within {HANG_SECONDS} s of the last fault")
        faults.restart_node_when_due()
        if faults.kills.total() < last and (victim := faults.inject_fault()):
            deadline = time.monotonic() + HANG_SECONDS
            with log.open("a") as file:
                print(f"soak: killed {victim} at {time.time():.1f}", file=file)
        time.sleep(faults.rng.expovariate(1 / MEAN_SECONDS_BETWEEN_KILLS))


def await_no_processes(hadoop: Hadoop) -> None:
    deadline = time.monotonic() + 60
    while left := hadoop.containers(WORKER) | hadoop.containers(COORDINATOR):
        if time.monotonic() > deadline:
            raise Failure(f"processes are left: {left}")
        time.sleep(0.2)


def run_job(command: list[str], directory: Path, faults: Faults, max_kills: int, expected: Json) -> Json:
    """Runs a job under faults, checks it, and returns its summary."""
    directory.mkdir()
    output = directory / "out"
    client = faults.hadoop.start_client([*command, "--json", "--output", f"file://{output}"], directory)
    try:
        inject_faults(client, faults, max_kills, directory / "log")
        if client.returncode != 0:
            raise Failure(f"it ended with exit status {client.returncode}")
        summary: Json = json.loads((directory / "stdout").read_text())
        compare(outcome_of(summary, output), expected)
        await_no_processes(faults.hadoop)
    except Failure as failure:
        raise Failure(f"{directory}: {failure}") from None
    finally:
        client.kill()
    shutil.rmtree(directory)
    return summary


def soak(executable: Path, root: Path, rng: random.Random, wanted: int, nodes: int) -> None:
    expected = [local.undisturbed(executable, root, index, program) for index, program in enumerate(PROGRAMS)]
    jobs = recoveries = 0
    with Hadoop(root / "hadoop", nodes) as hadoop:
        faults = Faults(hadoop, rng)
        while faults.kills.total() < wanted:
            index = jobs % len(PROGRAMS)
            jobs += 1
            options = ["--containers", str(rng.randint(2, 4)), "--spares", str(rng.randint(0, 1))]
            options += ["--checkpoint-every", rng.choice(CHECKPOINT_EVERY), "--max-failures", "1000"]
            command = [str(executable), "submit", *PROGRAMS[index].split(), *options]
            max_kills, started = min(MAX_KILLS_PER_JOB, wanted - faults.kills.total()), time.monotonic()
            recoveries += run_job(command, root / f"job-{jobs}", faults, max_kills, expected[index])["recoveries"]
            figures = f"is right after {time.monotonic() - started:.0f} s; {faults.kills.total()} kills"
            print(f"job {jobs}: {PROGRAMS[index]}", *options[:6], figures, flush=True)
    print(
        f"{jobs} jobs gave the right output and left no process, after kills of {faults.kills['workers']} workers, "
        f"{faults.kills['coordinators']} coordinators and {faults.kills['nodes']} nodes "
        f"({faults.coordinators_nodes} of them with the coordinator), with {recoveries} recoveries"
    )
