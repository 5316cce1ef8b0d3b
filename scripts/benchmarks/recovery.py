"""Measures the time from killing a container to the next superstep."""

import time

from .cluster import hadoop
from .common import Bench, header, row, spread
from .jobs import ENDLESS, LARGE, SMALL, running


def recovery(bench: Bench) -> None:
    header("Case", "Kill to next superstep, s", "Reading the lost share, s")
    measure(bench, False, [("Local, small state", SMALL), ("Local, 400 MB", LARGE)])
    spare = ["--spares", 1]
    with hadoop(bench):
        measure(bench, True, [("YARN, small state", SMALL), ("YARN, small state, a spare", SMALL + spare)])
        measure(bench, True, [("YARN, 400 MB", LARGE), ("YARN, 400 MB, a spare", LARGE + spare)])


def measure(bench: Bench, on_yarn: bool, cases: list[tuple[str, list[object]]]) -> None:
    for title, program in cases:
        downtimes, reads = [], []
        with running(bench, [*program, *ENDLESS, "--checkpoint-every", "5s"], on_yarn) as job:
            committed = 0
            for kill in range(1, bench.repeats + 1):
                # The kill comes just after a commit, so that no checkpoint upload competes with the recovery.
                checkpoint = job.await_event("checkpoint_committed", committed + 1)
                started = time.monotonic()
                job.read(f"checkpoints/{checkpoint['number']:06}/rank-00001")
                reads.append(time.monotonic() - started)
                killed = job.kill_a_worker()
                downtimes.append(job.await_event("recovered", kill)["time"] - killed)
                committed = len(job.events("checkpoint_committed"))
        row(title, spread(downtimes), spread(reads))
