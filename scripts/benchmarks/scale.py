"""Measures how a superstep's cost grows with the containers, and projects the efficiency of a large CG from that."""

import json
import math
from statistics import linear_regression, median

from .common import Bench, figure, header, output_of, row, spread
from .delay import distant_workers

CONTAINERS = [2, 4, 16, 64]
DELAY_MS, CALLS = 10, 10
TESTS = ["barrier", "allreduce", "exchange"]

MEASURED_SIDE, PROJECTED_SIDE = 200, 500
DOUBLES = {"sync0_ms": 0, "sync1e4_ms": 10**4, "sync1e5_ms": 10**5, "sync1e6_ms": 10**6}
# Assumed: 10 Gbit/s, and 50 microseconds one way.
ETHERNET = (64 / 10e9, 50e-6)


def scale(bench: Bench) -> None:
    header("Containers", "Frames: barrier, all-reduce, exchange", "Connections", "Barrier, ms", "All-reduce, ms", "Exchange, ms")
    with distant_workers(bench.scratch, max(CONTAINERS), DELAY_MS / 1e3) as launcher:
        for containers in CONTAINERS:
            job = ["sync", "--no-arrays", "--calls", CALLS, "--repeats", 1, "--ranks", containers]
            words = bench.words(*job, "--containers", containers, "--shared-memory=false")
            runs = [json.loads(output_of(*launcher(), *words))["result"] for _ in range(bench.repeats)]
            frames = ", ".join(figure(max(run[f"{test}_frames"] for run in runs)) for test in TESTS)
            times = [spread([run[f"{test}_us"] / 1e3 for run in runs]) for test in TESTS]
            row(str(containers), frames, str(max(run["connections"] for run in runs)), *times)


def fit(bench: Bench) -> tuple[float, float]:
    """Fits the BSP cost model between two containers on TCP: the gap g in seconds per double, and the latency l in seconds."""
    runs = [bench.run("sync", "--ranks", 2, "--containers", 2, "--shared-memory=false")["result"] for _ in range(bench.repeats)]
    seconds = [median(run[name] for run in runs) / 1e5 for name in DOUBLES]
    # An empty superstep takes l. A fitted intercept would be lost in the noise of the largest superstep.
    line = linear_regression(list(DOUBLES.values()), [each - seconds[0] for each in seconds], proportional=True)
    return line.slope, seconds[0]


def ghosts(ranks: int) -> float:
    """The doubles that a rank receives: a plane on each side, or the lines above and below its own if it has less."""
    lines = PROJECTED_SIDE**2 / ranks
    return 2 * PROJECTED_SIDE * min(PROJECTED_SIDE, lines + 1)


def projection(bench: Bench) -> None:
    job = ["cg", "--laplace", MEASURED_SIDE, "--assembled", "--preconditioner", "none", "--iterations", 30, "--ranks", 2]
    per_row = median(bench.run(*job)["result"]["ms_per_iteration"] for _ in range(bench.repeats)) / 1e3
    per_row /= MEASURED_SIDE**3 / 2
    header("Projection for", "g, ns", "l, µs", "Containers", "Work, ms", "Exchange, ms", "All-reduce, ms", "Efficiency")
    for network, (gap, latency) in [("Loopback, as fitted", fit(bench)), ("10 Gbit/s Ethernet, as assumed", ETHERNET)]:
        for ranks in [64, 1024]:
            parts = [per_row * PROJECTED_SIDE**3 / ranks, latency + gap * ghosts(ranks), latency * math.log2(ranks)]
            cells = [figure(1e3 * part) for part in parts]
            row(network, figure(gap * 1e9), figure(latency * 1e6), str(ranks), *cells, f"{parts[0] / sum(parts):.0%}")
