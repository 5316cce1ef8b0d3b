"""Compares NEWT's collectives with Open MPI's, and measures the CPU time that waiting in a collective uses."""

import os
import signal
import time
from pathlib import Path

from .common import Bench, figure, header, row, speedup, spread
from .jobs import ENDLESS, SMALL, running
from .peers import built, mpirun, one_way_us, pairs_of, transport_option

ROUNDS = 3
FIGURES = {
    "barrier_us": "Barrier, µs",
    "allreduce_us": "All-reduce of 8 bytes, µs",
    "sync0_ms": "100 supersteps, no doubles, ms",
    "sync1e4_ms": "The same with 1e4 doubles",
    "sync1e5_ms": "The same with 1e5 doubles",
    "sync1e6_ms": "The same with 1e6 doubles",
}
TRANSPORTS = {"shm": "shared memory", "tcp": "TCP"}
WAIT_SECONDS = 5


def compare(bench: Bench, transport: str, ranks: int, containers: int, calls: int) -> None:
    ours, theirs, bare = [], [], []
    for _ in range(bench.repeats):
        theirs.append(pairs_of(*mpirun(transport, ranks), built(bench, "mpi_sync"), 0, calls, ROUNDS))
        job = ["sync", "--calls", calls, "--repeats", ROUNDS, "--ranks", ranks, "--containers", containers]
        ours.append(bench.run(*job, transport_option(transport))["result"])
        bare.append(one_way_us(bench, transport))
    placement = f"{ranks} ranks in {'one container' if containers == 1 else f'{containers} containers'}"
    header(f"{placement}, {TRANSPORTS[transport]}", "NEWT", "Open MPI", "Speed-up", "A bare one-way trip")
    for name, title in FIGURES.items():
        newt, mpi = [run[name] for run in ours], [float(run[name]) for run in theirs]
        row(title, spread(newt), spread(mpi), speedup(newt, mpi), spread(bare) if name.endswith("_us") else "")


def sync(bench: Bench) -> None:
    compare(bench, "shm", ranks=2, containers=1, calls=100_000)
    compare(bench, "shm", ranks=2, containers=2, calls=100_000)
    compare(bench, "tcp", ranks=2, containers=2, calls=10_000)
    compare(bench, "tcp", ranks=8, containers=2, calls=1000)


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def waiting(bench: Bench) -> None:
    header("Process", f"Share of a core over {WAIT_SECONDS} s, %")
    with running(bench, [*SMALL, *ENDLESS, "--spares", 1]) as job:
        job.await_event("container_started", 3)
        frozen, waiter = job.workers()
        (spare,) = {event["pid"] for event in job.events("container_started")} - {frozen, waiter}
        watched = {"A container that waits for a frozen one": waiter, "A spare": spare, "The coordinator": job.client.pid}
        os.kill(frozen, signal.SIGSTOP)
        before = {pid: cpu_seconds(pid) for pid in watched.values()}
        time.sleep(WAIT_SECONDS)
        used = {pid: cpu_seconds(pid) - earlier for pid, earlier in before.items()}
        os.kill(frozen, signal.SIGCONT)
    for title, pid in watched.items():
        row(title, figure(100 * used[pid] / WAIT_SECONDS))
