"""Kills the processes of local jobs."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from .outcome import Failure, Json, compare, outcome_of

PROGRAMS = [
    "cg --laplace 48 --iterations 1500 --ranks 6",
    "heat --size 32 --steps 200 --snapshot-every 25 --ranks 4",
]
CHECKPOINT_EVERY = ["20ms", "100ms", "10steps", "200steps"]
COORDINATOR_SHARE = 0.12
MAX_KILLS_PER_JOB = 15
MEAN_SECONDS_BETWEEN_KILLS = 0.15
HANG_SECONDS = 120


class Job:
    """One job in a directory of its own, including its resumed runs after a coordinator is killed."""

    def __init__(self, executable: Path, directory: Path, program: str, options: list[str]) -> None:
        self.executable = executable
        self.directory = directory
        directory.mkdir()
        self.start(["run", *program.split(), "--job-dir", "job", "--output", "out", *options])

    def start(self, arguments: list[str]) -> None:
        with open(self.directory / "log", "a") as log:
            print("$", *arguments, file=log, flush=True)
            command = [str(self.executable), *arguments]
            self.coordinator = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)

    def events(self) -> list[Json]:
        log = self.directory / "job/events.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def summary(self) -> Json:
        summary: Json = json.loads((self.directory / "job/summary.json").read_text())
        return summary

    def is_ours(self, pid: int) -> bool:
        """Whether the process is alive and works in the job's directory, which rules out a reused id."""
        try:
            return Path(f"/proc/{pid}/cwd").readlink() == self.directory
        except OSError:
            return False

    def live_pids(self, event: str) -> list[int]:
        return [each["pid"] for each in self.events() if each["event"] == event and self.is_ours(each["pid"])]

    def kill(self, pid: int) -> bool:
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            return False
        return True

    def await_coordinator(self) -> int:
        try:
            return self.coordinator.wait(HANG_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"it hangs: no end within {HANG_SECONDS} s") from None

    def await_no_processes(self) -> None:
        """Scans all processes, since the event log does not list a worker that never connected."""
        deadline = time.monotonic() + 10
        while left := [name for name in os.listdir("/proc") if name.isdigit() and self.is_ours(int(name))]:
            if time.monotonic() > deadline:
                raise Failure(f"processes are left: {left}")
            time.sleep(0.01)

    def outcome(self) -> Json:
        """Waits for the job to end, and returns the results that must not depend on faults."""
        status = self.await_coordinator()
        summary, out = self.summary(), self.directory / "out"
        if status not in (0, -signal.SIGKILL) or summary["status"] != "succeeded":
            raise Failure(f"it ended with exit status {status}: {summary['error']}")
        self.await_no_processes()
        return outcome_of(summary, out)

    def abandon(self) -> None:
        for pid in self.live_pids("coordinator_started") + self.live_pids("container_started"):
            self.kill(pid)


def inject_fault(job: Job, rng: random.Random) -> str | None:
    """Kills one of the job's processes, if it has one, and returns the kind of process."""
    if rng.random() >= COORDINATOR_SHARE:
        workers = job.live_pids("container_started")
        return "workers" if workers and job.kill(rng.choice(workers)) else None
    if not any(job.kill(pid) for pid in job.live_pids("coordinator_started")):
        return None
    if job.await_coordinator() != -signal.SIGKILL:
        return None
    job.await_no_processes()
    if job.summary()["status"] != "succeeded":
        job.start(["resume", "job", "--containers", str(rng.randint(1, 4))])
    return "coordinators"


def inject_faults(job: Job, rng: random.Random, max_kills: int) -> Counter[str]:
    kills: Counter[str] = Counter()
    deadline = time.monotonic() + HANG_SECONDS
    while kills.total() < max_kills and time.monotonic() < deadline:
        time.sleep(rng.expovariate(1 / MEAN_SECONDS_BETWEEN_KILLS))
        if job.coordinator.poll() is not None:
            break
        if kind := inject_fault(job, rng):
            kills[kind] += 1
    return kills


def undisturbed(executable: Path, root: Path, index: int, program: str) -> Json:
    return Job(executable, root / f"undisturbed-{index}", program, ["--checkpoint-every", "never"]).outcome()


def soak(executable: Path, root: Path, rng: random.Random, wanted: int) -> None:
    expected = [undisturbed(executable, root, index, program) for index, program in enumerate(PROGRAMS)]
    kills: Counter[str] = Counter()
    jobs = recoveries = 0
    while kills.total() < wanted:
        index = jobs % len(PROGRAMS)
        jobs += 1
        options = ["--containers", str(rng.randint(1, 4)), "--spares", str(rng.randint(0, 1))]
        options += ["--checkpoint-every", rng.choice(CHECKPOINT_EVERY), "--max-failures", "1000"]
        options.append(f"--shared-memory={rng.choice(['true', 'false'])}")
        job = Job(executable, root / f"job-{jobs}", PROGRAMS[index], options)
        try:
            kills += inject_faults(job, rng, min(MAX_KILLS_PER_JOB, wanted - kills.total()))
            compare(job.outcome(), expected[index])
        except Failure as failure:
            raise Failure(f"{job.directory}: {failure}") from None
        finally:
            job.abandon()
        recoveries += job.summary()["recoveries"]
        print(f"job {jobs}: {PROGRAMS[index].split()[0]}", *options[:6], f"is right; {kills.total()} kills", flush=True)
        shutil.rmtree(job.directory)
    print(
        f"{jobs} jobs gave the right output and left no process, after kills of {kills['workers']} workers and "
        f"{kills['coordinators']} coordinators, with {recoveries} recoveries"
    )
