"""Compares reading a Parquet table with pyarrow."""

import json
import math
import sys
from pathlib import Path

from .common import ROOT, SCALE, Bench, figure, header, output_of, row, speedup, spread
from .processes import peak_megabytes

ROWS, COLUMNS, RANKS = int(10_000_000 * SCALE), 10, 2
VALUE_BYTES = 8

WRITE = """
import sys, numpy, pyarrow, pyarrow.parquet
random, rows, columns = numpy.random.default_rng(1), int(sys.argv[2]), int(sys.argv[3])
table = pyarrow.table({f"x{column}": random.normal(100, 20, rows) for column in range(columns)})
pyarrow.parquet.write_table(table, sys.argv[1])
"""
# `read_table` would import `pyarrow.dataset` while it is timed.
READ = """
import json, sys, time, pyarrow, pyarrow.compute, pyarrow.dataset, pyarrow.parquet
pyarrow.set_cpu_count(int(sys.argv[2]))
start = time.perf_counter()
table = pyarrow.parquet.read_table(sys.argv[1])
seconds = time.perf_counter() - start
total = sum(pyarrow.compute.sum(column).as_py() for column in table.columns)
print(json.dumps({"seconds": seconds, "values": table.num_rows * table.num_columns, "sum": total}))
"""


def build_trials() -> Path:
    """The executable with the test programs. Its `read-table` times the reader that `pam` and `clara` use."""
    output_of("cargo", "build", "--release", "--manifest-path", ROOT / "integration" / "Cargo.toml")
    return ROOT / "target" / "release" / "newt-trials"


def reading(bench: Bench) -> None:
    """Each side's time runs from opening the file to holding all values, and its memory is that of its processes."""
    table = bench.scratch / "table.parquet"
    output_of(sys.executable, "-c", WRITE, table, ROWS, COLUMNS)
    job = [build_trials(), "run", "read-table", "--input", table, "--ranks", RANKS, "--json"]
    pyarrow = [sys.executable, "-c", READ, table, RANKS]
    ours, theirs = [], []
    for _ in range(bench.repeats):
        found, expected = json.loads(output_of(*job))["result"], json.loads(output_of(*pyarrow))
        if found["values"] != expected["values"] or not math.isclose(found["sum"], expected["sum"], rel_tol=1e-10):
            raise SystemExit(f"the values differ: {found} and {expected}")
        ours.append(found["seconds"])
        theirs.append(expected["seconds"])
    values_megabytes = ROWS * COLUMNS * VALUE_BYTES / 1e6
    header(f"{ROWS * COLUMNS / 1e6:.0f} million doubles in Parquet", "Seconds", "MB", "Times the values' size", "Speed-up")
    their_peak, our_peak = peak_megabytes(*pyarrow), peak_megabytes(*job)
    row("pyarrow's `read_table`", spread(theirs), figure(their_peak), f"{their_peak / values_megabytes:.2f}", "")
    row("NEWT", spread(ours), figure(our_peak), f"{our_peak / values_megabytes:.2f}", speedup(ours, theirs))
    table.unlink()
