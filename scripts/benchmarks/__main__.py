"""Times NEWT and comparable programs (its peers) alternately on the same cores, checks that they agree, and prints
tables. It also writes them into docs/performance.md.

The peers' sources are read from ../shared/peers. Groups that need Hadoop or a slow network make them in a network
namespace of their own. NEWT_BENCH_SCALE=0.1 shrinks the largest inputs for a trial, and then nothing is written.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import (
    arrays,
    cg,
    codecs,
    collectives,
    dama,
    graphs,
    growth,
    large_jobs,
    mapreduce,
    medoids,
    overhead,
    overlap,
    page,
    parquet,
    python,
    recovery,
    scale,
    solve,
    startup,
    text,
    thousand,
)
from .common import SCALE, Bench, build_newt, output_of

GROUPS: dict[str, Callable[[Bench], None]] = {
    "solve": solve.answers,
    "sync": collectives.sync,
    "arrays": arrays.arrays,
    "overlap": overlap.overlap,
    "waiting": collectives.waiting,
    "python": python.local,
    "python-yarn": python.shipping,
    "cg": cg.iterations,
    "read": cg.reading,
    "text": text.text,
    "parquet": parquet.reading,
    "codecs": codecs.decompression,
    "startup": startup.startup,
    "scale": scale.scale,
    "thousand": thousand.thousand,
    "projection": scale.projection,
    "checkpoint": overhead.checkpoint,
    "slowdown": overhead.slowdown,
    "timeline": overhead.timeline,
    "recovery": recovery.recovery,
    "medoids": medoids.medoids,
    "graphs": graphs.peers,
    "graph-shapes": graphs.shapes,
    "mapreduce": mapreduce.local,
    "mapreduce-yarn": mapreduce.on_yarn,
    "sort-yarn": mapreduce.sort_on_yarn,
    "shuffle": large_jobs.shuffle,
    "coordinator": large_jobs.coordinator,
    "limits": large_jobs.limits,
    "growth": growth.growth,
    "dama": dama.validation,
}
IN_OWN_NETWORK = {"startup", "scale", "overlap", "recovery", "mapreduce-yarn", "sort-yarn", "shuffle"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"default: all of {', '.join(GROUPS)}")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each command (5)")
    parser.add_argument("--newt", type=Path, help="an executable to measure instead of a fresh release build; `overlap` needs `halo` beside it, `graphs` needs `shortest-paths`, and `limits` needs `examples/stand_ins`")
    parser.add_argument("--print-only", action="store_true", help="leave the docs as they are")
    parser.add_argument("--dry-run", action="store_true", help="only check these arguments")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := [group for group in arguments.groups if group not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}; choose from {', '.join(GROUPS)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def measure_here(group: str, newt: Path, repeats: int, writes: bool) -> None:
    if group in IN_OWN_NETWORK:
        output_of("ip", "link", "set", "lo", "up")
    with tempfile.TemporaryDirectory(prefix="newt-bench-") as scratch:
        # Keeps job directories out of the user's state folder.
        os.environ["XDG_STATE_HOME"] = scratch
        GROUPS[group](Bench(newt, Path(scratch), repeats, writes))


def measure_in_child(group: str, options: list[str]) -> str:
    """Runs a group in a child process, echoes its output, and returns that output."""
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() != 0 else [])]
    command = [*(unshare if group in IN_OWN_NETWORK else []), sys.executable, "-m", "benchmarks", "--child", group]
    printed = ""
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout or []:
            print(line, end="", flush=True)
            printed += line
    if child.returncode != 0:
        raise SystemExit(f"the group {group} failed")
    return printed


def main() -> None:
    arguments = parse_arguments()
    if arguments.dry_run:
        return
    newt, writes = (arguments.newt or build_newt()).resolve(), SCALE == 1 and not arguments.print_only
    if arguments.child:
        measure_here(arguments.groups[0], newt, arguments.repeats, writes)
        return
    options = [f"--newt={newt}", f"--repeats={arguments.repeats}", *([] if writes else ["--print-only"])]
    for group in arguments.groups or GROUPS:
        print(f"\n## {group}", flush=True)
        printed = measure_in_child(group, options)
        if writes:
            page.replace(group, printed)


if __name__ == "__main__":
    main()
