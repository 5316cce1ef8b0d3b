"""Compares scripts on NEWT with the same on mpi4py and on PySpark, and measures what shipping their Python costs."""

import math
import os
import sys
from importlib.metadata import version
from pathlib import Path

from .cluster import hadoop, jittered
from .common import PEERS, ROOT, SCALE, Bench, header, output_of, ratio, row, speedup, spread
from .peers import mpirun, pairs_of, transport_option
from .processes import seconds_of
from .startup import EMPTY_JOB

FIGURES = {
    "barrier_us": "`Barrier`",
    "allreduce_float_us": "`allreduce` of a float",
    "allreduce_1_us": "`Allreduce` of 1 double",
    "allreduce_1e4_us": "`Allreduce` of 1e4",
    "allreduce_1e6_us": "`Allreduce` of 1e6",
}
HERE = Path(__file__).parent
FEATURES, PASSES = 30, 100


def installed(bench: Bench, *packages: str) -> Path:
    """The `bin` of a new environment with NEWT's wheel, built from this checkout."""
    environment = bench.scratch / "environment"
    output_of(sys.executable, "-m", "venv", environment)
    output_of(environment / "bin/pip", "install", ROOT / "python", f"numpy=={version('numpy')}", *packages)
    return environment / "bin"


def collectives(bench: Bench, tools: Path) -> None:
    script = PEERS / "mpi4py_sync.py"
    for transport, title in {"shm": "shared memory", "tcp": "TCP"}.items():
        for ranks in (2, 4):
            ours, theirs = [], []
            for _ in range(bench.repeats):
                theirs.append(pairs_of(*mpirun(transport, ranks), tools / "python", script))
                ours.append(pairs_of(tools / "newt", "run", "python", "--ranks", ranks, transport_option(transport), script))
            header(f"{ranks} ranks, {title}", "NEWT, µs", "mpi4py, µs", "Speed-up")
            for name, call in FIGURES.items():
                newt, mpi = ([float(run[name]) for run in runs] for runs in (ours, theirs))
                row(call, spread(newt), spread(mpi), speedup(newt, mpi))


def passes(bench: Bench, tools: Path) -> None:
    runs = [pairs_of(tools / "newt", "run", "python", "--ranks", 2, HERE / "python_passes.py") for _ in range(bench.repeats)]
    empty, barrier = ([float(run[name]) for run in runs] for name in ("pass_us", "barrier_us"))
    header("2 ranks", "An empty pass, µs", "A `Barrier`, µs", "Ratio")
    row("`newt.range`", spread(empty), spread(barrier), ratio(empty, barrier))


def regression(bench: Bench, tools: Path) -> None:
    rows = int(SCALE * 2**30) // (8 * FEATURES)
    arguments = [HERE / "python_regression.py", rows, FEATURES, PASSES]
    commands = {
        "NEWT": [tools / "newt", "run", "python", "--ranks", 2, *arguments, "newt"],
        "PySpark, cached NumPy blocks": [tools / "python", *arguments, "blocks"],
    }
    os.environ.update(PYSPARK_PYTHON=str(tools / "python"), SPARK_LOCAL_IP="127.0.0.1", OPENBLAS_NUM_THREADS="1")
    rounds = [{name: pairs_of(*command) for name, command in commands.items()} for _ in range(min(3, bench.repeats))]
    norms = [float(run["norm"]) for runs in rounds for run in runs.values()]
    if not all(math.isclose(norm, norms[0]) for norm in norms):
        raise SystemExit(f"the regressions disagree: {norms}")
    seconds = {name: [float(runs[name]["seconds"]) for runs in rounds] for name in commands}
    header(f"{PASSES} passes of logistic regression on {rows} x {FEATURES} doubles", "Seconds", "NEWT's speed-up")
    for name, times in seconds.items():
        row(name, spread(times), speedup(seconds["NEWT"], times) if name != "NEWT" else "")


def local(bench: Bench) -> None:
    tools = installed(bench, "mpi4py", "pyspark")
    collectives(bench, tools)
    passes(bench, tools)
    regression(bench, tools)


def shipping(bench: Bench) -> None:
    newt, script = installed(bench) / "newt", bench.scratch / "script.py"
    script.write_text("import numpy\n")
    commands = [[newt, "submit", *EMPTY_JOB], [newt, "submit", "python", "--containers", 2, script]]
    with hadoop(bench):
        seconds_of(*commands[0])
        first = seconds_of(*commands[1])
        rust, python = zip(*([seconds_of(*command) for command in commands] for _ in jittered(3 * bench.repeats)), strict=True)
    header("`submit` with 2 containers", "Seconds")
    row("An empty Rust job", spread(rust))
    row("A script that imports NumPy, the first time", f"{first:.1f}")
    row("The same, later", spread(python))
