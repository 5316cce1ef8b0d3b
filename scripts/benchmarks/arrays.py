"""Compares NEWT's all-reduce and broadcast with Open MPI's, from 8 bytes to 32 MB."""

from pathlib import Path
from statistics import geometric_mean, median

from .common import Bench, figure, header, output_of, row
from .peers import mpirun, pairs_of, transport_option

DOUBLES = {"8 B": 1, "512 B": 64, "4 KB": 512, "32 KB": 4096, "256 KB": 32_768, "2 MB": 262_144, "32 MB": 4_194_304}
COLLECTIVES = {"allreduce": "All-reduce", "broadcast": "Broadcast"}
CONTAINERS = [2, 6, 16]
# The calls on 8 bytes in one timing on two containers. More containers and longer arrays get fewer.
CALLS = {"shm": 20_000, "tcp": 2000}
ROUNDS = 3

Timings = dict[str, float]


def time_both(bench: Bench, peer: Path, transport: str, containers: int) -> tuple[Timings, Timings]:
    """The microseconds of each collective and length, for NEWT and for Open MPI."""
    calls = CALLS[transport] * 4 // containers**2
    theirs = pairs_of(*mpirun(transport, containers), peer, calls, ROUNDS, *DOUBLES.values())
    job = ["sync", "--no-arrays", "--calls", calls, "--repeats", ROUNDS, "--doubles", ",".join(map(str, DOUBLES.values()))]
    arrays = bench.run(*job, "--ranks", containers, "--containers", containers, transport_option(transport))["result"]["arrays"]
    ours = {f"{name}_{array['doubles']}": array[f"{name}_us"] for array in arrays for name in COLLECTIVES}
    return ours, {name: float(value) for name, value in theirs.items()}


def arrays(bench: Bench) -> None:
    peer = bench.scratch / "mpi_collectives"
    output_of("mpicc", "-O3", "-march=native", Path(__file__).with_name("mpi_collectives.c"), "-o", peer)
    means = []
    for transport, title in [("shm", "Shared memory"), ("tcp", "TCP")]:
        header(f"{title}: µs (speed-up)", *DOUBLES)
        speedups = []
        for containers in CONTAINERS:
            runs = [time_both(bench, peer, transport, containers) for _ in range(bench.repeats)]
            for name, collective in COLLECTIVES.items():
                keys = [f"{name}_{doubles}" for doubles in DOUBLES.values()]
                ratios = [median(theirs[key] / ours[key] for ours, theirs in runs) for key in keys]
                times = [median(ours[key] for ours, _ in runs) for key in keys]
                row(f"{collective}, {containers}", *(f"{figure(time)} ({ratio:.2f})" for time, ratio in zip(times, ratios, strict=True)))
                speedups += ratios
        means.append([title, figure(geometric_mean(speedups)), figure(min(speedups))])
    header("Speed-up", "Geometric mean", "Lowest")
    for cells in means:
        row(*cells)
