"""Measures how a superstep's cost grows with the containers, and projects the efficiency of large solves from that."""

import itertools
import json
import math
from dataclasses import dataclass
from statistics import linear_regression, median

from .common import Bench, figure, header, output_of, row, spread
from .delay import distant_workers

CONTAINERS = [2, 4, 16, 64]
DELAY_MS, CALLS = 10, 10
TESTS = ["barrier", "allreduce", "exchange"]

MEASURED_SIDE, PROJECTED_SIDE = 200, 500
DOUBLES = {"sync0_ms": 0, "sync1e4_ms": 10**4, "sync1e5_ms": 10**5, "sync1e6_ms": 10**6}
# Three for relaxing, two for the residual and its restriction, and one for the interpolation.
LEVEL_EXCHANGES = 6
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


@dataclass(frozen=True)
class Iteration:
    """What one rank does in an iteration, beside computing."""

    exchanges: int
    doubles: float
    all_reduces: int


def on_slabs(ranks: int) -> Iteration:
    """`cg` receives a plane on each side, or the lines above and below its own if it has less."""
    lines = PROJECTED_SIDE**2 / ranks
    return Iteration(1, 2 * PROJECTED_SIDE * min(PROJECTED_SIDE, lines + 1), 1)


def on_blocks(ranks: int) -> Iteration:
    """`solve` receives six faces for its product, and a shell in single precision for each exchange of each level."""
    levels, faces = int(math.log2(PROJECTED_SIDE)), 6 * (PROJECTED_SIDE**3 / ranks) ** (2 / 3)
    shells = sum(LEVEL_EXCHANGES * faces / 2 / 4**level for level in range(levels))
    return Iteration(1 + LEVEL_EXCHANGES * levels, faces + shells, 3)


def projection(bench: Bench) -> None:
    cube, points = ["--laplace", MEASURED_SIDE, "--ranks", 2], MEASURED_SIDE**3 / 2
    plain = [bench.run("cg", *cube, "--assembled", "--preconditioner", "none")["result"] for _ in range(bench.repeats)]
    multigrid = [bench.run("solve", *cube)["result"] for _ in range(bench.repeats)]
    # Plain CG's iterations grow with the side, and those of multigrid do not.
    programs = [
        ("`cg`", on_slabs, median(run["ms_per_iteration"] / 1e3 for run in plain), plain[0]["iterations"] * PROJECTED_SIDE / MEASURED_SIDE),
        ("`solve`", on_blocks, median(run["solve_seconds"] / run["iterations"] for run in multigrid), multigrid[0]["iterations"]),
    ]
    header("Projection for", "Program", "Containers", "Work, ms", "Exchanges, ms", "All-reduces, ms", "Efficiency", "Answer, s")
    for network, (gap, latency) in [("Loopback, as fitted", fit(bench)), ("10 Gbit/s Ethernet, as assumed", ETHERNET)]:
        title = f"{network}: g = {figure(gap * 1e9)} ns, l = {figure(latency * 1e6)} µs"
        for (program, model, seconds, iterations), ranks in itertools.product(programs, [64, 1024]):
            each = model(ranks)
            work, exchanges = seconds / points * PROJECTED_SIDE**3 / ranks, each.exchanges * latency + gap * each.doubles
            parts = [work, exchanges, each.all_reduces * latency * math.log2(ranks)]
            cells = [*(figure(1e3 * part) for part in parts), f"{work / sum(parts):.0%}", figure(iterations * sum(parts))]
            row(title, program, str(ranks), *cells)
            title = ""
