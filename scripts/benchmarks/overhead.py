"""Measures what checkpoints cost a job that never fails, and what one failure adds."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import median

from .common import ROOT, Bench, header, output_of, ratio, row, spread
from .jobs import ENDLESS, LARGE, Job, running
from .peers import HUGE_PAGES
from .plot import line_chart

SLOWDOWN_SECONDS, TIMELINE_SECONDS, KILL_AT = 300, 24, 12
MB = 1e6
# Memory that was freed a moment ago is not fresh: a virtual machine's host takes it back only after some seconds.
PLAIN_COPY = """
import sys, time
source = bytearray(b"1") * int(sys.argv[1])
time.sleep(3)
started = time.monotonic()
copy = bytearray(source)
print(time.monotonic() - started)
"""


def plain_copy(size: int) -> float:
    return float(output_of(*HUGE_PAGES, sys.executable, "-c", PLAIN_COPY, size))


def memory(job: Job, field: str) -> float:
    """The sum of a /proc status field over the workers, in bytes."""
    lines = [line for pid in job.workers() for line in Path(f"/proc/{pid}/status").read_text().splitlines()]
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith(field + ":"))


def checkpoint(bench: Bench) -> None:
    with running(bench, [*LARGE, *ENDLESS, "--checkpoint-every", "never"]) as job:
        job.await_event("epoch_started")
        time.sleep(3)
        base = memory(job, "VmHWM")
    with running(bench, [*LARGE, *ENDLESS, "--checkpoint-every", "2s"]) as job:
        state = job.await_event("checkpoint_committed", bench.repeats)["bytes"]
        time.sleep(0.5)
        between, peak, taken = memory(job, "VmRSS"), memory(job, "VmHWM"), job.events("checkpoint_committed")
    with ThreadPoolExecutor(2) as two:  # Each half is copied on its own core, as by the two ranks.
        copies = [max(two.map(plain_copy, [state // 2] * 2)) for _ in taken]
    pauses = [event["pause"] for event in taken]
    header(f"{state / MB:.0f} MB of state", "NEWT", "Beside", "Ratio")
    row("Pause, s", spread(pauses), f"a plain copy: {spread(copies)}", ratio(pauses, copies))
    row("Upload behind the computation, s", spread([event["upload"] for event in taken]), "", "")
    for title, held in [("Extra memory between checkpoints, MB", between), ("Extra memory at the peak, MB", peak)]:
        row(title, f"{(held - base) / MB:.0f}", "the state", f"{(held - base) / state:.2f}")


def follow(job: Job, seconds: float, kill_at: float | None = None) -> list[tuple[float, int]]:
    """Polls a job, and returns each new reading of its running time and supersteps."""
    job.await_event("epoch_started")
    readings = {0.0: 0}
    while (now := max(readings)) < seconds:
        if kill_at is not None and now >= kill_at:
            job.kill_a_worker()
            kill_at = None
        time.sleep(0.2)
        summary = job.summary()
        readings[summary["seconds"]["run"]] = summary["supersteps"]
    return list(readings.items())


def slowdown(bench: Bench) -> None:
    """Two runs differ by more than checkpoints cost, so one run is compared with itself: the supersteps around
    each checkpoint against the rate in the twenty seconds before it."""
    with running(bench, [*LARGE, *ENDLESS]) as job:
        began = job.await_event("epoch_started")["time"]
        readings = follow(job, SLOWDOWN_SECONDS)
        taken, interval = job.events("checkpoint_committed"), job.summary()["checkpoint_interval"]
    lost = 0.0
    for event in taken:
        end = event["time"] - began + 2
        # The first checkpoint also reads its files back, which its figures leave out.
        start = end - 2 * (event["pause"] + event["upload"]) - 4
        before = [reading for reading in readings if start - 20 <= reading[0] <= start]
        pace = (before[-1][1] - before[0][1]) / (before[-1][0] - before[0][0])
        after = next((reading for reading in readings if reading[0] >= end), readings[-1])
        lost += after[0] - before[-1][0] - (after[1] - before[-1][1]) / pace
    ran = readings[-1][0]
    paces = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(readings[::10])]
    header("Run, s", "Supersteps per s", "Checkpoints", "Interval chosen, s", "Time lost, s", "Slowdown")
    row(f"{ran:.0f}", f"{median(paces):.0f}", str(len(taken)), f"{interval:.0f}", f"{lost:.2f}", f"{lost / ran:.2%}")


def timeline(bench: Bench) -> None:
    lines = {}
    cases = [("no checkpoints", "never", None), ("checkpoints every 8 s", "8s", None)]
    for title, every, kill_at in [*cases, ("the same, and a killed container", "8s", KILL_AT)]:
        with running(bench, [*LARGE, *ENDLESS, "--checkpoint-every", every]) as job:
            lines[title] = follow(job, TIMELINE_SECONDS, kill_at)
    target = (ROOT / "docs" if bench.writes_docs else bench.scratch) / "timeline.svg"
    target.write_text(line_chart("CG with 400 MB of state in two local containers", "seconds", "supersteps", lines))
    print(f"![Supersteps over time]({target.name})")
