"""Runs a job on a thousand real worker processes, kills one after a checkpoint, and watches the coordinator.

The job must end with the bytes of the same job in one container. Needs strace, and about 12 GB of memory.
"""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from .common import SCALE, Bench, Json, figure, header, row

CONTAINERS = round(1000 * SCALE)
ITERATIONS = 150
JOB = ["cg", "--laplace", 60, "--preconditioner", "none", "--iterations", ITERATIONS, "--ranks", CONTAINERS]
# A thousand processes share this machine's few cores, so each may wait long for its turn.
PATIENCE = ["--heartbeat-timeout", "2m", "--start-timeout", "10m", "--min-containers", CONTAINERS]
TIMEOUT_SECONDS = 1800
POLL_SECONDS = 0.25


def events(job_dir: Path, kind: str) -> list[Json]:
    log = job_dir / "events.jsonl"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def usage(pid: int) -> tuple[int, int, int]:
    """A process's peak memory in KiB, its descriptors and its threads."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]), len(os.listdir(f"/proc/{pid}/fd")), int(status["Threads"])


def parts(output: Path) -> list[bytes]:
    return [part.read_bytes() for part in sorted(output.glob("part-*"))]


def watch(job: "subprocess.Popen[bytes]", job_dir: Path) -> tuple[int, ...]:
    """Kills a worker after the first checkpoint, and returns the peaks of the coordinator's usage."""
    peaks: tuple[int, ...] = (0, 0, 0)
    has_killed, deadline = False, time.monotonic() + TIMEOUT_SECONDS
    while job.poll() is None:
        if time.monotonic() > deadline:
            raise SystemExit(f"the job did not end within {TIMEOUT_SECONDS} s")
        for started in events(job_dir, "coordinator_started"):
            with suppress(OSError, KeyError):  # The coordinator has just ended.
                peaks = tuple(map(max, peaks, usage(started["pid"])))
        if not has_killed and events(job_dir, "checkpoint_committed"):
            os.kill(events(job_dir, "container_started")[CONTAINERS // 2]["pid"], signal.SIGKILL)
            has_killed = True
        time.sleep(POLL_SECONDS)
    return peaks


def measure(bench: Bench, title: str, transport: str, expected: Path) -> None:
    job_dir, output, trace = (bench.scratch / f"{name}-{title}" for name in ["job", "out", "trace"])
    options = [*PATIENCE, "--checkpoint-every", "40steps", "--job-dir", job_dir, "--output", output, transport]
    # strace leaves a worker when that starts its executable, so it records the coordinator's calls alone.
    tracer = ["strace", "--follow-forks", "--detach-on=execve", "--trace=%file", "--output", trace]
    command = [str(word) for word in [*tracer, *bench.words(*JOB, "--containers", CONTAINERS, *options), "--quiet"]]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as job:
        try:
            kib, descriptors, threads = watch(job, job_dir)
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)
    summary = json.loads((job_dir / "summary.json").read_text())
    recovered = events(job_dir, "recovered")
    if summary["status"] != "succeeded" or summary["containers"] != CONTAINERS or not any(it["superstep"] for it in recovered):
        raise SystemExit(f"the job did not recover from a checkpoint and finish on all containers: {summary['error']}")
    if not parts(expected) or parts(output) != parts(expected):
        raise SystemExit("the output differs from that of one container")
    calls = sum(str(bench.scratch) in line and "execve" not in line for line in trace.read_text().splitlines())
    start = events(job_dir, "epoch_started")[0]["time"] - events(job_dir, "coordinator_started")[0]["time"]
    seconds = [start, recovered[0]["seconds"], summary["seconds"]["total"]]
    row(title, *map(figure, seconds), str(summary["checkpoints"]), figure(kib * 1024 / 1e6), str(descriptors), str(threads), str(calls))


def thousand(bench: Bench) -> None:
    expected = bench.scratch / "expected"
    bench.run(*JOB, "--containers", 1, "--output", expected)
    header(f"{CONTAINERS} workers", "Start, s", "Recovery, s", "In all, s", "Checkpoints", "Coordinator: MB", "Descriptors", "Threads", "Storage calls")
    measure(bench, "Shared memory", "--shared-memory=true", expected)
    measure(bench, "TCP", "--shared-memory=false", expected)
